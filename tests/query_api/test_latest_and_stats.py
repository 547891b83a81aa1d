"""`/transitions`, `/events`, `/stats/states` and `/stats/moves`, held to a plain recount."""

from collections import Counter, defaultdict
from itertools import pairwise
from math import ceil
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.read import latest, state_stats
from lifecycles.shipped import SHIPPED
from schemas.times import SECOND, format_time, parse_time
from tests.support.inputs.events import START, admitted, at, core_event, emulator_event, host_snapshot, plugin_event
from tests.support.inputs.streams import STREAMS
from tests.support.running.with_clock import Watcher

FLEETS = st.tuples(*(st.lists(events, min_size=15, max_size=25) for events, _ in STREAMS.values()))
SUMS = ("entered", "ended", "time_ns", "p50_ns", "p95_ns", "p99_ns")
DAY = 86_400


def answer(watcher, route, **parameters):
    response = watcher.get(route, **parameters)
    assert response.status_code == 200, response.text
    return response.json()


def items(watcher, route, **parameters):
    found = [answer(watcher, route, **parameters)]
    while cursor := found[-1]["next"]:
        found.append(answer(watcher, route, **parameters, cursor=cursor))
    return [item for page in found for item in page["items"]]


def picked(rows, *fields):
    return [tuple(row[field] for field in fields) for row in rows]


def between(start, end):
    return {"from": at(start), "to": at(end)}


def sent_late_and_twice(database, fleet, random):
    watcher, events = Watcher(database), [event for stream in fleet for event in stream]
    copies = events + random.sample(events, 20)
    random.shuffle(copies)
    for first in range(3):
        watcher.send(*copies[first::3])
    return watcher, events


def recount(intervals, group_by, edges):
    rows = {}
    for start, end in pairwise(edges):
        stays = defaultdict(list)
        for each in intervals:
            stays[format_time(start), *(each.get(name) for name in group_by), each["state"]].append(each)
        for key, own in stays.items():
            entered, time, lengths = 0, 0, []
            for each in own:
                began = parse_time(each["start"])
                left = parse_time(each["end"]) if each["end"] else began if each["closed"] else end
                entered += start <= began < end
                time += max(0, min(left, end) - max(began, start))
                if each["end"] and start <= left < end:
                    lengths.append(left - began)
            ranks = [sorted(lengths)[ceil(len(lengths) * p / 100) - 1] if lengths else None for p in (50, 95, 99)]
            if entered or time or lengths:
                rows[key] = (entered, len(lengths), time, *ranks)
    return rows


@pytest.mark.system
def test_sums_and_percentiles_match_a_recount_of_the_intervals(reused_history):
    @settings(max_examples=3)
    @given(FLEETS, st.integers())
    def check(fleet, seed):
        random = Random(seed)
        watcher, _ = sent_late_and_twice(reused_history.emptied(), fleet, random)
        intervals = items(watcher, "intervals")
        for name in sorted({each["kind"] for each in intervals}):
            lifecycle, kind = SHIPPED.kinds[name]
            group_by = random.sample([*lifecycle.names, *kind.fields, "reason"], random.randint(0, 2))
            start, end, step = random.randint(-2, 8), random.randint(15, 30), random.choice([1, 4, 7, 60])
            rows = items(watcher, "stats/states", kind=name, group_by=group_by, step=f"{step}s", **between(start, end))
            edges = [START + second * SECOND for second in (*range(start, end, step), end)]
            found = list(zip(picked(rows, "start", *group_by, "state"), picked(rows, *SUMS), strict=True))
            expected = recount([each for each in intervals if each["kind"] == name], group_by, edges)
            assert (dict(found), len(found)) == (expected, len(expected)), name
            assert set(picked(rows, "start", "end")) <= set(pairwise(map(format_time, edges)))

    check()


def moves_of(watcher, kind, start=0, end=60, **filters):
    rows = items(watcher, "stats/moves", kind=kind, **between(start, end), **filters)
    return {(row["previous"], row["state"], row["illegal"]): row["count"] for row in rows}


def test_counts_of_moves_match_a_recount_of_the_transitions(reused_history):
    @settings(max_examples=3)
    @given(FLEETS, st.integers())
    def check(fleet, seed):
        random = Random(seed)
        watcher, _ = sent_late_and_twice(reused_history.emptied(), fleet, random)
        start, end = random.randint(0, 5), random.randint(10, 30)
        listed = items(watcher, "transitions", **between(start, end))
        for kind in SHIPPED.kinds:
            made = {move: count for move, count in moves_of(watcher, kind, start, end).items() if not move[2]}
            assert made == Counter((it["previous"], it["state"], False) for it in listed if it["kind"] == kind), kind

    check()


