"""Stories of a whole cluster, as the objects that its controllers write. Times are in seconds after START."""

from itertools import count

from ingest.sources.kubernetes.translate import events_of
from tests.support.inputs.events import at
from tests.support.inputs.pods import condition, deleting, ended, pod, restarted, running, waiting
from tests.support.inputs.workloads import deployment, node

_versions = count(1)


def events(*objects):
    return [event for each in objects for event in events_of(each, "c")]


def a_node(second, name="n1", ready="True", **spec):
    return node(next(_versions), second, name, ready, **spec)


def a_deployment(second, name="web", ready=4, desired=4, progress="NewReplicaSetAvailable", **status):
    conditions = [
        condition("Available", second, str(ready >= desired)),
        condition("Progressing", second, str(progress != "ProgressDeadlineExceeded"), progress),
    ]
    counts = {"readyReplicas": ready, "availableReplicas": ready, "conditions": conditions}
    return deployment(next(_versions), second, name, desired, **counts | status)


def a_pod(
    second,
    name,
    on="n1",
    ready=True,
    created=0,
    app=None,
    revision="v1",
    evicted=None,
    owner=None,
    phase=None,
    placed=None,
):
    """Its Deployment is the first part of its name. `second` is when Ready last changed. `on` is its node, if any."""
    kind, owner = owner.split("/") if owner else ("ReplicaSet", f"{name.split('-')[0]}-{revision}")
    metadata = {
        **{"uid": f"u-{name}", "name": name, "creationTimestamp": at(created)},
        "labels": {"pod-template-hash": revision},
        "ownerReferences": [{"kind": kind, "name": owner, "controller": True}],
        **(deleting(evicted) if evicted else {}),
    }
    if not on:
        unplaced = condition("PodScheduled", created, "False", "Unschedulable")
        return pod(next(_versions), "Pending", metadata=metadata, conditions=[unplaced])
    status = {"conditions": [condition("Ready", second, str(ready))], "startTime": at(placed or created)}
    status["conditions"] += [condition("PodScheduled", placed)] if placed else []
    built = pod(next(_versions), phase or "Running", [app or running(created + 1)], metadata=metadata, **status)
    return {**built, "spec": {**built["spec"], "nodeName": on}}


def crashing(second):
    return restarted(waiting("CrashLoopBackOff"), 3, ended(second - 2, second, 1))


class LostNode:
    """Ten Deployments have all their 40 pods on n1, which dies at `death`."""

    def __init__(self, death):
        self.death, self.names = death, [f"app{number}" for number in range(10)]
        self.pods = [f"{name}-{number}" for name in self.names for number in range(4)]

    def well(self):
        pods = [a_pod(2, name) for name in self.pods]
        return events(a_node(0), a_node(0, "n2"), *pods, *(a_deployment(2, name) for name in self.names))

    def dies(self):
        pods = [a_pod(self.death, name, ready=False) for name in self.pods]
        workloads = [a_deployment(self.death + 1, name, ready=0) for name in self.names]
        return events(a_node(self.death, ready="Unknown"), *pods, *workloads)

    def evicts(self, second):
        """Of each Deployment one pod tolerates the loss. The others' replacements find no room."""
        names = [name for name in self.pods if not name.endswith("-0")]
        old = [a_pod(self.death, name, ready=False, evicted=second) for name in names]
        return events(*old, *(a_pod(second, f"{name}b", on=None, created=second) for name in names))

    def recovers(self, second, evicted):
        names = [name for name in self.pods if not name.endswith("-0")]
        gone = [{"type": "DELETED", "object": a_pod(second, name, ready=False, evicted=evicted)} for name in names]
        new = [a_pod(second, f"{name}b", created=evicted, placed=second, app=running(second)) for name in names]
        stayed = [a_pod(second, f"{name}-0") for name in self.names]
        return events(*gone, *new, *stayed, *(a_deployment(second, name) for name in self.names))
