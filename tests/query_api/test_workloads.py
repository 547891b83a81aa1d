"""The lists of workloads and nodes, and the probes of workloads."""

import pytest

from lifecycles.catalog import Catalog
from lifecycles.shipped import SHIPPED, shipped_domains
from phaseline.commands.retire import _event
from phaseline.settings.model import Settings
from schemas.times import SECOND
from tests.support.inputs.events import START, at
from tests.support.inputs.pods import as_events
from tests.support.inputs.workload_lives import gone, progress
from tests.support.inputs.workloads import cron_job, daemon_set, deployment, event_about, job, node, stateful_set
from tests.support.running.with_clock import Watcher

NOW = 100
DOWN = progress(5, available="False")
TWO = {"readyReplicas": 2, "availableReplicas": 1}


def watching(database, *values):
    (watcher := Watcher(database)).send(*as_events(*values))
    return watcher


def probe(watcher, which="readyz", **parameters):
    response = watcher.get(which, NOW, kind="workload", cluster="c", namespace="ns", **parameters)
    assert response.status_code == (200 if response.json()["passed"] else 503)
    return response.json()


def beat(second, watches, **word):
    return {"time": at(second), "type": "Heartbeat", "cluster": "c", "source": "k", "watches": watches, **word}


def test_the_default_verdicts(database):
    expected = {
        "most": (deployment(name="most", **TWO), True, True, "Available"),
        "few": (deployment(name="few", **TWO, conditions=DOWN), True, False, "Unavailable"),
        "none": (deployment(name="none", readyReplicas=0, conditions=DOWN), False, False, "Unavailable"),
        "sparse": (deployment(name="sparse", **TWO, conditions=[]), True, False, "QuorumNotMet"),
        "off": (deployment(name="off", desired=0), True, True, "NoneDesired"),
        "db": (stateful_set(**TWO), True, False, "QuorumNotMet"),
        "agent": (daemon_set(numberAvailable=0), True, True, "QuorumMet"),
        "old": (gone(deployment(name="old")), False, False, "NoActivePods"),
    }
    watcher = watching(database, *(value for value, *_ in expected.values()), job(), cron_job())
    for name, (_, *verdicts) in expected.items():
        ready = probe(watcher, name=name)
        assert [probe(watcher, "livez", name=name)["passed"], ready["passed"], ready["reason"]] == verdicts, name
    rolled_up = probe(watcher)
    assert rolled_up["message"] == "3 of 7 active workloads pass; all must"
    assert {each["name"] for each in rolled_up["failing"]} == {"few", "none", "sparse", "db"}
    assert {watcher.get("readyz", kind="workload", name=name).status_code for name in ("report", "backup")} == {404}


def test_a_request_gives_a_quorum_of_the_desired_count(database):
    watcher = watching(database, deployment(**TWO))
    asked = [{}, *({"ready_quorum": each} for each in ("All", "Percent(66)", "Percent(67)", "AtLeast(2)"))]
    asked.append({"ready_quorum": "AtLeast(2)", "ready_if": "available"})
    assert [probe(watcher, name="web", **each)["passed"] for each in asked] == [True, False, True, False, True, False]
    assert probe(watcher, name="web", ready_quorum="All")["message"] == "2 of 3 desired pods are ready; All needs 3"


def test_only_a_policy_for_workloads_applies_to_them(database, monkeypatch):
    for_pipelines, own = (
        {"ready_quorum": "AtLeast(9)"},
        {"kind": "workload", "name": "d*", "ready_quorum": "AtLeast(2)"},
    )
    first, catalog = (
        Catalog(shipped_domains(Settings(policies=each).policies)) for each in ([for_pipelines], [for_pipelines, own])
    )
    assert first.lifecycles["workload"].rules == SHIPPED.lifecycles["workload"].rules
    assert first.lifecycles["pipeline"].rules == catalog.lifecycles["pipeline"].rules
    monkeypatch.setattr(database, "catalog", catalog)
    watcher = watching(database, deployment(), stateful_set(**TWO))
    verdicts = [probe(watcher, name=name) for name in ("web", "db")]
    assert [(each["passed"], each["rule"]["policy"]) for each in verdicts] == [(True, "default"), (True, "config")]
    with pytest.raises(ValueError, match="`kind` must be pipeline or workload"):
        Settings(policies=[{"kind": "pod"}])


