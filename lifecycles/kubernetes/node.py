"""A Kubernetes node. Its Ready condition decides its state, and pressure is its reason."""

from typing import Any

from lifecycles.engine.model import Kind
from lifecycles.engine.tones import Tone
from lifecycles.kubernetes.attempts import shown_time
from lifecycles.kubernetes.objects import ObjectRules, Reading, Snapshot, Tracked, errors, times_of

NOT_READY = ("not_ready", "unreachable")
_TONES: dict[str, Tone] = {
    "ready": "good",
    "cordoned": "warning",
    "not_ready": "bad",
    "unreachable": "bad",
    "deleted": "none",
}


def _pressures(snapshot: Snapshot) -> list[str]:
    return sorted(name for name in snapshot.conditions if name.endswith("Pressure") and snapshot.holds(name))


def read(snapshot: Snapshot, is_gone: bool) -> Reading:
    if is_gone:
        return Reading("deleted")
    ready, pressure = snapshot.conditions.get("Ready"), ",".join(_pressures(snapshot))
    if ready and ready.status == "True" and snapshot.node.unschedulable:
        return Reading("cordoned", pressure or None)
    times = [time for each in snapshot.conditions.values() for time in times_of(each)]
    if ready and ready.status == "True":
        return Reading("ready", pressure or None, times)
    state = "not_ready" if ready and ready.status == "False" else "unreachable"
    return Reading(state, pressure or (ready and ready.reason) or None, times)


def _detail(tracked: Tracked, snapshot: Snapshot) -> dict[str, Any]:
    ready = snapshot.conditions.get("Ready")
    return {
        "unschedulable": snapshot.node.unschedulable,
        "pressure": _pressures(snapshot),
        "not_ready_since": shown_time(tracked.unwell_since),
        "outages": [{"start": shown_time(start), "end": shown_time(end)} for start, end in tracked.unwell_before],
        "message": ready.message or None if ready and tracked.state in NOT_READY else None,
        "kubelet_version": snapshot.node.kubelet_version or None,
        "boot_id": snapshot.node.boot_id or None,
    }


NODE_RULES = ObjectRules(
    Kind(
        "node",
        "nodes",
        list(_TONES),
        moves={state: [other for other in _TONES if other != state] for state in _TONES if state != "deleted"},
        ends=["deleted"],
        tones=_TONES,
        listed_from_history=True,
        called_by=["cluster", "name"],
        unique_by=["cluster", "name"],
        routed_by=["cluster", "node"],
        synonyms={"node": "name"},
        tags={"label": "labels"},
        errors=errors,
    ),
    ("cluster", "name", "uid"),
    read,
    lambda names, _: names,
    _detail,
    NOT_READY,
)
NODE = NODE_RULES.lifecycle()
