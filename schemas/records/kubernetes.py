"""The kubernetes topic's record: a snapshot of a pod, a workload or a node, or an Event about one."""

from collections.abc import Callable
from typing import ClassVar, Literal, Self, TypeVar

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from schemas.records.base import Count, Long, Name, Record, RequiredName
from schemas.records.kubernetes_parts import CONTROLLERS, NODE, WORKLOAD, Condition, NodeStatus, WorkloadStatus
from schemas.times import check_times, format_time, parse_time

S = TypeVar("S", bound=Struct)

BY_NAME = "_name"  # ends the name of a lifecycle of Events that give no uid
NAME_LIFECYCLE = "pod" + BY_NAME
SOURCE = "kubernetes"  # of the records that Phaseline makes from whole objects
BY_LIST, BY_WATCH = "list", "watch"  # how a collector saw a snapshot
PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
_LIFECYCLES = {"": "pod", "Node": NODE, **dict.fromkeys(CONTROLLERS, WORKLOAD)}  # by `kind`


def subject_prefix(watches: str) -> str:
    """What goes before the cluster's name in the subject of a heartbeat."""
    return f"{watches}/" if watches else ""


def _retimed(part: S, change: Callable[[str], str], *names: str) -> S:
    return replace(part, **{name: change(text) for name in names if (text := getattr(part, name))})


class Attempt(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    state: Literal["waiting", "running", "terminated"]
    id: Name = ""
    reason: Name = ""
    exit_code: Long = 0
    started: str = ""
    finished: str = ""

    def __post_init__(self) -> None:
        check_times(started=self.started, finished=self.finished)


class Container(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    free_text: ClassVar[tuple[str, ...]] = ("image",)

    name: RequiredName
    role: Literal["app", "init", "sidecar"] = "app"
    image: str = ""
    has_status: bool = False
    restart_count: Count = 0
    current: Attempt | None = None
    last: Attempt | None = None


class PodCondition(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    free_text: ClassVar[tuple[str, ...]] = ("reason",)

    type: str
    holds: bool
    reason: str = ""
    time: str = ""

    def __post_init__(self) -> None:
        check_times(time=self.time)


class KubernetesRecord(Record, kw_only=True):
    """`kind` says what a record is about. `kubernetes_parts` has the contract for workloads and nodes."""

    topic: ClassVar[str] = "kubernetes"
    free_text = (
        *Record.free_text,
        *("reason", "labels", "owner", "conditions", "containers", "reporter", "object_conditions", "workload_status"),
    )

    cluster: RequiredName
    uid: Name = ""
    namespace: Name = ""
    name: Name = ""
    reason: str = ""
    epoch: Long = 0
    mirror_uid: Name = ""
    labels: dict[str, str] = {}  # noqa: RUF012 (msgspec copies these)
    owner: str = ""
    node: Name = ""
    created: str = ""
    started: str = ""
    deletion_requested: str = ""
    phase: Name = ""
    conditions: list[PodCondition] = []  # noqa: RUF012
    containers: list[Container] = []  # noqa: RUF012
    event_uid: str = ""
    first_seen: str = ""
    count: Count = 0
    severity: Name = ""
    container: Name = ""
    reporter: str = ""
    active_deadline: Count = 0
    deletion_grace: Count = 0
    event_name: Name = ""
    has_finalizers: bool = False
    kind: Name = ""
    watches: Name = ""
    estimated: bool = False
    object_conditions: list[Condition] = []  # noqa: RUF012
    workload_status: WorkloadStatus | None = None
    node_status: NodeStatus | None = None
    seen_by: Name = ""

    def __post_init__(self) -> None:
        if self.kind not in _LIFECYCLES:
            raise ValueError(f"`kind` must be empty for a pod, or one of {', '.join(filter(None, _LIFECYCLES))}")
        if self.watches not in ("", WORKLOAD, NODE):
            raise ValueError(f"`watches` must be empty for pods, or {WORKLOAD} or {NODE}")
        if self.seen_by not in ("", BY_LIST, BY_WATCH):
            raise ValueError(f"`seen_by` must be empty, {BY_LIST} or {BY_WATCH}")
        if self.kind and not self.name:
            self._require("name")
        if not self.uid and not self._is_by_name():
            self._require("uid")
        check_times(
            created=self.created,
            started=self.started,
            deletion_requested=self.deletion_requested,
            first_seen=self.first_seen,
        )

    def _is_by_name(self) -> bool:
        """The kubelet gives a node's name as its uid."""
        has_uid = self.uid and (self.kind != "Node" or self.uid != self.name)
        return not has_uid and self.type == "Event" and bool(self.name)

    def lifecycle_name(self) -> str:
        return _LIFECYCLES[self.kind] + BY_NAME if self._is_by_name() else _LIFECYCLES[self.kind]

    def stream_names(self) -> tuple[str, ...]:
        if self.kind:
            names = (self.name,) if self.kind == "Node" else (self.namespace, self.kind, self.name)
            return (self.cluster, *names) if self._is_by_name() else (self.cluster, *names, self.uid)
        return (self.cluster, self.namespace, self.name) if self._is_by_name() else (self.cluster, self.uid)

    def heartbeat_subject(self) -> str:
        return subject_prefix(self.watches) + self.cluster

    def content(self) -> tuple[object, ...]:
        """A node's version is left out, since each of its status heartbeats has a new one."""
        if not self.kind:
            return (*self._content_of_version_1(), self.watches) if self.watches else self._content_of_version_1()
        record = replace(self, sequence=0) if self.kind == "Node" else self
        parts = to_builtins((self.object_conditions, self.workload_status, self.node_status))
        return (*record._content_of_version_1(), self.kind, self.estimated, parts)

    def _content_of_version_1(self) -> tuple[object, ...]:
        """These fields tell pods apart, and a pod's event must keep the id it had."""
        return (
            Record.content(self),
            (self.cluster, self.uid, self.namespace, self.name, self.reason, self.epoch, self.mirror_uid),
            (self.labels, self.owner, self.node, self.created, self.started, self.deletion_requested, self.phase),
            # By name and without defaults, so that a later version can add fields to them.
            to_builtins((self.conditions, self.containers)),
            (self.event_uid, self.first_seen, self.count, self.severity, self.container, self.reporter),
        )

    def supplement(self) -> tuple[int | str, ...]:
        added = (self.active_deadline, self.deletion_grace, self.event_name, self.has_finalizers, self.seen_by)
        return (self.sequence, *added) if self.kind == "Node" else added

    def node_times(self) -> list[str]:
        """The times in a pod's status, most of which are by its node's clock."""
        attempts = [each for container in self.containers for each in (container.current, container.last) if each]
        times = [self.started, *(each.time for each in self.conditions)]
        return list(filter(None, times + [time for each in attempts for time in (each.started, each.finished)]))

    def with_node_times(self, change: Callable[[str], str]) -> Self:
        def attempt(each: Attempt | None) -> Attempt | None:
            return each and _retimed(each, change, "started", "finished")

        return replace(
            _retimed(self, change, "started"),
            conditions=[_retimed(each, change, "time") for each in self.conditions],
            containers=[
                replace(each, current=attempt(each.current), last=attempt(each.last)) for each in self.containers
            ],
        )

    def no_later_than(self, time: int) -> Self:
        def capped(text: str) -> str:
            return format_time(time) if parse_time(text) > time else text

        record = Record.no_later_than(self, time).with_node_times(capped)
        return _retimed(record, capped, "created", "deletion_requested", "first_seen")
