"""`/verdicts`, `/availability`, and the probes of any kind that has a judge."""

import pytest

from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.verdicts.policy import PROBES
from query_api.http.parameters import write_cursor
from schemas.times import SECOND, parse_time
from tests.support.inputs.events import START, at, core_event
from tests.support.running.verdict_asker import SUMS, Asker, catalog_with, said

CATALOG = catalog_with([DEFAULT_POLICY.overridden({"pipeline": "slo", "objective": 99.9})])


@pytest.fixture
def asker(database, monkeypatch):
    monkeypatch.setattr(database, "catalog", CATALOG)
    return Asker(database)


def phase(second, name, core=0, **names):
    return core_event(second, "PhaseObserved", core, phase=name, **names)


def seconds(text):
    return text and (parse_time(text) - START) / SECOND


def test_an_outage_spans_reasons_and_is_cut_at_steps(asker):
    beats = [said(second, "Heartbeat", engine="e", ttl=100, reachable=second != 25) for second in (0, 25, 35)]
    asker.send(*beats, *(phase(*each, pipeline="slo") for each in ((0, "Running"), (20, "Failed"), (30, "Running"))))
    failed = asker.items("verdicts", probe="readyz", passed=False)
    assert [(each["reason"], seconds(each["start"]), each["duration_ns"] / SECOND) for each in failed] == [
        ("QuorumNotMet", 20, 5),
        ("EngineUnreachable", 25, 10),
    ]
    [whole] = asker.items("availability", 0, 100)
    assert [whole[name] for name in SUMS] == [85 * SECOND, 15 * SECOND, 0, 1, 15 * SECOND, 15 * SECOND]
    assert (whole["pipeline"], whole["ratio"], whole["objective"], whole["budget_left"]) == ("slo", 0.85, 99.9, -149)
    steps = asker.items("availability", -30, 150, step="30s")
    assert [(each["outages"], each["ratio"], each["budget_left"] == 1) for each in steps] == [
        *((0, None, False), (1, 2 / 3, False), (1, 5 / 6, False), (0, 1, True), (0, 1, True), (0, None, False))
    ]


def test_an_objective_changes_no_verdict(database, monkeypatch):
    lenient = DEFAULT_POLICY.overridden({"pipeline": "listed", "ready_quorum": "AtLeast(1)"})
    catalog = catalog_with([DEFAULT_POLICY.overridden({"objective": 99}), lenient])
    assert catalog.lifecycles["pipeline"].rules == catalog_with([lenient]).lifecycles["pipeline"].rules
    monkeypatch.setattr(database, "catalog", catalog)
    asker, own = Asker(database), '{"ready_quorum": "AtLeast(1)"}'
    asker.send(core_event(0, "PolicyObserved", None, pipeline="own", policy=own))
    for name in ("listed", "own", "plain"):
        asker.send(phase(0, "Running", pipeline=name), phase(0, "Failed", 1, pipeline=name))
    summed = asker.items("availability", 0, 10)
    assert [(each["ratio"], each["objective"]) for each in summed] == [(1, 99), (1, 99), (0, 99)]


@pytest.mark.system
def test_pages_and_filters_span_kinds_and_skip_what_is_gone(asker):
    gone = [phase(0, "Deleted", pipeline=f"gone{number}") for number in range(4)]
    odd = "a/b'%s{}"
    asker.send(*gone, phase(0, "Running", pipeline=odd), phase(1, "Failed", pipeline="z"), said(2, "busy", gate="g"))
    asker.send(said(3, "online", region="north", store="s", till="a"))
    asker.evict()
    summed = asker.items("availability", 0, 10)
    assert [(each["kind"], each["ratio"], each.get("objective")) for each in summed] == [
        *(("gate", 1, None), ("pipeline", 1, None), ("pipeline", 0, None), ("store", 1, 90))
    ]
    assert asker.items("availability", 0, 10, limit=2) == summed
    assert asker.items("availability", 0, 10, pipeline=[odd, "z", "nowhere"]) == summed[1:3]
    assert asker.items("availability", 0, 10, id=[summed[3]["id"], summed[1]["id"]], limit=1) == summed[1::2]
    both = asker.items("availability", 0, 10, pipeline="z", probe=PROBES, step="5s", limit=3)
    assert [(each["probe"], each["ratio"]) for each in both] == [("livez", 1)] * 2 + [("readyz", 0)] * 2
    rows = asker.items("verdicts")
    assert len(rows) == 16 and asker.items("verdicts", limit=9) == rows
    assert asker.items("verdicts", passed=True, limit=4) == [each for each in rows if each["passed"]]
    assert asker.items("verdicts", 2, 2, kind="gate") == rows[:2]


