"""A simulated cluster's objects, with the bulk of real ones: managed fields, environments and lists of images."""

from collections.abc import Iterator
from typing import Any
from uuid import NAMESPACE_DNS, uuid5

from benchmarks.workload import START
from ingest.json_values import Json
from schemas.times import SECOND, format_time

# Six workloads and thirty pods for each node. A CronJob's pods are its Job's.
_PODS_OF = {"Deployment": (10, 8), "StatefulSet": (5,), "DaemonSet": (6,), "Job": (1,), "CronJob": (0,)}
WORKLOADS_A_NODE = sum(map(len, _PODS_OF.values()))
PODS_A_NODE = sum(map(sum, _PODS_OF.values()))
_NAMESPACES = 40


def _at(second: int) -> str:
    return format_time(START + second * SECOND)


def _field_names(value: Any) -> Json:
    if isinstance(value, list):
        return {f'k:{{"name":"{number}"}}': _field_names(each) for number, each in enumerate(value)}
    return {f"f:{name}": _field_names(inner) for name, inner in value.items()} if isinstance(value, dict) else {}


def _object(name: str, namespace: str | None, spec: Json, status: Json, **metadata: Any) -> Json:
    managed = [
        {"manager": part, "operation": "Update", "time": _at(30), "fieldsV1": _field_names(value)}
        for part, value in (("spec", spec), ("status", {**status, "images": None}))
    ]
    own = {"name": name, "namespace": namespace, "uid": str(uuid5(NAMESPACE_DNS, name)), "resourceVersion": "1"}
    own |= {"creationTimestamp": _at(0), "labels": {"app": name}}
    return {"metadata": {**own, "generation": 1, "managedFields": managed, **metadata}, "spec": spec, "status": status}


def _condition(name: str, holds: bool = True, reason: str = "") -> Json:
    return {"type": name, "status": str(holds), "reason": reason, "lastTransitionTime": _at(20)}


def node(number: int, heartbeat: int = 0, is_cordoned: bool = False) -> Json:
    conditions = [_condition(f"{what}Pressure", False) for what in ("Memory", "Disk", "PID")]
    conditions.append(_condition("Ready", reason="KubeletReady"))
    status = {
        "conditions": [{**each, "lastHeartbeatTime": _at(30 + heartbeat)} for each in conditions],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "bootID": f"boot-{number}"},
        "images": [
            {"names": [f"example.org/{n}@sha256:{n:064}", f"example.org/{n}:1"], "sizeBytes": n} for n in range(50)
        ],
    }
    return _object(f"node-{number}", None, {"unschedulable": is_cordoned}, status)


def _pod_spec(name: str) -> Json:
    container = {
        "env": [{"name": f"SETTING_{number}", "value": f"{name}-{number}"} for number in range(10)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }
    return {"containers": [{"name": each, "image": f"example.org/{each}:1", **container} for each in ("app", "proxy")]}


def _workload(kind: str, name: str, namespace: str, pods: int) -> Json:
    template = {"template": {"metadata": {"labels": {"app": name}}, "spec": _pod_spec(name)}}
    if kind == "CronJob":
        return _object(name, namespace, {"schedule": "0 3 * * *", "jobTemplate": {"spec": template}}, {})
    if kind == "Job":
        return _object(name, namespace, template, {"active": pods, "startTime": _at(1)})
    counts = ["replicas", "readyReplicas", "availableReplicas", "updatedReplicas"]
    if kind == "DaemonSet":
        counts = [
            *(f"{each}NumberScheduled" for each in ("desired", "current", "updated")),
            "numberReady",
            "numberAvailable",
        ]
    status: Json = {"observedGeneration": 1, **dict.fromkeys(counts, pods)}
    if kind == "Deployment":
        status["conditions"] = [_condition("Available"), _condition("Progressing", reason="NewReplicaSetAvailable")]
    return _object(name, namespace, {"replicas": pods, **template}, status)


def _pod(kind: str, workload: str, namespace: str, index: int, on_node: int) -> Json:
    name, owner, labels = f"{workload}-{index}", {"kind": kind, "name": workload}, {"app": workload}
    if kind == "Deployment":
        owner, labels["pod-template-hash"] = {"kind": "ReplicaSet", "name": f"{workload}-5d8f7c9b4"}, "5d8f7c9b4"
    spec = {**_pod_spec(workload), "nodeName": f"node-{on_node}"}
    running = {"state": {"running": {"startedAt": _at(10)}}, "ready": True, "restartCount": 0}
    status = {
        "phase": "Running",
        "startTime": _at(1),
        "conditions": [_condition(each) for each in ("PodScheduled", "Initialized", "ContainersReady", "Ready")],
        "containerStatuses": [
            {
                "name": each["name"],
                "containerID": f"containerd://{uuid5(NAMESPACE_DNS, name + each['name']).hex * 2}",
                **running,
            }
            for each in spec["containers"]
        ],
    }
    return _object(name, namespace, spec, status, labels=labels, ownerReferences=[{**owner, "controller": True}])


def objects(nodes: int) -> Iterator[tuple[str, Json]]:
    """Each with the name of its resource."""
    for number in range(nodes):
        yield "nodes", node(number)
        namespace = f"team-{number % _NAMESPACES}"
        for kind, sizes in _PODS_OF.items():
            for pods in sizes:
                name = f"{kind.lower()}-{number}-{pods}"
                yield f"{kind.lower()}s", _workload(kind, name, namespace, pods)
                for index in range(pods):
                    yield "pods", _pod(kind, name, namespace, index, (number + index) % nodes)
