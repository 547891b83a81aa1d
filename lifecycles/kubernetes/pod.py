"""A pod's stream: its snapshots merged into one timeline, and the Events about it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, Sketch, Transition, clipped, ranked
from lifecycles.kubernetes import attempts, pod_events, snapshot
from lifecycles.kubernetes.attempts import ContainerFacts
from lifecycles.kubernetes.pod_events import PodEvents
from lifecycles.kubernetes.snapshot import Entry, moment
from schemas.keys import stream_key, stream_names
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import MINUTE, format_time

NAMES = ("cluster", "uid")
# Every commit stores a pod's entity again, so the entity must stay small. History has the rest.
KEPT_CONTAINERS = KEPT_LABELS = 256
_SLOTS = ("scheduled", "initializing", "running", "end")
_ENDS = ("completed", "failed")
_RANKS = ranked(["PodObserved", "Event", "PodOutOfScope", "PodDeleted", "PodVanished"])
_WAGGLE_LABELS = {
    "goal": "sagecontinuum.org/plugin-goal-id",
    "plugin": "sagecontinuum.org/plugin-task",
    "run": "sagecontinuum.org/plugin-instance",
    "job": "sagecontinuum.org/plugin-job-id",
}


class Pod(Struct, frozen=True, array_like=True, gc=False):
    version: tuple[int, int] | None = None  # (epoch, resourceVersion) of the newest snapshot
    fields: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    entries: dict[str, Entry] = {}
    containers: dict[str, ContainerFacts] = {}
    events: PodEvents = PodEvents()
    reason: str | None = None
    disruption: str | None = None
    disrupted_at_end: bool = False
    ended_by_absence: bool = False  # so a real last status may still replace its end
    deletion_requested: int = 0
    deleted_at: int = 0
    left_scope_at: int = 0
    outlived_request: bool = False  # a snapshot showed it live after its deletion was requested

    def timeline(self) -> list[Entry]:
        """A time before the previous entry's is raised to it."""
        timeline: list[Entry] = []
        for entry in filter(None, map(self.entries.get, _SLOTS)):
            if entry.state in _ENDS and entry.estimated and self.outlived_request:
                entry = entry._replace(time=max(entry.time, self.deletion_requested))
            too_early = timeline and entry.time < timeline[-1].time
            timeline.append(Entry(entry.state, timeline[-1].time, estimated=True) if too_early else entry)
        return timeline

    @property
    def closed(self) -> bool:
        return "end" in self.entries or bool(self.left_scope_at)


def _slot(state: str) -> str:
    return "end" if state in _ENDS else state


def _detail(pod: Pod) -> dict[str, Any]:
    timeline, containers = pod.timeline(), pod.containers.values()
    now = timeline[-1]
    asked_to_stop = pod.outlived_request or 0 < pod.deletion_requested <= now.time
    return {
        **pod.facts,
        "ready": pod.facts["ready"] and not pod.closed,
        "restarts": sum(container.restarts for container in containers),
        "oom_kills": sum(container.oom_kills for container in containers),
        "interrupted": now.state == "failed" and (pod.disrupted_at_end or asked_to_stop),
        "terminating": bool(pod.deletion_requested) and not pod.deleted_at,
        **{
            name: format_time(time) if (time := getattr(pod, name)) else None
            for name in ("deletion_requested", "deleted_at", "left_scope_at")
        },
        "timeline": [{"state": state, "at": format_time(at), "estimated": guess} for state, at, guess in timeline],
        "containers": [container.show(name) for name, container in pod.containers.items()],
        **pod_events.show(pod.events),
    }


def _sketches(stream: str, pod: Pod) -> Iterator[Sketch]:
    if pod.version is not None:  # Events never invent a run.
        timeline, fields = pod.timeline(), {**dict(zip(NAMES, stream_names(stream), strict=True)), **pod.fields}
        state, since, _ = timeline[-1]
        yield Sketch("pod", stream, state, pod.reason, since, timeline[0].time, pod.closed, fields, _detail, pod)


def _described(pod: Pod, record: KubernetesRecord) -> Pod:
    """Take what only the newest snapshot may say."""
    labels, bound = record.labels, snapshot.condition(record, "PodScheduled")
    fields = {
        "namespace": record.namespace,
        "name": record.name,
        "node": record.node or None,
        "owner": clipped(record.owner) or None,
        **{field: clipped(labels.get(label, "")) or None for field, label in _WAGGLE_LABELS.items()},
    }
    facts = {
        "phase": record.phase,
        "message": clipped(record.message) or None,
        "ready": snapshot.condition(record, "Ready") is not None,
        "bound_at": (bound and bound.time) or pod.facts.get("bound_at"),
        "mirror_uid": record.mirror_uid or None,
        "labels": {clipped(name): clipped(labels[name]) for name in sorted(labels)[:KEPT_LABELS]},
    }
    left_scope_at = record.time if record.type == "PodOutOfScope" else 0
    version, disruption = (record.epoch, record.sequence), snapshot.disruption(record)
    return replace(pod, version=version, fields=fields, facts=facts, disruption=disruption, left_scope_at=left_scope_at)


