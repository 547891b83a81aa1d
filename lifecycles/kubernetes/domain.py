"""What the rest of Phaseline knows about Kubernetes."""

from collections.abc import Sequence
from importlib.resources import files

from lifecycles.catalog import Column, Domain
from lifecycles.kubernetes import object_words, pod_words
from lifecycles.kubernetes.causes import causes, lookups
from lifecycles.kubernetes.cluster_findings import CLUSTER_RULES
from lifecycles.kubernetes.findings import RULES
from lifecycles.kubernetes.names import NAMED_EVENTS
from lifecycles.kubernetes.node import NODE, NODE_RULES
from lifecycles.kubernetes.owners import failures_under
from lifecycles.kubernetes.pod import POD, aliases
from lifecycles.kubernetes.verdicts import WorkloadJudge
from lifecycles.kubernetes.workload import WORKLOAD, WORKLOAD_RULES
from lifecycles.verdicts.policy import Policy
from schemas.versions import NEWEST

_EVENT_COLUMNS = [
    Column("cluster", "String", "Kubernetes events: the cluster"),
    Column("namespace", "String", "Kubernetes and emulator events: the namespace"),
    Column("name", "String", "The name of a pod, a workload, a Kubernetes node or a clone"),
    Column("uid", "String", "Kubernetes events: the uid of the object"),
]
_NAME_COLUMNS = [
    Column("cluster", "String", "Pods, workloads and nodes: the cluster"),
    Column("namespace", "String", "Pods, workloads, and emulator runs and pools with their parts: the namespace"),
    Column("name", "String", "The name of a pod, a workload, a Kubernetes node or a clone"),
    Column("uid", "String", "Pods, workloads and nodes: the uid"),
    Column("workload", "String", "Pods and workloads: the workload, such as Deployment/web"),
]
_ANNEXES = {"pod": NAMED_EVENTS, "workload": WORKLOAD_RULES.annex(), "node": NODE_RULES.annex()}


def kubernetes(policies: Sequence[Policy]) -> Domain:
    return Domain(
        NEWEST["kubernetes"],
        [POD, WORKLOAD, NODE, *(each.lifecycle for each in _ANNEXES.values())],
        {"workload": WorkloadJudge(policies)},
        aliases={"pod": aliases},
        mentions={"workload": failures_under, "node": failures_under},
        narrators={"pod": pod_words.changes, "workload": object_words.of_workload, "node": object_words.of_node},
        annexes=_ANNEXES,
        rules=[*RULES, *CLUSTER_RULES],
        lookups=lookups,
        causes=causes,
        event_columns=_EVENT_COLUMNS,
        name_columns=_NAME_COLUMNS,
        rollouts=files(__package__) / "rollouts.sql",
        views=files(__package__) / "views.sql",
    )
