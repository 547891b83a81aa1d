"""Translate an object of any kind, or a watch's wrapper of one."""

from ingest.json_values import Json
from ingest.sources.kubernetes.translate.events import event_fields
from ingest.sources.kubernetes.translate.fields import field, time_at
from ingest.sources.kubernetes.translate.kinds import kind_of
from ingest.sources.kubernetes.translate.nodes import node_fields
from ingest.sources.kubernetes.translate.pods import pod_fields
from ingest.sources.kubernetes.translate.workloads import job_ended, workload_fields
from schemas.errors import BadRecord
from schemas.records.kubernetes import SOURCE
from schemas.records.kubernetes_parts import CONTROLLERS

_WATCH_TYPES = ("ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR")


def _is_watch_wrapper(value: Json) -> bool:
    return value.get("type") in _WATCH_TYPES and "object" in value


def is_kubernetes(value: Json) -> bool:
    """Whether this is an object of any kind, or a watch's wrapper of one."""
    metadata = value.get("metadata")
    has_identity = isinstance(metadata, dict) and ("uid" in metadata or "resourceVersion" in metadata)
    has_parts = any(value.get(name) for name in ("kind", "spec", "involvedObject", "regarding"))
    return _is_watch_wrapper(value) or has_identity or ("metadata" in value and has_parts)


def _vanished(value: Json, kind: str) -> Json | None:
    """A deletion that has only its time and the object's names, as in an audit log."""
    names = {name: field(value, f"metadata.{name}") for name in ("namespace", "name", "uid")}
    time = time_at(value, "metadata.deletionTimestamp")
    event_type = "NodeVanished" if kind == "Node" else "WorkloadVanished"
    return {"time": time, "type": event_type, "kind": kind, **names} if time else None


def _own_fields(value: Json, kind: str | None, is_deleted: bool) -> Json | None:
    if kind == "Pod":
        return pod_fields(value, is_deleted)
    if kind == "Event":  # An Event is deleted when it expires, and then only repeats its last count.
        return None if is_deleted else event_fields(value)
    if kind is None or kind not in ("Node", *CONTROLLERS):
        return None
    if is_deleted and not field(value, "metadata.creationTimestamp") and (gone := _vanished(value, kind)):
        return gone
    if not (field(value, "metadata.uid") and time_at(value, "metadata.creationTimestamp")):
        return None  # A manifest, which says nothing of what happened in a cluster.
    fields = node_fields(value, is_deleted) if kind == "Node" else workload_fields(value, kind, is_deleted)
    # Most are removed at once, and then nothing in them says when.
    return {**fields, "estimated": True} if is_deleted and not fields["deletion_requested"] else fields


def translate(value: Json, cluster: str) -> Json | None:
    """The JSON event for the object itself, or None if it is of no concern. Raises BadRecord."""
    kind = None
    try:
        watch_type = value["type"] if _is_watch_wrapper(value) else None
        value = value["object"] if watch_type else value
        kind = None if watch_type in ("BOOKMARK", "ERROR") else kind_of(value)
        fields = _own_fields(value, kind, watch_type == "DELETED")
    except ValueError as error:
        raise BadRecord(f"a time is wrong: {error}") from None
    except (AttributeError, KeyError, TypeError, OverflowError) as error:
        raise BadRecord(f"not shaped like a Kubernetes {kind or 'object'} ({type(error).__name__}: {error})") from None
    return fields and {**fields, "cluster": cluster, "source": SOURCE}


def events_of(value: Json, cluster: str) -> list[Json]:
    """The object's own event, and after it any that the object gives for its owner. Raises BadRecord."""
    if not (own := translate(value, cluster)):
        return []
    is_job = own.get("kind") == "Job" and own["type"] != "Event"
    ended = job_ended(value["object"] if _is_watch_wrapper(value) else value, own) if is_job else None
    return [own, {**ended, "cluster": cluster, "source": SOURCE}] if ended else [own]
