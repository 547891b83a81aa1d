"""A Deployment, StatefulSet, DaemonSet, Job or CronJob. Its controller's status decides its state."""

from typing import Any

from lifecycles.engine.model import Kind
from lifecycles.engine.tones import Tone
from lifecycles.kubernetes import job_ends
from lifecycles.kubernetes.attempts import shown_time
from lifecycles.kubernetes.objects import ObjectRules, Reading, Snapshot, Tracked, errors, times_of
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes_parts import Condition

NAMES = ("cluster", "namespace", "controller", "name", "uid")
BATCH = ("Job", "CronJob")
_TONES: dict[str, Tone] = {
    "pending": "busy",
    "running": "good",
    "progressing": "busy",
    "available": "good",
    "degraded": "warning",
    "stalled": "bad",
    "paused": "none",
    "stopped": "none",
    "completed": "good",
    "failed": "bad",
    "deleted": "none",
}
_ENDS = ("completed", "failed", "deleted")
_OF_A_JOB = ("pending", "running", "paused", *_ENDS)
_OF_THE_OTHERS = ("progressing", "available", "degraded", "stalled", "paused", "stopped", "deleted")
_MOVES = {
    state: [
        other
        for other in _TONES
        if other != state and any({state, other} <= {*states} for states in (_OF_A_JOB, _OF_THE_OTHERS))
    ]
    for state in _TONES
    if state not in _ENDS
}


def available(snapshot: Snapshot) -> int:
    """Before Kubernetes 1.22, a StatefulSet did not count them."""
    status = snapshot.workload
    if status.available is None:
        return status.ready if snapshot.kind == "StatefulSet" else 0
    return status.available


def _stall(snapshot: Snapshot) -> Condition | None:
    progress = snapshot.conditions.get("Progressing")
    return progress if progress and progress.reason == "ProgressDeadlineExceeded" else snapshot.holds("ReplicaFailure")


def _is_rolling_out(snapshot: Snapshot) -> bool:
    status, progress = snapshot.workload, snapshot.conditions.get("Progressing")
    if snapshot.kind != "Deployment":
        return status.strategy != "OnDelete" and status.updated < status.desired - status.partition
    if status.updated < status.desired or status.replicas > status.updated:
        return True
    # One with no progress deadline has no such condition.
    return progress is not None and progress.reason != "NewReplicaSetAvailable"


def _of_replicas(snapshot: Snapshot) -> Reading:
    status, progress = snapshot.workload, times_of(snapshot.conditions.get("Progressing"))
    if status.observed_generation is None:
        return Reading("progressing", None, [snapshot.created])
    if status.observed_generation < status.generation:
        return Reading("progressing")
    if stall := _stall(snapshot):
        return Reading("stalled", stall.reason or None, times_of(stall))
    if not status.desired and not status.replicas:
        return Reading("stopped")
    if _is_rolling_out(snapshot):
        return Reading("progressing", None, progress)
    availability = times_of(snapshot.conditions.get("Available"))
    if available(snapshot) < status.desired:
        return Reading("degraded", None, () if snapshot.holds("Available") else availability)
    return Reading("available", None, (*progress, *availability))


def read(snapshot: Snapshot, is_gone: bool) -> Reading:
    """The first rule that holds decides."""
    is_job = snapshot.kind == "Job"
    if is_job and (complete := snapshot.holds("Complete")):
        return Reading("completed", None, times_of(complete))
    if is_job and (failed := snapshot.holds("Failed")):
        return Reading("failed", failed.reason or None, times_of(failed))
    if is_gone:
        return Reading("deleted")
    if snapshot.workload.paused:
        return Reading("paused", None, times_of(snapshot.holds("Suspended")))
    if is_job and (snapshot.started or snapshot.workload.replicas):
        return Reading("running", None, [snapshot.started])
    if snapshot.kind in BATCH:
        return Reading("pending" if is_job else "available", None, [snapshot.created])
    return _of_replicas(snapshot)


def _fields(names: dict[str, str], snapshot: Snapshot) -> dict[str, Any]:
    return {**names, "workload": f"{names['controller']}/{names['name']}", "owner": snapshot.owner or None}


def _detail(tracked: Tracked, snapshot: Snapshot) -> dict[str, Any]:
    status = snapshot.workload
    cause = snapshot.holds("Failed") if tracked.state == "failed" else tracked.state == "stalled" and _stall(snapshot)
    detail = {
        "desired": status.desired,
        "ready": status.ready,
        "available": available(snapshot),
        "updated": status.updated,
        "images": status.images,
        "revision": status.revision or None,
        "message": cause.message or None if cause else None,
        "progressing_since": shown_time(tracked.unwell_since),
        "left_scope_at": shown_time(tracked.left_scope_at),
    }
    if snapshot.kind == "Job":
        end = snapshot.holds("Complete") or snapshot.holds("Failed")
        finished = moment(status.finished) or (moment(end.time) if end else 0)
        detail |= {"active": status.replicas, "succeeded": status.succeeded, "failed": status.failed}
        detail |= {"started": shown_time(snapshot.started), "finished": shown_time(finished)}
    elif snapshot.kind == "CronJob":
        detail |= {"active": status.replicas, "schedule": status.schedule or None}
        detail |= {"last_scheduled": shown_time(moment(status.last_scheduled))}
        detail |= job_ends.show(tracked.job_ends, moment(status.last_succeeded))
    return detail


WORKLOAD_RULES = ObjectRules(
    Kind(
        "workload",
        "workloads",
        list(_TONES),
        fields=["workload", "owner"],
        moves=_MOVES,
        ends=_ENDS,
        tones=_TONES,
        listed_from_history=True,
        called_by=["cluster", "namespace", "workload"],
        unique_by=["cluster", "namespace", "workload"],
        routed_by=["cluster", "namespace", "workload"],
        compounds={"workload": ("controller", "name")},
        tags={"label": "labels"},
        errors=errors,
    ),
    NAMES,
    read,
    _fields,
    _detail,
    ("progressing", "stalled"),
)
WORKLOAD = WORKLOAD_RULES.lifecycle()
