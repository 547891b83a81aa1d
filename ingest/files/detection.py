"""Tell what a record is from its keys, and translate it. Any shape may come in any syntax."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ingest.files.wrappers import audit, avro_json, cloud_logs, kcat, lists, otlp, python_client
from ingest.json_values import Json
from ingest.sources.avdctl import translate as avdctl
from ingest.sources.kubernetes import translate as kubernetes
from ingest.sources.otap import translate as otap
from ingest.sources.otap.status import is_status
from ingest.sources.temporal import translate as temporal
from ingest.sources.waggle import table_rows
from ingest.sources.waggle import translate as waggle
from schemas.errors import BadRecord
from schemas.events import admit, check_text, to_json_object
from schemas.records.emulator import DEFAULT_HOST
from schemas.times import format_time, parse_time
from schemas.versions import NEWEST

DEFAULT_CLUSTER = "default"

Translated = list[tuple[str, Json]]  # each JSON event with its topic; none if the record is of no concern

_FIELDS = {topic: frozenset(schema.record_type.__struct_fields__) for topic, schema in NEWEST.items()}


@dataclass(frozen=True)
class Names:
    """What a file may not say of itself."""

    cluster: str | None = None
    engine: str | None = None
    namespace: str | None = None
    emulator_host: str | None = None
    at: int | None = None  # when an avdctl listing, or a dump of workloads and nodes, was taken
    saved: int | None = None  # the file's time, which stands in for that; a pipe has none


@dataclass(frozen=True)
class Wrapped:
    """The records that were inside another. Each has a shape of its own."""

    records: list[Any]


def _unwrapped(unwrap: Callable[[Json], list[Any]]) -> Callable[[Json, Names], Wrapped]:
    return lambda value, names: Wrapped(unwrap(value))


def _of_topic(topic: str, fields: Json | None) -> Translated:
    return [(topic, fields)] if fields else []


def _waggle_record(value: Json, names: Names) -> Translated:
    return _of_topic("plugin", waggle.translate(value))


def _waggle_row(value: Json, names: Names) -> Translated:
    return _waggle_record(table_rows.as_record(value), names)


def _kubernetes_object(value: Json, names: Names) -> Translated:
    cluster = names.cluster or value.get("clusterName") or DEFAULT_CLUSTER
    events = kubernetes.events_of(value, cluster)
    is_snapshot = events and events[0]["type"] in ("WorkloadObserved", "NodeObserved")
    if is_snapshot and names.at is not None and names.at > parse_time(events[0]["time"]):
        events.append(events[0] | {"time": format_time(names.at), "estimated": True})  # It was still so then.
    return [("kubernetes", fields) for fields in events]


def _engine_status(value: Json, names: Names) -> Translated:
    if not names.engine:
        raise BadRecord("a status snapshot does not name its engine; give --engine NAME")
    return [("pipeline", fields) for fields in otap.snapshot_events(value, names.engine)]


def _workflow_history(value: Json, names: Names) -> Translated:
    events = temporal.history_events(value, names.namespace, names.emulator_host or DEFAULT_HOST)
    return [("emulator", fields) for fields in events]


def _host_listing(value: Json, names: Names) -> Translated:
    taken = names.at if names.at is not None else names.saved or time.time_ns()
    return [("emulator", avdctl.translate(value, names.emulator_host or DEFAULT_HOST, taken))]


def _is_own_event(value: Json) -> bool:
    return "time" in value and "type" in value


def _own_event(value: Json, names: Names) -> Translated:
    # Topics share names (a pod has a `node` too), so take the smallest of those that know the most keys.
    topic = max(_FIELDS, key=lambda topic: (len(_FIELDS[topic] & value.keys()), -len(_FIELDS[topic])))
    flags = {"cluster": names.cluster, "engine": names.engine}
    supplied = {name: given for name, given in flags.items() if given and name in _FIELDS[topic]}
    if isinstance(value["time"], int):  # nanoseconds, as in Avro that a tool has printed as JSON
        check_text(fields := supplied | avro_json.without_type_names(value, topic))
        event = admit(fields, NEWEST[topic].record_type, NEWEST[topic].version, time.time_ns())
        return [(topic, to_json_object(event))]
    return [(topic, supplied | value)]


# The first that matches stands.
_SHAPES: list[tuple[Callable[[Json], bool], Callable[[Json, Names], Translated | Wrapped]]] = [
    (lists.is_list, _unwrapped(lists.items)),
    (kcat.is_envelope, _unwrapped(kcat.payloads)),
    (otlp.is_export, _unwrapped(otlp.objects)),
    (audit.is_entry, _unwrapped(audit.objects)),
    (python_client.is_dict, _unwrapped(python_client.as_served)),
    (table_rows.is_row, _waggle_row),
    (waggle.is_record, _waggle_record),
    (kubernetes.is_kubernetes, _kubernetes_object),
    (is_status, _engine_status),
    (temporal.is_history, _workflow_history),
    (temporal.is_listed_workflow, lambda value, names: []),
    (avdctl.is_listing, _host_listing),
    (_is_own_event, _own_event),
    (cloud_logs.is_log, _unwrapped(cloud_logs.entries)),
]


def translate(value: Any, names: Names) -> Translated | Wrapped:
    """Translate or unwrap one record by the first shape that it matches. Raises BadRecord."""
    if isinstance(value, BadRecord):
        raise value
    if isinstance(value, list):
        return Wrapped(value)
    if not isinstance(value, dict):
        raise BadRecord("a record must be an object")
    for matches, translated in _SHAPES:
        if matches(value):
            return translated(value, names)
    raise BadRecord(
        "not a Waggle record (`name`, `value`), a Kubernetes object (`metadata`),"
        " an engine's status (`pipelines`), a Temporal history (`events`), avdctl's list (`android`)"
        " or a Phaseline event (`time`, `type`)"
    )