def test_illegal_moves_are_counted_until_a_late_event_makes_them_legal(database):
    watcher = Watcher(database)
    watcher.send(
        *(core_event(1, "Admitted", core) for core in (0, 1)),
        *(core_event(2, "RuntimeError", core) for core in (0, 1)),
        core_event(9, "Admitted", None),
        plugin_event(1, "running", "a (1)"),
        plugin_event(2, "queued", "a (1)"),
        plugin_event(3, "completed", "a (1)", job="7"),
        plugin_event(1, "queued", "b", "N2"),
        emulator_event(1, "avd.ready", avd="1"),
        emulator_event(2, "avd.boot_started", avd="1"),
    )
    failure = {(None, "Starting", False): 1, ("Starting", "Failed", False): 1, ("Failed", "Admitted", True): 1}
    assert moves_of(watcher, "core") == dict.fromkeys(failure, 2)
    assert moves_of(watcher, "core", core=1) == failure
    assert [moves_of(watcher, "core", *span) for span in ((3, 9), (9, 10))] == [{}, {("Failed", "Admitted", True): 2}]
    assert not any(illegal for *_, illegal in moves_of(watcher, "pipeline"))

    run = {(None, "running", False): 1, ("running", "queued", True): 1, ("running", "completed", False): 1}
    for filters in ({"node": "N1"}, {"run": "a (1)"}, {"job": "7"}):  # The job is as last known.
        assert moves_of(watcher, "plugin_run", **filters) == run
    assert moves_of(watcher, "plugin_run", run="b") == {(None, "queued", False): 1}
    assert moves_of(watcher, "plugin_run", job="8") == {}
    assert moves_of(watcher, "emulator") == {(None, "ready", False): 1, ("ready", "booting", True): 1}
    assert not any(illegal for *_, illegal in moves_of(watcher, "emulator_run"))

    watcher.send(core_event(5, "StartRequested", 1))
    assert moves_of(watcher, "core", 9) == {("Failed", "Admitted", True): 1, ("Pending", "Starting", False): 1}


@pytest.mark.system
def test_pages_go_back_through_all_that_the_fold_made(reused_history, monkeypatch):
    monkeypatch.setattr(latest, "_FIRST_WINDOW", SECOND)
    monkeypatch.setattr(latest, "_FEWEST_SOUGHT", 1)

    @settings(max_examples=2)
    @given(FLEETS, st.integers())
    def check(fleet, seed):
        database = reused_history.emptied()
        watcher, events = sent_late_and_twice(database, fleet, Random(seed))
        stored = database.rows(
            "SELECT stream, event_id FROM phaseline.events ORDER BY time DESC, stream DESC, position DESC"
        )
        assert {(event.stream, event.event_id) for event in map(admitted, events)} == set(stored)
        assert picked(items(watcher, "events", limit=17), "stream", "event_id") == stored

        moves = items(watcher, "transitions", limit=23)
        assert moves == items(watcher, "transitions")
        assert picked(moves, "time") == sorted(picked(moves, "time"), reverse=True)
        oldest_first = moves[::-1]
        in_order = sorted(oldest_first, key=lambda move: move["id"])
        stays = sorted(items(watcher, "intervals"), key=lambda stay: stay["id"])
        assert picked(in_order, "id", "time", "state", "reason") == picked(stays, "id", "start", "state", "reason")
        assert items(watcher, "transitions", **between(5, 9)) == [m for m in moves if at(5) <= m["time"] < at(9)]

    check()


@pytest.fixture
def watcher(database):
    watcher = Watcher(database)
    for engine, start in (("a/1", 0), ("b", 10), ("c", 400 * DAY)):
        watcher.send(
            core_event(start, "Admitted", engine=engine),
            core_event(start + 2, "Ready", engine=engine),
            core_event(start + 5, "RuntimeError", engine=engine, error={"message": "it's {odd} 100%"}),
        )
    watcher.send({"time": at(20), "type": "Heartbeat", "engine": "b"}, plugin_event(30, "running", "r"))
    return watcher


def test_transitions_are_filtered(watcher):
    def found(**filters):
        return picked(items(watcher, "transitions", **filters), "engine", "state")

    assert found(kind="core", state="failed") == [("c", "Failed"), ("b", "Failed"), ("a/1", "Failed")]
    assert found(engine=["a/1", "c"], previous="Running") == [("c", "Failed"), ("a/1", "Failed")]
    assert found(core=0, engine="b", state=["Starting", "Running"]) == [("b", "Running"), ("b", "Starting")]
    assert found(id="pipeline.b.g.p", to=at(12)) == [("b", "Starting")]
    [newest] = answer(watcher, "transitions", kind="core", limit=1)["items"]
    assert picked([newest], "time", "previous", "event_type") == [(at(400 * DAY + 5), "Running", "RuntimeError")]
    assert found(kind="core", reason=newest["reason"]) == found(kind="core", state="Failed")


