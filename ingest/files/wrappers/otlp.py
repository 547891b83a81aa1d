"""OTLP JSON, as the OpenTelemetry Collector's file exporter writes the logs of its `k8sobjects` receiver."""

from contextlib import suppress
from typing import Any

from ingest.files.wrappers import Lacking, audit
from ingest.json_values import MAX_NESTING, Json, at, parse_json
from ingest.sources.kubernetes.translate import is_kubernetes
from schemas.errors import BadRecord

TO_RECORDS = ("resourceLogs", "scopeLogs", "logRecords")  # arrays of objects, each within the one before
RECORD_NESTING = 4 * MAX_NESTING  # OTLP spends four levels on each level of an object.
_SIGNALS = ("resourceLogs", "resourceMetrics", "resourceSpans")
_NO_OBJECTS = "the OTLP file holds no Kubernetes objects; export the logs of the Collector's `k8sobjects` receiver"


def is_export(value: Json) -> bool:
    return any(signal in value for signal in _SIGNALS)


def _members(pairs: Any) -> Json:
    return {str(pair["key"]): _plain(pair.get("value")) for pair in pairs or ()}


def _plain(typed: Any) -> Any:
    """Undo OTLP's `AnyValue`. Protobuf's JSON leaves out what is empty, and writes integers as text."""
    if not typed:
        return None
    kind, value = next(iter(typed.items()))
    if kind == "kvlistValue":
        return _members(value.get("values"))
    if kind == "arrayValue":
        return [_plain(each) for each in value.get("values") or ()]
    return int(value) if kind == "intValue" else value


def _object_in(record: Json, cluster: Any) -> Json | BadRecord:
    body = _plain(record.get("body"))
    if isinstance(body, str):  # A processor may have made text of it.
        with suppress(BadRecord):
            body = parse_json(body)
    # Any other body is what some program logged, whatever it looks like.
    if not isinstance(body, dict) or not (is_kubernetes(body) or audit.is_entry(body)):
        return Lacking(_NO_OBJECTS)
    return {"clusterName": cluster, **body}


def objects(export: Json) -> list[Json | BadRecord]:
    """Give each log record's object or watch event, or why it has none. Raises BadRecord."""
    if "resourceLogs" not in export:
        raise Lacking(_NO_OBJECTS)
    try:
        return [
            _object_in(record, _members(at(resource, "resource", "attributes")).get("k8s.cluster.name"))
            for resource in export["resourceLogs"] or ()
            for scope in resource.get("scopeLogs") or ()
            for record in scope.get("logRecords") or ()
        ]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise BadRecord("not shaped like OTLP JSON; import the file as the Collector wrote it") from None
