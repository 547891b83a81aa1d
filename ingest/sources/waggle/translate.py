"""Translate the Waggle scheduler's records, of any era, into plugin events."""

import re
from base64 import b64decode
from typing import Any

import msgspec

from ingest.json_values import parse_json
from ingest.sources.waggle.times import export_time
from lifecycles.plugin.lifecycle import LEGACY_TYPES
from schemas.errors import BadRecord
from schemas.records.plugin import GOAL_NAME, GOAL_RECEIVED, GOAL_REMOVED, GOAL_UPDATED

SOURCE = "waggle"
PLUGIN_PREFIX, GOAL_PREFIX = "sys.scheduler.status.plugin.", "sys.scheduler.status.goal."
GOAL_EVENTS = {
    "received": GOAL_RECEIVED,
    "new": GOAL_RECEIVED,
    "updated": GOAL_UPDATED,
    "removed": GOAL_REMOVED,
    "deleted": GOAL_REMOVED,
}
# The newest era's key comes first. Before instances, a Pod's name was unique to its run.
_INSTANCE_KEYS = ("pluginruntime_pod_instance", "k3s_pod_instance")
_COPIED = {
    "goal": "goal_id",
    "plugin": "plugin_name",
    "reason": "reason",
    "image": "plugin_image",
    "args": "plugin_args",
    "device": "k3s_pod_node_name",
    "pod_name": "k3s_pod_name",
    "pod_status": "k3s_pod_status",
    "pod_uid": "k3s_pod_uid",
    "error_log": "error_log",
}


def _run_key(value: dict[str, Any]) -> Any:
    keys = ("k3s_pod_name",) if "k3s_job_name" in value else _INSTANCE_KEYS
    return next(filter(None, map(value.get, keys)), None)


def _job(value: dict[str, Any]) -> str | None:
    """Find the job's id. From 0.24.1 a Pod is named <plugin>-<job>. The oldest Jobs end in a Unix time instead."""
    if "k3s_job_name" in value:
        return None
    pod = str(value.get("k3s_pod_name") or value.get("plugin_task"))
    suffix = pod.removeprefix(f"{value['plugin_name']}-")
    return suffix if suffix != pod and re.fullmatch("[0-9]{1,9}", suffix) else None


def _return_code(value: Any) -> int | None:
    if value in (None, ""):
        return None
    if not re.fullmatch(r"-?[0-9]{1,10}([.,]0*)?", str(value)):
        raise BadRecord("`return_code` is not a whole number")
    return int(float(str(value).replace(",", ".")))


def _event_type(name: str, value: dict[str, Any]) -> str:
    # Up to 0.26, `scheduled` meant that the policy had chosen the plugin. There was no Pod yet.
    if name == "scheduled" and not any(key.startswith(("k3s_pod", "pluginruntime_")) for key in value):
        return "selected"
    return LEGACY_TYPES.get(name, name)


def _selector(value: Any) -> Any:
    if isinstance(value, dict):  # Some exports decode it along with `value`.
        return msgspec.json.encode(value).decode()
    return None if value == "null" else value


def _value(record: dict[str, Any]) -> dict[str, Any]:
    value = record.get("value", record.get("val"))
    if isinstance(value, str):
        try:
            value = parse_json(b64decode(value) if record.get("enc") == "b64" else value)
        except BadRecord as bad:
            raise BadRecord(f"`value` is {bad.cause}") from None
        except ValueError:
            raise BadRecord("`val` is not the base64 that `enc` says it is") from None
    if not isinstance(value, dict):
        raise BadRecord("`value` is not a JSON object")
    return value


def is_record(value: dict[str, Any]) -> bool:
    """Whether this is a record of the query API, or a message on a node, which has `ts` and `val`."""
    return "name" in value and any(key in value for key in ("value", "val", "timestamp", "ts"))


def _time(record: dict[str, Any]) -> str:
    if (time := record.get("timestamp", record.get("ts"))) is None:
        raise BadRecord("`timestamp` is missing")
    return export_time(time)


def _goal_event(record: dict[str, Any]) -> dict[str, Any] | None:
    name, meta = record["name"].removeprefix(GOAL_PREFIX), record.get("meta")
    # The scheduler in the cloud speaks of goals too, and for no node.
    if name not in GOAL_EVENTS or not isinstance(meta, dict) or not meta.get("vsn"):
        return None
    if not (value := _value(record)).get("goal_id"):
        return None
    return {
        "time": _time(record),
        "type": GOAL_EVENTS[name],
        "source": SOURCE,
        "node": meta["vsn"],
        "goal": value["goal_id"],
        "attributes": {GOAL_NAME: str(value["goal_name"])} if value.get("goal_name") else {},
    }


def translate(record: Any) -> dict[str, Any] | None:
    """The JSON event for one record, or None if it says nothing of a node's plugins or goals. Raises BadRecord."""
    if not isinstance(record, dict) or not isinstance(record.get("name"), str):
        raise BadRecord("not a Waggle record: expected an object with `timestamp`, `name`, `value` and `meta`")
    if record["name"].startswith(GOAL_PREFIX):
        return _goal_event(record)
    if not record["name"].startswith(PLUGIN_PREFIX):
        return None
    name, value, meta = record["name"].removeprefix(PLUGIN_PREFIX), _value(record), record.get("meta")
    if not value.get("plugin_name"):
        if name == "promoted":  # From 0.17.1 on it names no plugin.
            return None
        raise BadRecord("`value` has no `plugin_name`")
    if not isinstance(meta, dict) or not meta.get("vsn"):
        if "val" in record:
            raise BadRecord("an on-node message without `meta.vsn` names no node; export it from the query API")
        raise BadRecord("`meta.vsn` is missing, so the node is unknown")
    event_type = _event_type(name, value)
    return {
        "time": _time(record),
        "type": event_type,
        "source": SOURCE,
        "node": meta["vsn"],
        "run": _run_key(value),
        "job": _job(value),
        "message": value.get("message") or value.get("err_msg"),
        "selector": _selector(value.get("plugin_selector")),
        "return_code": _return_code(value.get("return_code")),
        "attributes": {} if event_type == name else {"reported_as": name},
        **{field: value.get(key) for field, key in _COPIED.items()},
    }
