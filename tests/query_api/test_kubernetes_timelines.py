"""Timelines say in words what each snapshot changed."""

import pytest

from tests.lifecycles.test_pod_owners import DUE
from tests.processors.test_retention import keeping_after
from tests.query_api.test_pod_history import watching
from tests.support.inputs.events import at
from tests.support.inputs.pods import as_events, condition, crashing_life, ended, owned_by, running, served
from tests.support.inputs.workloads import cron_job, deployment, event_about, job, node
from tests.support.running.in_process import Keeper, cli

WEB = "workload.c.ns.Deployment.web.u-web"
FAILURES = [
    "first seen; placed on n1; now ImagePullBackOff",
    "no longer ready: readiness probe failed",
    "app0 exited 137 OOMKilled; no longer ready: app0 is not running",
    "app0 exited 137 OOMKilled",
    "now CrashLoopBackOff",
]


def told(watcher, entity_id, **parameters):
    """Follows every page. An Event stands as its reason."""
    response = watcher.get("timeline", id=entity_id, **parameters)
    assert response.status_code == 200, response.text
    page = response.json()
    words = ["; ".join(each["changes"]) or each.get("reason", "") for each in page["items"]]
    return words + (told(watcher, entity_id, **parameters | {"cursor": page["next"]}) if page["next"] else [])


def test_a_pods_story_is_the_same_on_any_page(database):
    watcher = watching(database, *crashing_life())
    story = [
        FAILURES[0],
        "app0 started; no longer ImagePullBackOff",
        "ready",
        FAILURES[1],
        "Unhealthy",
        "ready again",
        FAILURES[2],
        "app0 started, restart 1",
        *FAILURES[3:],
        "app0 started, restart 2; no longer CrashLoopBackOff",
        "ready again",
        "deletion requested",
        "app0 exited 143 Error; failed: Error; deleted",
    ]
    assert told(watcher, "pod.c.u1") == told(watcher, "pod.c.u1", limit=3) == story
    assert told(watcher, "pod.c.u1", order="desc", limit=5) == story[::-1]
    assert told(watcher, "pod.c.u1", type="PodDeleted") == story[-1:]
    assert told(watcher, "pod.c.u1", **{"from": at(260)}) == story[-3:]


def test_a_story_goes_on_from_what_retention_left(database):
    later = 400 * 86_400
    watcher = watching(database, *crashing_life()[:8], served(9, running(later, "c9"), True, later))
    Keeper(database).catch_up(retention=keeping_after(later // 2))
    assert told(watcher, "pod.c.u1") == ["app0 started, restart 1; ready again"]


def test_a_workloads_story_has_its_events_and_its_own_pods_failures(database):
    stalled = [condition("Progressing", 700, "False", "ProgressDeadlineExceeded")]
    elsewhere = served(1, ended(2, 9, 1), False, 9, metadata={"uid": "u3", "namespace": "other"})
    watcher = watching(
        database,
        deployment(),
        deployment(2, 400, desired=5, readyReplicas=3),
        event_about("Deployment", "web", "ScalingReplicaSet", 401),
        deployment(3, 500, desired=5, image="app:2", generation=2, updatedReplicas=1),
        deployment(4, 700, desired=5, image="app:2", generation=2, updatedReplicas=1, conditions=stalled),
        *crashing_life(),
        served(1, running(2), True, 3, metadata={"uid": "u2"}),
        elsewhere,
    )
    watcher.send(*as_events(*crashing_life(), cluster="c2"))
    story = [
        "first seen, with app:1; 3 of 3 ready",
        *FAILURES,
        "scaled from 3 to 5; 3 of 5 ready",
        "ScalingReplicaSet",
        "image app:1 to app:2; revision 2; 5 of 5 ready, 1 updated",
        "rollout stalled: ProgressDeadlineExceeded",
    ]
    assert told(watcher, WEB) == told(watcher, WEB, limit=4) == story


def test_a_nodes_story(database):
    watcher = watching(
        database,
        node(),
        node(2, 400, pressures=["DiskPressure"], unschedulable=True),
        node(3, 500, ready="Unknown", unschedulable=True),
        event_about("Node", "n1", "Rebooted", 590, uid="n1"),
        node(4, 600),
        *crashing_life(),
        *crashing_life("u2", node="n2"),
    )
    assert told(watcher, "node.c.n1.u-n1") == [
        "first seen; ready",
        *FAILURES,
        "cordoned; now DiskPressure",
        "no longer DiskPressure; unreachable: NodeStatusUnknown",
        "Rebooted",
        "uncordoned; ready again",
    ]


def test_a_cron_job_and_its_job_both_have_the_pod_that_failed_and_not_one_that_succeeded(database):
    name = f"backup-{DUE}"
    done = owned_by(f"Job/{name}") | {"uid": "u2"}
    watcher = watching(
        database,
        cron_job(),
        job(1, 20, name, "Failed", "backup"),
        served(1, ended(2, 9, 1), False, 9, "Failed", owned_by(f"Job/{name}")),
        served(1, running(10), True, 10, metadata=done),
        served(2, ended(10, 12), False, 12, metadata=done),
        served(3, ended(10, 12), False, 12, "Succeeded", done),
    )
    failure = "first seen; placed on n1; app0 exited 1 Error; failed: Error"
    of_the_cron_job = told(watcher, "workload.c.ns.CronJob.backup.u-backup")
    assert of_the_cron_job[1:] == [failure, f"Job {name} failed: BackoffLimitExceeded"]
    assert told(watcher, f"workload.c.ns.Job.{name}.u-{name}")[:-1] == [failure]


@pytest.mark.system
def test_the_command_line_and_sql_tell_it_too(launch):
    server = launch("up", "--data-dir", "data")
    server.post(*as_events(deployment(), deployment(2, 400, desired=5), *crashing_life()))
    text = " ".join(cli("timeline", WEB, "--url", server.url).stdout.decode().split())
    assert "PodObserved, pod web-u1 no longer ready: readiness probe failed" in text and "scaled from 3 to 5" in text
    assert server.sql("SELECT exit_code FROM container_exits ORDER BY time") == [(137,), (137,), (143,)]
    assert server.sql("SELECT pod FROM pod_troubles WHERE trouble = 'CrashLoopBackOff'") == [("web-u1",)]
