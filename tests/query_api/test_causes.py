"""The findings about a cluster and their causes, through the real API, under a clock that the test sets."""

import asyncio
from functools import partial

import pytest

from ingest.simulator.fleet import deliveries
from lifecycles.shipped import SHIPPED
from phaseline.client import Client
from phaseline.notify.asking import take_look
from phaseline.notify.ledger import Ledger, advanced, delivered, owed
from phaseline.notify.routes import read_route
from query_api.state.freshness import Freshness
from schemas.records.base import SILENCE_SET
from schemas.times import SECOND
from tests.support.inputs.clusters import LostNode, a_deployment, a_node, a_pod, crashing, events
from tests.support.inputs.events import START, at
from tests.support.inputs.pods import changed, ended, restarted, running, waiting
from tests.support.inputs.workloads import cron_job, daemon_set, job, stateful_set
from tests.support.running.with_clock import Watcher

pytestmark = pytest.mark.system

DEATH, DAY = 1000, 86_400


class OnCall(Watcher):
    """It has a receiver for each `match`, and keeps the messages that each is sent."""

    def __init__(self, database, setting=None, matches=(None,)):
        super().__init__(database, setting)
        self.routes = [[read_route(SHIPPED, {"to": "unused://", "match": each})] for each in matches]
        self.ledgers, self.messages = [Ledger() for _ in matches], [[] for _ in matches]
        self.things = set()  # that any message was about

    async def _look(self, missed_from):
        async with Client.of_app(self.app) as client:
            return await take_look(client, missed_from)

    def listen(self, *seconds, missed_from=None):
        for now in seconds:
            self.view.freshness = lambda now=now: Freshness(START + now * SECOND)
            look = asyncio.run(self._look(missed_from))
            assert not look.blind_because
            for place, routes in enumerate(self.routes):
                ledger = advanced(self.ledgers[place], look, routes)
                if news := owed(ledger, look.time, routes):
                    self.messages[place].append({("-" if it.over else "") + it.trouble.rule for it in news.entries})
                    self.things |= {it.trouble.thing for it in news.entries}
                self.ledgers[place] = delivered(ledger, news) if news else ledger

    def lines(self, now, **parameters):
        return [(each["rule"], each["name"]) for each in self.findings(now, explained=False, **parameters)]

    def alerts(self, now):
        return [each for each in self.get("/metrics", now).text.splitlines() if each.startswith("phaseline_finding_g")]


def test_a_lost_node_is_one_line_one_alert_and_one_message_from_start_to_end(database):
    story, call = LostNode(DEATH), OnCall(database, matches=[None, {"namespace": "ns"}, {"namespace": "other"}])
    call.send(*story.well(), *story.dies())
    call.listen(DEATH + 2, DEATH + 70, DEATH + 110)  # The verdicts are due long before the node's finding.
    assert call.lines(DEATH + 119) == [] and call.messages == [[], [], []]
    call.listen(DEATH + 120, DEATH + 181)
    [finding] = call.findings(DEATH + 120)
    assert (finding["node"], finding["caused_by"], finding["explains"]) == ("n1", None, {"pod": 40, "workload": 10})

    call.send(*story.evicts(DEATH + 300))
    call.listen(DEATH + 301, DEATH + 1000, DEATH + 1100, DEATH + 3000, DEATH + 3100)
    effects = call.findings(DEATH + 3100, explained=True, limit=1000)
    assert [each["rule"] for each in effects] == ["pod_not_ready"] * 10 + ["stuck"] * 60 + ["workload_degraded"] * 10
    assert {each["caused_by"]["key"] for each in effects} == {finding["key"]}
    assert call.findings(DEATH + 3100, rule="workload_degraded") == effects[-10:]
    assert call.lines(DEATH + 3100) == [("node_not_ready", "n1")]
    [alert] = call.alerts(DEATH + 3100)
    assert 'node="n1"' in alert and 'rule="node_not_ready"' in alert

    back = DEATH + 4000
    call.send(*events(a_node(back)))
    call.listen(back + 1, back + 70, back + 140)
    assert call.findings(back + 140) == []
    assert len(call.lines(back + 600)) == 40, "what has not recovered by then is a trouble of its own"
    call.send(*story.recovers(back + 150, DEATH + 300))
    call.listen(back + 151, back + 700, back + 800)
    assert call.findings(back + 800) == []
    assert call.messages == [[{"node_not_ready"}, {"-node_not_ready"}]] * 2 + [[]]
    call.evict()
    assert call.lines(DAY, at=at(DEATH + 3100)) == [("node_not_ready", "n1")]
    assert call.findings(DAY, at=at(back + 140)) == []