def test_events_are_filtered(watcher):
    def found(**filters):
        return [each["type"] for each in items(watcher, "events", **filters)]

    assert found(engine="b") == ["Heartbeat", "RuntimeError", "Ready", "Admitted"]
    assert found(engine="b", generation=0, core=0) == ["RuntimeError", "Ready", "Admitted"]
    assert found(engine=["a/1", "c"], type=["Ready", "Heartbeat"]) == ["Ready", "Ready"]
    assert found(engine="b", type="Heartbeat, Ready") == ["Heartbeat", "Ready"]
    assert found(topic="plugin") == found(run="r") == found(node="N1") == ["running"]
    assert found(**between(2, 12)) == ["Admitted", "RuntimeError", "Ready"]
    told = items(watcher, "timeline", id="pipeline.c.g.p", order="desc")
    assert [each | {"changes": []} for each in items(watcher, "events", engine="c")] == told


def test_an_event_that_is_dated_ahead_is_listed_at_its_arrival(watcher):
    watcher.send(plugin_event(3000, "failed", "r", received=31))
    assert picked(items(watcher, "events", **between(30, 32)), "time") == [(at(3000),), (at(30),)]


@pytest.mark.parametrize("route", ["events", "transitions"])
def test_a_late_event_at_a_cursors_own_time_repeats_nothing_and_hides_nothing(database, route):
    watcher = Watcher(database)
    watcher.send(*(core_event(1, "Admitted", core, sequence=core) for core in range(3, 9)))
    asked = {"kind": "core"} if route == "transitions" else {}
    first = answer(watcher, route, limit=3, **asked)
    watcher.send(*(core_event(1, "Admitted", core, sequence=core) for core in (1, 2)))
    rest = answer(watcher, route, cursor=first["next"], **asked)
    assert [each["core"] for each in first["items"] + rest["items"]] == [8, 7, 6, 5, 4, 3, 2, 1]


def test_states_that_a_join_gives_are_counted(database):
    watcher = Watcher(database)
    watcher.send(
        plugin_event(0, "goal.received", plugin=""),
        plugin_event(1, "running", "r"),
        plugin_event(7, "goal.removed", plugin=""),
        emulator_event(2, "avd.ready", avd="1", name="it's", host="h"),
        host_snapshot(3, "it's"),
        host_snapshot(9),
    )
    kinds = {"kind": ["plugin_run", "emulator"]}
    moves = [
        (at(9), "ready", "vanished"),
        (at(7), "running", "cancelled"),
        (at(2), None, "ready"),
        (at(1), None, "running"),
    ]
    assert picked(items(watcher, "transitions", **kinds, limit=1), "time", "previous", "state") == moves
    assert picked(items(watcher, "transitions", **kinds, state="vanished"), "name") == [("it's",)]
    assert picked(items(watcher, "transitions", **kinds, **between(2, 9)), "state") == [("cancelled",), ("ready",)]

    assert moves_of(watcher, "plugin_run", 2) == {("running", "cancelled", False): 1}
    assert moves_of(watcher, "emulator", 3) == {("ready", "vanished", False): 1}
    assert moves_of(watcher, "plugin_run", 8) == moves_of(watcher, "emulator", 3, 9) == {}

    def sums(kind, **more):
        return picked(items(watcher, "stats/states", kind=kind, **between(0, 60), **more), "state", *SUMS[:4])

    assert sums("plugin_run") == [("cancelled", 1, 0, 0, None), ("running", 1, 1, 6 * SECOND, 6 * SECOND)]
    assert sums("emulator") == [("ready", 1, 1, 7 * SECOND, 7 * SECOND), ("vanished", 1, 0, 0, None)]
    assert sums("emulator", state="ready", name="it's", group_by="name") == sums("emulator")[:1]
    assert picked(items(watcher, "stats/states", kind="emulator", **between(9, 60)), "ended") == [(1,), (0,)]
    assert not items(watcher, "stats/states", kind="emulator", **between(10, 60))


