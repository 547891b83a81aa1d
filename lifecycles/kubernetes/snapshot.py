"""What one snapshot of a pod says, judged alone."""

from collections.abc import Iterable
from typing import NamedTuple

from schemas.records.kubernetes import PHASES, SOURCE, Attempt, Container, KubernetesRecord, PodCondition
from schemas.times import SECOND, format_time, parse_time

Version = tuple[int, int]  # a snapshot's epoch and resourceVersion

ENDS = ("completed", "failed")
UNKNOWN_TIME = format_time(1)  # in place of a wrong one. It still says that something happened
LOST = "ContainerStatusUnknown"  # what the kubelet writes, with exit code 137, for a container that it cannot find
# Older kubelets set no DisruptionTarget when their node shuts down.
_NODE_SHUTDOWN = ("Terminated", "Shutdown", "NodeShutdown")
_NO_TROUBLE = ("", "ContainerCreating", "PodInitializing")
_NEVER_RAN = ("StartError", "ContainerCannotRun")


class Entry(NamedTuple):
    """A line of a pod's timeline."""

    state: str
    time: int
    estimated: bool = False


class Disruption(NamedTuple):
    reason: str
    time: int  # 0 if it is not known


def moment(text: str | None) -> int:
    """0 for a time that is absent or not known."""
    return parse_time(text) if text and text != UNKNOWN_TIME else 0


def condition(pod: KubernetesRecord, name: str, holds: bool = True) -> PodCondition | None:
    for each in pod.conditions:
        if each.type == name and each.holds == holds:
            return each
    return None


def version_of(pod: KubernetesRecord) -> Version:
    return pod.epoch, pod.sequence


def is_other_kind(record: KubernetesRecord) -> bool:
    """Whether this is a Kubernetes object with nothing of a pod in it."""
    if not record.created or record.containers or record.node:
        return False
    if record.phase == "Pending" and record.source == SOURCE:  # A claim for a volume can be Pending too.
        return not (record.started or any(each.type == "PodScheduled" for each in record.conditions))
    return record.phase not in PHASES


def disruption(pod: KubernetesRecord) -> Disruption | None:
    if target := condition(pod, "DisruptionTarget"):
        return Disruption(target.reason or "DisruptionTarget", moment(target.time))
    return Disruption(pod.reason, 0) if pod.reason in _NODE_SHUTDOWN else None


def is_asked_to_stop(pod: KubernetesRecord) -> bool:
    return bool(pod.deletion_requested or disruption(pod))


def is_failure(exit_code: int, reason: str) -> bool:
    """Whether a container's exit is one. An OOM kill may have any code, even 0."""
    return bool(exit_code) or reason == "OOMKilled"


def _of_role(pod: KubernetesRecord, *roles: str) -> list[Container]:
    return [container for container in pod.containers if container.role in roles]


def _exit(container: Container) -> Attempt | None:
    return container.current if container.current and container.current.state == "terminated" else None


def _trouble(container: Container) -> str | None:
    now, prefix = container.current, "" if container.role == "app" else "Init:"
    if now and now.state == "waiting" and now.reason not in _NO_TROUBLE:
        return prefix + now.reason
    if now and now.state == "terminated" and is_failure(now.exit_code, now.reason):
        return prefix + (now.reason or "Error")
    return None


def _first_trouble(containers: Iterable[Container]) -> str | None:
    return next(filter(None, map(_trouble, containers)), None)


def _starts(container: Container) -> list[int]:
    """0 stands for a start whose time is not known."""
    attempts = filter(None, (container.current, container.last))
    return [moment(each.started) for each in attempts if each.started and each.reason not in _NEVER_RAN]


def _failure_reason(pod: KubernetesRecord) -> str:
    apps = _of_role(pod, "app")
    exits = [(attempt, container) for container in apps if (attempt := _exit(container))]
    exits.sort(key=lambda pair: (pair[0].reason != "OOMKilled", moment(pair[0].finished) or 2**63))
    suspects = [*_of_role(pod, "init"), *(container for _, container in exits), *apps]
    disrupted = disruption(pod)
    return pod.reason or (disrupted and disrupted.reason) or _first_trouble(suspects) or "Unknown"


def _on_a_node(pod: KubernetesRecord) -> bool:
    return bool(pod.started) or any(container.has_status for container in pod.containers)


def state_of(pod: KubernetesRecord) -> tuple[str, str | None]:
    """The state and reason of a pod that still exists."""
    apps, inits = _of_role(pod, "app"), _of_role(pod, "init", "sidecar")
    if pod.phase == "Succeeded":
        return "completed", None
    if pod.phase == "Failed":
        return "failed", _failure_reason(pod)
    if pod.phase == "Running" or any(map(_starts, apps)):
        return "running", _first_trouble(apps + inits)
    if _on_a_node(pod):
        return "initializing", _first_trouble(inits + apps)
    unplaced = condition(pod, "PodScheduled", holds=False)
    return "scheduled", (unplaced and unplaced.reason) or None


def _shows_first_attempt(container: Container) -> bool:
    waiting = container.current is not None and container.current.state == "waiting"
    return container.restart_count == 0 or (container.restart_count == 1 and bool(container.last) and not waiting)


def _running_entry(pod: KubernetesRecord, previous: int) -> Entry:
    apps = _of_role(pod, "app")
    starts = [start for container in apps for start in _starts(container)]
    if all(starts) and any(_starts(container) and _shows_first_attempt(container) for container in apps):
        return Entry("running", min(starts))
    initialized = condition(pod, "Initialized")
    guess = moment(initialized.time if initialized else "") or moment(pod.started)
    return Entry("running", min(filter(None, [*starts, guess]), default=previous), estimated=True)


def _end_entry(pod: KubernetesRecord, state: str, previous: int) -> Entry:
    def finish(container: Container) -> int:
        attempt = _exit(container)
        return moment(attempt.finished) if attempt else 0

    latest = max(map(finish, _of_role(pod, "app", "init")), default=0)
    if latest and all(finish(app) for app in _of_role(pod, "app") if _starts(app) or _exit(app)):
        return Entry(state, latest)
    attempts = [each for container in pod.containers for each in (container.current, container.last) if each]
    clues = [*(moment(each.finished) for each in attempts), *(moment(each.time) for each in pod.conditions)]
    if pod.reason == "DeadlineExceeded" and moment(pod.started):
        clues.append(moment(pod.started) + pod.active_deadline * SECOND)
    return Entry(state, max([previous, *clues]), estimated=True)


def timeline_of(pod: KubernetesRecord, state: str) -> list[Entry]:
    """Times come from different clocks, so they need not rise."""
    entries = [Entry("scheduled", moment(pod.created) or pod.time, estimated=not pod.created)]
    if _on_a_node(pod):
        started = moment(pod.started)
        entries.append(Entry("initializing", started or entries[0].time, estimated=not started))
    if state in ("running", "completed") or any(_starts(app) or app.restart_count for app in _of_role(pod, "app")):
        entries.append(_running_entry(pod, entries[-1].time))
    if state in ENDS:
        entries.append(_end_entry(pod, state, max(entry.time for entry in entries)))
    return entries
