"""Translate Deployments, StatefulSets, DaemonSets, Jobs and CronJobs, in any of their API versions."""

from collections.abc import Callable
from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.translate.fields import (
    controller_of,
    field,
    identity,
    latest,
    present,
    time_at,
    without_templates,
)
from ingest.sources.kubernetes.translate.kinds import is_built_in
from ingest.sources.kubernetes.translate.templates import digests, images

_ON_DELETE_BY_DEFAULT = {("DaemonSet", "extensions/v1beta1"), ("StatefulSet", "apps/v1beta1")}


def _annotation(workload: Json, name: str) -> Any:
    return (field(workload, "metadata.annotations") or {}).get(name)


def _one_if_absent(count: Any) -> Any:
    return 1 if count is None else count


def _replicas(spec: Json, status: Json) -> Json:
    return {
        "desired": _one_if_absent(spec.get("replicas")),
        "replicas": status.get("replicas"),
        "ready": status.get("readyReplicas"),
        "updated": status.get("updatedReplicas"),
        **digests(spec.get("template")),
    }


def _update_strategy(workload: Json, kind: str) -> Any:
    default = "OnDelete" if (kind, workload.get("apiVersion")) in _ON_DELETE_BY_DEFAULT else "RollingUpdate"
    return field(workload, "spec.updateStrategy.type") or default


def _deployment(workload: Json, spec: Json, status: Json) -> Json:
    return _replicas(spec, status) | {
        "available": status.get("availableReplicas") or 0,
        "strategy": field(spec, "strategy.type") or "RollingUpdate",
        "revision": str(_annotation(workload, "deployment.kubernetes.io/revision") or ""),
    }


def _stateful_set(workload: Json, spec: Json, status: Json) -> Json:
    fields = _replicas(spec, status) | {
        "available": status.get("availableReplicas"),
        "strategy": _update_strategy(workload, "StatefulSet"),
        "partition": field(spec, "updateStrategy.rollingUpdate.partition"),
        "revision": status.get("updateRevision"),
        "current_revision": status.get("currentRevision"),
    }
    # Old controllers count the pods of a finished rollout as current, and no longer as updated.
    if not fields["updated"] and fields["revision"] == fields["current_revision"]:
        fields["updated"] = status.get("currentReplicas")
    return fields


def _daemon_set(workload: Json, spec: Json, status: Json) -> Json:
    revision = _annotation(workload, "deprecated.daemonset.template.generation") or spec.get("templateGeneration")
    return {
        "desired": status.get("desiredNumberScheduled"),
        "replicas": status.get("currentNumberScheduled"),
        "ready": status.get("numberReady"),
        "available": status.get("numberAvailable") or 0,
        "updated": status.get("updatedNumberScheduled"),
        "strategy": _update_strategy(workload, "DaemonSet"),
        "revision": str(revision or ""),
        **digests(spec.get("template")),
    }


def _job(_: Json, spec: Json, status: Json) -> Json:
    return {
        "desired": _one_if_absent(spec.get("completions")),
        "replicas": status.get("active"),
        "ready": status.get("ready"),
        "succeeded": status.get("succeeded"),
        "failed": status.get("failed"),
        "finished": time_at(status, "completionTime"),
    }


def _cron_job(_: Json, spec: Json, status: Json) -> Json:
    return {
        "replicas": len(status.get("active") or ()),
        "images": images(field(spec, "jobTemplate.spec.template")),
        "schedule": spec.get("schedule"),
        "last_scheduled": time_at(status, "lastScheduleTime"),
        "last_succeeded": time_at(status, "lastSuccessfulTime"),
    }


_OWN_FIELDS: dict[str, Callable[[Json, Json, Json], Json]] = {
    "Deployment": _deployment,
    "StatefulSet": _stateful_set,
    "DaemonSet": _daemon_set,
    "Job": _job,
    "CronJob": _cron_job,
}


def _condition(condition: Json) -> Json:
    return present(
        {
            "type": condition["type"],
            "status": str(condition.get("status")),
            "reason": condition.get("reason"),
            "message": without_templates(condition.get("message")),
            "time": time_at(condition, "lastTransitionTime"),
            "updated": time_at(condition, "lastUpdateTime"),
        }
    )


def workload_fields(workload: Json, kind: str, is_deleted: bool) -> Json:
    shared, spec, status = identity(workload, kind), workload.get("spec") or {}, workload.get("status") or {}
    counts = {
        "generation": field(workload, "metadata.generation"),
        "observed_generation": status.get("observedGeneration"),
        "paused": spec.get("paused") or spec.get("suspend") or None,
        "images": images(spec.get("template")),
        **_OWN_FIELDS[kind](workload, spec, status),
    }
    conditions = [_condition(each) for each in status.get("conditions") or ()]
    started = time_at(status, "startTime")
    times = [shared["created"], shared["deletion_requested"], started]
    times += [counts.get(name) for name in ("finished", "last_scheduled", "last_succeeded")]
    times += [each.get(name) for each in conditions for name in ("time", "updated")]
    times += [time_at(each, "time") for each in field(workload, "metadata.managedFields") or ()]
    return {
        "time": latest(times, shared["created"]),
        "type": "WorkloadDeleted" if is_deleted else "WorkloadObserved",
        "kind": kind,
        **shared,
        "started": started,
        "object_conditions": conditions,
        "workload_status": present(counts),
    }


def job_ended(job: Json, snapshot: Json) -> Json | None:
    """How a CronJob's Job ended, for the CronJob, whose own status does not tell of failures."""
    owner = controller_of(job["metadata"])
    ends = [each for each in snapshot["object_conditions"] if each.get("type") in ("Complete", "Failed")]
    end = next((each for each in ends if each["status"] == "True"), None)
    if not end or owner.get("kind") != "CronJob" or not owner.get("uid") or not is_built_in(owner):
        return None
    return {
        "time": latest([end.get("time")], snapshot["created"]),
        "type": "JobEnded",
        "kind": "CronJob",
        "uid": owner["uid"],
        "namespace": snapshot["namespace"],
        "name": owner.get("name"),
        "event_name": snapshot["name"],
        "event_uid": snapshot["uid"],
        "created": snapshot["created"],
        "object_conditions": [end],
    }
