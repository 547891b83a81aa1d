"""The kubernetes topic's record: a pod's snapshot, or an Event about a pod."""

from collections.abc import Callable
from typing import ClassVar, Literal, Self, TypeVar

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from schemas.records.base import Count, Long, Name, Record, RequiredName
from schemas.times import check_times, format_time, parse_time

S = TypeVar("S", bound=Struct)

NAME_LIFECYCLE = "pod_name"
SOURCE = "kubernetes"  # of the records that Phaseline makes from whole objects
PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")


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
    topic: ClassVar[str] = "kubernetes"
    free_text = (*Record.free_text, "reason", "labels", "owner", "conditions", "containers", "reporter")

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

    def __post_init__(self) -> None:
        if not self.uid and not self._is_by_name():
            self._require("uid")
        check_times(
            created=self.created,
            started=self.started,
            deletion_requested=self.deletion_requested,
            first_seen=self.first_seen,
        )

    def _is_by_name(self) -> bool:
        return not self.uid and self.type == "Event" and bool(self.name)

    def lifecycle_name(self) -> str:
        return NAME_LIFECYCLE if self._is_by_name() else "pod"

    def stream_names(self) -> tuple[str, ...]:
        return (self.cluster, self.namespace, self.name) if self._is_by_name() else (self.cluster, self.uid)

    def content(self) -> tuple[object, ...]:
        """Without the fields of version 2. The others tell objects apart, and an object must keep the id it had."""
        return (
            Record.content(self),
            (self.cluster, self.uid, self.namespace, self.name, self.reason, self.epoch, self.mirror_uid),
            (self.labels, self.owner, self.node, self.created, self.started, self.deletion_requested, self.phase),
            # By name and without defaults, so that a later version can add fields to them.
            to_builtins((self.conditions, self.containers)),
            (self.event_uid, self.first_seen, self.count, self.severity, self.container, self.reporter),
        )

    def supplement(self) -> tuple[int | str, ...]:
        return (self.active_deadline, self.deletion_grace, self.event_name, self.has_finalizers)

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
