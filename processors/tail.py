"""The end of one stream in memory, where nearly all late and repeated events belong."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lifecycles.fold import Folded, Point, order, replay
from lifecycles.model import Lifecycle
from schemas.dead_letters import CONFLICT, DeadLetter, refused
from schemas.events import Event

TAIL_EVENTS = 24


@dataclass(slots=True)
class Merged:
    folded: list[Folded] = field(default_factory=list)  # the rows to write, new and rewritten
    distinct: int = 0
    conflicts: list[DeadLetter] = field(default_factory=list)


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
        folded = list(replay(self.lifecycle, self.end, events))
        for each in folded:
            self.events.append(each.event)
            self.points.append(each.point)
        return folded

    def merge(self, arrived: list[Event], earliest: int) -> Merged:
        """Fold covered events in, refolding those that they precede. `earliest` is their lowest time."""
        cut = len(self.events)
        while cut and self.events[cut - 1].time >= earliest:
            cut -= 1
        standing = {(event.time, event.event_id): event for event in self.events[cut:]}
        merged = Merged()
        for event in arrived:
            identity = (event.time, event.event_id)
            rival = standing.get(identity)
            if rival is None or event.digest < rival.digest:
                standing[identity] = event
                merged.distinct += 1
            if rival is not None and event.digest != rival.digest:
                merged.conflicts.append(refused(max(event, rival, key=lambda each: each.digest), CONFLICT))
        if merged.distinct:
            ordered = sorted(standing.values(), key=lambda event: order(self.lifecycle, event))
            same = 0
            while cut + same < len(self.events) and self.events[cut + same] is ordered[same]:
                same += 1
            del self.events[cut + same :], self.points[cut + same :]
            merged.folded = self.extend(ordered[same:])
        return merged

    def trim(self) -> None:
        excess = len(self.events) - TAIL_EVENTS
        if excess > 0:
            self.base = self.points[excess - 1]
            del self.events[:excess], self.points[:excess]
