"""What a snapshot changed of a pod, in words."""

import re
from collections.abc import Iterator

from lifecycles.kubernetes.attempts import ContainerFacts, Exit
from lifecycles.kubernetes.snapshot import LOST, condition
from lifecycles.kubernetes.state import Pod
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import MINUTE

_PROBE = re.compile(r"(Readiness|Liveness|Startup) probe (failed|errored)")
_REPORTED_WITHIN = MINUTE  # how far from its effect the Event of a cause may be


def _happened(pod: Pod, time: int) -> Iterator[tuple[str, str, str]]:
    """The reason, container and message of each Event that was being reported at about that time, newest first."""
    for each in reversed(pod.events.recent):
        if each.first_seen - _REPORTED_WITHIN <= time <= each.last_seen + _REPORTED_WITHIN:
            yield each.reason, each.container, each.message


def _why_not_ready(pod: Pod, record: KubernetesRecord, last: Pod) -> str | None:
    events = [each for known in (pod, last) for each in _happened(known, pod.readiness.since)]
    if any(reason == "NodeNotReady" for reason, _, _ in events):
        return "its node is not ready"
    if pod.deletion_requested or pod.disruption:
        return "it is being stopped"
    serving = [each for each in record.containers if each.role != "init" and each.current]
    if down := [each.name for each in serving if each.current and each.current.state != "running"]:
        return f"{', '.join(down)} {'is' if len(down) == 1 else 'are'} not running"
    probes = {found[1] for _, _, message in events if (found := _PROBE.match(message))}
    if "Readiness" in probes:
        return "readiness probe failed"
    if probes:
        return f"{min(probes).lower()} probe failed"
    unready = condition(record, "Ready", holds=False)
    return (unready and unready.reason) or None


def _exited(name: str, ended: Exit, container: ContainerFacts) -> str:
    if ended.reason == LOST:
        return f"{name} was lost by its node"
    is_restarted = container.restarts > ended.attempt or ended.backed_off
    restart = f", restart {ended.attempt + 1}" if is_restarted else ""
    return f"{name} exited {ended.exit_code} {ended.reason}".rstrip() + restart


def _of_container(name: str, was: ContainerFacts, now: ContainerFacts) -> Iterator[str]:
    if was.image and now.image != was.image:
        yield f"image of {name} {was.image} to {now.image}"
    known = {each.identity: each.reason for each in was.recent}
    exits = [each for each in now.recent if known.get(each.identity) != each.reason]
    yield from (_exited(name, each, now) for each in exits)
    if now.running_since and now.running_since != was.running_since:
        yield f"{name} started" + (" again" if exits else f", restart {now.restarts}") * bool(now.restarts)


def _of_live_pod(before: Pod, pod: Pod, record: KubernetesRecord, last: Pod) -> Iterator[str]:
    if pod.reason != before.reason:
        exit_reasons = {each.reason or "Error" for container in pod.containers.values() for each in container.recent}
        if (pod.reason or before.reason or "").removeprefix("Init:") not in exit_reasons:  # An exit has its own words.
            yield f"now {pod.reason}" if pod.reason else f"no longer {before.reason}"
    was, now = before.readiness, pod.readiness
    if now.is_ready and not was.is_ready:
        yield "ready again" if was.first else "ready"
    elif was.is_ready and not now.is_ready:
        why = _why_not_ready(pod, record, last)
        yield f"no longer ready: {why}" if why else "no longer ready"
    elif was.since and now.since != was.since:
        yield "ready again, after a lapse that no snapshot showed" if now.is_ready else "was ready for a while"


def changes(before: Pod, pod: Pod, record: KubernetesRecord, last: Pod) -> Iterator[str]:
    """`last` is the pod as it is known now, since the Event that explains a change may be dated after it."""
    if record.type == "Event" or pod.version is None:
        return
    if before.version is None:
        yield "created" if len(pod.entries) == 1 else "first seen"
    if before.left_scope_at and not pod.left_scope_at:
        yield "watched again"
    if pod.fields["node"] and pod.fields["node"] != before.fields.get("node"):
        yield f"placed on {pod.fields['node']}"
    if pod.disruption and not before.disruption:
        yield f"disrupted: {pod.disruption.reason}"
    if pod.deletion_requested and not before.deletion_requested:
        yield "deletion requested"
    for name, container in pod.containers.items():
        yield from _of_container(name, before.containers.get(name, ContainerFacts()), container)
    if not pod.closed:
        yield from _of_live_pod(before, pod, record, last)
    elif (end := pod.entries.get("end")) and (not before.ending or pod.reason != before.reason):
        yield f"{end.state}: {pod.reason}" if pod.reason else end.state
    if pod.left_scope_at and not before.left_scope_at:
        yield "no longer watched"
    if pod.deleted_at and not before.deleted_at:
        yield "found to be gone" if record.type == "PodVanished" else "deleted"