def test_a_silence_of_the_cause_quiets_what_it_explains(database):
    story, call = LostNode(DEATH), OnCall(database, matches=[None, {"namespace": "ns"}])
    silence = {"time": at(0), "type": SILENCE_SET, "attributes": {"rule": "node_not_ready"}, "ttl": DAY}
    call.send(*story.well(), *story.dies(), {**silence, "message": "known", "cluster": "c"})
    call.listen(DEATH + 2, DEATH + 200, DEATH + 1000, DEATH + 1100)
    assert len(call.findings(DEATH + 1100, silenced=True)) == 51
    assert (call.findings(DEATH + 1100, silenced=False), call.alerts(DEATH + 1100), call.messages) == ([], [], [[], []])


def test_what_failed_before_its_node_died_is_not_explained_by_it(database):
    call = OnCall(database)
    pods = [a_pod(DEATH - 30, "web-0", ready=False), a_pod(DEATH, "api-0", ready=False, app=crashing(DEATH - 20))]
    call.send(*events(a_node(0), *pods, a_deployment(DEATH - 30, ready=3), a_node(DEATH, ready="False")))
    call.send(*events(a_pod(DEATH, "db-0", ready=False)))
    assert call.lines(2 * DEATH) == [("crash_loop", "api-0"), ("node_not_ready", "n1"), ("workload_degraded", "web")]
    causes = {each["name"]: each["caused_by"]["rule"] for each in call.findings(2 * DEATH, explained=True)}
    assert causes == {"db-0": "node_not_ready", "web-0": "workload_degraded"}


def test_an_outage_outlasts_its_pods_and_changes_of_its_state(database):
    call = OnCall(database)
    call.send(*events(a_node(0), a_pod(2, "web-0"), a_deployment(2), a_node(DEATH, ready="False")))
    gone = changed("DELETED", a_pod(DEATH, "web-0", ready=False, evicted=DEATH + 300))
    replacement = a_pod(0, "web-1", on=None, created=DEATH + 300)
    call.send(*events(a_deployment(DEATH, ready=3), gone, replacement, a_node(DEATH + 500, ready="Unknown")))
    call.evict()
    assert call.rules(5000) == ["node_not_ready", "stuck", "workload_degraded"]
    assert call.lines(5000) == [("node_not_ready", "n1")]
    call.send(*events(changed("DELETED", a_node(5000, ready="Unknown"))))
    assert call.lines(5100) == [] and call.lines(5700) == [("workload_degraded", "web")]
    assert call.lines(DAY, at=at(4000)) == [("node_not_ready", "n1")]


def test_a_node_that_is_out_of_sight_hides_nothing_for_long(database):
    story, call = LostNode(DEATH), OnCall(database)
    last_word = {"time": at(DEATH + 10), "type": "Heartbeat", "cluster": "c", "watches": "node", "ttl": DAY}
    call.send(*story.well(), *story.dies(), last_word)
    assert call.rules(2 * DEATH, explained=False) == ["workload_degraded"] * 10


def test_a_pod_that_stays_unready_is_reported_unless_it_is_a_job_that_is_finishing(database):
    call = OnCall(database)
    finishing = a_pod(100, "report-x", ready=False, app=ended(1, 100), owner="Job/report")
    call.send(*events(a_pod(100, "web-0", ready=False), finishing))
    assert (call.lines(999), call.lines(1000)) == ([], [("pod_not_ready", "web-0")])
    call.send(*events(a_pod(2000, "web-0")))
    assert (call.lines(DAY), call.lines(DAY, at=at(1500))) == ([], [("pod_not_ready", "web-0")])


