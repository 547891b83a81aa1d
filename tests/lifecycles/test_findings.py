"""Findings, through the real fold, history and route."""

from pathlib import Path

import pytest

from lifecycles.shipped import SHIPPED
from schemas.errors import Unavailable
from tests.support.inputs import clusters, pods, workloads
from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event, pool_event

run = emulator_event
HOLDER = {"holder_workflow_id": "w", "holder_run_id": "r"}
STOP = {"step": "stop-emulator:serial-a", "record_id": "x"}
LABELS = {
    f"sagecontinuum.org/plugin-{name}": value for name, value in [("goal-id", "g"), ("task", "p"), ("instance", "k")]
}


def booted(second, name="a", serial=None, **names):
    return run(second, "avd.ready", avd=name, name=name, serial=serial or f"serial-{name}", host="h", **names)


def deleted(second, name="a", **names):
    return run(second, "avd.deleted", avd=name, **names)


def closed(second, **names):
    return run(second, "run.closed", outcome="completed", **names)


def beat(second, reachable=True, **names):
    return {"time": at(second), "type": "Heartbeat", "reachable": reachable, **names}


def temporal(second, reachable=True, namespace="ns"):
    return beat(second, reachable, namespace=namespace, source="temporal")


def avdctl(second, *names, ok=True, host="h"):
    return [host_snapshot(second, *names, ok=ok, host=host), beat(second, ok, host=host, source="avdctl")]


def failures(*seconds, **fields):
    return [plugin_event(second, "failed", f"f{second}", **fields) for second in seconds]


def pod(version, phase, container):
    return pods.as_events(pods.pod(version, phase, [container], metadata={"labels": LABELS}))


POOL, GRANT = pool_event(0, "pool.started", capacity=1), pool_event(1, "lease.granted", "l", **HOLDER)
LEAK = [booted(5), closed(10)]
LETTER = run(10, "cleanup.dead_lettered", **STOP)
CRASHED = pods.ended(8, 10, code=1)
# More than a pool's state remembers.
LATER_LEASES = [
    pool_event(20, event, f"n{number}") for number in range(40) for event in ("lease.requested", "lease.denied")
]

