"""Translate Kubernetes Events about pods, workloads and nodes."""

import re
import time
from typing import Any

from ingest.json_values import Json
from ingest.sources.kubernetes.translate.fields import (
    controller_of,
    field,
    first,
    first_time,
    time_at,
    without_commands,
    without_templates,
)
from ingest.sources.kubernetes.translate.kinds import is_built_in
from schemas.errors import BadRecord
from schemas.records.kubernetes_parts import CONTROLLERS
from schemas.times import HOUR, parse_time

# A Deployment names a ReplicaSet after itself and a hash, which has no vowels, and in old versions only digits.
_REVISION = re.compile(r"(.+)-[0-9bcdfghjklmnpqrstvwxz]{5,10}")


def _deployment_of(replica_set: Json) -> Any:
    if owner := controller_of(replica_set):  # which kubernetes-event-exporter adds
        return owner.get("name") if owner.get("kind") == "Deployment" else None
    named = _REVISION.fullmatch(replica_set.get("name") or "")
    return named and named[1]


def _names(subject: Json, own_namespace: Any) -> Json | None:
    """What the Event is about, if that is of any concern."""
    kind, uid, name = subject.get("kind"), subject.get("uid") or "", subject.get("name")
    if kind == "Pod" and (uid or name):
        return {"uid": uid, "namespace": subject.get("namespace") or (None if uid else own_namespace), "name": name}
    if not name or not is_built_in(subject):
        return None
    if kind == "Node":
        return {"kind": kind, "uid": uid, "name": name}
    if kind == "ReplicaSet":
        kind, uid, name = "Deployment", "", _deployment_of(subject)
    namespace = subject.get("namespace") or own_namespace
    return {"kind": kind, "uid": uid, "namespace": namespace, "name": name} if name and kind in CONTROLLERS else None


def event_fields(event: Json) -> Json | None:
    subject = first(event, "involvedObject", "regarding") or {}
    if not (names := _names(subject, field(event, "metadata.namespace"))):
        return None
    first_seen = first_time(
        event, "firstTimestamp", "deprecatedFirstTimestamp", "eventTime", "metadata.creationTimestamp"
    )
    last_seen = first_time(event, "series.lastObservedTime", "lastTimestamp", "deprecatedLastTimestamp") or first_seen
    if not last_seen and "kind" in names:  # It only adds a fact, and must not fail the import of a file of pods.
        return None
    if not last_seen:
        raise BadRecord("the Event has no time in any of its time fields")
    if parse_time(last_seen) > time.time_ns() + HOUR:  # by its node's clock, so the API server's must do
        first_seen = last_seen = time_at(event, "metadata.creationTimestamp") or last_seen
    masked = without_templates if "kind" in names else without_commands
    return {
        "time": last_seen,
        "type": "Event",
        **names,
        "event_uid": first(event, "metadata.uid", "metadata.name"),
        "event_name": (field(event, "metadata.name") or "")[-256:],
        "first_seen": first_seen,
        "count": first(event, "series.count", "count", "deprecatedCount") or 1,
        "reason": event.get("reason"),
        "message": masked(first(event, "message", "note")),
        "severity": event.get("type"),
        "container": (subject.get("fieldPath") or "").partition("{")[2].removesuffix("}"),
        "reporter": first(
            event, "reportingComponent", "reportingController", "source.component", "deprecatedSource.component"
        ),
    }
