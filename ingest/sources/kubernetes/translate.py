"""Translate Kubernetes Pods and Events. Only listed fields are copied, so env, commands and annotations stay behind."""

import re
import time
from collections.abc import Iterator
from typing import Any

from ingest.json_values import Json
from schemas.errors import BadRecord
from schemas.masking import MASK
from schemas.records.kubernetes import PHASES, SOURCE
from schemas.times import HOUR, SECOND, format_time, parse_time, time_in

_MIRROR = "kubernetes.io/config.mirror"
_WATCH_TYPES = ("ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR")
_GROUPS = ("", "core", "events.k8s.io")
_CONTAINER_STATES = ("waiting", "running", "terminated")
# Where the kubelet and container runtimes quote a probe, a hook or an entrypoint. A long message may be cut short.
_COMMANDS = [
    re.compile(rf"({before})(?:.*(?={after})|.*)", re.DOTALL)
    for before, after in (
        (r"hook \(\[", r"\]\) for Container"),
        ("command '", "' exited with"),
        ('command "', '" timed out'),
        (r'exec: \\*"', r": [^:]*not found|: no such file|: permission denied"),
    )
]


def _at(value: Any, path: str) -> Any:
    """Follow a dotted path, on which any field may be absent or null."""
    for key in path.split("."):
        value = (value or {}).get(key)
    return value


def _first(value: Json, *paths: str) -> Any:
    return next(filter(None, (_at(value, path) for path in paths)), None)


def _time(value: Json, path: str) -> str | None:
    """Read a time into one spelling. Kubernetes writes the epoch for a time that it does not have."""
    nanoseconds = time_in(path, text) if (text := _at(value, path)) else 0
    return format_time(nanoseconds) if nanoseconds > 0 else None


def _first_time(value: Json, *paths: str) -> str | None:
    return next(filter(None, (_time(value, path) for path in paths)), None)


def _without_commands(message: str | None) -> str | None:
    for command in _COMMANDS:
        message = message and command.sub(rf"\1{MASK}", message, count=1)
    return message


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _attempt(state: Json | None, container_id: str | None = None) -> Json | None:
    kind = next((kind for kind in _CONTAINER_STATES if (state or {}).get(kind) is not None), None)
    if state is None or kind is None:
        return None
    facts = state[kind]
    return _present(
        {
            "state": kind,
            "id": facts.get("containerID") or container_id,
            "reason": facts.get("reason"),
            "exit_code": facts.get("exitCode"),
            "started": _time(facts, "startedAt"),
            "finished": _time(facts, "finishedAt"),
        }
    )


