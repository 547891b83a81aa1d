"""Translate the Waggle scheduler's records, of any era, into plugin events."""

import re
from typing import Any

from ingest.json_events import parse_json
from lifecycles.plugin.lifecycle import LEGACY_TYPES
from schemas.errors import BadRecord

_PREFIX = "sys.scheduler.status.plugin."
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
    """From 0.24.1 a Pod is named <plugin>-<job>. The oldest Jobs end in a Unix time instead."""
    if "k3s_job_name" in value:
        return None
    pod = str(value.get("k3s_pod_name") or value.get("plugin_task"))
    suffix = pod.removeprefix(f"{value['plugin_name']}-")
    return suffix if suffix != pod and re.fullmatch("[0-9]{1,9}", suffix) else None


def _return_code(value: Any) -> int | None:
    if value in (None, ""):
        return None
    if not re.fullmatch(r"-?[0-9]{1,10}(\.0*)?", str(value)):
        raise BadRecord("`return_code` is not a whole number")
    return int(float(value))


def _event_type(name: str, value: dict[str, Any]) -> str:
    # Up to 0.26, `scheduled` meant that the policy had chosen the plugin. There was no Pod yet.
    if name == "scheduled" and not any(key.startswith(("k3s_pod", "pluginruntime_")) for key in value):
        return "selected"
    return LEGACY_TYPES.get(name, name)


def translate(record: Any) -> dict[str, Any] | None:
    """The JSON event for one query API record, or None if it says nothing of a plugin. Raises BadRecord."""
    if not isinstance(record, dict) or not isinstance(record.get("name"), str):
        raise BadRecord("not a Waggle record: expected an object with `timestamp`, `name`, `value` and `meta`")
    if not record["name"].startswith(_PREFIX):
        return None
    name, value, meta = record["name"].removeprefix(_PREFIX), record.get("value"), record.get("meta")
    if isinstance(value, str):
        try:
            value = parse_json(value)
        except BadRecord as bad:
            raise BadRecord(f"`value` is {bad.cause}") from None
    if not isinstance(value, dict):
        raise BadRecord("`value` is not a JSON object")
    if not value.get("plugin_name"):
        if name == "promoted":  # From 0.17.1 on it names no plugin.
            return None
        raise BadRecord("`value` has no `plugin_name`")
    if not isinstance(meta, dict) or not meta.get("vsn"):
        raise BadRecord("`meta.vsn` is missing, so the node is unknown")
    if "timestamp" not in record:
        raise BadRecord("`timestamp` is missing")
    event_type, selector = _event_type(name, value), value.get("plugin_selector")
    return {
        "time": record["timestamp"],
        "type": event_type,
        "source": "waggle",
        "node": meta["vsn"],
        "run": _run_key(value),
        "job": _job(value),
        "message": value.get("message") or value.get("err_msg"),
        "selector": None if selector == "null" else selector,
        "return_code": _return_code(value.get("return_code")),
        "attributes": {} if event_type == name else {"reported_as": name},
        **{field: value.get(key) for field, key in _COPIED.items()},
    }
