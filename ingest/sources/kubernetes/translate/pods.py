"""Translate Pods."""

from collections.abc import Iterator
from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.translate.fields import (
    field,
    identity,
    latest,
    present,
    seconds_at,
    time_at,
    without_commands,
)

_MIRROR = "kubernetes.io/config.mirror"
_CONTAINER_STATES = ("waiting", "running", "terminated")


def _attempt(state: Json | None, container_id: str | None = None) -> Json | None:
    kind = next((kind for kind in _CONTAINER_STATES if (state or {}).get(kind) is not None), None)
    if state is None or kind is None:
        return None
    facts = state[kind]
    return present(
        {
            "state": kind,
            "id": facts.get("containerID") or container_id,
            "reason": facts.get("reason"),
            "exit_code": facts.get("exitCode"),
            "started": time_at(facts, "startedAt"),
            "finished": time_at(facts, "finishedAt"),
        }
    )


def _containers(pod: Json) -> Iterator[Json]:
    for role, in_spec, in_status in (
        ("init", "spec.initContainers", "status.initContainerStatuses"),
        ("app", "spec.containers", "status.containerStatuses"),
    ):
        statuses = {status["name"]: status for status in field(pod, in_status) or ()}
        # A trimmed export may have statuses and no spec.
        for spec in field(pod, in_spec) or statuses.values():
            status = statuses.get(spec["name"], {})
            yield present(
                {
                    "name": spec["name"],
                    "role": "sidecar" if role == "init" and spec.get("restartPolicy") == "Always" else role,
                    "image": spec.get("image"),
                    "has_status": bool(status),
                    "restart_count": status.get("restartCount"),
                    "current": _attempt(status.get("state"), status.get("containerID")),
                    "last": _attempt(status.get("lastState")),
                }
            )


def _as_count(seconds: float) -> int | None:
    return min(int(seconds), 2**31 - 1) if seconds > 0 else None


def mirror_uid(pod: Json) -> Any:
    return (field(pod, "metadata.annotations") or {}).get(_MIRROR)


def pod_fields(pod: Json, is_deleted: bool) -> Json:
    shared, status = identity(pod, "Pod"), pod.get("status") or {}
    containers = list(_containers(pod))
    conditions = [
        present(
            {
                "type": each["type"],
                "holds": str(each.get("status")) == "True",
                "reason": each.get("reason"),
                "time": time_at(each, "lastTransitionTime"),
            }
        )
        for each in status.get("conditions") or ()
    ]
    started, requested = time_at(status, "startTime"), shared["deletion_requested"]
    attempts = [container.get(which, {}) for container in containers for which in ("current", "last")]
    times = [shared["created"], started, requested, *(each.get("time") for each in conditions)]
    times += [attempt.get(edge) for attempt in attempts for edge in ("started", "finished")]
    event_type = "PodObserved"
    if is_deleted:
        # A pod that stops matching a selector is reported as deleted too, but nobody asked for that.
        event_type = "PodDeleted" if requested else "PodOutOfScope"
    return {
        "time": latest(times, shared["created"]),
        "type": event_type,
        **shared,
        "mirror_uid": mirror_uid(pod),
        "node": field(pod, "spec.nodeName"),
        "started": started,
        "deletion_grace": _as_count(seconds_at(pod, "metadata.deletionGracePeriodSeconds")),
        "has_finalizers": bool(requested and field(pod, "metadata.finalizers")) or None,
        "active_deadline": _as_count(seconds_at(pod, "spec.activeDeadlineSeconds")),
        "phase": status.get("phase"),
        "reason": status.get("reason"),
        "message": without_commands(status.get("message")),
        "conditions": conditions,
        "containers": containers,
    }
