"""What is kept of a pod."""

from typing import Any

from msgspec import Struct

from lifecycles.kubernetes.attempts import ContainerFacts
from lifecycles.kubernetes.owners import workload_of
from lifecycles.kubernetes.pod_events import PodEvents
from lifecycles.kubernetes.snapshot import Disruption, Entry, Version, moment


class Cause(Struct, frozen=True, array_like=True, gc=False):
    reason: str | None
    weight: int = 0  # how much it tells
    seen: Version = (0, 0)


class Ending(Struct, frozen=True, array_like=True, gc=False):
    """The end as it was reported. What else is known of the pod may make it more exact."""

    entry: Entry
    cause: Cause
    seen: Version | None = None  # the first snapshot that showed it. None if the pod is only known to be gone
    unasked: bool = False  # nobody had asked the pod to stop by that snapshot


class Readiness(Struct, frozen=True, array_like=True, gc=False):
    """It stays as it is once the pod has ended. A time is 0 if it is not known."""

    is_ready: bool = False
    since: int = 0
    changed: int = 0  # as the newest Ready condition has it
    first: int = 0  # from when the pod is known to have been ready


class Pod(Struct, frozen=True, array_like=True, gc=False):
    version: Version | None = None  # of the newest snapshot
    fields: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    entries: dict[str, Entry] = {}  # by state, or `end`
    readiness: Readiness = Readiness()
    reason_since: int = 0  # while it is live
    containers: dict[str, ContainerFacts] = {}
    events: PodEvents = PodEvents()
    reason: str | None = None
    disruption: Disruption | None = None
    interrupted: bool = False
    ending: Ending | None = None
    deletion_requested: int = 0
    deleted_at: int = 0
    left_scope_at: int = 0
    outlived_request: bool = False  # a snapshot showed it live after its deletion was requested
    deletion_deadline: int = 0
    scope_changes: tuple[int, ...] = ()  # when it left the watched scope and when it came back, in turn
    was_gated: bool = False
    placement_changed: int = 0  # the time of the newest PodScheduled condition
    wrong_times: tuple[str, ...] = ()  # those in its status that a clock that was ahead wrote
    awaits_removal: bool = False  # by the newest snapshot, a finalizer or a grace period puts off its deletion

    @property
    def closed(self) -> bool:
        return "end" in self.entries or bool(self.left_scope_at)

    @property
    def is_held(self) -> bool:
        """It has ended, and its object is still there although its deletion was requested."""
        return self.awaits_removal and "end" in self.entries and not (self.deleted_at or self.left_scope_at)


def _container_of_version_2(container: list[Any]) -> list[Any]:
    *counts, last, is_down = container
    if not last:
        return [*counts, [], is_down]
    started, finished = last.get("started", ""), last.get("finished", "")
    identity, attempt = last.get("id", "")[-16:] or f"{started} {finished}", max(0, counts[2] - (not is_down))
    facts = [last.get("reason", ""), last.get("exit_code", 0), moment(started), moment(finished)]
    return [*counts, [[identity, [0, 0], attempt, *facts]], is_down, None, is_down, 0 if is_down else moment(finished)]


def of_version_2(stored: list[Any]) -> list[Any]:
    """To version 2 from version 1, which kept only a container's last exit, and no versions of what it knew."""
    version, fields, facts, entries, containers, events, reason, disruption, disrupted, is_absent, *rest = stored
    requested, _, left_scope_at, outlived = rest
    end = entries.get("end")
    interrupted = bool(end and end[0] == "failed" and (disrupted or outlived or 0 < requested <= end[1]))
    weight = 0 if reason == "Unknown" else 2
    ending = end and [end, [reason, weight], None if is_absent else [0, 0], not interrupted]
    if end and end[2] and outlived:
        entries = {**entries, "end": [end[0], max(end[1], requested), True]}
    containers = {name: _container_of_version_2(each) for name, each in containers.items()}
    known = [version, fields, facts, entries, containers, events, reason, disruption and [disruption, 0]]
    return [*known, interrupted, ending, *rest, requested, [left_scope_at] if left_scope_at and not end else []]


def of_version_3(stored: list[Any]) -> list[Any]:
    """To version 3 from version 2, which had no workload, and no times for readiness and trouble."""
    version, fields, facts, entries, *rest = stored
    if version is None:
        return [version, fields, facts, entries, [], 0, *rest]
    workload = workload_of(fields["owner"] or "", facts.get("labels", {}), entries["scheduled"][1])
    since, is_ready = max(entry[1] for entry in entries.values()), facts["ready"]
    readiness, facts = [is_ready, since, 0, since * is_ready], {name: facts[name] for name in facts if name != "ready"}
    return [version, {**fields, "workload": workload}, facts, entries, readiness, since, *rest]