def test_a_bad_rollout_is_one_line_and_one_message_although_its_pods_crash_first(database):
    call, rolling = OnCall(database), {"generation": 2, "image": "app:2", "replicas": 6, "updatedReplicas": 2}
    old = [a_pod(2, "web-0"), a_pod(2, "web-1")]
    new = [a_pod(1000, f"web-n{it}", f"n{it}", False, 1000, crashing(1020), "v2") for it in range(2)]
    call.send(*events(*old, a_deployment(2), a_deployment(1000, progress="ReplicaSetUpdated", **rolling), *new))
    call.listen(1021, 1100)
    assert call.lines(1100) == [("crash_loop", "web-n0")] and len(call.alerts(1100)) == 1
    call.send(*events(a_deployment(1600, progress="ProgressDeadlineExceeded", **rolling)))
    call.listen(1601, 1700, 1800)
    assert call.lines(1800) == [("rollout_stalled", "web")]
    [alert] = call.alerts(1800)
    assert 'workload="Deployment/web"' in alert
    [stalled] = call.findings(1800, rule="rollout_stalled")
    assert stalled["message"].endswith("with 2 of 4 pods updated; its pods show CrashLoopBackOff")
    stopping = [a_pod(1000, f"web-n{it}", f"n{it}", False, 1000, crashing(1020), "v2", 1900) for it in range(2)]
    call.send(*events(a_deployment(1900, generation=3)))
    call.listen(1901, 1905)
    call.send(*events(*stopping))
    call.listen(1906, 2000)
    assert call.messages == [[{"crash_loop"}, {"-crash_loop"}]]


def test_a_stalled_rollout_explains_only_its_new_pods(database):
    call, rolling = OnCall(database), {"generation": 2, "replicas": 5, "updatedReplicas": 1}
    new = a_pod(1000, "web-n", "n1", False, 1000, waiting("ImagePullBackOff"), "v2", phase="Pending")
    call.send(
        *events(a_pod(500, "web-0", ready=False), new, a_deployment(1000, progress="ReplicaSetUpdated", **rolling))
    )
    assert call.lines(2799) == [("pod_not_ready", "web-0")]
    assert call.lines(5000) == [("pod_not_ready", "web-0"), ("rollout_stalled", "web")]
    assert call.rules(5000, explained=True) == ["stuck"]


def test_a_workload_that_goes_down_after_its_finding_is_news_again(database):
    call = OnCall(database)
    call.send(*events(a_deployment(2), a_deployment(1000, ready=3), a_pod(1000, "web-0", ready=False)))
    call.listen(1001, 1070, 1901, 2000)
    call.send(*events(a_deployment(3000, ready=0)))
    call.listen(3001, 3070)
    assert call.messages == [[{"readyz"}, {"livez"}]]
    assert {each.trouble.thing for each in call.ledgers[0].entries.values() if each.told} == {
        "workload c/ns/Deployment/web"
    }


def test_a_slow_rollout_a_drain_a_scale_down_and_a_successful_job_raise_nothing(database):
    call, owner = OnCall(database), "StatefulSet/db"
    call.send(*events(a_node(0), a_deployment(2), stateful_set(1, 2, desired=20), job(1, 50, end="Complete")))
    for step in range(10):  # It takes 40 minutes, and all the while one pod is missing.
        now, counts = 1000 + 240 * step, {"updatedReplicas": step + 1, "readyReplicas": 19, "availableReplicas": 19}
        call.send(*events(stateful_set(2 + step, now, desired=20, generation=2, **counts)))
        call.send(*events(a_pod(now, f"db-{step}", ready=False, created=now, owner=owner)))
        call.listen(now + 200)
        assert call.findings(now + 200) == []
        call.send(*events(a_pod(now + 239, f"db-{step}", created=now, owner=owner)))
    call.send(*events(stateful_set(20, 3400, desired=20, generation=2), a_node(4000, unschedulable=True)))
    drained = a_pod(2, "web-0", evicted=4000)
    call.send(*events(drained, a_pod(4000, "web-1", "n2", False, 4000), a_deployment(4000, ready=3)))
    call.listen(4001, 4020)
    call.send(*events(changed("DELETED", drained)))
    call.listen(4200)
    call.send(*events(a_pod(4210, "web-1", "n2", True, 4000), a_deployment(4210), a_deployment(5000, "web", 0, 0)))
    call.listen(5001, 5100)
    assert call.findings(DAY) == [] and call.messages == [[]]


