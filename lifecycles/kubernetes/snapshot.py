"""What one snapshot of a pod says, judged alone."""

from collections.abc import Iterable
from typing import NamedTuple

from schemas.records.kubernetes import Attempt, Container, KubernetesRecord, PodCondition
from schemas.times import parse_time

_NO_TROUBLE = ("", "ContainerCreating", "PodInitializing")
_NEVER_RAN = ("StartError", "ContainerCannotRun")


class Entry(NamedTuple):
    """A line of a pod's timeline."""

    state: str
    time: int
    estimated: bool = False


def moment(text: str) -> int:
    """0 for a time that is absent."""
    return parse_time(text) if text else 0


def condition(pod: KubernetesRecord, name: str, holds: bool = True) -> PodCondition | None:
    return next((each for each in pod.conditions if each.type == name and each.holds == holds), None)


def disruption(pod: KubernetesRecord) -> str | None:
    target = condition(pod, "DisruptionTarget")
    return (target.reason or "DisruptionTarget") if target else None


def _of_role(pod: KubernetesRecord, *roles: str) -> list[Container]:
    return [container for container in pod.containers if container.role in roles]


def _exit(container: Container) -> Attempt | None:
    return container.current if container.current and container.current.state == "terminated" else None


def _trouble(container: Container) -> str | None:
    now, prefix = container.current, "" if container.role == "app" else "Init:"
    if now and now.state == "waiting" and now.reason not in _NO_TROUBLE:
        return prefix + now.reason
    if now and now.state == "terminated" and (now.exit_code or now.reason == "OOMKilled"):
        return prefix + (now.reason or "Error")
    return None


def _first_trouble(containers: Iterable[Container]) -> str | None:
    return next(filter(None, map(_trouble, containers)), None)


def _starts(container: Container) -> list[int]:
    attempts = filter(None, (container.current, container.last))
    return [moment(each.started) for each in attempts if each.started and each.reason not in _NEVER_RAN]


def _failure_reason(pod: KubernetesRecord) -> str:
    apps = _of_role(pod, "app")
    exits = [(attempt, container) for container in apps if (attempt := _exit(container))]
    exits.sort(key=lambda pair: (pair[0].reason != "OOMKilled", moment(pair[0].finished) or 2**63))
    suspects = [*_of_role(pod, "init"), *(container for _, container in exits), *apps]
    return pod.reason or disruption(pod) or _first_trouble(suspects) or "Unknown"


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
    if any(_starts(container) and _shows_first_attempt(container) for container in apps):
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
    return Entry(state, max([previous, *clues]), estimated=True)


def timeline_of(pod: KubernetesRecord, state: str) -> list[Entry]:
    """Times come from different clocks, so they need not rise."""
    entries = [Entry("scheduled", moment(pod.created) or pod.time, estimated=not pod.created)]
    if _on_a_node(pod):
        entries.append(Entry("initializing", moment(pod.started) or entries[0].time, estimated=not pod.started))
    if state in ("running", "completed") or any(_starts(app) or app.restart_count for app in _of_role(pod, "app")):
        entries.append(_running_entry(pod, entries[-1].time))
    if state in ("completed", "failed"):
        entries.append(_end_entry(pod, state, max(entry.time for entry in entries)))
    return entries
