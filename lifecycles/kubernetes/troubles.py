"""When a pod was not ready, and when it had a reason such as CrashLoopBackOff.

The state holds the periods that last, and history those that have ended.
"""

from msgspec.structs import replace

from lifecycles.engine.model import REASON, Effects, Period
from lifecycles.kubernetes import snapshot, timeline
from lifecycles.kubernetes.findings import GATED
from lifecycles.kubernetes.snapshot import moment
from lifecycles.kubernetes.state import Pod, Readiness
from schemas.records.kubernetes import KubernetesRecord

NOT_READY = "NotReady"
READINESS = "readiness"


def _end(effects: Effects, period: Period) -> None:
    if period.start < period.end:
        effects.periods += (period,)


def _first_readiness(before: Pod, pod: Pod, is_ready: bool, changed: int, time: int) -> Readiness:
    """Of a pod that is new, or back in the watched scope. Nothing is said of the time before its last change."""
    started, left = pod.entries.get("running"), before.left_scope_at
    if is_ready:
        since = min(max(changed or time, left), time)
        return Readiness(True, since, changed, before.readiness.first or since)
    has_never_been = not started or 0 < changed <= started.time
    since = pod.entries["scheduled"].time if has_never_been else changed or time
    return Readiness(False, min(max(since, left), time), changed, before.readiness.first)


def _readiness(before: Pod, pod: Pod, record: KubernetesRecord, effects: Effects) -> Readiness:
    known, time, is_ready, changed = pod.readiness, record.time, False, 0
    for each in record.conditions:
        if each.type == "Ready":
            is_ready, changed = each.holds, min(moment(each.time), time)
    if before.version is None or before.left_scope_at:
        return _first_readiness(before, pod, is_ready, changed, time)
    if is_ready != known.is_ready:
        since = changed if changed >= known.since else time
        if is_ready:
            _end(effects, Period(READINESS, NOT_READY, known.since, since))
        return Readiness(is_ready, since, changed, known.first or since * is_ready)
    if changed <= max(known.changed, known.since):
        return known
    if known.changed and "running" in pod.entries:  # It has changed and changed back, unseen.
        exits = (each.finished for container in pod.containers.values() for each in container.recent)
        start = max((each for each in exits if known.since < each < changed), default=changed)
        _end(effects, Period(READINESS, NOT_READY, start if is_ready else known.since, changed, estimated=True))
        return replace(known, since=changed, changed=changed)
    return replace(known, changed=changed)


def followed(before: Pod, pod: Pod, record: KubernetesRecord, effects: Effects) -> Pod:
    """The pod after a snapshot, with its periods brought up to date. Those that ended join the effects."""
    if pod.version is None or "end" in before.entries or (before.left_scope_at and pod.closed):
        return pod
    is_newest = record.type != "PodVanished" and pod.version == snapshot.version_of(record)
    readiness = _readiness(before, pod, record, effects) if is_newest else pod.readiness
    was, since = None if before.left_scope_at else before.reason, pod.reason_since
    if pod.closed:
        end = timeline.moves(pod)[-1].time
        if not readiness.is_ready:
            _end(effects, Period(READINESS, NOT_READY, readiness.since, end))
        if was:
            _end(effects, Period(REASON, was, since, end))
    elif pod.reason != was:
        if was:  # A state that it has entered meanwhile shows by when the trouble was over.
            entered = [each.time for name, each in pod.entries.items() if name not in before.entries]
            _end(effects, Period(REASON, was, since, min([record.time, *(each for each in entered if each > since)])))
        since = record.time
    if readiness is pod.readiness and since == pod.reason_since:
        return pod
    return replace(pod, readiness=readiness, reason_since=since)


def with_gate_lifted(pod: Pod, time: int, effects: Effects) -> Pod:
    """At the scheduler's first try. The snapshot with no gate may have had no later time in it, and so come early."""
    created = pod.entries["scheduled"].time
    if pod.closed or pod.reason == GATED or max(pod.reason_since, pod.placement_changed) > created:
        return pod
    _end(effects, Period(REASON, GATED, created, time))
    return replace(pod, reason_since=time)


def as_last_known(then: Pod, last: Pod, time: int) -> Pod:
    """A live pod at a past time, by the periods that last. `during` adds those that have ended."""
    known = last.readiness
    is_ready = 0 < known.first <= time and (known.is_ready or time < known.since)
    since = known.since if known.since <= time else then.readiness.since * (is_ready == then.readiness.is_ready)
    changed = known.changed if known.changed <= time else then.readiness.changed
    then = replace(then, readiness=replace(known, is_ready=is_ready, since=since, changed=changed))
    if then.left_scope_at:
        return then
    has_reason = not last.closed and last.reason_since <= time
    return replace(then, reason=last.reason if has_reason else None, reason_since=last.reason_since * has_reason)


def during(pod: Pod, period: Period) -> Pod:
    if pod.closed:
        return pod
    if period.aspect == REASON:
        return replace(pod, reason=period.name, reason_since=period.start)
    return replace(pod, readiness=replace(pod.readiness, is_ready=False, since=period.start))


def shows_failure(before: Pod, pod: Pod) -> bool:
    """Whether a snapshot brought bad news. What follows a request to stop is none, but for a node's eviction."""
    if end := pod.entries.get("end"):
        is_failure = end.state == "failed" and (not pod.interrupted or pod.reason == "Evicted")
        return is_failure and ("end" not in before.entries or pod.reason != before.reason)
    if pod.deletion_requested:
        return False
    if pod.reason != before.reason and pod.reason not in (None, GATED):
        return True
    if before.readiness.is_ready and not pod.readiness.is_ready:
        apps = [each.final_exit for each in pod.containers.values() if each.role == "app"]
        return not any(last and not last.failed for last in apps)  # as when a Job's pod is done
    return any(
        each.recent[-1].failed and (name not in before.containers or each.exits > before.containers[name].exits)
        for name, each in pod.containers.items()
        if each.recent
    )