def _short(kind, version, second, ready, **status):
    """The workload db, which desires two pods."""
    if kind == "Deployment":
        return a_deployment(second, "db", ready, 2, **status)
    if kind == "StatefulSet":
        return stateful_set(version, second, desired=2, readyReplicas=ready, availableReplicas=ready, **status)
    return daemon_set(version, second, "db", 2, numberReady=ready, numberAvailable=ready, **status)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("Deployment", {"generation": 2, "progress": "ReplicaSetUpdated", "spec": {"strategy": {"type": "Recreate"}}}),
        ("Deployment", {"spec": {"paused": True}}),
        ("StatefulSet", {"generation": 2, "updatedReplicas": 1}),
        ("DaemonSet", {"generation": 2, "updatedNumberScheduled": 1}),
    ],
)
def test_no_slow_step_of_replacing_a_pod_is_told(database, kind, change):
    call, owner = OnCall(database), {"owner": None if kind == "Deployment" else f"{kind}/db"}
    old = a_pod(2, "db-0", evicted=1000, **owner)
    unplaced, new = (
        partial(a_pod, name="db-1", created=1080, **owner, **it) for it in ({"on": None}, {"placed": 1300})
    )
    call.send(*events(a_node(0), _short(kind, 1, 2, 2), _short(kind, 2, 1000, 0, **change), old))
    call.listen(1001, 1031, 1075)  # It is killed at its deadline, and removed a little later.
    call.send(*events(changed("DELETED", old), unplaced(1080)))
    call.listen(1081, 1150, 1290)  # The cluster adds a node.
    call.send(*events(new(1300, ready=False, app=running(1310))))
    call.listen(1311, 1620, 1690)
    call.send(*events(new(1700, app=running(1310))))
    call.listen(1701, 1770, 1820)  # minReadySeconds
    assert call.findings(1820) == [] and call.get("readyz", 1820, kind="workload").status_code == 503
    call.send(*events(_short(kind, 3, 1830, 2, generation=2)))
    call.listen(1831, 1900)
    assert call.messages == [[]]


def test_of_what_passed_unseen_only_a_long_outage_of_a_workload_is_told(database):
    call = OnCall(database)
    call.listen(10)
    for name, ready, end in [("rolled", 3, 4000), ("recreated", 0, 1300), ("down", 0, 4000)]:
        call.send(*events(a_deployment(2, name), a_deployment(1000, name, ready), a_deployment(end, name)))
    call.listen(5000, missed_from=START + 10 * SECOND)
    assert call.messages == [[{"-livez"}]] and call.things == {"workload c/ns/Deployment/down"}


def test_a_new_pod_that_was_ready_or_finds_no_node_holds_nothing_back(database):
    call = OnCall(database)
    call.send(*events(a_pod(1010, "web-0", created=1000), a_pod(1000, "api-0", on=None, created=700)))
    call.send(*events(a_pod(1050, "web-0", ready=False, created=1000)))
    call.send(*events(a_deployment(1050, ready=3), a_deployment(700, "api", ready=3)))
    call.listen(1051, 1120)
    assert call.messages == [[{"readyz"}]] and len(call.things) == 2


def test_pods_that_crash_together_are_one_trouble_until_the_last_has_recovered(database):
    call, names = OnCall(database), ["web-0", "web-1", "web-2", "web-3"]
    pods = [a_pod(1000, name, f"n{name}", False, app=crashing(1000)) for name in names]
    call.send(*events(a_deployment(2), a_deployment(1000, ready=0), *pods))
    call.listen(1001, 1010, 1070, 1140)
    assert call.lines(1140) == [("crash_loop", "web-0")] and len(call.findings(1140, rule="crash_loop")) == 4
    call.listen(1901, 1970)
    assert call.lines(1970) == [("workload_degraded", "web")]
    for place, name in enumerate(names):  # Each comes back at the end of its own delay.
        back = restarted(running(2000 + 90 * place, "c1"), 9, ended(1988, 1990, 1, None, "c8"))
        call.send(*events(a_pod(2000 + 90 * place, name, f"n{name}", app=back)))
    call.send(*events(a_deployment(2270)))
    call.listen(*range(2280, 2870, 35))
    assert call.lines(2860) == [("crash_loop", "web-3")] and call.messages == [[{"crash_loop"}]]
    call.listen(2880, 2950)
    assert call.messages == [[{"crash_loop"}, {"-crash_loop"}]]


def test_a_rollout_whose_pods_never_become_ready_is_one_line_and_one_message(database):
    call, counts = OnCall(database), {"generation": 2, "updatedNumberScheduled": 2}
    pods = [a_pod(1000, f"db-{it}", f"n{it}", False, 1000, owner="DaemonSet/db") for it in range(2)]
    call.send(*events(daemon_set(1, 2, "db"), daemon_set(2, 1000, "db", numberReady=1, numberAvailable=1, **counts)))
    call.send(*events(*pods))
    call.listen(1001, 1601, 1670, 1902, 1970)
    assert call.lines(1970) == [("pod_not_ready", "db-0")]
    call.listen(2801, 2870)
    assert call.lines(2870) == [("rollout_stalled", "db")] and call.messages == [[{"readyz"}]]


