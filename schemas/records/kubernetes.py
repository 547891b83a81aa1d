"""The kubernetes topic's record: a pod's snapshot, or an Event about a pod."""

from typing import ClassVar, Literal, Self, TypeVar

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from schemas.records.base import Count, Long, Name, Record, RequiredName
from schemas.times import check_times, format_time, parse_time

S = TypeVar("S", bound=Struct)


def _capped(part: S, latest: int, *names: str) -> S:
    ahead = [name for name in names if (text := getattr(part, name)) and parse_time(text) > latest]
    return replace(part, **dict.fromkeys(ahead, format_time(latest)))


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

    def __post_init__(self) -> None:
        if not self.uid:
            self._require("uid")
        check_times(
            created=self.created,
            started=self.started,
            deletion_requested=self.deletion_requested,
            first_seen=self.first_seen,
        )

    def lifecycle(self) -> str:
        return "pod"

    def names(self) -> tuple[str, ...]:
        return (self.cluster, self.uid)

    def content(self) -> tuple[object, ...]:
        return (
            Record.content(self),
            (self.cluster, self.uid, self.namespace, self.name, self.reason, self.epoch, self.mirror_uid),
            (self.labels, self.owner, self.node, self.created, self.started, self.deletion_requested, self.phase),
            # By name and without defaults, so that a later version can add fields to them.
            to_builtins((self.conditions, self.containers)),
            (self.event_uid, self.first_seen, self.count, self.severity, self.container, self.reporter),
        )

    def no_later_than(self, time: int) -> Self:
        def attempt(each: Attempt | None) -> Attempt | None:
            return each and _capped(each, time, "started", "finished")

        return replace(
            _capped(Record.no_later_than(self, time), time, "created", "started", "deletion_requested", "first_seen"),
            conditions=[_capped(each, time, "time") for each in self.conditions],
            containers=[
                replace(each, current=attempt(each.current), last=attempt(each.last)) for each in self.containers
            ],
        )
