"""Build workloads and nodes as the API server writes them. `pods.as_events` translates them.

`version` is the resourceVersion, and `second` is when the object was last written.
"""

from tests.support.inputs.events import at
from tests.support.inputs.pods import condition, k8s_event

SECRET = "hunter2"


def template(image="app:1", **container):
    secrets = {"env": [{"name": "KEY", "value": SECRET}], "args": [SECRET]}
    return {
        "metadata": {"labels": {"app": "web"}, "annotations": {"note": SECRET}},
        "spec": {"containers": [{"name": "main", "image": image, **secrets, **container}]},
    }


def _workload(kind, name, version, second, generation, spec, status, metadata=None, annotations=None):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": f'{{"value": "{SECRET}"}}'}
    return {
        "apiVersion": "batch/v1" if kind.endswith("Job") else "apps/v1",
        "kind": kind,
        "metadata": {
            "uid": f"u-{name}",
            "namespace": "ns",
            "name": name,
            "resourceVersion": str(version),
            "generation": generation,
            "creationTimestamp": at(0),
            "annotations": applied | (annotations or {}),
            "managedFields": [{"manager": "kube-controller-manager", "operation": "Update", "time": at(second)}],
            **(metadata or {}),
        },
        "spec": spec,
        "status": status,
    }


def _replicas(count, generation):
    names = ("replicas", "readyReplicas", "availableReplicas", "updatedReplicas")
    return {"observedGeneration": generation, **dict.fromkeys(names, count)}


def deployment(
    version=1, second=0, name="web", desired=3, image="app:1", generation=1, spec=None, metadata=None, **status
):
    """It is available, unless `status` says otherwise. Its revision is its generation."""
    conditions = [
        condition("Available", 0, reason="MinimumReplicasAvailable"),
        condition("Progressing", 0, reason="NewReplicaSetAvailable"),
    ]
    own = {"replicas": desired, "selector": {}, "strategy": {"type": "RollingUpdate"}, "template": template(image)}
    status = {**_replicas(desired, generation), "conditions": conditions, **status}
    revision = {"deployment.kubernetes.io/revision": str(generation)}
    return _workload("Deployment", name, version, second, generation, own | (spec or {}), status, metadata, revision)


def stateful_set(version=1, second=0, name="db", desired=3, image="app:1", generation=1, spec=None, **status):
    own = {"replicas": desired, "selector": {}, "serviceName": name, "template": template(image)}
    revisions = dict.fromkeys(("currentRevision", "updateRevision"), f"{name}-{generation}")
    status = {**_replicas(desired, generation), **revisions, **status}
    return _workload("StatefulSet", name, version, second, generation, own | (spec or {}), status)


def daemon_set(version=1, second=0, name="agent", desired=3, image="app:1", generation=1, spec=None, **status):
    own = {"selector": {}, "updateStrategy": {"type": "RollingUpdate"}, "template": template(image)}
    names = ("desiredNumberScheduled", "currentNumberScheduled", "numberReady", "numberAvailable")
    counts = dict.fromkeys((*names, "updatedNumberScheduled"), desired)
    status = {"observedGeneration": generation, "numberMisscheduled": 0, **counts, **status}
    revision = {"deprecated.daemonset.template.generation": str(generation)}
    return _workload("DaemonSet", name, version, second, generation, own | (spec or {}), status, None, revision)


def job(version=1, second=0, name="report", end=None, cron_job=None, created=0, spec=None, **status):
    """`end` is Complete or Failed, and `cron_job` names its owner. With no end, it is running."""
    progress = {"active": 1}
    if end:
        reason = "BackoffLimitExceeded" if end == "Failed" else None
        counts = {"failed": 1} if reason else {"succeeded": 1, "completionTime": at(second)}
        progress = {"conditions": [condition(end, second, reason=reason)], **counts}
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": cron_job, "uid": f"u-{cron_job}", "controller": True}
    metadata = {"creationTimestamp": at(created), **({"ownerReferences": [owner]} if cron_job else {})}
    own = {"backoffLimit": 0, "template": template(), **(spec or {})}
    return _workload("Job", name, version, second, 1, own, {"startTime": at(created), **progress, **status}, metadata)


def cron_job(version=1, second=0, name="backup", spec=None, **status):
    own = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template()}}, **(spec or {})}
    return _workload("CronJob", name, version, second, 1, own, status)


def node(version=1, second=0, name="n1", ready="True", pressures=(), heartbeat=None, **spec):
    """`second` is when Ready last changed."""
    reason = {"True": "KubeletReady", "False": "KubeletNotReady", "Unknown": "NodeStatusUnknown"}[ready]
    conditions = [condition("Ready", second, ready, reason)]
    for each in ("MemoryPressure", "DiskPressure", "PIDPressure"):
        conditions.append(condition(each, second) if each in pressures else condition(each, 0, "False"))
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"uid": f"u-{name}", "name": name, "resourceVersion": str(version), "creationTimestamp": at(0)},
        "spec": spec,
        "status": {"conditions": [{**each, "lastHeartbeatTime": at(heartbeat or second)} for each in conditions]},
    }


def event_about(kind, name, reason, second, message="", **subject):
    names = {"kind": kind, "name": name, "uid": f"u-{name}", **({} if kind == "Node" else {"namespace": "ns"})}
    return k8s_event(f"e-{name}-{reason}-{second}", reason, second, message=message, involvedObject=names | subject)
