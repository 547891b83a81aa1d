"""The workload that a pod belongs to."""

import msgspec
import pytest
from msgspec.structs import replace

from lifecycles.engine.fold import decode_point
from lifecycles.kubernetes.pod import POD
from schemas.times import MINUTE, SECOND, parse_time
from tests.support.inputs.events import START, fold
from tests.support.inputs.pods import as_events, owned_by, pod, running, the_pod
from tests.support.running.with_clock import Watcher

DUE = START // MINUTE
OLD = "2020-05-01T10:00:03Z"
OLD_DUE = parse_time(OLD) // SECOND - 3


@pytest.mark.parametrize(
    ("owner", "labels", "workload"),
    [
        ("ReplicaSet/web-api-5d8f7c9b6d", {"pod-template-hash": "5d8f7c9b6d"}, "Deployment/web-api"),
        ("ReplicaSet/nginx-67594d6bf6", {"pod-template-hash": "2315082692"}, "Deployment/nginx"),
        ("ReplicaSet/web-5d8f7c9b6d", {}, None),
        ("ReplicaSet/web-copy", {"pod-template-hash": "5d8f7c9b6d"}, None),
        ("ReplicaSet/web-5d8f7c9b6d", {"rollouts-pod-template-hash": "5d8f7c9b6d"}, None),
        (f"Job/night-backup-{DUE}", {}, "CronJob/night-backup"),
        (f"Job/backup-{DUE - 600}", {}, "CronJob/backup"),
        ("Job/migrate-20240501", {}, None),
        ("Job/migrate-42", {}, None),
        (f"Job/migrate-{START // SECOND}", {}, None),
        (f"Job/ticket-{DUE + 1000}", {}, None),
        (f"Job/{DUE}", {}, None),
        (f"StatefulSet/db-{DUE}", {"pod-template-hash": str(DUE)}, None),
        ("DaemonSet/agent", {}, None),
    ],
)
def test_an_owner_is_the_workload_unless_a_deployment_or_a_cron_job_made_it(owner, labels, workload):
    assert the_pod(pod(1, "Pending", metadata=owned_by(owner, **labels))).fields["workload"] == (workload or owner)


def test_an_old_cron_job_named_its_jobs_by_the_second():
    def workload(due):
        metadata = owned_by(f"Job/backup-{due}") | {"creationTimestamp": OLD}
        return the_pod(pod(1, "Pending", metadata=metadata)).fields["workload"]

    assert (workload(OLD_DUE), workload(OLD_DUE + 1)) == ("CronJob/backup", f"Job/backup-{OLD_DUE + 1}")


@pytest.mark.parametrize("metadata", [None, owned_by("Node/n1")])
def test_a_bare_or_static_pod_has_none(metadata):
    assert the_pod(pod(1, "Pending", metadata=metadata)).fields["workload"] is None


def test_a_state_that_retention_left_gains_its_workload():
    [folded] = fold(*as_events(pod(1, "Running", [running(2)], metadata=owned_by(f"Job/backup-{DUE}"))))
    version, fields, facts, entries, _, _, *rest = msgspec.to_builtins(folded.point.state)
    fields = {name: value for name, value in fields.items() if name != "workload"}
    stored = replace(folded.point, state=[version, fields, {**facts, "ready": True}, entries, *rest], version=2)
    [entity] = POD.entities("pod.c.u1", decode_point(POD, stored.encode()).state)
    assert (entity.fields["workload"], entity.detail["ready"]) == ("CronJob/backup", True)


def test_it_is_a_filter_and_a_column(database):
    watcher, web = Watcher(database), pod(1, "Running", [running(2), running(2)], metadata=owned_by("DaemonSet/web"))
    for container in web["spec"]["containers"]:
        container["image"] = "web:1"
    watcher.send(*as_events(web, pod(1, "Pending", metadata={"uid": "u2"})))
    assert [each["uid"] for each in watcher.get("pods", workload="DaemonSet/web").json()["items"]] == ["u1"]
    rows = database.rows("SELECT workload, images FROM phaseline.pod_runs ORDER BY uid")
    assert rows == [("DaemonSet/web", ["web:1"]), ("", [])]
