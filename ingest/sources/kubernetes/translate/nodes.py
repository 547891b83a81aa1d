"""Translate Nodes, leaving out all that a kubelet's heartbeat changes."""

from ingest.json_values import Json
from ingest.sources.kubernetes.translate.fields import field, identity, latest, present, time_at


def _condition(condition: Json) -> Json:
    status = str(condition.get("status"))
    is_sound = status == ("True" if condition["type"] == "Ready" else "False")
    return present(
        {
            "type": condition["type"],
            "status": status,
            "reason": condition.get("reason"),
            "message": None if is_sound else condition.get("message"),
            "time": time_at(condition, "lastTransitionTime"),
        }
    )


def node_fields(node: Json, is_deleted: bool) -> Json:
    shared = identity(node, "Node")
    conditions = sorted(map(_condition, field(node, "status.conditions") or ()), key=lambda each: each["type"])
    times = [shared["created"], shared["deletion_requested"], *(each.get("time") for each in conditions)]
    times += [time_at(taint, "timeAdded") for taint in field(node, "spec.taints") or ()]
    status = {
        "unschedulable": field(node, "spec.unschedulable"),
        "kubelet_version": field(node, "status.nodeInfo.kubeletVersion"),
        "boot_id": field(node, "status.nodeInfo.bootID"),
    }
    return {
        "time": latest(times, shared["created"]),
        "type": "NodeDeleted" if is_deleted else "NodeObserved",
        "kind": "Node",
        **shared,
        "namespace": None,
        "object_conditions": conditions,
        "node_status": present(status),
    }
