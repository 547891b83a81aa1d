"""The states of workloads and nodes, from objects as the API server writes them."""

from itertools import permutations

import pytest

from lifecycles.shipped import SHIPPED
from schemas.times import SECOND
from tests.support.inputs.events import START, admitted, anomalies, at, entities, fold
from tests.support.inputs.pods import as_events, condition
from tests.support.inputs.workload_lives import drawn_events, gone, progress
from tests.support.inputs.workloads import cron_job, daemon_set, deployment, event_about, job, node, stateful_set

STALLED = progress(5, "ProgressDeadlineExceeded")
QUOTA = [*progress(5), condition("ReplicaFailure", 5, reason="FailedCreate")]
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
PARTITION = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}}


def last(*values, kind="workload"):
    """The entity that the first of them is about."""
    events = as_events(*values)
    folded = fold(*(each for each in events if admitted(each).stream == admitted(events[0]).stream))
    assert not anomalies(folded)
    [entity] = entities(folded, kind)
    return entity


def moves(*values):
    """Seconds from the start, negative where estimated."""
    found = [move for each in fold(*as_events(*values)) for move in each.effects.transitions]
    return [((move.time - START) // SECOND * (-1 if move.estimated else 1), move.state) for move in found]


def absence(value, second, event_type="WorkloadVanished"):
    names = {name: as_events(value)[0].get(name) for name in ("cluster", "kind", "namespace", "name", "uid")}
    return {"time": at(second), "type": event_type, **names}


@pytest.mark.parametrize(
    ("value", "state", "reason"),
    [
        (gone(job(end="Complete", spec={"suspend": True})), "completed", None),
        (gone(job(end="Failed")), "failed", "BackoffLimitExceeded"),
        (job(conditions=[condition("Failed", 1, "False"), condition("FailureTarget", 1)]), "running", None),
        (gone(job()), "deleted", None),
        (gone(deployment(spec={"paused": True})), "deleted", None),
        (deployment(spec={"paused": True}, observedGeneration=None, conditions=STALLED), "paused", None),
        (job(spec={"suspend": True}), "paused", None),
        (cron_job(spec={"suspend": True}), "paused", None),
        (job(active=0), "running", None),
        (job(startTime=None), "running", None),
        (job(startTime=None, active=0), "pending", None),
        (cron_job(), "available", None),
        (deployment(observedGeneration=None, desired=0), "progressing", None),
        (deployment(generation=2, observedGeneration=1, conditions=STALLED), "progressing", None),
        (deployment(conditions=STALLED, desired=0), "stalled", "ProgressDeadlineExceeded"),
        (deployment(conditions=QUOTA), "stalled", "FailedCreate"),
        (deployment(conditions=[condition("ReplicaFailure", 5, "False")]), "available", None),
        (deployment(desired=0, conditions=progress(1)), "stopped", None),
        (daemon_set(desired=0), "stopped", None),
        (deployment(desired=0, replicas=1), "progressing", None),
        (deployment(updatedReplicas=2, replicas=2), "progressing", None),
        (deployment(replicas=4), "progressing", None),
        (deployment(conditions=progress(1), availableReplicas=2), "progressing", None),
        (stateful_set(updatedReplicas=2), "progressing", None),
        (stateful_set(updatedReplicas=0, spec=PARTITION), "progressing", None),
        (stateful_set(updatedReplicas=1, spec=PARTITION), "available", None),
        (stateful_set(updatedReplicas=0, spec=ON_DELETE), "available", None),
        (daemon_set(updatedNumberScheduled=2), "progressing", None),
        (daemon_set(updatedNumberScheduled=0, spec=ON_DELETE), "available", None),
        (deployment(availableReplicas=2), "degraded", None),
        (deployment(availableReplicas=None), "degraded", None),
        (deployment(desired=0, spec={"replicas": None}, replicas=1, updatedReplicas=1), "degraded", None),
        (stateful_set(availableReplicas=0), "degraded", None),
        (stateful_set(availableReplicas=None, readyReplicas=2), "degraded", None),
        (daemon_set(numberAvailable=2), "degraded", None),
        (stateful_set(availableReplicas=None), "available", None),
        (deployment(conditions=[]), "available", None),
        (deployment(), "available", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_first_row_that_holds_decides(value, state, reason):
    entity = last(value)
    assert (entity.state, entity.reason, entity.closed) == (state, reason, state in ("completed", "failed", "deleted"))


@pytest.mark.parametrize(
    ("value", "state", "reason"),
    [
        (node(), "ready", None),
        (node(pressures=["MemoryPressure", "DiskPressure"]), "ready", "DiskPressure,MemoryPressure"),
        (node(unschedulable=True), "cordoned", None),
        (node(ready="False", unschedulable=True), "not_ready", "KubeletNotReady"),
        (node(ready="False", pressures=["PIDPressure"]), "not_ready", "PIDPressure"),
        (node(ready="Unknown"), "unreachable", "NodeStatusUnknown"),
        ({**node(), "status": {}}, "unreachable", None),
        (gone(node(ready="Unknown")), "deleted", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_nodes_state(value, state, reason):
    entity = last(value, kind="node")
    assert (entity.state, entity.reason, entity.closed) == (state, reason, state == "deleted")


def test_a_heartbeat_that_changes_nothing_is_the_same_event():
    first, beat, cordon = map(admitted, as_events(node(), node(9, heartbeat=60), node(10, unschedulable=True)))
    assert (first.stream, first.time, first.event_id) == (beat.stream, beat.time, beat.event_id)
    assert cordon.event_id != first.event_id


def test_a_node_is_not_ready_from_its_first_failure():
    lost = [node(), node(2, 10, ready="False"), node(3, 20, ready="Unknown")]
    assert last(*lost, kind="node").detail["not_ready_since"] == at(10)
    assert last(*lost, node(4, 30), kind="node").detail["not_ready_since"] is None


def test_detail_and_names():
    entity = last(deployment(generation=7, conditions=STALLED, readyReplicas=2, availableReplicas=1))
    assert (entity.id, entity.fields["workload"]) == ("workload.c.ns.Deployment.web.u-web", "Deployment/web")
    wanted = {"desired": 3, "ready": 2, "available": 1, "updated": 3, "images": {"main": "app:1"}, "revision": "7"}
    assert entity.detail.items() >= {**wanted, "message": "ProgressDeadlineExceeded in words"}.items()
    assert last(job(cron_job="backup")).fields["owner"] == "CronJob/backup"


def test_a_time_that_does_not_date_the_change_is_estimated():
    undated = deployment(2, availableReplicas=2, conditions=progress(3, "NewReplicaSetAvailable"))
    observed = {**as_events(deployment(3))[0], "time": at(7), "estimated": True}
    written = deployment(4, 9, availableReplicas=2)
    assert moves(undated, observed, written, deployment(5, 10, conditions=progress(10)), absence(written, 12)) == [
        *((-3, "degraded"), (-7, "available"), (9, "degraded"), (10, "progressing"), (-12, "deleted"))
    ]


def test_the_highest_version_decides_whatever_the_times():
    for seconds in permutations([1, 2, 3]):
        snapshots = [stateful_set(8 + ready, second, availableReplicas=ready) for ready, second in enumerate(seconds)]
        assert last(*snapshots).detail["available"] == 2
    restored = {**as_events(stateful_set(1, 9))[0], "epoch": 1}
    assert last(gone(stateful_set(50, 5)), restored).state == "available"
    assert last(gone(stateful_set(50, 5)), stateful_set(49, 9)).state == "deleted"


def test_an_ended_job_keeps_its_end_when_it_is_deleted():
    entity = last(done := job(2, 5, end="Complete"), absence(done, 60))
    assert (entity.state, entity.since, entity.detail["deleted_at"]) == ("completed", START + 5 * SECOND, at(60))


def test_leaving_the_scope_closes_a_workload_until_it_is_back():
    left = {**as_events(deployment(2, 5))[0], "type": "WorkloadOutOfScope"}
    assert (last(left).state, last(left).reason, last(left).closed) == ("available", "OutOfScope", True)
    assert (last(left, deployment(3, 9)).reason, last(left, deployment(3, 9)).closed) == (None, False)


def test_events_only_add_facts():
    told = event_about("Deployment", "web", "ScalingReplicaSet", 0)
    assert entities(fold(*as_events(told, absence(deployment(), 1))), "workload") == []
    entity = last(deployment(2, 5), told, event_about("Deployment", "web", "ScalingReplicaSet", 9))
    assert (entity.since, entity.detail["event_counts"]) == (START + 5 * SECOND, {"ScalingReplicaSet": 2})


@pytest.mark.parametrize(
    ("ends", "reported", "failures", "success"),
    [
        ("FF", None, 2, None),
        ("FFC", None, 0, 3),
        ("FCFF", None, 2, 2),
        ("FFF", 2.5, 1, 2.5),
        ("CF" + "F" * 49, 1, 50, 1),
    ],
)
def test_a_cron_job_counts_the_failures_since_its_last_success(ends, reported, failures, success):
    words = {"F": "Failed", "C": "Complete"}
    jobs = [job(number, number, f"j{number}", words[end], "backup") for number, end in enumerate(ends, 1)]
    detail = last(cron_job(lastSuccessfulTime=reported and at(reported)), *jobs, gone(jobs[0])).detail
    assert (detail["consecutive_failures"], detail["last_success"]) == (failures, success and at(success))
    assert (detail["schedule"], detail["last_failure"]["job"]) == ("0 3 * * *", f"j{ends.rindex('F') + 1}")


@pytest.mark.parametrize("seed", range(3))
def test_every_move_is_one_that_the_kind_lists(seed):
    events = [*map(admitted, drawn_events(seed))]
    for stream in {each.stream for each in events if each.stream.startswith(("workload.", "node."))}:
        [kind] = SHIPPED.lifecycle_of(stream).kinds
        for folded in SHIPPED.fold_stream(stream, [each for each in events if each.stream == stream]):
            for move in folded.effects.transitions:
                assert move.previous in (None, move.state) or move.state in kind.moves[move.previous]
