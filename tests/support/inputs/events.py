"""Build events, and fold them with no I/O."""

import json
import os
import time
from importlib.resources import files
from io import BytesIO
from itertools import count

import fastavro

from lifecycles.engine.model import Sketch
from lifecycles.shipped import SHIPPED
from schemas.arrival import arrived
from schemas.events import from_json_object
from schemas.times import SECOND, format_time, parse_time

START = parse_time("2024-05-01T10:00:00Z")
SCHEMA_IDS = {
    "declared.v1": 501,
    "pipeline.v1": 101,
    "plugin.v1": 201,
    "plugin.v2": 202,
    "kubernetes.v1": 301,
    "kubernetes.v2": 302,
    "emulator.v1": 401,
}
_names = count()


def unique(stem):
    """Among all of xdist's workers, which share one broker."""
    return f"{stem}{os.getpid()}x{next(_names)}"


def at(seconds):
    return format_time(START + round(seconds * SECOND))


def core_event(seconds, event_type, core=0, engine="e", **fields):
    names = {"engine": engine, "group": "g", "pipeline": "p", "core": core}
    return {"time": at(seconds), "type": event_type, **names, **fields}


def plugin_event(seconds, event_type, run="", node="N1", **fields):
    return {"time": at(seconds), "type": event_type, "node": node, "goal": "g", "plugin": "p", "run": run, **fields}


def emulator_event(seconds, event_type, namespace="ns", workflow_id="w", run_id="r", **fields):
    names = {"namespace": namespace, "workflow_id": workflow_id, "run_id": run_id}
    return {"time": at(seconds), "type": event_type, **names, **fields}


def pool_event(seconds, event_type, lease="", namespace="ns", **fields):
    return emulator_event(seconds, event_type, namespace, "pool", "", lease=lease, **fields)


def host_snapshot(seconds, *names, host="h", **fields):
    devices = [{"name": name, "serial": f"serial-{name}", "booted": True} for name in names]
    return {"time": at(seconds), "type": "host.snapshot", "host": host, "devices": devices, **fields}


def topic_of(fields):
    marks = {"engine": "pipeline", "cluster": "kubernetes", "node": "plugin", "lifecycle": "declared"}
    return next((topic for name, topic in marks.items() if name in fields), "emulator")


def admitted(fields):
    """Beside the event's own fields there may be `received`, its arrival in seconds as `at` takes them."""
    own = {name: value for name, value in fields.items() if name != "received"}
    event = from_json_object(own, topic_of(fields), time.time_ns())
    return arrived(event, parse_time(at(fields["received"]))) if "received" in fields else event


def fold(*json_events):
    events = [admitted(fields) for fields in json_events]
    return SHIPPED.fold_stream(events[0].stream, events)


def entities(folded, kind):
    """The last form of each entity of a kind, in the order in which they began."""
    newest = {entity.id: in_full(entity) for each in folded for entity in each.effects.entities}
    return [entity for entity in newest.values() if entity.kind == kind]


def anomalies(folded):
    return [anomaly for each in folded for anomaly in each.effects.anomalies]


def avro(fields, schema=None):
    """Encode a JSON event as an outside producer would: from the .avsc file, without Phaseline's codec."""
    schema = schema or max(name for name in SCHEMA_IDS if name.startswith(topic_of(fields)))
    parsed = json.loads((files("schemas") / "avro" / f"{schema}.avsc").read_text())
    body, given = BytesIO(), {name: value for name, value in fields.items() if value is not None}
    nanoseconds = parse_time(fields["time"]) if isinstance(fields["time"], str) else fields["time"]
    fastavro.schemaless_writer(body, parsed, {**given, "time": nanoseconds})
    return b"\0" + SCHEMA_IDS[schema].to_bytes(4, "big") + body.getvalue()


def in_full(form):
    return form.in_full() if isinstance(form, Sketch) else form
