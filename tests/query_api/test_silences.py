"""Findings by name, their groups in /metrics, and the silences that cover them."""

import random

import pytest

from lifecycles.builtin.silences import Silence, Silencer, covers, silence_id
from schemas.errors import BadRecord
from schemas.records.base import SILENCE_STREAM
from tests.support.inputs.events import admitted, at, core_event, emulator_event, plugin_event, pool_event
from tests.support.running.metrics import Scrape
from tests.support.running.with_clock import Watcher

DAY = 86_400
TROUBLE = [
    core_event(0, "Admitted", engine="a"),
    core_event(0, "Admitted", 1, engine="a"),
    core_event(0, "Admitted", engine="b"),
    {"time": at(0), "type": "Heartbeat", "engine": "quiet", "ttl": 10},
    {"time": at(0), "type": "Heartbeat", "host": "h", "ttl": 10},
    *(plugin_event(second, "failed", f"run-{second}") for second in range(3)),
    pool_event(0, "lease.requested", "lease-1"),
    emulator_event(0, "avd.cloned", run_id="run-9", avd="1", host="other"),
]


def silence(seconds, ttl, reason="known", **match):
    return {
        "time": at(seconds),
        "type": "SilenceSet",
        "engine": "*",
        "ttl": ttl,
        "message": reason,
        "attributes": match,
    }


def lift(seconds, **match):
    return {"time": at(seconds), "type": "SilenceLifted", "node": "*", "attributes": match}


@pytest.fixture
def watcher(database):
    (watcher := Watcher(database)).send(*TROUBLE)
    return watcher


def ids(watcher, now=DAY, **filters):
    return [each["id"] for each in watcher.findings(now, **filters)]


def listed(watcher, now, **parameters):
    return watcher.get("silences", now, **parameters).json()["items"]


def groups(watcher, now=DAY):
    samples = Scrape(watcher.get("/metrics", now)).samples
    return {
        " ".join(f"{name}={value}" for name, value in sorted(each.labels.items()) if value): each.value
        for each in samples
        if each.name == "phaseline_finding_groups"
    }


def test_findings_have_their_names_and_are_filtered_by_them(watcher):
    [found] = watcher.findings(DAY, engine="b")
    assert {"group": "g", "pipeline": "p", "core": 0, "silenced": None}.items() <= found.items()
    assert ids(watcher, engine=["a", "b"], core=0) == ["pipeline.a.g.p.core.0", "pipeline.b.g.p.core.0"]
    assert watcher.rules(DAY, engine="quiet") == watcher.rules(DAY, host="h") == ["silent_source"]
    assert watcher.rules(DAY, pool="pool") == ["queue_stalled"]
    assert ids(watcher, engine="a", node="N1") == []
    assert watcher.get("findings", enigne="a").status_code == 400
    everything = watcher.findings(DAY)
    assert len({each["key"] for each in everything}) == len(everything)


def test_groups_count_by_the_names_that_people_route_on(watcher):
    assert groups(watcher) == {
        "engine=a pipeline=p rule=stuck": 2,
        "engine=b pipeline=p rule=stuck": 1,
        "engine=quiet rule=silent_source": 1,
        "host=h rule=silent_source": 1,
        "host=other namespace=ns rule=stuck": 1,
        "namespace=ns pool=pool rule=queue_stalled": 1,
        "node=N1 plugin=p rule=crash_loop": 1,
    }


@pytest.mark.parametrize(
    ("match", "findings", "verdicts"),
    [
        ({"engine": "a"}, 2, ["a"]),
        ({"engine": "quiet"}, 1, []),
        ({"id": "pipeline.a.g.p"}, 2, ["a"]),
        ({"id": "pipeline.a.g.p.core.1"}, 1, []),
        ({"id": "plugin.N"}, 0, []),
        ({"rule": "stuck"}, 4, []),
        ({"rule": "stuck", "engine": "b"}, 1, []),
        ({"pipeline": "p"}, 3, ["a", "b"]),
        ({"pool": "pool"}, 1, []),
        ({"core": "0"}, 2, []),
    ],
)
@pytest.mark.system
def test_what_a_silence_covers(watcher, match, findings, verdicts):
    watcher.send(silence(DAY, 60, **match))
    shown = {"id": silence_id(match), "reason": "known", "end": at(DAY + 60)}
    assert listed(watcher, DAY) == [{**shown, "start": at(DAY), "match": match}]
    assert [each["silenced"] for each in watcher.findings(DAY, silenced=True)] == [shown] * findings
    assert len(ids(watcher, silenced=False)) == sum(groups(watcher).values()) == 8 - findings
    scrape = Scrape(watcher.get("/metrics", DAY))
    assert sum(scrape.values("findings")) == 8
    assert [engine for engine in "ab" if scrape.values("pipeline_silenced", engine=engine) == [1]] == verdicts
    assert (ids(watcher, DAY + 60, silenced=True), listed(watcher, DAY + 60)) == ([], [])
    assert sum(groups(watcher, DAY + 60).values()) == 8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.system
def test_silences_have_a_history_that_no_order_or_repeat_changes(watcher, seed):
    events = [
        silence(DAY, 100, "first", engine="b"),
        silence(DAY + 10, 20, "shorter", engine="b"),
        silence(DAY + 40, 100, "again", engine="b"),
        silence(DAY + 45, 500, "longer", rule="stuck"),
        lift(DAY + 50, rule="stuck"),
        lift(DAY + 60, engine="b"),
        silence(DAY + 70, 100, "at once", engine="b"),
        lift(DAY + 70, engine="b"),
    ] * 2
    for event in random.Random(seed).sample(events, len(events)):
        watcher.send(event)
    story = {-1: None, 0: "first", 10: "shorter", 30: None, 44: "again", 45: "longer", 50: "again", 60: None, 70: None}
    for second, reason in story.items():
        [found] = watcher.findings(engine="b", at=at(DAY + second))
        assert (found["silenced"] or {}).get("reason") == reason, second
        assert (reason in [each["reason"] for each in listed(watcher, 2 * DAY, at=at(DAY + second))]) == bool(reason)


def test_ended_silences_leave_memory_and_the_rest_are_paged(watcher):
    watcher.send(*(silence(second, 3, engine=f"e{second}") for second in range(100)))
    watcher.evict()
    assert len(watcher.view.state(SILENCE_STREAM).standing) == 3
    first = watcher.get("silences", 99, limit=2).json()
    rest = listed(watcher, 99, cursor=first["next"])
    assert sorted(each["match"]["engine"] for each in first["items"] + rest) == ["e97", "e98", "e99"]


@pytest.mark.parametrize("event", [silence(0, 60), silence(0, 0, engine="e"), silence(0, 60, id="x" * 20_000), lift(0)])
def test_a_silence_needs_a_match_and_a_length(event):
    with pytest.raises(BadRecord, match="a silence needs"):
        admitted(event)


def test_the_index_finds_what_trying_every_silence_does():
    draw = random.Random(0)
    choices = {"id": ["k.a", "k.a.x", "k.b"], "rule": "rs", "one": "ab", "two": "ab"}

    def drawn(names):
        return {name: draw.choice(choices[name]) for name in names}

    for _ in range(200):
        matches = [drawn(draw.sample([*choices], draw.randint(1, 3))) for _ in range(6)]
        silences = [Silence(str(end), match, "", 0, end) for end, match in enumerate(matches)]
        trouble = drawn(["id", *draw.sample([*choices], 3)])
        fitting = [None, *(each for each in silences if covers(each.match, trouble))]
        assert Silencer(silences).covering(trouble) == fitting[-1]
