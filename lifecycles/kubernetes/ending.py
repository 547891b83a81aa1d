"""How a pod ended: when, why, and whether it was cut short. Snapshots may be merged in any order."""

from msgspec.structs import replace

from lifecycles.engine.model import clipped
from lifecycles.kubernetes import snapshot
from lifecycles.kubernetes.attempts import NOT_ITS_OWN, ContainerFacts
from lifecycles.kubernetes.snapshot import Entry
from lifecycles.kubernetes.state import Cause, Ending, Pod
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import SECOND

_SIGNALLED = (137, 143)  # SIGKILL and SIGTERM
_JOB_REACTION = 15 * SECOND  # A Job counts a restart against its backoff limit as soon as the kubelet reports it.


def _is_vague(reason: str | None) -> bool:
    return reason is None or reason.removeprefix("Init:") in NOT_ITS_OWN


def _cause(record: KubernetesRecord, entry: Entry, reason: str | None) -> Cause:
    disruption = snapshot.disruption(record)
    if reason is None or _is_vague(reason):
        weight = int(reason != "Unknown")
    elif reason.removeprefix("Init:") == "Error" or (disruption and not 0 < disruption.time < entry.time):
        weight = 2  # A node's drain also marks the pods that had ended before it.
    else:
        weight = 3
    return Cause(reason and clipped(reason), weight, snapshot.version_of(record))


def with_last_status(known: Ending | None, record: KubernetesRecord, entry: Entry, reason: str | None) -> Ending:
    """The first end stands. Later snapshots may only give it an exact time, or a reason that tells more."""
    seen = snapshot.version_of(record)
    latest = Ending(entry, _cause(record, entry, reason), seen, not snapshot.is_asked_to_stop(record))
    if known is None or known.seen is None:
        return latest
    first, second = (latest, known) if seen < known.seen else (known, latest)
    if first.entry.state != second.entry.state:
        return first
    exact = [each.entry for each in (first, second) if not each.entry.estimated]
    cause = min(first.cause, second.cause, key=lambda each: (-each.weight, each.seen))
    return replace(first, entry=min(exact, default=first.entry), cause=cause)


def by_absence(time: int, how: str) -> Ending:
    return Ending(Entry("failed", time, estimated=True), Cause(how))


def _of_role(pod: Pod, *roles: str) -> list[ContainerFacts]:
    return [each for each in pod.containers.values() if each.role in roles]


def _known_failure(pod: Pod) -> str | None:
    """What the exits that earlier snapshots showed give as the reason."""
    failures = [
        (each.role == "app", last.reason != "OOMKilled", last.finished, last.reason or "Error")
        for each in _of_role(pod, "init", "app")
        if (last := each.final_exit) and last.failed
    ]
    if not failures:
        return None
    is_app, *_, reason = min(failures)
    return reason if is_app else f"Init:{reason}"


def _end_entry(pod: Pod, ending: Ending) -> Entry:
    state, time, estimated = ending.entry
    if not estimated:
        return ending.entry
    if ending.seen is not None:
        finishes = [last.finished if (last := app.final_exit) else 0 for app in _of_role(pod, "app")]
        if finishes and all(finishes) and _is_vague(ending.cause.reason):
            return Entry(state, max(finishes))
        time = max([time, *finishes, *(app.running_since for app in _of_role(pod, "app"))])
    return Entry(state, max(time, pod.deletion_requested) if pod.outlived_request else time, estimated=True)


def _had_exited(pod: Pod, container: ContainerFacts, asked: int) -> bool:
    """Whether a container had stopped by itself when the pod was asked to. 0 stands for a time that is not known."""
    if not (last := container.final_exit):
        return False
    if last.unasked or not (asked and last.finished):
        return last.unasked
    is_killed = last.exit_code in _SIGNALLED and last.reason != "OOMKilled"
    if container.ran_when_asked:  # The status was behind, or else the node's clock is.
        return last.finished < asked and not is_killed
    return last.finished < asked or (last.finished == asked and not is_killed and not pod.disruption)


def _was_just_restarted(container: ContainerFacts, asked: int) -> bool:
    start = last.started if (last := container.final_exit) else container.running_since
    has_crashed = any(each.failed and 0 < each.finished <= start for each in container.recent)
    return container.restarts > 0 and has_crashed and start >= asked - _JOB_REACTION


def _is_interrupted(pod: Pod, ending: Ending, end: Entry) -> bool:
    disrupted_at = pod.disruption.time if pod.disruption else 0
    if ending.seen is not None and ending.unasked:
        return 0 < disrupted_at < end.time
    if not (pod.deletion_requested or pod.disruption or ending.cause.reason == "Deleted"):
        return False
    asked = min(filter(None, (pod.deletion_requested, disrupted_at)), default=0)
    apps, containers = _of_role(pod, "app"), _of_role(pod, "app", "init")
    if apps and all(_had_exited(pod, app, asked) for app in apps):
        return False
    if end.state == "completed":
        return bool(pod.disruption or pod.outlived_request) or asked < end.time
    if any(_had_exited(pod, each, asked) and each.last_exit and each.last_exit.failed for each in containers):
        return False
    is_up_to_its_job = (pod.fields["owner"] or "").startswith("Job/") and not pod.disruption
    if is_up_to_its_job and any(_was_just_restarted(each, asked or end.time) for each in containers):
        return False
    # With no exit to go by, a pod that was only ever seen ended may have ended long before the request.
    return pod.outlived_request or asked <= end.time


def settled(pod: Pod) -> Pod:
    """The pod with its end, reason and `interrupted` worked out from all that is known."""
    if not (ending := pod.ending):
        return pod
    end, reason = _end_entry(pod, ending), ending.cause.reason
    if ending.seen is None and pod.disruption:
        reason = clipped(pod.disruption.reason)
    elif reason and _is_vague(reason):
        reason = _known_failure(pod) or reason
    entries = {**pod.entries, "end": end}
    return replace(pod, entries=entries, reason=reason, interrupted=_is_interrupted(pod, ending, end))