def _containers(pod: Json) -> Iterator[Json]:
    for role, in_spec, in_status in (
        ("init", "spec.initContainers", "status.initContainerStatuses"),
        ("app", "spec.containers", "status.containerStatuses"),
    ):
        statuses = {status["name"]: status for status in _at(pod, in_status) or ()}
        # A trimmed export may have statuses and no spec.
        for spec in _at(pod, in_spec) or statuses.values():
            status = statuses.get(spec["name"], {})
            yield _present(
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


def _seconds(pod: Json, path: str) -> float:
    seconds = _at(pod, path) or 0
    if not isinstance(seconds, int | float):  # Python would repeat text or a list a billion times.
        raise BadRecord(f"`{path}` is not a number")
    return seconds


def _as_count(seconds: float) -> int | None:
    return min(int(seconds), 2**31 - 1) if seconds > 0 else None


def mirror_uid(pod: Json) -> Any:
    return (_at(pod, "metadata.annotations") or {}).get(_MIRROR)


def _pod(pod: Json, watch_type: str | None) -> Json:
    metadata, status = pod.get("metadata") or {}, pod.get("status") or {}
    created = _time(metadata, "creationTimestamp")
    if not metadata.get("uid") or not created:
        raise BadRecord("the Pod has no `metadata.uid` or `creationTimestamp`; a manifest is not a Pod from a cluster")
    version = str(metadata.get("resourceVersion") or 0)
    if not version.isdecimal() or len(version) > 20:
        raise BadRecord("`metadata.resourceVersion` is not a whole number")
    containers = list(_containers(pod))
    conditions = [
        _present(
            {
                "type": each["type"],
                "holds": str(each.get("status")) == "True",
                "reason": each.get("reason"),
                "time": _time(each, "lastTransitionTime"),
            }
        )
        for each in status.get("conditions") or ()
    ]
    started, gone_by = _time(status, "startTime"), _time(metadata, "deletionTimestamp")
    grace = _seconds(pod, "metadata.deletionGracePeriodSeconds")
    requested = gone_by and format_time(parse_time(gone_by) - int(grace * SECOND))
    attempts = [container.get(which, {}) for container in containers for which in ("current", "last")]
    times = [created, started, requested, *(each.get("time") for each in conditions)]
    times += [attempt.get(edge) for attempt in attempts for edge in ("started", "finished")]
    owners = sorted(metadata.get("ownerReferences") or (), key=lambda owner: not owner.get("controller"))
    event_type = "PodObserved"
    if watch_type == "DELETED":
        # A pod that stops matching a selector is reported as deleted too, but nobody asked for that.
        event_type = "PodDeleted" if requested else "PodOutOfScope"
    return {
        # One node's wrong clock must not get this and every later snapshot refused.
        "time": max(
            (each for each in times if each and parse_time(each) < time.time_ns() + HOUR // 2), default=created
        ),
        "type": event_type,
        "sequence": int(version),
        "uid": metadata["uid"],
        "namespace": metadata.get("namespace"),
        "name": metadata.get("name"),
        "mirror_uid": mirror_uid(pod),
        "labels": {str(name): str(value) for name, value in (metadata.get("labels") or {}).items()},
        "owner": f"{owners[0].get('kind')}/{owners[0].get('name')}" if owners else None,
        "node": _at(pod, "spec.nodeName"),
        "created": created,
        "started": started,
        "deletion_requested": requested,
        "deletion_grace": _as_count(grace),
        "has_finalizers": bool(requested and metadata.get("finalizers")) or None,
        "active_deadline": _as_count(_seconds(pod, "spec.activeDeadlineSeconds")),
        "phase": status.get("phase"),
        "reason": status.get("reason"),
        "message": _without_commands(status.get("message")),
        "conditions": conditions,
        "containers": containers,
    }


def _event(event: Json) -> Json | None:
    subject = _first(event, "involvedObject", "regarding") or {}
    if subject.get("kind") != "Pod" or not _first(subject, "uid", "name"):
        return None
    first_seen = _first_time(
        event, "firstTimestamp", "deprecatedFirstTimestamp", "eventTime", "metadata.creationTimestamp"
    )
    last_seen = _first_time(event, "series.lastObservedTime", "lastTimestamp", "deprecatedLastTimestamp") or first_seen
    if not last_seen:
        raise BadRecord("the Event has no time in any of its time fields")
    if parse_time(last_seen) > time.time_ns() + HOUR:  # by its node's clock, so the API server's must do
        first_seen = last_seen = _time(event, "metadata.creationTimestamp") or last_seen
    return {
        "time": last_seen,
        "type": "Event",
        "uid": subject.get("uid") or "",
        "namespace": subject.get("namespace") or (None if subject.get("uid") else _at(event, "metadata.namespace")),
        "name": subject.get("name"),
        "event_uid": _first(event, "metadata.uid", "metadata.name"),
        "event_name": (_at(event, "metadata.name") or "")[-256:],
        "first_seen": first_seen,
        "count": _first(event, "series.count", "count", "deprecatedCount") or 1,
        "reason": event.get("reason"),
        "message": _without_commands(_first(event, "message", "note")),
        "severity": event.get("type"),
        "container": (subject.get("fieldPath") or "").partition("{")[2].removesuffix("}"),
        "reporter": _first(
            event, "reportingComponent", "reportingController", "source.component", "deprecatedSource.component"
        ),
    }


def _is_watch_wrapper(value: Json) -> bool:
    return value.get("type") in _WATCH_TYPES and "object" in value


def _looks_like_a_pod(value: Json) -> bool:
    """Other kinds have containers in their spec, or the same phases, but not both. A manifest has no status."""
    spec, status = (part if isinstance(part := value.get(name), dict) else {} for name in ("spec", "status"))
    has_containers = "containers" in spec or "containerStatuses" in status
    return has_containers and (status.get("phase") in PHASES or not (status or _at(value, "metadata.uid")))


def _kind(value: Json) -> str | None:
    """Tell an object's kind, which the API leaves out of a list's items, and the event exporter out of its lines."""
    if str(value.get("apiVersion") or "").rpartition("/")[0] not in _GROUPS:
        return None  # A custom resource may be called Pod or Event too.
    if value.get("kind"):
        return str(value["kind"])
    if "involvedObject" in value or "regarding" in value:
        return "Event"
    return "Pod" if _looks_like_a_pod(value) else None


def is_kubernetes(value: Json) -> bool:
    """Whether this is an object of any kind, or a watch's wrapper of one."""
    metadata = value.get("metadata")
    has_identity = isinstance(metadata, dict) and ("uid" in metadata or "resourceVersion" in metadata)
    has_parts = any(value.get(name) for name in ("kind", "spec", "involvedObject", "regarding"))
    return _is_watch_wrapper(value) or has_identity or ("metadata" in value and has_parts)


def translate(value: Json, cluster: str) -> Json | None:
    """The JSON event for one object or watch wrapper, or None if it says nothing of a pod. Raises BadRecord."""
    try:
        watch_type = value["type"] if _is_watch_wrapper(value) else None
        value = value["object"] if watch_type else value
        kind = None if watch_type in ("BOOKMARK", "ERROR") else _kind(value)
        if kind == "Pod":
            fields: Json | None = _pod(value, watch_type)
        else:  # An Event is deleted when it expires, and then only repeats its last count.
            fields = _event(value) if kind == "Event" and watch_type != "DELETED" else None
    except ValueError as error:
        raise BadRecord(f"a time is wrong: {error}") from None
    except (AttributeError, KeyError, TypeError, OverflowError) as error:
        raise BadRecord(f"not shaped like a Kubernetes Pod or Event ({type(error).__name__}: {error})") from None
    return fields and {**fields, "cluster": cluster, "source": SOURCE}
