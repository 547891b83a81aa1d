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


def owned_by(owner, **labels):
    """Metadata, from Kind/name."""
    kind, name = owner.split("/")
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}], "labels": labels}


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


def served(version, app, ready, since, phase="Running", metadata=None, node="n1"):
    """A pod of the Deployment web, whose readiness last changed at `since`."""
    metadata = owned_by("ReplicaSet/web-5d8", **{"pod-template-hash": "5d8"}) | (metadata or {})
    value = pod(version, phase, [app], metadata=metadata, conditions=[condition("Ready", since, str(ready))])
    value["spec"]["nodeName"] = node
    return value


def crashing_life(uid="u1", node="n1"):
    """It fails a probe, is killed twice for its memory, recovers, and is deleted."""
    first, second = ended(10, 200, 137, "OOMKilled", "c0"), ended(201, 230, 137, "OOMKilled", "c1")
    last = restarted(running(250, "c2"), 2, second)
    stages = [
        (waiting("ImagePullBackOff"), False, 1, "Pending"),
        (running(10), False, 1),
        (running(10), True, 15),
        (running(10), False, 100),
        (running(10), True, 130),
        (first, False, 200),
        (restarted(running(201, "c1"), 1, first), False, 200),
        (restarted(second, 1, first), False, 200),
        (restarted(waiting("CrashLoopBackOff"), 1, second), False, 200),
        (last, False, 200),
        (last, True, 260),
    ]
    named = {"uid": uid, "name": f"web-{uid}"}
    live = [served(number, *stage, metadata=named, node=node) for number, stage in enumerate(stages, 1)]
    stopped = restarted(ended(250, 305, 143, container_id="c2"), 2, second)
    end = served(13, stopped, False, 303, "Failed", named | deleting(300), node)
    probe = k8s_event(f"e-{uid}", "Unhealthy", 120, 5, "Readiness probe failed: 503", uid, firstTimestamp=at(80))
    return [
        *live,
        probe,
        served(12, last, True, 260, metadata=named | deleting(300), node=node),
        changed("DELETED", end),
    ]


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