def _with_snapshot(pod: Pod, record: KubernetesRecord) -> Pod:
    is_newest = pod.version is None or (record.epoch, record.sequence) >= pod.version
    state, reason = snapshot.state_of(record)
    entries = dict(pod.entries)
    if state in _ENDS and pod.ended_by_absence:
        del entries["end"]
    ended = entries.get("end")
    for entry in snapshot.timeline_of(record, state):
        known = entries.setdefault(_slot(entry.state), entry)
        # Exact beats estimated, then the earlier wins. An end never turns into the other end.
        if known.state == entry.state and (entry.estimated, entry.time) < (known.estimated, known.time):
            entries[_slot(entry.state)] = entry
    containers = dict(pod.containers)
    for each in record.containers:
        if each.name in containers or len(containers) < KEPT_CONTAINERS:
            containers[each.name] = attempts.with_snapshot(containers.get(each.name, ContainerFacts()), each, is_newest)
    requested = min(filter(None, (pod.deletion_requested, moment(record.deletion_requested))), default=0)
    pod = replace(pod, entries=entries, containers=containers, deletion_requested=requested)
    if record.deletion_requested and state not in _ENDS:
        pod = replace(pod, outlived_request=True)
    pod = _described(pod, record) if is_newest else pod

    reason = reason and clipped(reason)
    if state in _ENDS and not ended:
        disrupted = snapshot.disruption(record) is not None
        return replace(pod, reason=reason, ended_by_absence=False, disrupted_at_end=disrupted)
    if ended and state == ended.state and reason != "Unknown" and (is_newest or pod.reason == "Unknown"):
        return replace(pod, reason=reason, disrupted_at_end=pod.disrupted_at_end or reason == pod.disruption)
    return replace(pod, reason=reason) if is_newest and not ended else pod


def _gone(pod: Pod, time: int, how: str) -> Pod:
    pod = replace(pod, deleted_at=pod.deleted_at or time)
    if "end" in pod.entries:
        return pod
    return replace(
        pod,
        entries={**pod.entries, "end": Entry("failed", time, estimated=True)},
        reason=clipped(pod.disruption or how),
        ended_by_absence=True,
        disrupted_at_end=pod.disruption is not None or how == "Deleted",
    )


def _transitions(stream: str, pod: Pod) -> Iterator[Transition]:
    previous = None
    for state, time, estimated in pod.timeline():
        # A live pod's reason comes and goes at times that no snapshot gives.
        reason = pod.reason if state in _ENDS else None
        yield Transition(stream, time, previous, state, reason, estimated, str(_SLOTS.index(_slot(state))))
        previous = state


def _apply(stream: str, before: Pod, record: KubernetesRecord) -> tuple[Pod, Effects]:
    effects = Effects()
    if record.type not in _RANKS:
        effects.unknown_type(record.type)
        return before, effects
    if record.type == "Event":
        after = replace(before, events=pod_events.with_event(before.events, record))
    elif record.type == "PodVanished":
        after = _gone(before, record.time, "Vanished") if before.version else before
    else:
        after = _with_snapshot(before, record)
        after = _gone(after, record.time, "Deleted") if record.type == "PodDeleted" else after
    if after != before:
        effects.entities += _sketches(stream, after)
    if record.type != "Event":
        reported = list(_transitions(stream, before))
        effects.transitions += [move for move in _transitions(stream, after) if move not in reported]
    return after, effects


def _in_hindsight(last: Pod, then: Pod | None, time: int) -> Pod | None:
    """The state comes from the whole timeline. The rest is what was known then, if any snapshot is that old."""
    timeline = [entry for entry in last.timeline() if entry.time <= time]
    if last.version is None or not timeline:
        return None
    if then is None or then.version is None:
        then = Pod(last.version, last.fields, {**last.facts, "phase": None, "message": None, "ready": False})
    entries = {_slot(entry.state): entry for entry in timeline}
    if "end" in entries:
        stop = {name: getattr(last, name) for name in ("disrupted_at_end", "deletion_requested", "outlived_request")}
        return replace(then, entries=entries, reason=last.reason, **stop)
    return replace(then, entries=entries, reason=None if "end" in then.entries else then.reason)


POD = Lifecycle(
    name="pod",
    names=NAMES,
    topic="kubernetes",
    kinds=[
        Kind(
            "pod",
            "pods",
            [*_SLOTS[:-1], *_ENDS],
            fields=["namespace", "name", "node", "owner", *_WAGGLE_LABELS],
            listed_from_history=True,
            stuck_after={"scheduled": 30 * MINUTE, "initializing": 60 * MINUTE},
            found_by=["run"],
            called_by=["cluster", "namespace", "name"],
        )
    ],
    initial=Pod(),
    ranks=_RANKS,
    apply=_apply,
    entities=lambda stream, pod: map(Sketch.in_full, _sketches(stream, pod)),
    closed=lambda pod: pod.version is None or pod.closed,
    in_hindsight=_in_hindsight,
    may_be_large=lambda pod: len(pod.containers) > 16,  # All else is clipped, or is one text of one event.
)


def aliases(pod: Entity) -> list[str]:
    """Other streams whose events are all about this pod. A static pod's Events carry another uid."""
    mirror = pod.detail["mirror_uid"]
    return [stream_key(POD.name, pod.fields["cluster"], mirror)] if mirror else []