@pytest.mark.parametrize("seen_to_go", [True, False])
def test_a_name_that_is_used_again_is_judged_by_its_newest_workload(database, seen_to_go):
    broken = deployment(2, 5, readyReplicas=0, conditions=DOWN)
    again = deployment(9, 20, metadata={"uid": "again", "creationTimestamp": at(20)})
    watcher = watching(database, broken, again, *[gone(deployment(3, 10))] * seen_to_go)
    for _ in range(2):
        assert (probe(watcher, name="web")["uid"], probe(watcher)["passed"]) == ("again", True)
        assert [each["uid"] for each in watcher.get("workloads", name="web").json()["items"]] == ["again", "u-web"]
        watcher.evict()
    assert not probe(watcher, name="web", at=at(7))["passed"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_what_has_lost_its_name_unseen_has_no_finding(database, is_deleted):
    broken = [deployment(2, 5, conditions=progress(5, "ProgressDeadlineExceeded")), node(2, 5, ready="Unknown")]
    again = [deployment(9, 200), node(9, 200)]
    for each in again:
        each["metadata"] |= {"uid": "again", "creationTimestamp": at(200)}
    watcher = watching(database, *broken, *again, *map(gone, again * is_deleted))
    assert ('uid="u-web"' in watcher.get("/metrics", 9000).text, watcher.findings(9000)) == (False, [])
    watcher.evict()
    assert watcher.findings(9000) == []
    assert [each["rule"] for each in watcher.findings(9000, at=at(199))] == ["node_not_ready", "rollout_stalled"]


def test_a_part_that_the_collector_cannot_see_is_unknown(database):
    beats = [beat(0, part, ttl=1000) for part in ("", "workload", "node")]
    watcher = watching(database, deployment(), node(), *beats, beat(40, "workload", ttl=1000, reachable=False))
    for verdict in (probe(watcher, name="web"), probe(watcher)):
        assert (verdict["passed"], verdict["status"]) == (False, "unknown")
    lists = {route: watcher.get(route, NOW, cluster="c").json() for route in ("pods", "workloads", "nodes")}
    assert [route for route, page in lists.items() if page["freshness"]["stale"]] == ["workloads"]
    [summed] = watcher.get("availability", NOW, kind="workload", **{"from": at(0), "to": at(NOW)}).json()["items"]
    assert [summed[name] / SECOND for name in ("passed_ns", "failed_ns", "unknown_ns")] == [40, 0, 60]


def test_findings_are_stale_only_for_a_part_that_was_once_seen(database):
    def findings():
        page = watcher.get("findings", NOW).json()
        return page["items"], page["freshness"]["stale"]

    watcher = watching(database, beat(0, "", ttl=1000), beat(0, "node", reachable=False, ttl=5))
    watcher.send(beat(0, "workload", reachable=False, ttl=1000))
    assert findings() == ([], False)
    watcher.send(beat(10, "workload", ttl=1000), beat(20, "workload", reachable=False, ttl=1000))
    assert findings() == ([], True)


def test_every_list_has_verdicts_and_the_jobs_that_have_left_memory(database):
    watcher = watching(database, deployment(), stateful_set(2, 3, **TWO), job(2, 5, end="Failed"), cron_job(2, 1))
    watcher.evict()
    assert len(watcher.view.heads) == 3

    def listed(**parameters):
        return {each["name"]: each["ready"] for each in watcher.get("workloads", **parameters).json()["items"]}

    every = {"web": True, "db": False, "report": None, "backup": None}
    assert listed() == listed(order="-since", total=True) == listed(at=at(9)) == every
    assert listed(ready=False) == listed(ready=False, order="since") == listed(state="degraded") == {"db": False}
    assert listed(closed=True) == listed(controller="Job") == listed(q="backofflimit") == {"report": None}
    assert listed(closed=False).keys() == {"web", "db", "backup"}
    assert "phaseline_workload_ready{" in watcher.get("/metrics").text


def test_the_kubelets_events_reach_the_node_that_had_the_name(database):
    again = node(9, 20)
    again["metadata"] |= {"uid": "again", "creationTimestamp": at(15)}
    told = [
        event_about("Node", "n1", reason, second, uid="n1") for reason, second in (("Rebooted", 2), ("Starting", 16))
    ]
    watcher = watching(database, node(2, 5), again, *told)
    counts = {each["uid"]: each["detail"]["event_counts"] for each in watcher.get("nodes").json()["items"]}
    assert counts == {"u-n1": {"Rebooted": 1}, "again": {"Starting": 1}}


def test_a_retired_workload_leaves_the_roll_up(database):
    watcher = watching(database, deployment(), stateful_set(**TWO), node())
    for route, name in (("workloads", "db"), ("nodes", "n1")):
        [entity] = watcher.get(route, name=name).json()["items"]
        watcher.send(_event(SHIPPED, entity, "Retired", START + 50 * SECOND, "moved")[1])
        assert watcher.get(route, name=name).json()["items"][0]["retired"]
    assert (probe(watcher)["passed"], probe(watcher, name="db")["reason"]) == (True, "Retired")