# The rule, what raises it, the second at which its grace ends, and what then clears it.
CASES = {
    "leak": ("emulator_outlived_run", LEAK, 130, [deleted(9000, run_id="")]),
    "leak that vanishes": ("emulator_outlived_run", [*LEAK, host_snapshot(20, "a")], 130, [host_snapshot(9000)]),
    "leak whose stop never ends": (
        "emulator_outlived_run",
        [*LEAK, run(8, "avd.stopping", avd="a"), host_snapshot(20, "a")],
        130,
        [host_snapshot(9000)],
    ),
    "leak whose boot was not seen": (
        "emulator_outlived_run",
        [run(8, "avd.stop_failed", serial="serial-a", host="h"), closed(10), host_snapshot(20, "a")],
        130,
        [host_snapshot(9000)],
    ),
    "survivor": (
        "emulator_survived_stop",
        [booted(5), deleted(10), closed(11), host_snapshot(69, "a"), host_snapshot(70, "a")],
        70,
        [host_snapshot(9000)],
    ),
    "failed boot": (
        "emulator_unowned",
        [run(1, "avd.boot_failed", avd="a", host="h"), closed(2), host_snapshot(10, "a")],
        610,
        [host_snapshot(9000)],
    ),
    "lease ended": (
        "emulator_without_lease",
        [POOL, GRANT, booted(5), pool_event(10, "lease.ended", "l"), *LATER_LEASES, pool_event(30, "pool.closed")],
        130,
        [deleted(9000)],
    ),
    "lease left": ("lease_outlived_run", [POOL, GRANT, closed(10)], 100, [pool_event(9000, "lease.ended", "l")]),
    "lease of a workflow": (
        "lease_outlived_run",
        [POOL, pool_event(1, "lease.granted", "l", holder_workflow_id="w"), closed(10)],
        100,
        [pool_event(9000, "lease.ended", "l")],
    ),
    "no heartbeat": (
        "lease_overdue",
        [pool_event(0, "pool.started", timeout_ms=900_000), GRANT],
        961,
        [pool_event(9000, "lease.heartbeat", "l")],
    ),
    "too many leases": (
        "pool_over_capacity",
        [POOL, GRANT, pool_event(10, "lease.granted", "m")],
        70,
        [pool_event(9000, "pool.configured", capacity=2)],
    ),
    "too many emulators": ("pool_over_capacity", [POOL, GRANT, booted(5), booted(10, "b")], 70, [deleted(9000)]),
    "room": (
        "queue_stalled",
        [POOL, pool_event(10, "lease.requested", "l")],
        70,
        [pool_event(9000, "lease.granted", "l")],
    ),
    "long wait": (
        "queue_stalled",
        [POOL, pool_event(1, "pool.paused"), pool_event(10, "lease.requested", "l")],
        670,
        [pool_event(9000, "lease.denied", "l")],
    ),
    "no upload": (
        "recording_not_uploaded",
        [run(5, "recording.stopped", video_path="v"), closed(10)],
        130,
        [run(9000, "recording.uploaded", run_id="", video_path="v")],
    ),
    "abandoned": (
        "cleanup_abandoned",
        [LETTER, closed(11), run(20, "cleanup.abandoned", run_id="", record_id="x")],
        20,
        [run(9000, "Retired", attributes={"id": "workflow.ns.w.failed-cleanup.x"})],
    ),
    "untouched": ("cleanup_stale", [LETTER], 910, [run(9000, "cleanup.retried", run_id="", record_id="x")]),
    "reused serial": (
        "stale_stop_targets_reused_serial",
        [booted(5), run(9, "avd.vanished", avd="a"), LETTER, booted(20, "b", "serial-a", workflow_id="next")],
        20,
        [run(9000, "cleanup.resolved", run_id="", record_id="x")],
    ),
    "stuck core": ("stuck", [core_event(10, "Admitted")], 610, [core_event(9000, "Ready")]),
    "illegal for a core": (
        "illegal_transition",
        [core_event(0, "Admitted"), core_event(1, "Ready"), core_event(10, "UpdateApplied")],
        10,
        [core_event(9000, "RuntimeError")],
    ),
    "illegal for an emulator": (
        "illegal_transition",
        [booted(5), run(10, "avd.cloned", avd="a")],
        10,
        [run(9000, "avd.stopping", avd="a")],
    ),
    "silent source": ("silent_source", [temporal(10)], 71, [temporal(9000)]),
    "silent host": ("silent_source", [host_snapshot(10, ttl=60)], 71, [host_snapshot(9000, ttl=60)]),
    "failing plugin": (
        "crash_loop",
        [*failures(1, 2), *failures(3, reason="Cleaning up the plugin"), *failures(10, 11, 12, 13)],
        10,
        [plugin_event(9000, "completed", "ok")],
    ),
    "restarting pod": (
        "crash_loop",
        pod(1, "Running", pods.restarted(pods.waiting("CrashLoopBackOff"), 3, CRASHED)),
        None,
        pod(2, "Running", pods.restarted(pods.running(8300, "c1"), 4, CRASHED)),
    ),
    "pod gone": (
        "scheduler_disagrees_with_pod",
        [plugin_event(2, "running", "k"), *pod(1, "Failed", CRASHED)],
        310,
        [plugin_event(9000, "failed", "k")],
    ),
    "pod left": (
        "scheduler_disagrees_with_pod",
        [
            *(plugin_event(10 + n, "completed", key) for n, key in enumerate("klmn")),
            *pod(1, "Running", pods.running(2)),
        ],
        310,
        pod(2, "Succeeded", pods.ended(2, 9000)),
    ),
    "unready pod": (
        "pod_not_ready",
        clusters.events(clusters.a_pod(10, "web-0", ready=False)),
        910,
        clusters.events(clusters.a_pod(9000, "web-0")),
    ),
    "degraded workload": (
        "workload_degraded",
        clusters.events(clusters.a_deployment(10, ready=3)),
        910,
        clusters.events(clusters.a_deployment(9000)),
    ),
    "endless rollout": (
        "rollout_stalled",
        clusters.events(clusters.a_deployment(10, progress="ReplicaSetUpdated")),
        1810,
        clusters.events(clusters.a_deployment(9000)),
    ),
    "failed job": (
        "job_failed",
        clusters.events(workloads.job(1, 10, "b-1", "Failed", "b")),
        10,
        clusters.events(workloads.job(2, 9000, "b-2", "Complete", "b", 8990)),
    ),
    "dead node": (
        "node_not_ready",
        clusters.events(clusters.a_node(10, ready="Unknown")),
        130,
        clusters.events(clusters.a_node(9000)),
    ),
}


