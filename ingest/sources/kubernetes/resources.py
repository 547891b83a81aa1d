"""What the collector lists and watches."""

from dataclasses import dataclass

from schemas.records.kubernetes_parts import NODE, WORKLOAD


@dataclass(frozen=True)
class Resource:
    kind: str
    apis: tuple[str, ...] = ("/api/v1",)  # where servers offer it, from the newest to the oldest
    part: str = ""  # of the cluster, as heartbeats name it. Empty for pods and Events
    page: int = 500

    @property
    def name(self) -> str:
        return self.kind.lower()


PODS, EVENTS = Resource("Pod"), Resource("Event")
NODES = Resource("Node", part=NODE, page=100)  # A node lists its images, and so is several times a pod's size.
WORKLOADS = [
    *(Resource(kind, ("/apis/apps/v1",), WORKLOAD, 200) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
    Resource("Job", ("/apis/batch/v1",), WORKLOAD, 200),
    Resource("CronJob", ("/apis/batch/v1", "/apis/batch/v1beta1"), WORKLOAD, 200),
]
