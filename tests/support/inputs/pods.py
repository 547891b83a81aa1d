"""Build Pods and Events as the API server writes them."""

from ingest.sources.kubernetes.translate import events_of
from schemas.times import SECOND, parse_time
from tests.support.inputs.events import START, at, entities, fold

LOST = {"state": {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}}


def running(since, container_id="c0"):
    return {"state": {"running": {"startedAt": at(since)}}, "containerID": container_id}


def waiting(reason):
    return {"state": {"waiting": {"reason": reason}}}


def ended(start, end, code=0, reason=None, container_id="c0"):
    reason = reason or ("Error" if code else "Completed")
    facts = {"startedAt": at(start), "finishedAt": at(end), "exitCode": code, "reason": reason}
    return {"state": {"terminated": {**facts, "containerID": container_id}}}


def restarted(now, count, last):
    return {**now, "restartCount": count, "lastState": last["state"]}


def condition(name, second, status="True", reason=None):
    return {"type": name, "status": status, "reason": reason, "lastTransitionTime": at(second)}


def pod_status(phase, apps=(), inits=(), **more):
    def named(stem, statuses):
        return [{"name": f"{stem}{number}", **status} for number, status in enumerate(statuses)]

    on_node = {"startTime": at(1)} if apps or inits else {}
    statuses = {"containerStatuses": named("app", apps), "initContainerStatuses": named("init", inits)}
    return {"phase": phase, **on_node, **statuses, **more}


def pod(version, phase, apps=(), inits=(), sidecars=False, metadata=None, **more):
    policy = {"restartPolicy": "Always"} if sidecars else {}
    return {
        "kind": "Pod",
        "metadata": {
            **{
                "uid": "u1",
                "namespace": "ns",
                "name": "p",
                "resourceVersion": str(version),
                "creationTimestamp": at(0),
            },
            **(metadata or {}),
        },
        "spec": {
            "containers": [{"name": f"app{number}"} for number in range(len(apps) or 1)],
            "initContainers": [{"name": f"init{number}", **policy} for number in range(len(inits))],
        },
        "status": pod_status(phase, apps, inits, **more),
    }


def deleting(requested, grace=30):
    return {"deletionTimestamp": at(requested + grace), "deletionGracePeriodSeconds": grace}


def k8s_event(uid, reason, second, count=1, message="", about="u1", **more):
    return {
        "kind": "Event",
        "metadata": {"uid": uid},
        "involvedObject": {"kind": "Pod", "uid": about, "fieldPath": "spec.containers{app0}"},
        **{"reason": reason, "message": message, "count": count, "lastTimestamp": at(second)},
        **more,
    }


def changed(how, value):
    return {"type": how, "object": value}


def as_events(*values, cluster="c"):
    """Objects become JSON events, and JSON events stay as they are."""
    return [event for value in values for event in ([value] if "cluster" in value else events_of(value, cluster))]


def the_pod(*values):
    [entity] = entities(fold(*as_events(*values)), "pod")
    return entity


def timeline(entity):
    """Seconds from the start, negative where estimated."""
    return {
        entry["state"]: (parse_time(entry["at"]) - START) // SECOND * (-1 if entry["estimated"] else 1)
        for entry in entity.detail["timeline"]
    }