@pytest.mark.parametrize(("rule", "events", "due", "mend"), CASES.values(), ids=CASES)
@pytest.mark.system
def test_a_rule_raises_after_its_grace_and_clears_itself(watcher, rule, events, due, mend):
    watcher.send(*events)
    found = watcher.findings(8000)
    [finding] = [each for each in found if each["rule"] == rule]
    assert finding["id"] == finding["evidence"]["entities"][0]["id"]
    watcher.evict()
    assert watcher.findings(8000) == found
    if due:
        assert (watcher.rules(at=at(due - 1), rule=rule), watcher.rules(due, rule=rule)) == ([], [rule])
    watcher.send(*mend)
    assert watcher.rules(9001, rule=rule) == []
    assert watcher.findings(at=at(8000)) == found


def test_a_node_is_silent_only_while_a_collector_watches_it(watcher):
    grace = 6 * 3600
    watcher.send(plugin_event(0, "completed", "k", node="imported"), beat(5, node="*", source="waggle"))
    watcher.send(plugin_event(10, "completed", "k"), beat(grace + 9, node="*", source="waggle"))
    watcher.evict()
    assert watcher.rules() == ["silent_source"]
    watcher.send(beat(grace + 10, node="*", source="waggle"))
    assert [(each["rule"], each["id"]) for each in watcher.findings(grace + 10)] == [("silent_node", "plugin.N1")]
    watcher.send(plugin_event(grace + 11, "queued", "next"))
    assert watcher.rules(grace + 12) == []


def test_every_rule_is_tested_and_documented():
    assert {case[0] for case in CASES.values()} | {"silent_node", "clock_ahead"} == set(SHIPPED.rules)
    page = (Path(__file__).parents[2] / "docs/dashboards/findings.md").read_text()
    assert [name for name in SHIPPED.rules if f"`{name}`" not in page] == []


def test_what_is_normal_is_no_finding(watcher):
    ended = pool_event(11, "lease.ended", "l")
    watcher.send(POOL, GRANT, *LEAK, run(6, "run.cleanup_skipped"), ended, host_snapshot(20, "a"))
    watcher.send(plugin_event(0, "queued", "k", node="waits"), plugin_event(0, "running", "k", node="works"))
    watcher.send(*failures(1, 2, 3, reason="Cleaning up the plugin"), core_event(0, "Admitted"), core_event(1, "Ready"))
    watcher.send(*failures(1, 2, 3, node="recovers"), plugin_event(4, "running", "k", node="recovers"))
    answer = watcher.get("findings").json()
    assert (answer["items"], answer["freshness"]["stale"]) == ([], False)


def test_only_a_boot_that_could_be_its_own_excuses_an_unowned_emulator(watcher):
    watcher.send(host_snapshot(10, "a"), run(700, "avd.boot_started", avd="late", host="h"))
    assert watcher.rules(800) == ["emulator_unowned"]
    watcher.send(run(5, "avd.boot_started", avd="early", host="h"))
    assert watcher.rules(800) == []


def test_a_snapshot_confirms_a_leak_and_an_older_one_accuses_no_one(watcher):
    watcher.send(*LEAK, booted(5, "b"), deleted(9, "b"), host_snapshot(7, "a", "b"))
    assert [each["evidence"]["confirmed"] for each in watcher.findings()] == [False]
    watcher.send(host_snapshot(20, "a"))
    assert [each["evidence"]["confirmed"] for each in watcher.findings()] == [True]


def test_a_lagging_worker_raises_none_and_clears_none(watcher):
    watcher.send(*LEAK, temporal(100))
    answer = watcher.get("findings", 120, lagging="behind").json()
    assert (answer["items"], answer["freshness"]["stale"]) == ([], True)
    watcher.send(temporal(130))
    assert watcher.rules(130, lagging="behind") == ["emulator_outlived_run"]


@pytest.mark.parametrize(
    ("good", "outage"),
    [
        (lambda second: [temporal(second)], []),
        (lambda second: [temporal(second)], [temporal(5000, reachable=False)]),
        (lambda second: avdctl(second, "a"), []),
        (lambda second: avdctl(second, "a"), avdctl(5000, ok=False)),
        (lambda second: [host_snapshot(second, "a", ttl=60)], []),
        (lambda second: [host_snapshot(second, "a", ttl=60)], [host_snapshot(5000, ok=False, ttl=60)]),
    ],
    ids=[
        "Temporal's collector silent",
        "Temporal unreachable",
        "the host's collector silent",
        "a failed snapshot",
        "a snapshot past its ttl",
        "a failed snapshot with no heartbeat",
    ],
)
def test_lost_sight_raises_none_and_clears_none(watcher, good, outage):
    watcher.send(*LEAK, *good(129), *outage)
    answer = watcher.get("findings", 5001, rule="emulator_outlived_run").json()
    assert (answer["items"], answer["freshness"]["stale"]) == ([], True)
    watcher.send(*good(130))
    assert [each["evidence"]["judged_at"] for each in watcher.findings(5001, rule="emulator_outlived_run")] == [at(130)]


