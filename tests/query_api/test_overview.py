"""/overview gives one item for each cause, through the real API, under a clock that the test sets."""

import asyncio

import pytest

from phaseline.client import Client
from phaseline.commands.shared.fetcher import Fetcher
from phaseline.commands.status.command import _status
from tests.support.inputs.clusters import LostNode, a_deployment, a_pod, crashing, events
from tests.support.inputs.events import at, core_event, plugin_event
from tests.support.inputs.pods import ended, restarted, waiting
from tests.support.running.declaring import Declaring, event, job, till
from tests.support.running.with_clock import Watcher

DEATH = 1000


def lines(watcher, now, *fields, **parameters):
    response = watcher.get("overview", now, **parameters)
    assert response.status_code == 200, response.text
    return [tuple(map(each.get, fields or ("name", "count", "explains"))) for each in response.json()["items"]]


def pipeline(engine, name="p", fails_at=None):
    steps = [(0, "Admitted"), (1, "Ready"), *([(fails_at, "RuntimeError")] if fails_at else [])]
    return [core_event(*step, engine=engine, pipeline=name) for step in steps]


def silence(**match):
    return core_event(0, "SilenceSet", attributes=match, ttl=10**6)


def test_a_lost_node_is_one_line_before_and_after_its_grace_and_in_the_past(database):
    story, watcher, lost = LostNode(DEATH), Watcher(database), {"pod": 40, "workload": 10}
    watcher.send(*story.well())
    assert lines(watcher, DEATH - 1) == []
    watcher.send(*story.dies())
    assert lines(watcher, DEATH + 10) == [("unreachable", 1, lost)]
    assert lines(watcher, DEATH + 3000) == [("node_not_ready", 1, lost)]
    assert lines(watcher, DEATH + 3000, at=at(DEATH + 10)) == [("unreachable", 1, lost)]
    assert lines(watcher, DEATH + 3000, at=at(DEATH - 1)) == []
    watcher.send(silence(rule="node_not_ready"))
    assert lines(watcher, DEATH + 3000, "silenced") == [(True,)]


def test_a_workload_and_its_crashing_pods_are_one_line_at_every_stage(database):
    watcher = Watcher(database)
    pods = [a_pod(DEATH, f"web-{n}", ready=False, app=crashing(DEATH - 20)) for n in range(4)]
    watcher.send(*events(a_deployment(2), *pods, a_deployment(DEATH, ready=0)))
    assert lines(watcher, DEATH + 5) == [("crash_loop", 1, {"pod": 3, "workload": 1})]
    assert lines(watcher, DEATH + 1000) == [("workload_degraded", 1, {"pod": 4})]


def test_a_pods_trouble_dates_from_its_own_start_and_not_from_the_pods(database):
    watcher = Watcher(database)
    pulling = restarted(waiting("ImagePullBackOff"), 1, ended(DEATH - 10, DEATH))
    watcher.send(*events(a_pod(2, "web-0")))
    watcher.send(*events(a_pod(DEATH, "web-0", ready=False, app=pulling)))
    assert lines(watcher, DEATH + 5, "name", "since") == [("ImagePullBackOff", at(DEATH))]


@pytest.mark.parametrize(("word", "name"), [({"reachable": False, "ttl": 999}, "unreachable"), ({}, "silent_source")])
def test_a_lost_engine_stands_for_its_pipelines_and_comes_first(database, word, name):
    watcher = Watcher(database)
    watcher.send(*(each for n in "abcde" for each in pipeline("far", n)), *pipeline("near", fails_at=200))
    watcher.send({"time": at(10), "type": "Heartbeat", "engine": "far", **word})
    assert lines(watcher, 300) == [(name, 1, {"pipeline": 5}), ("QuorumNotMet", 1, {"core": 1})]


def test_many_alike_share_a_line_without_the_silenced_and_the_retired(database):
    watcher = Watcher(database)
    watcher.send(*(each for n in range(6) for each in pipeline("e", f"p{n}", fails_at=10 + n)))
    watcher.send(silence(pipeline="p0"), core_event(50, "Retired", attributes={"id": "pipeline.e.g.p1"}))
    assert lines(watcher, 60, "count", "since", "names", "silenced") == [
        (4, at(12), {"engine": "e", "group": "g"}, False),
        (1, at(10), {"engine": "e", "group": "g", "pipeline": "p0"}, True),
    ]
    assert watcher.get("overview", 60).json()["open"]["pipeline"] == {"Failed": 5}


def test_a_plugin_is_a_warning_until_it_loops_and_a_silent_node_is_told(database):
    watcher = Watcher(database)
    watcher.send(*(plugin_event(n, "Heartbeat", source="c", ttl=10**6) for n in (0, 8)), plugin_event(1, "failed", "a"))
    assert lines(watcher, 9, "name", "tone") == [("last run failed", "warning")]
    watcher.send(plugin_event(2, "failed", "b"), plugin_event(3, "failed", "c"))
    assert lines(watcher, 9, "name", "tone") == [("crash_loop", "bad")]
    watcher.send(plugin_event(4, "completed", "d"), plugin_event(30_000, "Heartbeat", source="c", ttl=10**6))
    assert lines(watcher, 30_001, "name", "names") == [("silent_node", {"node": "N1"})]


def test_it_accounts_for_all_that_status_reports_of_declared_lifecycles(database, monkeypatch):
    watcher = Declaring(database, monkeypatch)
    down = [till(0, "online", "1", "down"), till(5, "offline", "2", "down"), till(9, "offline", "3", "down")]
    watcher.send(*down, till(0, "online", "1"), till(990, "offline", "2"), job(0, "queued"), job(0, "failure", "2"))
    watcher.send(event(0, "open", "gate", {"region": "eu"}), event(0, "anything", "note", {"note_id": "1"}))
    assert lines(watcher, 1000, "basis", "id", "tone", "explains") == [
        ("not_ready", "store.eu.down", "bad", {"store_till": 2}),
        ("finding", "ci_job.acme~2Fshop.1", "bad", {}),
        ("state", "store.eu.s.till.2", "warning", {}),
    ]

    async def status():
        async with Client.of_app(watcher.app) as client:
            return await _status(Fetcher(client), None, None)

    told = asyncio.run(status())
    assert [each["id"] for each in told["declared"]] == ["store.eu.down"]
    stuck = ["ci_job.acme~2Fshop.1", "store.eu.down.till.2", "store.eu.down.till.3"]
    assert [each["id"] for each in told["findings"]] == stuck
    assert watcher.get("findings", 1000, q="TILL down", total=True, limit=1).json()["totals"] == {"stuck": 2}
