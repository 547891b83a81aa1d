"""What a record changed of a workload or a node, in words. Its transitions tell of its state."""

from collections.abc import Iterator

from lifecycles.kubernetes.objects import JOB_ENDED, Snapshot, Tracked
from lifecycles.kubernetes.workload import BATCH
from schemas.records.kubernetes import KubernetesRecord
from schemas.records.kubernetes_parts import Condition, WorkloadStatus

_READINESS = {"True": "ready", "False": "not ready"}


def _because(what: str, condition: Condition) -> str:
    why = condition.message or condition.reason
    return f"{what}: {why}" if why else what


def _of_existence(before: Tracked, after: Tracked, record: KubernetesRecord) -> Iterator[str]:
    was, now = before.snapshot, after.snapshot
    if now and now.deletion_requested and not (was and was.deletion_requested):
        yield "deletion requested"
    if bool(after.left_scope_at) != bool(before.left_scope_at):
        yield "no longer watched" if after.left_scope_at else "watched again"
    if after.deleted_at and not before.deleted_at:
        yield "found to be gone" if record.type.endswith("Vanished") else "deleted"


def _of_template(was: WorkloadStatus, now: WorkloadStatus) -> Iterator[str]:
    names = dict.fromkeys([*was.images, *now.images])
    for name in names:
        old, new = was.images.get(name), now.images.get(name)
        if old is None or new is None:
            yield f"container {name} removed" if new is None else f"container {name} added, with image {new}"
        elif old != new:
            yield f"image {old} to {new}" + (f" in {name}" if len(names) > 1 else "")
    if was.images.keys() == now.images.keys() and was.template_without_images != now.template_without_images:
        yield "pod template changed" + (" elsewhere too" if was.images != now.images else "")
    if now.revision and now.revision != was.revision:
        yield f"revision {now.revision}"


def _of_spec(kind: str, was: WorkloadStatus, now: WorkloadStatus) -> Iterator[str]:
    yield from _of_template(was, now)
    if now.desired != was.desired and kind not in BATCH:
        yield f"scaled from {was.desired} to {now.desired}"
    if now.partition != was.partition:
        yield f"partition from {was.partition} to {now.partition}"
    if now.schedule != was.schedule:
        yield f"schedule {was.schedule} to {now.schedule}"
    if now.paused != was.paused:
        yield ("suspended" if kind in BATCH else "paused") if now.paused else "resumed"
    if now.last_scheduled != was.last_scheduled:
        yield "started a Job"


def _counts(snapshot: Snapshot) -> str | None:
    status = snapshot.workload
    if snapshot.kind == "CronJob":
        return None
    if snapshot.kind == "Job":
        return f"pods: {status.replicas} active, {status.succeeded} succeeded, {status.failed} failed"
    updated = f", {status.updated} updated" if status.updated < max(status.desired, status.replicas) else ""
    return f"{status.ready} of {status.desired} ready{updated}"


def _of_workload_conditions(was: Snapshot | None, now: Snapshot) -> Iterator[str]:
    for name, each in now.conditions.items():
        old = was and was.conditions.get(name)
        if old and (old.status, old.reason) == (each.status, each.reason):
            continue
        if name == "Progressing" and each.reason == "ProgressDeadlineExceeded":
            yield _because("rollout stalled", each)
        elif name == "Progressing" and each.reason == "NewReplicaSetAvailable" and old:
            yield "rollout finished"
        elif name == "ReplicaFailure" and each.status == "True":
            yield _because("cannot change its pods", each)
        elif name == "Failed" and each.status == "True":
            yield _because("failed", each)
        elif name == "Available" and old and old.status != each.status:
            yield "has its minimum of pods" if each.status == "True" else "has fewer than its minimum of pods"


def _job_end(record: KubernetesRecord) -> Iterator[str]:
    for each in record.object_conditions:
        if each.status == "True" and each.type in ("Complete", "Failed"):
            job = f"Job {record.event_name}"
            yield f"{job} completed" if each.type == "Complete" else _because(f"{job} failed", each)


def of_workload(before: Tracked, after: Tracked, record: KubernetesRecord, _: Tracked) -> Iterator[str]:
    was, now = before.snapshot, after.snapshot
    if record.type == JOB_ENDED:
        yield from _job_end(record)
    elif now:
        status = now.workload
        if was is None:
            yield "first seen" + (f", with {', '.join(dict.fromkeys(status.images.values()))}" if status.images else "")
        else:
            yield from _of_spec(now.kind, was.workload, status)
        if (counts := _counts(now)) and counts != (was and _counts(was)):
            yield counts
        yield from _of_workload_conditions(was, now)
        yield from _of_existence(before, after, record)


def _of_node_conditions(was: Snapshot | None, now: Snapshot) -> Iterator[str]:
    for name, each in now.conditions.items():
        old = was.conditions[name].status if was and name in was.conditions else None
        if old == each.status:
            continue
        if name == "Ready":
            what = _READINESS.get(each.status, "unreachable")
            yield what + " again" * bool(old) if each.status == "True" else _because(what, each)
        elif each.status == "True":
            yield f"now {name}"
        elif old == "True" and each.status == "False":
            yield f"no longer {name}"


def of_node(before: Tracked, after: Tracked, record: KubernetesRecord, _: Tracked) -> Iterator[str]:
    was, now = before.snapshot, after.snapshot
    if not now:
        return
    if was is None:
        yield "first seen"
    else:
        if was.node.boot_id and now.node.boot_id not in ("", was.node.boot_id):
            yield "rebooted"
        if was.node.kubelet_version and now.node.kubelet_version not in ("", was.node.kubelet_version):
            yield f"kubelet {was.node.kubelet_version} to {now.node.kubelet_version}"
    if now.node.unschedulable != bool(was and was.node.unschedulable):
        yield "cordoned" if now.node.unschedulable else "uncordoned"
    yield from _of_node_conditions(was, now)
    yield from _of_existence(before, after, record)
