"""A pod's timeline and transitions, from times that different clocks wrote."""

from collections.abc import Sequence
from operator import attrgetter
from string import ascii_lowercase, digits
from typing import NamedTuple

from msgspec.structs import replace

from lifecycles.engine.model import Transition
from lifecycles.kubernetes.snapshot import ENDS, UNKNOWN_TIME, Entry, moment
from lifecycles.kubernetes.state import Pod
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import MINUTE

LIVE_STATES = ("scheduled", "initializing", "running")
_IN_ORDER = (*LIVE_STATES, "end")
_time_of = attrgetter("time")
_OUT_OF_SCOPE = "OutOfScope"
_SLOTS = digits + ascii_lowercase  # A pod's transitions are never fewer than before, so their places can name them.
_KEPT_SCOPE_CHANGES = len(_SLOTS) - len(LIVE_STATES) - 1
_KEPT_WRONG_TIMES = 16
_SKEW = 5 * MINUTE  # Clocks that differ by more are not merely a little apart: one of them is wrong.


class ScopeChange(NamedTuple):
    """It stands among the entries of a timeline."""

    state: str
    time: int
    leaves: bool
    estimated: bool = True


def without_wrong_times(pod: Pod, record: KubernetesRecord) -> tuple[Pod, KubernetesRecord]:
    """Blank the times that are later than the snapshot itself. They are remembered, since their hour will come."""
    wrong = [text for text in record.node_times() if text in pod.wrong_times or moment(text) > record.time + _SKEW]
    if not wrong:
        return pod, record
    kept = tuple(dict.fromkeys([*pod.wrong_times, *wrong]))[:_KEPT_WRONG_TIMES]
    return replace(pod, wrong_times=kept), record.with_node_times(lambda text: UNKNOWN_TIME if text in wrong else text)


def with_entries(pod: Pod, entries: list[Entry]) -> Pod:
    """Exact beats estimated, and then the earlier wins."""
    merged = dict(pod.entries)
    for entry in entries:
        known = merged.setdefault(entry.state, entry)
        if (entry.estimated, entry.time) < (known.estimated, known.time):
            merged[entry.state] = entry
    return replace(pod, entries=merged)


def with_scope(pod: Pod, record: KubernetesRecord, is_newest: bool) -> Pod:
    """No snapshot says when a pod came back, so one that is newer than its leaving may be dated before it."""
    leaves, changes = record.type == "PodOutOfScope", pod.scope_changes
    if not (leaves or pod.left_scope_at):
        return pod
    if not is_newest:
        count = 2 * leaves
    else:
        count = int(leaves != len(changes) % 2)
        pod = replace(pod, left_scope_at=record.time if leaves else 0)
    if (leaves and pod.ending) or len(changes) + count > _KEPT_SCOPE_CHANGES:
        return pod
    return replace(pod, scope_changes=changes + (record.time,) * count)


def timeline(pod: Pod) -> list[Entry]:
    """A time before the previous entry's is raised to it, unless it shows that entry's clock to have been ahead."""
    entries = list(filter(None, map(pod.entries.get, _IN_ORDER)))
    if entries == sorted(entries, key=_time_of):
        return entries
    merged = entries[:1]
    for place, entry in enumerate(entries[1:], 2):
        previous = merged[-1].time
        is_ahead = any(not each.estimated and previous <= each.time < entry.time - _SKEW for each in entries[place:])
        merged.append(Entry(entry.state, previous, estimated=True) if is_ahead or entry.time < previous else entry)
    return merged


def moves(pod: Pod) -> Sequence[Entry | ScopeChange]:
    """The timeline, with the times at which the pod left the watched scope and came back."""
    if not pod.scope_changes:
        return timeline(pod)
    found: list[Entry | ScopeChange] = [*timeline(pod)]
    end = [found.pop()] if "end" in pod.entries else []
    for number, time in enumerate(pod.scope_changes):
        leaves = number % 2 == 0
        is_for_good = leaves and number == len(pod.scope_changes) - 1
        time = max(time, found[-1 if is_for_good else 0].time)
        time = min(time, end[0].time) if end else time
        place = sum(move.time <= time for move in found)
        found.insert(place, ScopeChange(found[place - 1].state, time, leaves))
    return found + end


def _transitions(stream: str, pod: Pod) -> list[Transition]:
    previous, found = None, []
    for slot, move in zip(_SLOTS, moves(pod), strict=False):
        # A live pod's other reasons come and go at times that no snapshot gives.
        reason = pod.reason if move.state in ENDS else None
        reason = _OUT_OF_SCOPE if isinstance(move, ScopeChange) and move.leaves else reason
        found.append(Transition(stream, move.time, previous, move.state, reason, move.estimated, slot))
        previous = move.state
    return found


def new_transitions(stream: str, before: Pod, after: Pod) -> list[Transition]:
    if not after.ending and (before.entries, before.scope_changes) == (after.entries, after.scope_changes):
        return []
    reported = _transitions(stream, before)
    return [each for each in _transitions(stream, after) if each not in reported]