def test_time_while_retired_is_in_no_state(database):
    def word(second, event_type, entity_id):
        return {"time": at(second), "type": event_type, "engine": "e", "attributes": {"id": f"pipeline.{entity_id}"}}

    def seconds(start=0, end=100, **more):
        rows = items(watcher, "stats/states", kind="core", **between(start, end), **more)
        return [(row["state"], row["entered"], row["ended"], row["time_ns"] / SECOND) for row in rows]

    watcher = Watcher(database)
    watcher.send(
        *(core_event(0, "Admitted", core) for core in (1, 10)),
        core_event(0, "Admitted", 2, pipeline="p2"),
        word(10, "Retired", "e.g.p.core.1"),
        word(15, "Retired", "e.g.p"),
        word(20, "RetirementLifted", "e.g.p.core.1"),
        word(30, "RetirementLifted", "e.g.p"),
        word(40, "Retired", "e"),
        core_event(50, "Ready", 1),
    )
    assert seconds(core=1) == [("Running", 1, 0, 50), ("Starting", 1, 1, 10 + 10)]
    assert seconds(core=10) == [("Starting", 1, 0, 15 + 10)]
    assert seconds(core=2) == [("Starting", 1, 0, 40)]
    assert seconds(12, 35, core=1) == [("Starting", 0, 0, 5)]
    assert seconds(0, 5) == [("Starting", 3, 0, 15)]
    assert seconds(core=10, step="20s") == [("Starting", 1, 0, 15), ("Starting", 0, 0, 10)]
    assert seconds(60, 100) == [("Running", 0, 0, 40)]


def test_percentiles_are_the_nearest_rank_and_sums_do_not_overflow(database):
    watcher, span = Watcher(database), 600 * DAY
    watcher.send(*(core_event(*each, core) for core in range(1, 201) for each in ((0, "Admitted"), (core, "Ready"))))
    running, starting = picked(items(watcher, "stats/states", kind="core", **between(-span, span)), *SUMS)
    assert starting == (200, 200, *(seconds * SECOND for seconds in (20_100, 100, 190, 198)))
    assert running[2] == (200 * span - 20_100) * SECOND > 2**63


def test_stats_are_filtered_and_paged_and_stop_at_the_present(watcher):
    asked = {"kind": "core", "group_by": "engine,core", "engine": ["a/1", "b"], "state": "Running", **between(0, 14)}
    rows = picked(items(watcher, "stats/states", **asked), "engine", "core", "time_ns")
    assert rows == [("a/1", 0, 3 * SECOND), ("b", 0, 2 * SECOND)]
    failure = {"id": "pipeline.b.g.p.core.0", "reason": items(watcher, "cores", engine="b")[0]["reason"]}
    rows = picked(items(watcher, "stats/states", kind="core", **failure, **between(0, 20)), "state", "time_ns")
    assert rows == [("Failed", 5 * SECOND)]
    by_hour = items(watcher, "stats/states", kind="core", step="1h", limit=10)
    assert picked(by_hour, "state", "time_ns") == [("Failed", 3 * 3600 * SECOND)] * 24
    assert all(earlier["end"] == later["start"] for earlier, later in pairwise(by_hour))
    assert not items(
        watcher, "stats/states", kind="core", **{"from": "2200-01-01T00:00:00Z", "to": "2201-01-01T00:00:00Z"}
    )


def test_a_range_with_too_many_stays_for_memory_is_refused(watcher, monkeypatch):
    monkeypatch.setattr(state_stats, "MAX_BYTES", 1)
    response = watcher.get("stats/states", kind="core")
    assert (response.status_code, "too many stays" in response.text) == (400, True), response.text


@pytest.mark.parametrize(
    ("route", "asked", "cause"),
    [
        ("stats/states", {}, "`kind`"),
        ("stats/states", {"kind": ["core", "pod"]}, "only one value"),
        ("stats/states", {"kind": "core", "group_by": "node"}, "'node' is not one of engine"),
        ("stats/states", {"kind": "core", "step": "1s"}, "86,400 steps"),
        ("stats/states", {"kind": "core", "step": "0s"}, "not a length of time"),
        ("stats/states", {"kind": "core", "step": ["1h", "2h"]}, "more than once"),
        ("stats/states", {"kind": "core", "step": "1h", "group_by": "engine"}, "more than 50 rows"),
        ("stats/states", {"kind": "core", **between(2, 1)}, "later than `to`"),
        ("stats/moves", {"kind": "core", "node": "n"}, "has all of the fields node"),
        ("transitions", {"kind": "pod", "state": "Draining"}, "is not one of"),
        ("transitions", {"cursor": "x"}, "`cursor`"),
        ("events", {"engine": "e", "cluster": "c"}, "no topic"),
        ("events", {"state": "Failed"}, "unknown parameter"),
    ],
)
def test_refusals_name_their_cause(database, monkeypatch, route, asked, cause):
    monkeypatch.setattr(state_stats, "MAX_ROWS", 50)
    watcher = Watcher(database)
    if "group_by" in asked:
        watcher.send(*(core_event(0, "Admitted", engine=engine) for engine in "abc"))
    response = watcher.get(route, **asked)
    assert (response.status_code, cause in response.json()["detail"]) == (400, True), response.text
