"""Tell an object's kind, which the API leaves out of a list's items, and the event exporter out of its lines."""

from ingest.json_values import Json, at
from schemas.records.kubernetes import PHASES

# A custom resource may be called Pod, Job or Node too.
GROUPS = ("", "core", "events.k8s.io", "apps", "extensions", "batch")
# Fields of the spec that tell apart the kinds with a pod template. The first that is present stands.
_SIGNS = {
    "Job": ("backoffLimit", "completions", "parallelism"),
    "StatefulSet": ("serviceName", "podManagementPolicy", "volumeClaimTemplates"),
    "DaemonSet": ("updateStrategy", "templateGeneration"),
    "Deployment": ("strategy", "progressDeadlineSeconds"),
}


def is_built_in(value: Json) -> bool:
    return str(value.get("apiVersion") or "").rpartition("/")[0] in GROUPS


def _by_shape(value: Json) -> str | None:
    spec, status = (part if isinstance(part := value.get(name), dict) else {} for name in ("spec", "status"))
    # Other kinds have containers in their spec, or a pod's phases, but not both. A manifest has no status.
    if "containers" in spec or "containerStatuses" in status:
        return "Pod" if status.get("phase") in PHASES or not (status or at(value, "metadata", "uid")) else None
    if "nodeInfo" in status:
        return "Node"
    if "jobTemplate" in spec and "schedule" in spec:
        return "CronJob"
    if "desiredNumberScheduled" in status:
        return "DaemonSet"
    if at(spec, "template", "spec", "containers"):
        return next((kind for kind, signs in _SIGNS.items() if not spec.keys().isdisjoint(signs)), None)
    return None


def kind_of(value: Json) -> str | None:
    if not is_built_in(value):
        return None
    if value.get("kind"):
        return str(value["kind"])
    return "Event" if "involvedObject" in value or "regarding" in value else _by_shape(value)
