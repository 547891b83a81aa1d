"""Choose an order for events that share an instant, where their times and sequences give none.

The choice depends only on the state before the instant and on the set of events, so every fold makes the same one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from lifecycles.engine.model import ILLEGAL, Effects, Lifecycle
from schemas.events import Event

MAX_TIED = 10_000  # More events in one instant keep the usual order.
MAX_SEARCHED = 32  # events in a lane
_TRIALS_PER_EVENT = 512  # in the search for a legal order
_FURTHER_TRIALS_PER_EVENT = 64  # for other legal orders, once one is known
_SWEEPS = 32  # each from another type of event
_MAX_WORK = 500_000  # for one instant: the events that are tried, and the entities that they change

Apply = Callable[[Any, Event], tuple[Any, Effects]]
Agenda = tuple[int, ...]  # places in the usual order. That of an event to be flagged is written as `~place`

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


class _OutOfWork(Exception):
    pass


class _Path(NamedTuple):
    """Some of a lane's events, applied in one order."""

    illegal: int
    assumed: int  # events that must have been lost, and pinned ones that are out of their place
    idle: int  # events that moved nothing, and so were taken for repeats
    order: tuple[int, ...]
    state: Any
    moved: dict[str, tuple[Any, Any]]  # by entity, its state and reason before and after

    @property
    def faults(self) -> tuple[int, int]:
        return self.illegal, self.assumed

    @property
    def ending(self) -> frozenset[tuple[str, Any]]:
        return frozenset((entity, after) for entity, (before, after) in self.moved.items() if before != after)


class _Instant:
    def __init__(self, apply: Apply, state: Any, events: Sequence[Event], pinned: Collection[str]) -> None:
        self._apply, self._events, self._work = apply, events, 0
        self._pinned = {place for place, event in enumerate(events) if event.record.type in pinned}
        self._start = _Path(0, 0, 0, (), state, {})

    def _step(self, path: _Path, place: int) -> _Path:
        state, effects = self._apply(path.state, self._events[place])
        self._work += 1 + len(effects.entities) + (len(path.order) + len(path.moved)) // 256
        if self._work > _MAX_WORK:
            raise _OutOfWork
        moved = dict(path.moved) if effects.transitions else path.moved
        for move in effects.transitions:
            before = moved[move.id][0] if move.id in moved else move.left and move.left[:2]
            moved[move.id] = before, (move.state, move.reason)
        illegal = any(each.startswith(ILLEGAL) for each in effects.anomalies)
        rivals = path.order if place in self._pinned else self._pinned and self._pinned.intersection(path.order)
        assumed = effects.assumed + (place < max(rivals, default=0))
        counts = path.illegal + illegal, path.assumed + assumed, path.idle + (not effects.transitions)
        return _Path(*counts, (*path.order, place), state, moved)

    def _along(self, path: _Path, places: Sequence[int]) -> _Path:
        for place in places:
            path = self._step(path, place)
        return path

    def _sweep(self, path: _Path, waiting: list[int]) -> _Path:
        """Go round the events and take each that fits. Only when none does, take the one that fits best."""
        while waiting:
            passed: list[tuple[tuple[int, int], int]] = []
            for place in waiting:
                if (tried := self._step(path, place)).faults == path.faults:
                    path = tried
                else:
                    passed.append((tried.faults, place))
            if len(passed) == len(waiting):
                (illegal, _), place = min(passed)
                if illegal > path.illegal:
                    return self._along(path, sorted(waiting))
                path, passed = self._step(path, place), [each for each in passed if each[1] != place]
            waiting = [place for _, place in passed]
        return path

    def _sweeps(self, lane: list[int]) -> Iterator[_Path]:
        """A life is a cycle, and an instant may begin anywhere in it."""
        free = [place for place in lane if place not in self._pinned] or lane
        before, after = lane[: lane.index(free[0])], sorted(set(lane[lane.index(free[0]) :]) - set(free))
        start, types = self._along(self._start, before), [self._events[place].record.type for place in free]
        for first in [types.index(each) for each in dict.fromkeys(types)][:_SWEEPS]:
            yield self._along(self._sweep(start, free[first:] + free[:first]), after)

    def _search(self, lane: list[int], most_assumed: float) -> Iterator[_Path]:
        """Legal orders. Of those that reach one state with the same events, only the first is followed up."""
        records = {place: self._events[place].record for place in lane}
        shapes = {place: _encode(replace(each, event_id="", source="", message="")) for place, each in records.items()}
        stack, trials = [self._start], _TRIALS_PER_EVENT * len(lane)
        seen = defaultdict[Any, list[Any]](list)
        while stack and trials > 0:
            path = stack.pop()
            if len(path.order) == len(lane):
                yield path
                most_assumed = min(most_assumed, path.assumed)
                trials = min(trials, _FURTHER_TRIALS_PER_EVENT * len(lane))
                continue
            # Of events that say the same, only the first needs trying.
            choices = {shapes[place]: place for place in reversed(lane) if place not in path.order}
            trials -= len(choices)
            for tried in [self._step(path, place) for place in sorted(choices.values(), reverse=True)]:
                like = seen[frozenset(tried.order), tried.assumed, tried.ending]
                if not tried.illegal and tried.assumed <= most_assumed and tried.state not in like:
                    like.append(tried.state)
                    stack.append(tried)

    def chosen(self, lane: list[int]) -> list[int]:
        """The agenda of one lane."""
        usual = self._along(self._start, lane)
        paths = [usual]
        with suppress(_OutOfWork):
            if usual.faults != (0, 0):
                paths.extend(self._sweeps(lane))
            if len(lane) <= MAX_SEARCHED:
                illegal, assumed = min(each.faults for each in paths)
                paths.extend(self._search(lane, float("inf") if illegal else assumed))
        fewest = min(each.faults for each in paths)
        best = [each for each in paths if each.faults == fewest]
        *order, last = (usual if usual.faults == fewest else min(best, key=lambda each: each[:4])).order
        is_ambiguous = not fewest[0] and len({each.ending for each in best}) > 1
        return [*order, ~last if is_ambiguous else last]


def agenda_for(lifecycle: Lifecycle[Any, Any], apply: Apply, state: Any, events: Sequence[Event]) -> Agenda:
    """How to apply one instant's events, which come in the usual order. Empty if that stands and none is flagged."""
    if lifecycle.in_hindsight or len(events) > MAX_TIED:  # Such events say for themselves when things happened.
        return ()
    lanes, instant = defaultdict(list), _Instant(apply, state, events, lifecycle.pinned)
    for place, event in enumerate(events):
        lanes[lifecycle.lane(event.record)].append(place)
    usual = list(range(len(events)))
    agenda = list(usual)
    with suppress(_OutOfWork):
        for lane in [usual] if None in lanes else lanes.values():
            for place, chosen in zip(lane, instant.chosen(lane) if len(lane) > 1 else lane, strict=True):
                agenda[place] = chosen
    return () if agenda == usual else tuple(agenda)
