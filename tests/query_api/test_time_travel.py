"""`at=`, `/intervals` and their views, against a fold that knows nothing of history."""

from collections import defaultdict
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.read import stream_windows
from lifecycles.engine import fold as folding
from lifecycles.shipped import SHIPPED
from query_api.state.freshness import Freshness
from schemas.times import SECOND, format_time
from tests.support.inputs import pods
from tests.support.inputs.events import START, admitted, at, core_event, fold, plugin_event, pool_event
from tests.support.inputs.streams import STREAMS
from tests.support.running.in_process import Keeper
from tests.support.running.with_clock import Watcher


def stays(folded):
    """For each entity, (start, state) in order, from the transitions that stand."""
    moves = [move for each in folded for move in each.effects.transitions]
    found = defaultdict(list)
    standing = {(move.id, move.slot or number): move for number, move in enumerate(moves)}.values()
    for move in sorted(standing, key=lambda move: move.slot):
        found[move.id].append((move.time, move.state))
    return found


def listed(watcher, route, **parameters):
    response = watcher.get(route, **parameters)
    assert response.status_code == 200, response.text
    return response.json()["items"]


def rows(watcher, *fields, **parameters):
    return [tuple(item[field] for field in fields) for item in listed(watcher, "intervals", **parameters)]


def as_sent(events):
    """Without conflicts, whose losers a plain fold would count."""
    return list({(event["time"], admitted(event).event_id): event for event in events}.values())


