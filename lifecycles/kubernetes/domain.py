"""What the rest of Phaseline knows about Kubernetes."""

from importlib.resources import files

from lifecycles.catalog import Column, Domain
from lifecycles.kubernetes.findings import RULES
from lifecycles.kubernetes.names import NAMED_EVENTS, POD_NAME
from lifecycles.kubernetes.pod import POD, aliases
from schemas.versions import NEWEST

_EVENT_COLUMNS = [
    Column("cluster", "String", "Kubernetes events: the cluster"),
    Column("namespace", "String", "Kubernetes and emulator events: the namespace"),
    Column("name", "String", "The name of a pod or of a clone"),
    Column("uid", "String", "Kubernetes events: the uid of the pod"),
]
_NAME_COLUMNS = [
    Column("cluster", "String", "Pods: the cluster"),
    Column("namespace", "String", "Pods, and emulator runs and pools with their parts: the namespace"),
    Column("name", "String", "The name of a pod or of a clone"),
    Column("uid", "String", "Pods: the uid of the pod"),
]

KUBERNETES = Domain(
    NEWEST["kubernetes"],
    [POD, POD_NAME],
    aliases={"pod": aliases},
    annexes={"pod": NAMED_EVENTS},
    rules=RULES,
    event_columns=_EVENT_COLUMNS,
    name_columns=_NAME_COLUMNS,
    views=files(__package__) / "views.sql",
)
