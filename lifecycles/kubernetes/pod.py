"""A pod's stream: its snapshots merged into one timeline, and the Events about it."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from lifecycles.engine.model import INTERRUPTED, Effects, Entity, Kind, Lifecycle, Sketch, clipped, ranked
from lifecycles.kubernetes import attempts, ending, pod_events, snapshot, timeline, troubles
from lifecycles.kubernetes.attempts import ContainerFacts, shown_time
from lifecycles.kubernetes.findings import GATED, ailment, waiting
from lifecycles.kubernetes.owners import mentions_of, workload_of
from lifecycles.kubernetes.snapshot import ENDS, moment
from lifecycles.kubernetes.state import Pod, of_version_2, of_version_3
from lifecycles.kubernetes.timeline import LIVE_STATES
from schemas.keys import stream_key, stream_names
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import MINUTE, SECOND, format_time

NAMES = ("cluster", "uid")
# Every commit stores a pod's entity again, so the entity must stay small. History has the rest.
KEPT_CONTAINERS = KEPT_LABELS = 256
_SEARCHED_WARNINGS = 3
_RANKS = ranked(["PodObserved", "Event", "PodOutOfScope", "PodDeleted", "PodVanished"])
_WAGGLE_LABELS = {
    "goal": "sagecontinuum.org/plugin-goal-id",
    "plugin": "sagecontinuum.org/plugin-task",
    "run": "sagecontinuum.org/plugin-instance",
    "job": "sagecontinuum.org/plugin-job-id",
}
_NO_WAGGLE_FIELDS = dict.fromkeys(_WAGGLE_LABELS)


def _first_try(pod: Pod) -> int:
    return min((each.first_seen for each in pod.events.recent if each.reason == "FailedScheduling"), default=0)


def _ungated_at(pod: Pod) -> int:
    """No status says when a gate was lifted, but the scheduler tries to place the pod at once."""
    return (_first_try(pod) or pod.placement_changed) if pod.was_gated and pod.reason != GATED else 0


def _detail(pod: Pod) -> dict[str, Any]:
    containers, entries, is_live = pod.containers.values(), timeline.timeline(pod), not pod.closed
    times = ("deletion_requested", "deletion_deadline", "deleted_at", "left_scope_at")
    return {
        **pod.facts,
        "ready": is_live and pod.readiness.is_ready,
        "not_ready_since": shown_time(pod.readiness.since) if is_live and not pod.readiness.is_ready else None,
        "ready_changed": shown_time(pod.readiness.changed),
        "reason_since": shown_time(pod.reason_since) if is_live and pod.reason else None,
        "restarts": sum(container.restarts for container in containers),
        "oom_kills": sum(container.oom_kills for container in containers),
        "interrupted": pod.interrupted,
        "terminating": bool(pod.deletion_requested) and not pod.deleted_at,
        "held": pod.is_held,
        **{name: shown_time(getattr(pod, name)) for name in times},
        "ungated_at": shown_time(_ungated_at(pod)),
        "timeline": [{"state": state, "at": format_time(at), "estimated": guess} for state, at, guess in entries],
        "containers": [container.show(name) for name, container in pod.containers.items()],
        **pod_events.show(pod.events),
    }


def _errors(_: Mapping[str, Any], detail: Mapping[str, Any]) -> list[str | None]:
    warnings = [each["message"] for each in reversed(detail["events"]) if each["severity"] == "Warning"]
    return [detail["message"], *warnings[:_SEARCHED_WARNINGS]]


def _sketches(stream: str, pod: Pod) -> Iterator[Sketch]:
    if pod.version is not None:  # Events never invent a run.
        cluster, uid = stream_names(stream)
        moves, fields = timeline.moves(pod), {"cluster": cluster, "uid": uid, **pod.fields}
        state, since, opened = moves[-1].state, moves[-1].time, moves[0].time
        yield Sketch("pod", stream, state, pod.reason, since, opened, pod.closed, fields, _detail, pod)


def _described(pod: Pod, record: KubernetesRecord, reason: str | None) -> Pod:
    """Take what only the newest snapshot may say."""
    labels, bound = record.labels, snapshot.condition(record, "PodScheduled")
    placement = bound or snapshot.condition(record, "PodScheduled", holds=False)
    owner = clipped(record.owner)
    fields = {
        "namespace": record.namespace,
        "name": record.name,
        "node": record.node or None,
        "owner": owner or None,
        "workload": workload_of(owner, labels, pod.entries["scheduled"].time) if owner else None,
        **_NO_WAGGLE_FIELDS,
    }
    if not labels.keys().isdisjoint(_WAGGLE_LABELS.values()):
        fields |= {field: clipped(labels.get(label, "")) or None for field, label in _WAGGLE_LABELS.items()}
    facts = {
        "phase": record.phase,
        "message": clipped(record.message) or None,
        "bound_at": bound.time if bound and moment(bound.time) else pod.facts.get("bound_at"),
        "mirror_uid": record.mirror_uid or None,
        "labels": {clipped(name): clipped(labels[name]) for name in sorted(labels)[:KEPT_LABELS]},
    }
    requested = moment(record.deletion_requested)
    return replace(
        pod,
        version=snapshot.version_of(record),
        fields=fields,
        facts=facts,
        reason=reason and clipped(reason),
        deletion_deadline=requested + record.deletion_grace * SECOND if requested else pod.deletion_deadline,
        awaits_removal=bool(requested and (record.has_finalizers or record.deletion_grace)),
        placement_changed=moment(placement.time) if placement else pod.placement_changed,
    )


def _with_requests(pod: Pod, record: KubernetesRecord, has_ended: bool, is_newest: bool) -> Pod:
    """Take what a snapshot says of requests to stop. A disruption can be called off, but not once the pod has ended."""
    disruption = snapshot.disruption(record)
    if has_ended and not snapshot.condition(record, "DisruptionTarget", holds=False):
        disruption = pod.disruption or disruption
    elif not is_newest:
        disruption = pod.disruption
    return replace(
        pod,
        disruption=disruption,
        deletion_requested=min(filter(None, (pod.deletion_requested, moment(record.deletion_requested))), default=0),
        outlived_request=pod.outlived_request or (bool(record.deletion_requested) and not has_ended),
    )


def _with_snapshot(pod: Pod, record: KubernetesRecord) -> Pod:
    pod, record = timeline.without_wrong_times(pod, record)
    is_newest = pod.version is None or snapshot.version_of(record) >= pod.version
    state, reason = snapshot.state_of(record)
    entries = snapshot.timeline_of(record, state)
    if state in ENDS:
        pod = replace(pod, ending=ending.with_last_status(pod.ending, record, entries.pop(), reason))
    containers = dict(pod.containers)
    for each in record.containers:
        if each.name in containers or len(containers) < KEPT_CONTAINERS:
            known = containers.get(each.name, ContainerFacts())
            containers[each.name] = attempts.with_snapshot(known, each, record, is_newest)
    pod = replace(pod, containers=containers, was_gated=pod.was_gated or reason == GATED)
    pod = timeline.with_scope(timeline.with_entries(pod, entries), record, is_newest)
    if pod.disruption or snapshot.is_asked_to_stop(record):
        pod = _with_requests(pod, record, state in ENDS, is_newest)
    return _described(pod, record, reason) if is_newest else pod


def _gone(pod: Pod, time: int, how: str) -> Pod:
    return replace(pod, deleted_at=pod.deleted_at or time, ending=pod.ending or ending.by_absence(time, how))


def _apply(stream: str, before: Pod, record: KubernetesRecord) -> tuple[Pod, Effects]:
    effects = Effects()
    if record.type not in _RANKS:
        effects.unknown_type(record.type)
        return before, effects
    if record.type == "Event":
        after = replace(before, events=pod_events.with_event(before.events, record))
        if after.was_gated and record.reason == "FailedScheduling":
            after = troubles.with_gate_lifted(after, _first_try(after), effects)
    elif record.type == "PodVanished":
        after = ending.settled(_gone(before, record.time, "Vanished")) if before.version else before
    elif snapshot.is_other_kind(record):
        return before, Effects(
            anomalies=["not_a_pod: the object has no containers, no node and no other sign of a pod"]
        )
    else:
        after = _with_snapshot(before, record)
        after = ending.settled(_gone(after, record.time, "Deleted") if record.type == "PodDeleted" else after)
    if record.type != "Event":
        after = troubles.followed(before, after, record, effects)
        effects.transitions += timeline.new_transitions(stream, before, after)
        if troubles.shows_failure(before, after):
            effects.mentions = mentions_of(after.fields)
    if after != before:
        effects.entities += _sketches(stream, after)
    return after, effects


def _in_hindsight(last: Pod, then: Pod | None, time: int) -> Pod | None:
    """State, readiness and reason come from all that is known now. The rest is what was known then, if anything."""
    entries = {
        "end" if each.state in ENDS else each.state: each for each in timeline.timeline(last) if each.time <= time
    }
    if last.version is None or not entries:
        return None
    if then is None or then.version is None:
        then = Pod(last.version, last.fields, {**last.facts, "phase": None, "message": None})
    changes = tuple(each for each in last.scope_changes if each <= time)
    then = replace(then, entries=entries, scope_changes=changes)
    if "end" in entries:
        return replace(
            then, reason=last.reason, interrupted=last.interrupted, deletion_requested=last.deletion_requested
        )
    return troubles.as_last_known(replace(then, interrupted=False), last, time)


POD = Lifecycle(
    name="pod",
    names=NAMES,
    topic="kubernetes",
    kinds=[
        Kind(
            "pod",
            "pods",
            [*LIVE_STATES, *ENDS],
            fields=["namespace", "name", "node", "owner", "workload", *_WAGGLE_LABELS],
            moves={state: [*LIVE_STATES[place:], *ENDS] for place, state in enumerate(LIVE_STATES, 1)},
            ends=ENDS,
            listed_from_history=True,
            stuck_after={"scheduled": 30 * MINUTE, "initializing": 60 * MINUTE, "terminating": 15 * MINUTE},
            waiting=waiting,
            ailment=ailment,
            lingers=lambda pod: pod.detail["held"],
            routed_by=["cluster", "namespace", "node", "workload", "plugin"],
            found_by=["run"],
            flags=[INTERRUPTED, "ready"],
            tags={"label": "labels"},
            errors=_errors,
            called_by=["cluster", "namespace", "name"],
        )
    ],
    initial=Pod(),
    ranks=_RANKS,
    apply=_apply,
    entities=lambda stream, pod: map(Sketch.in_full, _sketches(stream, pod)),
    closed=lambda pod: pod.version is None or (pod.closed and not pod.is_held),
    in_hindsight=_in_hindsight,
    during=troubles.during,
    may_be_large=lambda pod: len(pod.containers) > 16,  # All else is clipped, or is one text of one event.
    version=3,
    upgrades={1: of_version_2, 2: of_version_3},
)


def aliases(pod: Entity) -> list[str]:
    """Other streams whose events are all about this pod. A static pod's Events carry another uid."""
    mirror = pod.detail["mirror_uid"]
    return [stream_key(POD.name, pod.fields["cluster"], mirror)] if mirror else []
