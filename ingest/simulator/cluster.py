"""The simulated fleet's Kubernetes cluster: a good rollout, a bad one and a dead node.

All three happen in the quarter of an hour before the simulator starts, so that they can be seen at once.
"""

from collections.abc import Callable
from hashlib import blake2b
from itertools import count
from typing import Any

from ingest.simulator.emulators import Story

CLUSTER, _NAMESPACE = "sim-cluster", "shop"
_NODES = ("sim-node-1", "sim-node-2", "sim-node-3")
_GOOD_ROLLOUT, _BAD_ROLLOUT, _PROGRESS_DEADLINE, _NODE_DIES = 120, 300, 300, 660  # seconds
# By Deployment, the node of each of its three pods. The last node dies.
_PLACES = {"web": (0, 1, 1), "checkout": (0, 0, 1), "cart": (0, 1, 2), "search": (1, 2, 2)}

Fields = dict[str, Any]


def _digest(*parts: str) -> str:
    return blake2b(" ".join(parts).encode(), digest_size=4).hexdigest()


def _image(name: str, revision: int) -> str:
    return f"simulated/{name}:{revision}.0"


class _Cluster:
    """Gives snapshots in the order in which they are taken, which is that of their versions."""

    def __init__(self, clock: Callable[[float], str]) -> None:
        self._clock, self._versions = clock, count(1)

    def _snapshot(
        self, at: float, event_type: str, name: str, created: float, **fields: Any
    ) -> tuple[float, str, Fields]:
        names = {"name": name, "uid": f"sim-{_digest(name)}", "created": self._clock(created)}
        return at, event_type, {**names, "sequence": next(self._versions), **fields}

    def _condition(self, name: str, status: str, reason: str, at: float, message: str = "") -> Fields:
        return {"type": name, "status": status, "reason": reason, "time": self._clock(at), "message": message}

    def node(self, at: float, name: str, is_dead: bool = False) -> Story:
        dead = ("Unknown", "NodeStatusUnknown", at, "simulated: Kubelet stopped posting node status.")
        ready = self._condition("Ready", *dead) if is_dead else self._condition("Ready", "True", "KubeletReady", at)
        yield self._snapshot(at, "NodeObserved", name, 0, kind="Node", object_conditions=[ready], node_status={})

    def deployment(self, at: float, name: str, revision: int, progress: str = "", **counts: int) -> Story:
        """It desires three pods, and has them unless `counts` say otherwise."""
        counts = {"desired": 3, "replicas": 3, "updated": 3, "ready": 3, **counts}
        is_available, progress = counts["ready"] >= 3, progress or "NewReplicaSetAvailable"
        minimum = f"MinimumReplicas{'Available' if is_available else 'Unavailable'}"
        conditions = [
            self._condition("Available", str(is_available), minimum, 0 if is_available else at),
            self._condition("Progressing", str(progress != "ProgressDeadlineExceeded"), progress, at),
        ]
        status = {**counts, "available": counts["ready"], "generation": revision, "observed_generation": revision}
        template = {"template": _digest(name, str(revision)), "template_without_images": _digest(name)}
        rest = {"images": {"main": _image(name, revision)}, "revision": str(revision), "strategy": "RollingUpdate"}
        fields = {"object_conditions": conditions, "workload_status": status | template | rest}
        yield self._snapshot(at, "WorkloadObserved", name, 0, kind="Deployment", namespace=_NAMESPACE, **fields)

    def pod(self, at: float, of: tuple[str, int, int], created: float, ready: bool = True, **fields: Any) -> Story:
        """`of` is its Deployment, its revision and its number. `container` adds to its container's status."""
        name, revision, number = of
        owner = f"{name}-{(template := _digest(name, str(revision)))}"
        running = {"state": "running", "started": self._clock(created + 2)}
        container = {"name": "main", "image": _image(name, revision), "has_status": True, "current": running}
        own = {
            **{
                "namespace": _NAMESPACE,
                "node": _NODES[_PLACES[name][number]],
                "phase": "Running",
                "started": self._clock(created),
            },
            **{"owner": f"ReplicaSet/{owner}", "labels": {"app": name, "pod-template-hash": template}},
            "conditions": [{"type": "Ready", "holds": ready, "time": self._clock(fields.pop("changed", created + 5))}],
            "containers": [container | fields.pop("container", {})],
        }
        event_type = "PodDeleted" if "deletion_requested" in fields else "PodObserved"
        yield self._snapshot(at, event_type, f"{owner}-{number}", created, **own | fields)

    def good_rollout(self, name: str) -> Story:
        for number in range(3):
            at = _GOOD_ROLLOUT + 20 * number
            yield from self.deployment(at, name, 2, "ReplicaSetUpdated", replicas=4, updated=number + 1)
            yield from self.pod(at + 5, (name, 2, number), at)
            stopped = {"state": "terminated", "reason": "Completed", "started": self._clock(2)}
            container = {"current": stopped | {"finished": self._clock(at + 8)}}
            end = {"deletion_requested": self._clock(at + 6), "phase": "Succeeded", "container": container}
            yield from self.pod(at + 8, (name, 1, number), 0, ready=False, changed=at + 8, **end)
        yield from self.deployment(_GOOD_ROLLOUT + 50, name, 2)

    def bad_rollout(self, name: str) -> Story:
        """The first new pod runs out of memory again and again, so the old ones stay."""
        yield from self.deployment(_BAD_ROLLOUT, name, 2, "ReplicaSetUpdated", replicas=4, updated=1)
        start = _BAD_ROLLOUT + 2
        for restarts in range(6):
            times = {"started": self._clock(start), "finished": self._clock(start + 4)}
            last = {"state": "terminated", "reason": "OOMKilled", "exit_code": 137, **times}
            status = {"current": {"state": "waiting", "reason": "CrashLoopBackOff"}, "last": last}
            rest = {"changed": _BAD_ROLLOUT, "container": status | {"restart_count": restarts}}
            yield from self.pod(start + 4, (name, 2, 0), _BAD_ROLLOUT, ready=False, **rest)
            start += 4 + (10 << restarts)
        stalled = _BAD_ROLLOUT + _PROGRESS_DEADLINE
        yield from self.deployment(stalled, name, 2, "ProgressDeadlineExceeded", replicas=4, updated=1)

    def story(self) -> Story:
        for node in _NODES:
            yield from self.node(0, node)
        for name in _PLACES:
            yield from self.deployment(5, name, 1)
            for number in range(3):
                yield from self.pod(5, (name, 1, number), 0)
        yield from self.good_rollout("web")
        yield from self.bad_rollout("checkout")
        yield from self.node(_NODE_DIES, _NODES[2], is_dead=True)
        for name, places in _PLACES.items():
            lost = [number for number, place in enumerate(places) if place == 2]
            for number in lost:
                yield from self.pod(_NODE_DIES, (name, 1, number), 0, ready=False, changed=_NODE_DIES)
            if lost:
                yield from self.deployment(_NODE_DIES, name, 1, ready=3 - len(lost))


def cluster_story(clock: Callable[[float], str]) -> Story:
    """`clock` gives the time of a second of the story."""
    return _Cluster(clock).story()


def heartbeats(seconds: int) -> Story:
    for at in range(0, seconds, 15):
        for watches in ("", "workload", "node"):
            yield at, "Heartbeat", {"ttl": 60, "watches": watches}