def test_a_failed_snapshot_does_not_clear_what_an_imported_one_raised(watcher):
    watcher.send(host_snapshot(10, "a"), host_snapshot(5000, ok=False, ttl=60))
    assert watcher.rules(5001) == ["emulator_unowned"]


def test_a_host_and_a_namespace_of_one_name_have_their_own_sources(watcher):
    def stale():
        return [watcher.get(route, 1000).json()["freshness"]["stale"] for route in ("hosts", "leases")]

    def overdue():
        return watcher.get("leases", 1000).json()["items"][0]["detail"]["overdue"]

    watcher.send(pool_event(0, "pool.started", timeout_ms=60_000), GRANT, host_snapshot(5, host="ns"))
    watcher.send(beat(10, namespace="ns", source="lab"), beat(990, host="ns", source="lab"))
    assert (stale(), overdue()) == ([False, True], False)
    watcher.send(beat(990, namespace="ns", source="lab"), beat(995, False, host="ns", source="lab"))
    assert (stale(), overdue()) == ([True, False], True)


def test_a_collector_of_every_namespace_does_not_speak_for_hosts(watcher):
    watcher.send(host_snapshot(5), temporal(10, namespace="*"))
    assert not watcher.get("hosts").json()["freshness"]["stale"]
    watcher.send(host_snapshot(20, ttl=60))
    assert [watcher.get("hosts", now).json()["freshness"]["stale"] for now in (80, 81)] == [False, True]


def test_a_vanished_emulator_does_not_come_back_when_its_port_is_reused(watcher):
    nameless = [{"serial": "serial-a", "booted": True}]
    watcher.send(*LEAK, {**host_snapshot(20), "devices": nameless})
    assert watcher.rules() == ["emulator_outlived_run"]
    watcher.send(host_snapshot(30), *({**host_snapshot(second), "devices": nameless} for second in (40, 50)))
    assert watcher.rules() == ["emulator_unowned"]
    [listed] = watcher.get("emulators").json()["items"]
    assert (listed["state"], listed["since"]) == ("vanished", at(30))
    assert watcher.get("timeline", id=listed["id"]).json()["entities"] == [listed]


def test_an_emulator_is_not_unowned_while_a_namespace_is_out_of_sight(watcher):
    # The host and the namespace share a name, and one's heartbeats must not stand for the other's.
    watcher.send(temporal(5, namespace="default"), *avdctl(10, "a", host="default"), *avdctl(900, "a", host="default"))
    assert watcher.rules(900) == ["silent_source"]
    watcher.send(temporal(900, namespace="default"))
    assert watcher.rules(900) == ["emulator_unowned"]


def test_our_own_outage_is_no_sources_silence(watcher):
    watcher.send(temporal(10))
    heard = watcher.view.state("source.emulator.ns.temporal").last_heard
    watcher.view.outages = [(heard + 10**9, heard + 1000 * 10**9)]
    assert (watcher.rules(1020), watcher.rules(1100)) == ([], ["silent_source"])


def test_without_history_the_answer_is_from_memory_and_stale(watcher, database, monkeypatch):
    watcher.send(*LEAK)

    def down(*_):
        raise Unavailable("down")

    monkeypatch.setattr(database, "rows", down)
    answer = watcher.get("findings").json()
    assert [each["rule"] for each in answer["items"]] == ["emulator_outlived_run"]
    assert "history is not answering" in answer["freshness"]["reason"]
    assert watcher.get("findings", at=at(500)).status_code == 503


def test_filters_and_pages(watcher):
    watcher.send(*LEAK, host_snapshot(20, "a", "b", "c"))
    everything = watcher.findings()
    first = watcher.get("findings", limit=2).json()
    assert len(everything) == 3 and first["items"] + watcher.findings(cursor=first["next"]) == everything
    assert watcher.findings(kind="host") == watcher.findings(id="host.h") == everything[1:]
    for wrong in ({"rule": "leak"}, {"at": "noon"}, {"state": "x"}, {"kind": "emulators"}, {"cursor": "x"}):
        assert watcher.get("findings", **wrong).status_code == 400