@pytest.mark.parametrize("events", [each[0] for each in STREAMS.values()], ids=list(STREAMS))
@pytest.mark.system
def test_every_way_to_ask_agrees_with_the_complete_fold(database, monkeypatch, events):
    monkeypatch.setattr(folding, "SNAPSHOT_EVERY", 4)

    @settings(max_examples=3)
    @given(st.lists(events, min_size=20, max_size=40).map(as_sent), st.integers(0, 10**6))
    def check(sent, seed):
        database.command("TRUNCATE phaseline.private_history")
        random, watcher, folded = Random(seed), Watcher(database), fold(*sent)
        for batch in (sent[::3], sent[1::3], sent[2::3]):  # so the later ones are late
            watcher.send(*batch)
            watcher.evict()
        expected, lifecycle = stays(folded), SHIPPED.lifecycle_of(folded[0].event.stream)

        shown = defaultdict(list)
        for item in listed(watcher, "intervals"):
            shown[item["id"]].append(item)
        assert {key: [(each["start"], each["state"]) for each in own] for key, own in shown.items()} == {
            key: [(format_time(time), state) for time, state in own] for key, own in expected.items()
        }
        for key, opened in database.rows("SELECT id, toUnixTimestamp64Nano(opened) FROM phaseline.entities"):
            assert (shown[key][0]["start"], shown[key][-1]["end"]) == (format_time(opened), None)
            assert all(one["start"] <= one["end"] == following["start"] for one, following in pairwise(shown[key]))

        for time in (START + random.randrange(-1, 60) * SECOND // 2 for _ in range(3)):
            then = {key: [state for start, state in own if start <= time] for key, own in expected.items()}
            then = {key: states[-1] for key, states in then.items() if states}
            assert dict(database.rows(f"SELECT id, state FROM phaseline.state_at(t = '{format_time(time)}')")) == then
            items = [item for kind in lifecycle.kinds for item in listed(watcher, kind.route, at=format_time(time))]
            assert {item["id"]: item["state"] for item in items} == then

    check()


def test_a_pipeline_and_its_verdicts_at_a_time_are_those_of_the_events_up_to_it(database):
    random, watcher, seen = Random(1), Watcher(database), {}
    types = ["Admitted", "Ready", "UpdateAdmitted", "UpdateApplied"]
    watcher.send(*(core_event(0, event_type, core) for event_type in types[:2] for core in (0, 1)))
    routes = ["pipelines/e/g/p", "pipelines/e/g/p/readyz", "livez", "cores"]
    for second in range(0, 60, 10):
        beat = {"time": at(second), "type": "Heartbeat", "engine": "e", "ttl": 5 if second == 30 else 60}
        watcher.send(beat, *(core_event(second + n, random.choice(types), random.randrange(2)) for n in range(10)))
        watcher.send(core_event(second + 0.5, "RuntimeError" if second == 50 else "Ready"))
        seen[second + 9] = [(each.status_code, each.json()) for each in (watcher.get(r, second + 9) for r in routes)]
    assert {answers[1][0] for answers in seen.values()} == {200, 503}
    for second, answers in seen.items():
        assert [(each.status_code, each.json()) for each in (watcher.get(r, at=at(second)) for r in routes)] == answers
    assert watcher.get("pipelines/e/g/p/readyz", at=at(-1)).status_code == 404


def test_a_late_event_corrects_the_past(database):
    watcher = Watcher(database)
    watcher.send(core_event(0, "Admitted"), core_event(1, "Ready"), core_event(9, "UpdateAdmitted"))
    assert watcher.get("pipelines/e/g/p/readyz", at=at(6)).status_code == 200
    watcher.send(core_event(5, "RuntimeError", message="out of memory"))
    [core] = watcher.get("pipelines/e/g/p/readyz", at=at(6)).json()["failing"]
    assert core["detail"]["conditions"][-1]["message"] == "out of memory"
    assert rows(watcher, "state", "duration_ns", kind="core", core="0") == [
        ("Starting", SECOND), ("Running", 4 * SECOND), ("Failed", None)
    ]  # fmt: skip


@pytest.mark.parametrize("route", ["findings", "cores"])
def test_an_answer_for_a_time_is_as_of_then_or_refused(database, route):
    watcher = Watcher(database)
    watcher.send(core_event(0, "Admitted"), core_event(5, "Ready"))
    assert watcher.get(route, 9, "behind", at=at(2)).json()["freshness"] == Freshness(START + 2 * SECOND).show()
    assert watcher.get(route, 9, "behind", at=at(10)).json()["freshness"]["as_of"] == at(9)
    Keeper(database).catch_up(retention=60)
    assert "retention has deleted" in watcher.get(route, at=at(2)).text


def test_what_opened_again_was_closed_meanwhile(database):
    watcher = Watcher(database)
    watcher.send(pool_event(0, "pool.started"), pool_event(2, "pool.closed"), pool_event(4, "pool.started"))
    for second, closed in [(1, False), (3, True), (5, False)]:
        assert [pool["closed"] for pool in listed(watcher, "pools", at=at(second))] == [closed]
        assert database.rows(f"SELECT closed FROM phaseline.state_at(t = '{at(second)}')") == [(closed,)]


def test_one_late_snapshot_gives_a_pod_its_whole_past(database):
    watcher = Watcher(database)
    watcher.send(*pods.as_events(pods.pod(1, "Failed", [pods.ended(3, 8, code=1)])))
    assert listed(watcher, "pods", at=at(-1)) == []
    [pod] = listed(watcher, "pods", at=at(5), state="running", closed="false")
    assert (pod["since"], pod["reason"], len(pod["detail"]["timeline"])) == (at(3), None, 3)
    assert watcher.get("pods/c/ns/p", at=at(8)).json()["reason"] == "Error"


def test_a_range_takes_the_intervals_that_overlap_it_and_an_end_is_an_instant(database):
    watcher = Watcher(database)
    watcher.send(*(plugin_event(n, state, "r") for n, state in [(0, "queued"), (2, "running"), (4, "completed")]))

    def states(start, end, kind="plugin_run"):
        return [state for (state,) in rows(watcher, "state", kind=kind, **{"from": at(start), "to": at(end)})]

    assert (states(1, 2), states(2, 3), states(3, 9)) == (["queued"], ["running"], ["running", "completed"])
    assert (states(5, 9), states(5, 9, "plugin")) == ([], ["inactive"])
    assert rows(watcher, "state", "closed", id="plugin.N1.g.p.run.r")[-1] == ("completed", True)
    assert rows(watcher, "state", id="nothing") == rows(watcher, "state", node="N2") == []
    assert watcher.get("intervals", node="N1", engine="e").status_code == 400
    query = "SELECT state, runtime_ns, toUnixTimestamp64Nano(ended_at), selected_at FROM phaseline.plugin_runs"
    assert database.rows(query) == [("completed", 2 * SECOND, START + 4 * SECOND, None)]


@pytest.mark.parametrize("route", ["intervals", "plugin-runs"])
@pytest.mark.system
def test_pages_cross_windows_of_streams_and_kinds(database, monkeypatch, route):
    monkeypatch.setattr(stream_windows, "_FIRST_WINDOW", 2)
    watcher = Watcher(database)
    watcher.send(core_event(0, "Admitted"))
    watcher.send(*(plugin_event(0, t, run, f"N{n}") for n in range(6) for run in "ab" for t in ("queued", "failed")))
    paged, page = [], {"next": ""}
    while page["next"] is not None:
        page = watcher.get(route, limit=7, cursor=page["next"]).json()
        paged += page["items"]
    assert paged == listed(watcher, route) and len(paged) >= 12


@pytest.mark.parametrize(
    "instant",
    ["'2024-05-01 10:00:01.5'", "'2024-05-01T12:00:01+02:00'", "toDateTime64('2024-05-01 10:00:01.5', 9)",
     "toDateTime('2024-05-01 10:00:01', 'UTC')", "now() - INTERVAL 1 HOUR"],
)  # fmt: skip
def test_state_at_takes_text_and_times(database, instant):
    Watcher(database).send(core_event(0, "Admitted"), core_event(1, "Ready"), core_event(2, "RuntimeError"))
    found = database.rows(f"SELECT state FROM phaseline.state_at(t = {instant}) WHERE kind = 'core'")
    assert found == [("Failed" if "now" in instant else "Running",)]


def test_a_timeline_can_be_read_backwards_and_by_type(database):
    watcher = Watcher(database)
    watcher.send(*(core_event(n, "UpdateAdmitted" if n % 2 else "UpdateApplied") for n in range(6)))
    asked = {"id": "pipeline.e.g.p", "order": "desc", "type": "UpdateAdmitted", "limit": 2}
    first = watcher.get("timeline", **asked).json()
    rest = listed(watcher, "timeline", **asked, cursor=first["next"])
    assert [event["time"] for event in first["items"] + rest] == [at(5), at(3), at(1)]


@pytest.mark.parametrize("name", [name for name in STREAMS if not SHIPPED.lifecycles[name].in_hindsight])
def test_without_hindsight_a_transition_has_its_events_time_and_stands(name):
    """The view `transitions` relies on it."""

    @settings(max_examples=50)
    @given(st.lists(STREAMS[name][0], min_size=10, max_size=40).map(as_sent))
    def check(sent):
        for each in fold(*sent):
            assert {(move.time, move.slot) for move in each.effects.transitions} <= {(each.event.time, "")}

    check()
