"""A pod's timeline and transitions, from times that different clocks wrote."""

from collections.abc import Iterator
from string import ascii_lowercase, digits

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Transition
from lifecycles.kubernetes.snapshot import ENDS, UNKNOWN_TIME, Entry, moment
from lifecycles.kubernetes.state import Pod
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import MINUTE

LIVE_STATES = ("scheduled", "initializing", "running")
_OUT_OF_SCOPE = "OutOfScope"
_SLOTS = digits + ascii_lowercase  # A pod's transitions are never fewer than before, so their places can name them.
_KEPT_SCOPE_CHANGES = len(_SLOTS) - len(LIVE_STATES) - 1
_KEPT_WRONG_TIMES = 16
_SKEW = 5 * MINUTE  # Clocks that differ by more are not merely a little apart: one of them is wrong.


class Move(Struct, frozen=True, gc=False):
    state: str
    time: int
    estimated: bool
    reason: str | None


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
    entries = [entry for slot in (*LIVE_STATES, "end") if (entry := pod.entries.get(slot))]
    if (times := [entry.time for entry in entries]) == sorted(times):
        return entries
    merged = entries[:1]
    for place, entry in enumerate(entries[1:], 2):
        previous = merged[-1].time
        is_ahead = any(not each.estimated and previous <= each.time < entry.time - _SKEW for each in entries[place:])
        merged.append(Entry(entry.state, previous, estimated=True) if is_ahead or entry.time < previous else entry)
    return merged


def moves(pod: Pod) -> list[Move]:
    """The timeline, with the times at which the pod left the watched scope and came back."""
    # A live pod's other reasons come and go at times that no snapshot gives.
    found = [Move(state, time, guess, pod.reason if state in ENDS else None) for state, time, guess in timeline(pod)]
    end = [found.pop()] if "end" in pod.entries else []
    for number, time in enumerate(pod.scope_changes):
        leaves = number % 2 == 0
        is_for_good = leaves and number == len(pod.scope_changes) - 1
        time = max(time, found[-1 if is_for_good else 0].time)
        time = min(time, end[0].time) if end else time
        place = sum(move.time <= time for move in found)
        found.insert(place, Move(found[place - 1].state, time, True, _OUT_OF_SCOPE if leaves else None))
    return found + end


def transitions(stream: str, pod: Pod) -> Iterator[Transition]:
    previous = None
    for slot, move in zip(_SLOTS, moves(pod), strict=False):
        yield Transition(stream, move.time, previous, move.state, move.reason, move.estimated, slot)
        previous = move.state
