"""A real API server, controller manager and scheduler, with short periods. Only the kubelets are played."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx

from schemas.times import SECOND, format_time
from tests.support.services.kube import ADMIN_TOKEN, running_kube, write_kubeconfig
from tests.support.services.programs import needed

# Long enough that a busy machine loses no node but the one that a test means to lose.
_NODE_GRACE_SECONDS = 25
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,cronjob,nodelifecycle,garbagecollector"


def _now():
    return format_time(time.time_ns() // SECOND * SECOND)


def _renewal():
    return {"renewTime": _now()[:19] + ".000000Z"}


def _condition(name, holds, reason=None):
    return {"type": name, "status": str(holds), "reason": reason, "lastTransitionTime": _now()}


def _terminated(pod, code):
    times = {"startedAt": pod["status"].get("startTime") or _now(), "finishedAt": _now()}
    return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}


def _status(pod, phase, state):
    ready = "running" in state
    containers = [
        {"name": each["name"], "image": each["image"], "imageID": "", "ready": ready, "restartCount": 0, "state": state}
        | ({} if "waiting" in state else {"containerID": f"played://{pod['metadata']['uid']}"})
        for each in pod["spec"]["containers"]
    ]
    own = [_condition("Initialized", True), _condition("Ready", ready), _condition("ContainersReady", ready)]
    others = [each for each in pod["status"].get("conditions", ()) if each["type"] not in {it["type"] for it in own}]
    started = pod["status"].get("startTime") or _now()
    return {"phase": phase, "startTime": started, "conditions": others + own, "containerStatuses": containers}


class Kubelets:
    """A pod's image says how it behaves: `missing` cannot be pulled, `exit:N` ends at once, and any other runs."""

    def __init__(self, kube):
        self._kube, self._alive = kube, frozenset()
        self._stopping, self._threads = threading.Event(), ThreadPoolExecutor(2)

    def __enter__(self):
        # Apart, as in a kubelet, so that a long round of pods cannot make a lease run out.
        jobs = {self._renew_leases: 2, self._tend_pods: 0.25}
        self._loops = [self._threads.submit(self._repeat, job, seconds) for job, seconds in jobs.items()]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._threads.shutdown()
        for loop in self._loops:
            loop.result()

    def join(self, name, **labels):
        room = {"cpu": "64", "memory": "64Gi", "pods": "110"}
        status = {"capacity": room, "allocatable": room, "conditions": self._healthy()}
        self._kube.call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
        # Once the node controller has seen a lease with no time, it takes no later one for a renewal.
        self._kube.call("POST", _LEASES, {"metadata": {"name": name}, "spec": {"holderIdentity": name, **_renewal()}})
        self._alive |= {name}

    def lose(self, name):
        self._alive -= {name}

    def regain(self, name):
        self._alive |= {name}
        self._kube.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"conditions": self._healthy()}})

    def _healthy(self):
        pressures = [_condition(f"{what}Pressure", False) for what in ("Memory", "Disk", "PID")]
        return [
            {**each, "lastHeartbeatTime": _now()} for each in (*pressures, _condition("Ready", True, "KubeletReady"))
        ]

    def _tend(self, pod):
        path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
        image, phase = pod["spec"]["containers"][0]["image"], pod["status"]["phase"]
        is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"]["conditions"])
        status = None
        if pod["metadata"].get("deletionTimestamp"):
            if phase == "Running":
                status = _status(pod, "Succeeded", _terminated(pod, 0))
            elif pod["metadata"]["deletionGracePeriodSeconds"]:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
                self._kube.call("DELETE", path, options)
        elif image == "missing":
            if not pod["status"].get("startTime"):
                status = _status(pod, "Pending", {"waiting": {"reason": "ImagePullBackOff"}})
        elif phase == "Running" and image.startswith("exit:"):
            code = int(image.removeprefix("exit:"))
            status = _status(pod, "Failed" if code else "Succeeded", _terminated(pod, code))
        elif phase == "Pending" or (phase == "Running" and not is_ready):
            status = _status(pod, "Running", {"running": {"startedAt": pod["status"].get("startTime") or _now()}})
        if status:
            self._kube.call("PUT", f"{path}/status", {**pod, "status": pod["status"] | status})

    def _renew_leases(self):
        for name in self._alive:
            self._kube.call("PATCH", f"{_LEASES}/{name}", {"spec": _renewal()})

    def _tend_pods(self):
        for pod in self._kube.call("GET", "/api/v1/pods").json()["items"]:
            if pod["spec"].get("nodeName") in self._alive:
                pod["status"].setdefault("conditions", [])
                with suppress(httpx.HTTPStatusError):  # It has changed or gone, and the next round will see that.
                    self._tend(pod)

    def _repeat(self, job, seconds):
        while not self._stopping.wait(seconds):
            job()


def kubectl(kube, *arguments):
    line = [needed("kubectl"), "--kubeconfig=admin.kubeconfig", "--cache-dir=cache", *arguments]
    return subprocess.run(line, cwd=kube.folder, capture_output=True, text=True, timeout=120)


@contextmanager
def running_control_plane(folder, **flags):
    """Gives the API server and the kubelets. No node has joined yet."""
    with running_kube(folder, **flags) as kube:
        write_kubeconfig(folder / "admin.kubeconfig", kube.url, ADMIN_TOKEN, folder / "certs/apiserver.crt")
        shared = {"kubeconfig": "admin.kubeconfig", "secure_port": 0, "leader_elect": "false"}
        kube.run("kube-scheduler", **shared)
        kube.run(
            "kube-controller-manager",
            controllers=_CONTROLLERS,
            node_monitor_period="1s",
            node_monitor_grace_period=f"{_NODE_GRACE_SECONDS}s",
            kube_api_qps=500,
            kube_api_burst=500,
            **shared,
        )
        with Kubelets(kube) as kubelets:
            yield kube, kubelets