@pytest.mark.parametrize("has_collector", [False, True])
def test_an_old_dump_tells_nobody(database, has_collector):
    call, now = OnCall(database), 40 * DAY
    for part in ("", "workload", "node") * has_collector:
        beat = {"time": at(now - 100), "type": "Heartbeat", "cluster": "c", "ttl": DAY}
        call.send(beat | ({"watches": part} if part else {}))
    call.listen(now - 50)
    story, crashed = LostNode(DEATH), a_pod(DEATH, "web-0", "n2", False, app=crashing(DEATH))
    stalled = a_deployment(DEATH, "api", 0, progress="ProgressDeadlineExceeded")
    call.send(*story.dies(), *events(crashed, a_deployment(DEATH, ready=0), stalled, job(1, 50, end="Failed")))
    call.listen(now, now + 70, now + 140)
    assert len(call.lines(now)) == 3 and call.messages == [[]]


def test_a_failed_job_stands_for_a_day_or_until_a_later_one_succeeds(database):
    def run(number, end):
        return job(number, 100 * number + 10, f"backup-{number}", end, "backup", 100 * number)

    call = OnCall(database)
    call.send(*events(cron_job(), run(1, "Complete"), run(2, "Failed"), run(3, "Failed"), job(1, 50, end="Failed")))
    call.evict()
    assert [(each["workload"], each["message"]) for each in call.findings(350)] == [
        (
            "CronJob/backup",
            "workload c/ns/CronJob/backup has failed in Job/backup-3 (BackoffLimitExceeded), 2 times in a row",
        ),
        ("Job/report", "workload c/ns/Job/report has failed (BackoffLimitExceeded)"),
    ]
    call.send(*events(run(4, "Complete")))
    assert call.lines(DAY + 49) == [("job_failed", "report")] and call.lines(DAY + 50) == []
    assert [len(call.findings(9 * DAY, at=at(second))) for second in (49, 150, 250, 409, 410)] == [0, 1, 2, 2, 1]


def test_jobs_are_judged_without_their_cron_job(database):
    call = OnCall(database, {"job_failed": {"recovery": "1h"}})
    call.send(*events(job(1, 110, "b-1", "Failed", "b", 100), job(2, 150, "b-0", "Complete", "b", 0)))
    assert call.lines(200) == [("job_failed", "b-1")] and call.lines(3710) == []
    call.send(*events(job(3, 210, "b-2", "Complete", "b", 200)))
    assert call.lines(300) == []


def test_a_job_that_failed_with_its_node_is_explained_by_it(database):
    call = OnCall(database)
    lost = a_pod(DEATH, "report-x", ready=False, evicted=DEATH + 300, owner="Job/report")
    done = a_pod(50, "early-x", ready=False, app=ended(1, 50, 1), owner="Job/early", phase="Failed")
    jobs = job(2, DEATH + 300, end="Failed"), job(1, 50, "early", "Failed")
    call.send(*events(a_node(0), a_node(DEATH, ready="Unknown"), lost, done, *jobs))
    assert call.lines(DEATH + 400) == [("job_failed", "early"), ("node_not_ready", "n1")]


@pytest.mark.parametrize(("setting", "lines"), [("off", 10), ("1h", 0)])
def test_the_rule_of_a_cause_can_be_changed(database, setting, lines):
    story, call = LostNode(DEATH), OnCall(database, {"node_not_ready": setting})
    call.send(*story.well(), *story.dies())
    assert [rule for rule, _ in call.lines(2 * DEATH)] == ["workload_degraded"] * lines


def test_the_demo_shows_a_bad_rollout_and_a_dead_node_at_each_start(database):
    call = OnCall(database)
    for first in (START // SECOND // 60, START // SECOND // 60 + 100):
        cycles = [each for cycle in range(16) for each in deliveries(1, first + cycle, cycle == 0)]
        call.send(*(event for _, topic, event in cycles if topic == "kubernetes"))
        now = (first + 15) * 60 - START // SECOND
        assert call.lines(now) == [("node_not_ready", "sim-node-3"), ("rollout_stalled", "checkout")]
        states = {each["name"]: each["state"] for each in call.get("workloads", now).json()["items"]}
        assert states == {"web": "available", "checkout": "stalled", "cart": "degraded", "search": "degraded"}