def test_any_kind_with_a_judge_has_probes(asker):
    tills = ((1, "s", "a", "online"), (2, "s", "b", "offline"), (3, "t", "a", "offline"), (4, "t", "b", "offline"))
    asker.send(*(said(second, state, region="north", store=store, till=till) for second, store, till, state in tills))
    one = asker.probed("readyz", kind="store", region="north", store="s")
    assert (one["passed"], one["message"]) == (True, "1 of 2 active tills are online or busy; Percent(50) needs 1")
    assert [each["till"] for each in one["failing"]] == ["b"]
    strict = asker.probed("readyz", kind="store", region="north", store="s", ready_quorum="All")
    assert (strict["passed"], strict["since"], strict["last_heard"]) == (False, None, at(2))
    every = asker.probed("readyz", kind="store")
    assert (every["reason"], every["since"], every["last_heard"]) == ("StoresFail", at(3), at(4))
    assert [(each["store"], each["since"]) for each in every["failing"]] == [("t", at(3))]
    assert asker.probed("livez", kind="store", region="north")["reason"] == "AllStoresPass"
    assert asker.probed("livez", kind="gate")["detail"] == "no gate has been seen"
    assert asker.probed("livez")["detail"] == "no pipeline has been seen"


def test_since_outlasts_retries_and_last_heard_follows_heartbeats(asker):
    asker.send(phase(0, "Running"), phase(10, "Failed"), phase(20, "Starting"), phase(30, "Failed"))
    asker.send(phase(0, "Running", pipeline="q"), phase(35, "Failed", pipeline="q"))

    def times(probe, **names):
        body = asker.probed(probe, **names)
        return seconds(body["since"]), seconds(body["last_heard"])

    names = {"engine": "e", "group": "g", "pipeline": "p"}
    assert [times("readyz", **names), times("livez", **names), times("readyz")] == [(10, 30), (0, 30), (10, 35)]
    asker.send(said(50, "Heartbeat", engine="e", ttl=600))
    assert [times("readyz", **names), times("readyz", at=at(25)), times("readyz")] == [(10, 50), (10, 20), (10, 50)]
    asker.send(phase(60, "Running"))
    assert [asker.get("readyz", now, **names).json()["since"][:19] for now in (70, 650, 651)] == [
        at(second)[:19] for second in (60, 60, 650)
    ]


@pytest.mark.parametrize(
    ("route", "parameters", "words"),
    [
        ("availability", {"step": "1s"}, "the most is 10,000"),
        ("availability", {"step": "daily"}, "`step`"),
        ("availability", {"probe": "healthz"}, "livez, readyz"),
        ("availability", {"kind": "core"}, "'core' is not one of pipeline, workload, store, gate"),
        ("availability", {"id": "pipeline.e.g.p.core.0"}, "has no verdicts"),
        ("availability", {"region": "north", "engine": "e"}, "all of the fields"),
        ("availability", {"cursor": write_cursor([1, 2])}, "`cursor`"),
        ("verdicts", {"from": at(2), "to": at(1)}, "`from` is later"),
        ("verdicts", {"passed": "maybe"}, "passed"),
        ("verdicts", {"step": "1d"}, "unknown parameter `step`"),
        ("readyz", {"kind": "till"}, "`kind`"),
        ("readyz", {"kind": ["store", "gate"]}, "only one"),
        ("readyz", {"kind": "store", "engine": "e"}, "unknown parameter `engine`"),
        ("readyz", {"kind": "store", "ready_if": "Running"}, "the states are online"),
    ],
)
def test_a_wrong_question_is_refused(asker, route, parameters, words):
    response = asker.get(route, **parameters)
    assert response.status_code == 400 and words in response.json()["detail"], response.text
