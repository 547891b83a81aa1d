"""What the streams of workloads and nodes share: the newest snapshot decides, and Events only add facts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_in_dataclass
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.catalog import Annex
from lifecycles.engine.model import (
    SINCE_ESTIMATED,
    Effects,
    Entity,
    Kind,
    Lifecycle,
    Sketch,
    Transition,
    clipped,
    ranked,
)
from lifecycles.kubernetes import pod_events
from lifecycles.kubernetes.attempts import shown_time
from lifecycles.kubernetes.job_ends import JobEnds, with_job_end
from lifecycles.kubernetes.names import NAMED_EVENTS, POD_NAME
from lifecycles.kubernetes.pod_events import PodEvents
from lifecycles.kubernetes.snapshot import Version, moment, version_of
from schemas.keys import stream_names
from schemas.records.kubernetes import BY_NAME, BY_WATCH, KubernetesRecord, subject_prefix
from schemas.records.kubernetes_parts import Condition, NodeStatus, WorkloadStatus

OUT_OF_SCOPE = "OutOfScope"
JOB_ENDED = "JobEnded"
_KEPT_LABELS = _KEPT_IMAGES = 256
_KEPT_CONDITIONS = 32
_KEPT_PERIODS = 4
_SEARCHED_WARNINGS = 3


class Snapshot(Struct, frozen=True, array_like=True, gc=False):
    """A bounded part of a record."""

    version: Version
    kind: str
    owner: str
    created: int
    started: int
    deletion_requested: int
    labels: dict[str, str]
    conditions: dict[str, Condition]  # by type
    workload: WorkloadStatus
    node: NodeStatus
    seen_by: str = ""
    time: int = 0

    def holds(self, name: str) -> Condition | None:
        found = self.conditions.get(name)
        return found if found and found.status == "True" else None


class Tracked(Struct, frozen=True, array_like=True, gc=False):
    """What is kept of a workload or a node."""

    snapshot: Snapshot | None = None  # the newest
    state: str = ""
    reason: str | None = None
    since: int = 0
    opened: int = 0
    closed: bool = False
    deleted_at: int = 0
    left_scope_at: int = 0
    unwell_since: int = 0  # from when it has been in its rules' `unwell` states without a break, or else 0
    events: PodEvents = PodEvents()
    job_ends: JobEnds = JobEnds()  # of a CronJob
    unwell_before: tuple[tuple[int, int], ...] = ()  # the starts and ends of the last such periods
    since_estimated: bool = False


class Reading(NamedTuple):
    """What a snapshot says, judged alone."""

    state: str
    reason: str | None = None
    times: Sequence[int] = ()  # those in the snapshot that can date this state


def times_of(condition: Condition | None) -> tuple[int, ...]:
    return (moment(condition.time), moment(condition.updated)) if condition else ()


def _bounded(texts: dict[str, str], most: int) -> dict[str, str]:
    return {clipped(name): clipped(texts[name]) for name in sorted(texts)[:most]}


def _snapshot(record: KubernetesRecord) -> Snapshot:
    workload = record.workload_status or WorkloadStatus()
    conditions = {
        each.type: replace(each, reason=clipped(each.reason), message=clipped(each.message))
        for each in record.object_conditions[:_KEPT_CONDITIONS]
    }
    return Snapshot(
        version_of(record),
        record.kind,
        clipped(record.owner),
        *(moment(record.created), moment(record.started), moment(record.deletion_requested)),
        _bounded(record.labels, _KEPT_LABELS),
        conditions,
        replace(workload, images=_bounded(workload.images, _KEPT_IMAGES)),
        record.node_status or NodeStatus(),
        record.seen_by,
        record.time,
    )


def _takes_over(record: KubernetesRecord, known: Snapshot, change: str) -> bool:
    """A snapshot that no watch has dated may be dated too early, and must not hide what a collector saw since.

    The collector comes to the same state in its own time.
    """
    if version_of(record) < known.version:
        is_followed_up = not known.seen_by or (known.kind == "Node" and known.seen_by != BY_WATCH)
        return bool(record.seen_by) and is_followed_up and record.epoch == known.version[0]
    return bool(record.seen_by or not known.seen_by or record.time > known.time or change != "Observed")


def _is_estimated(record: KubernetesRecord, snapshot: Snapshot, reading: Reading) -> bool:
    """Whether the record's time only estimates when the state began.

    The time is exact if the record is not marked `estimated`, and the snapshot dates this state by it or it is
    later than all the times that date other things.
    """
    status = snapshot.workload
    others = [snapshot.created, snapshot.started, moment(status.last_scheduled), moment(status.last_succeeded)]
    others += [time for each in snapshot.conditions.values() for time in times_of(each)]
    return record.estimated or (record.time not in reading.times and record.time <= max(others))


def errors(_: Any, detail: Any) -> list[str | None]:
    warnings = [each["message"] for each in reversed(detail["events"]) if each["severity"] == "Warning"]
    return [detail["message"], *warnings[:_SEARCHED_WARNINGS]]


def _common_detail(tracked: Tracked, snapshot: Snapshot) -> dict[str, Any]:
    return {
        SINCE_ESTIMATED: tracked.since_estimated,
        "created": shown_time(snapshot.created),
        "terminating": bool(snapshot.deletion_requested) and not tracked.deleted_at,
        "deleted_at": shown_time(tracked.deleted_at),
        "labels": snapshot.labels,
        "conditions": [
            {
                "type": each.type,
                "status": each.status,
                "reason": each.reason or None,
                "message": each.message or None,
                "since": shown_time(moment(each.time)),
            }
            for each in snapshot.conditions.values()
        ],
        "event_counts": tracked.events.totals,
        "events": [each.show() for each in tracked.events.recent],
    }


@dataclass(frozen=True)
class ObjectRules:
    """The fold of one sort of object. Its records' types start with the title of its kind."""

    kind: Kind
    names: tuple[str, ...]  # the last is `uid`
    read: Callable[[Snapshot, bool], Reading]  # also takes whether the object is gone
    fields: Callable[[dict[str, str], Snapshot], dict[str, Any]]  # from its names
    detail: Callable[[Tracked, Snapshot], dict[str, Any]]
    unwell: Sequence[str] = ()

    def _detail(self, tracked: Tracked) -> dict[str, Any]:
        assert tracked.snapshot
        return self.detail(tracked, tracked.snapshot) | _common_detail(tracked, tracked.snapshot)

    def sketches(self, stream: str, tracked: Tracked) -> Iterator[Sketch]:
        if tracked.snapshot:  # Events never invent an object.
            fields = self.fields(dict(zip(self.names, stream_names(stream), strict=True)), tracked.snapshot)
            stay = (tracked.state, tracked.reason, tracked.since, tracked.opened, tracked.closed)
            yield Sketch(self.kind.name, stream, *stay, fields, self._detail, tracked)

    def _with_change(self, tracked: Tracked, record: KubernetesRecord, change: str) -> Tracked:
        known = tracked.snapshot
        if change != "Vanished" and (known is None or _takes_over(record, known, change)):
            is_restored = known is not None and record.epoch > known.version[0]  # as a cluster is from its backup
            left = (tracked.left_scope_at or record.time) if change == OUT_OF_SCOPE else 0
            is_earlier = known is not None and version_of(record) < known.version
            deleted = 0 if is_restored or is_earlier else tracked.deleted_at
            tracked = replace(tracked, snapshot=_snapshot(record), left_scope_at=left, deleted_at=deleted)
        is_gone = change in ("Deleted", "Vanished")
        return replace(tracked, deleted_at=tracked.deleted_at or record.time) if is_gone else tracked

    def _moved(self, stream: str, tracked: Tracked, record: KubernetesRecord, effects: Effects) -> Tracked:
        if not (snapshot := tracked.snapshot):
            return tracked
        state, reason, _ = reading = self.read(snapshot, bool(tracked.deleted_at))
        closed = state in self.kind.ends
        if tracked.left_scope_at and not closed:
            reason, closed = OUT_OF_SCOPE, True
        if (state, reason) == (tracked.state, tracked.reason):
            return tracked
        time, estimated = record.time, record.type.endswith("Vanished") or _is_estimated(record, snapshot, reading)
        left = (tracked.state, tracked.reason, tracked.since, tracked.closed) if tracked.state else None
        if tracked.since_estimated:
            effects.left_estimated += (len(effects.transitions),)
        effects.transitions.append(Transition(stream, time, tracked.state or None, state, reason, estimated, "", left))
        if tracked.unwell_since and state not in self.unwell:
            periods = (*tracked.unwell_before, (tracked.unwell_since, time))
            tracked = replace(tracked, unwell_before=periods[-_KEPT_PERIODS:])
        return replace(
            tracked,
            state=state,
            reason=reason,
            since=time,
            since_estimated=estimated,
            opened=tracked.opened or time,
            closed=closed,
            unwell_since=(tracked.unwell_since or time) if state in self.unwell else 0,
        )

    def _after_snapshot(
        self, stream: str, before: Tracked, record: KubernetesRecord, change: str, effects: Effects
    ) -> Tracked:
        after, newest = self._with_change(before, record, change), before.snapshot
        dates_a_change = change == "Observed" and (record.seen_by or not record.estimated)
        is_passed_over = dates_a_change and after.snapshot is newest and not before.closed
        if is_passed_over and newest and newest.seen_by != BY_WATCH and version_of(record) < newest.version:
            # The newest was dated too early. This one's state held in between, and nothing says for how long.
            after = self._moved(stream, replace(after, snapshot=_snapshot(record)), record, effects)
            after, record = replace(after, snapshot=newest), replace(record, estimated=True)
        return self._moved(stream, after, record, effects)

    def _apply(self, stream: str, before: Tracked, record: KubernetesRecord) -> tuple[Tracked, Effects]:
        effects, change = Effects(), record.type.removeprefix(self.kind.name.title())
        if record.type == "Event":
            after = replace(before, events=pod_events.with_event(before.events, record))
        elif record.type == JOB_ENDED and record.kind == "CronJob":
            after = replace(before, job_ends=with_job_end(before.job_ends, record))
        elif change != record.type and change in ("Observed", OUT_OF_SCOPE, "Deleted", "Vanished"):
            after = self._after_snapshot(stream, before, record, change, effects)
        else:
            effects.unknown_type(record.type)
            return before, effects
        if after != before or effects.transitions:
            effects.entities += self.sketches(stream, after)
            if before.snapshot and after.snapshot and before.snapshot.owner != after.snapshot.owner:
                effects.renamed = tuple(effects.entities)
        return after, effects

    def lifecycle(self) -> Lifecycle[Tracked, KubernetesRecord]:
        name, title = self.kind.name, self.kind.name.title()
        endings = [title + change for change in (OUT_OF_SCOPE, "Deleted", "Vanished")]
        return Lifecycle(
            name=name,
            names=self.names,
            topic="kubernetes",
            kinds=[self.kind],
            initial=Tracked(),
            ranks=ranked([f"{title}Observed", JOB_ENDED, "Event", *endings]),
            apply=self._apply,
            entities=lambda stream, tracked: map(Sketch.in_full, self.sketches(stream, tracked)),
            closed=lambda tracked: tracked.snapshot is None or tracked.closed,
            may_be_large=lambda _: False,
            may_go_unseen=True,
            subject_prefix=subject_prefix(name),
        )

    def annex(self) -> Annex:
        """The Events that give its name and no uid, as the kubelet's about its node do."""
        name = self.kind.name
        named = replace_in_dataclass(
            POD_NAME, name=name + BY_NAME, names=self.names[:-1], subject_prefix=subject_prefix(name)
        )
        return replace_in_dataclass(NAMED_EVENTS, lifecycle=named, tenure=_tenure)


def _from_creation(entity: Entity) -> Entity:
    return replace(entity, opened=moment(entity.detail["created"]) or entity.opened)


def _tenure(entity: Entity, namesakes: Sequence[Entity]) -> range:
    return NAMED_EVENTS.tenure(_from_creation(entity), [*map(_from_creation, namesakes)])
