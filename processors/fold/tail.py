"""The end of one stream in memory, where nearly all late and repeated events belong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import Struct

from lifecycles.engine.fold import Folded, Point, advance, order
from lifecycles.engine.model import Lifecycle
from schemas.dead_letters import CONFLICT, DeadLetter, refused
from schemas.events import Event

TAIL_EVENTS = 24


class Merged(Struct, frozen=True, gc=False):
    folded: Sequence[Folded]  # the rows to write, new and rewritten
    distinct: int
    conflicts: Sequence[DeadLetter]


def _is_rising(events: list[Event]) -> bool:
    last = 0
    for event in events:
        if event.time <= last:
            return False
        last = event.time
    return True


@dataclass(slots=True)
class Tail:
    """`events` are all those after `base`, in order, and `points` the stream after each."""

    lifecycle: Lifecycle[Any, Any]
    base: Point
    events: list[Event] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)

    @property
    def end(self) -> Point:
        return self.points[-1] if self.points else self.base

    def covers(self, time: int) -> bool:
        # Strictly: an event at the base's own time could repeat, or sort before, one that is no longer here.
        return time > self.base.time

    def extend(self, events: Iterable[Event]) -> list[Folded]:
        return self._append(sorted(events, key=partial(order, self.lifecycle)))

    def _append(self, ordered: list[Event]) -> list[Folded]:
        folded, point = [], self.end
        for event in ordered:
            folded.append(each := advance(self.lifecycle, point, event))
            self.points.append(point := each.point)
        self.events += ordered
        return folded

    def merge(self, arrived: list[Event], earliest: int) -> Merged:
        """Fold covered events in, refolding those that they precede. `earliest` is their lowest time."""
        if earliest > self.end.time and _is_rising(arrived):  # nearly always
            return Merged(self._append(arrived), len(arrived), ())
        cut = len(self.events)
        while cut and self.events[cut - 1].time >= earliest:
            cut -= 1
        standing = {(event.time, event.event_id): event for event in self.events[cut:]}
        distinct, conflicts = 0, []
        for event in arrived:
            identity = (event.time, event.event_id)
            rival = standing.get(identity)
            if rival is None or event.digest < rival.digest:
                standing[identity] = event
                distinct += 1
            if rival is not None and event.digest != rival.digest:
                conflicts.append(refused(max(event, rival, key=lambda each: each.digest), CONFLICT))
        if not distinct:
            return Merged((), 0, conflicts)
        ordered, same = sorted(standing.values(), key=partial(order, self.lifecycle)), 0
        while cut + same < len(self.events) and self.events[cut + same] is ordered[same]:
            same += 1
        del self.events[cut + same :], self.points[cut + same :]
        return Merged(self._append(ordered[same:]), distinct, conflicts)

    def trim(self) -> None:
        excess = len(self.events) - TAIL_EVENTS
        if excess > 0:
            self.base = self.points[excess - 1]
            del self.events[:excess], self.points[:excess]
