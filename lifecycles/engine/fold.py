"""The one fold. Live processing, late events and `verify` all go through `advance`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from traceback import walk_tb
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from lifecycles.engine.model import ILLEGAL, AheadEvent, Effects, IllegalEvent, Lifecycle, Transition
from lifecycles.engine.spells import Spells, ended
from lifecycles.engine.ties import Agenda, agenda_for
from schemas.events import Event
from schemas.times import HOUR, SECOND

SNAPSHOT_EVERY = 8  # a power of two. Stored rows depend on it
MAX_STATE_BYTES = 8 << 20  # a quarter of what one message of the changelog may hold
RULE_FAULTS: tuple[type[Exception], ...] = (Exception,)  # Tests empty this, so that a rule that raises fails them.

_CLOCK_TOLERANCE = 5 * SECOND  # A smaller lead is corrected too, and not reported.
_AMBIGUOUS = "ambiguous_order: another legal order of the events at this time ends differently; give them a `sequence`"
_RULE_ERROR = "rule_error: "
_encode = msgspec.msgpack.Encoder().encode


class Slotted(Struct, frozen=True, array_like=True, gc=False):
    """A transition that has a slot and still stands, with what history shows beside it."""

    move: Transition
    kind: str
    closed: bool
    fields: dict[str, Any]
    position: int  # this and the rest are of the event that reported it
    time: int
    event_id: str
    event_type: str


class Point(Struct, frozen=True, array_like=True, gc=False):
    """A stream just after some of its events, in order."""

    position: int  # how many, less what `Head.shifts` adds
    time: int  # of the last of them
    marks: tuple[tuple[int, int], ...]  # (position, time) of earlier snapshots, sparser with age
    state: Any
    illegal: tuple[IllegalEvent, ...] = ()
    slots: tuple[Slotted, ...] = ()
    version: int = 1  # of the rules, which says what shape the state has
    tied: int = 0  # how many of those events have its time
    agenda: Agenda = ()  # the rest of an instant whose events do not simply follow the usual order
    dated_until: int = 0  # the latest time reported by an event that counts from its arrival
    ahead: AheadEvent | None = None
    spells: Spells = ()

    @property
    def is_snapshot(self) -> bool:
        return bool(self.marks) and self.marks[-1][0] == self.position

    def mark_before(self, time: int) -> tuple[int, int]:
        """The newest snapshot from which an event at `time` can be refolded; (0, 0) is the stream's start."""
        return next((mark for mark in reversed(self.marks) if mark[1] < time), (0, 0))

    def encode(self) -> bytes:
        return _encode(self)


class Folded(Struct, frozen=True, gc=False):
    event: Event
    point: Point
    effects: Effects
    ended: Spells = ()


def start(lifecycle: Lifecycle[Any, Any]) -> Point:
    return Point(0, 0, (), lifecycle.initial, version=lifecycle.version)


def instant_of(event: Event) -> tuple[int, int, int]:
    """What a producer can say of an event's place. Events that share all of it are tied."""
    return (event.time, event.record.time, event.record.sequence)


def order(lifecycle: Lifecycle[Any, Any], event: Event) -> tuple[int, int, int, int, str]:
    """The usual order, from which only tied events depart."""
    ranks, record = lifecycle.ranks, event.record
    return (event.time, record.time, record.sequence, ranks.get(record.type, len(ranks)), event.event_id)


def _thinned(marks: tuple[tuple[int, int], ...], position: int) -> tuple[tuple[int, int], ...]:
    """Keep about two marks per doubling of age, so a refold reads at most a small multiple of what is late."""

    return tuple([mark for mark in marks if position - mark[0] < 4 * (mark[0] & -mark[0])])


def _applied(lifecycle: Lifecycle[Any, Any], before: Any, event: Event) -> tuple[Any, Effects]:
    """An event that the rules cannot take is flagged and moves nothing. To raise would stop its partition for good."""
    try:
        record = event.record if event.record.time == event.time else event.record.no_later_than(event.time)
        state, effects = lifecycle.apply(event.stream, before, record)
        if not lifecycle.may_be_large(state) or len(_encode(state)) <= MAX_STATE_BYTES:
            return state, effects
        anomaly = f"state_too_large: a stream's state holds at most {MAX_STATE_BYTES >> 20} MiB"
    except MemoryError:
        raise  # It depends on the moment, so a refold would not agree.
    except RULE_FAULTS as error:
        # Not the error's text, which may hold an address and so differ in a refold.
        *_, (frame, _) = walk_tb(error.__traceback__)
        anomaly = f"{_RULE_ERROR}{type(error).__name__} in {frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
    return before, Effects(anomalies=[anomaly])


def comparable(anomalies: Iterable[str]) -> list[str]:
    """Anomalies less the Python function that a `rule_error` names, which any release may move or rename."""
    return [each.partition(" in ")[0] if each.startswith(_RULE_ERROR) else each for each in anomalies]


def _illegal(before: tuple[IllegalEvent, ...], event: Event, effects: Effects) -> tuple[IllegalEvent, ...]:
    forms = {entity.id: entity for entity in effects.entities}
    standing = {
        each.id: each
        for each in before
        if not (form := forms.get(each.id)) or (form.state, form.since, form.closed) == (each.state, each.since, False)
    }
    if anomaly := next((each for each in effects.anomalies if each.startswith(ILLEGAL)), None):
        # An event for several entities may have moved some. It is held against the first that it did not move.
        moved = {move.id for move in effects.transitions if move.previous}
        entity = next((each for each in effects.entities if each.id not in moved), None)
        if entity and not entity.closed and entity.id not in standing:
            standing[entity.id] = IllegalEvent(
                entity.id, entity.state, entity.since, event.time, event.event_id, anomaly
            )
    return tuple(standing.values())


def _slots(before: tuple[Slotted, ...], position: int, event: Event, effects: Effects) -> tuple[Slotted, ...]:
    standing, forms = {(each.move.id, each.move.slot): each for each in before}, {e.id: e for e in effects.entities}
    cause = (position, event.time, event.event_id, event.record.type)
    for move in effects.transitions:
        form = forms[move.id]
        standing[move.id, move.slot] = Slotted(move, form.kind, form.closed, form.fields, *cause)
    return tuple(standing.values())


def _ahead(before: AheadEvent | None, event: Event, effects: Effects) -> AheadEvent | None:
    if event.record.time - event.time <= _CLOCK_TOLERANCE:
        return before
    since = before.since if before and event.time - before.received <= HOUR else event.time
    entity_id = effects.entities[0].id if effects.entities else event.stream
    return AheadEvent(entity_id, since, event.time, event.record.time, event.event_id)


def advance(lifecycle: Lifecycle[Any, Any], point: Point, event: Event, agenda: Agenda = ()) -> Folded:
    """Apply the event that is known to come next. `replay` works that out."""
    state, effects = _applied(lifecycle, point.state, event)
    position, marks, illegal, slots = point.position + 1, point.marks, point.illegal, point.slots
    if position % SNAPSHOT_EVERY == 0:
        marks = (*_thinned(marks, position), (position, event.time))
    if illegal or effects.anomalies:
        illegal = _illegal(illegal, event, effects)
    if effects.transitions and effects.transitions[0].slot:
        slots = _slots(slots, position, event, effects)
    time, dated_until, ahead = event.time, point.dated_until, point.ahead
    if event.record.time != time:
        dated_until, ahead = max(dated_until, event.record.time), _ahead(ahead, event, effects)
    tied = point.tied + 1 if time == point.time else 1
    spells = lifecycle.spells(event.stream, point.spells, state, time) if lifecycle.spells else point.spells
    after = Point(
        position, time, marks, state, illegal, slots, lifecycle.version, tied, agenda, dated_until, ahead, spells
    )
    return Folded(event, after, effects, () if spells is point.spells else ended(point.spells, spells))


def with_present_spells(lifecycle: Lifecycle[Any, Any], stream: str, base: Point) -> Point:
    """A point that cannot be folded again, with the spells that the present rules give its state."""
    spells = lifecycle.spells(stream, base.spells, base.state, base.time) if lifecycle.spells else ()
    return replace(base, spells=spells)


def with_beginnings(lifecycle: Lifecycle[Any, Any], point: Point, known: Point) -> Point:
    """The point, with what `known` says of when its entities were first heard of."""
    adopt = lifecycle.with_beginnings
    return replace(point, state=adopt(point.state, known.state)) if adopt else point


def lead_to_the_same(one: Point, other: Point) -> bool:
    """Whether any later events would have the same effects after both. The order within a state counts too."""
    first, second = (
        _encode((each.state, each.illegal, each.dated_until, each.ahead, each.spells)) for each in (one, other)
    )
    return first == second


def _through_instant(
    lifecycle: Lifecycle[Any, Any], point: Point, tied: Sequence[Event], done: int
) -> Iterator[Folded]:
    agenda = point.agenda if done else agenda_for(lifecycle, partial(_applied, lifecycle), point.state, tied)
    places = {max(place, ~place) for place in agenda}
    if not (len(places) == len(agenda) == len(tied) - done and max(places) < len(tied)):
        agenda = ()  # One that was read from a damaged snapshot must not stop a worker.
    for number, place in enumerate(agenda or range(done, len(tied)), 1):
        folded = advance(lifecycle, point, tied[max(place, ~place)], agenda[number:])
        if place < 0:
            folded.effects.anomalies.append(_AMBIGUOUS)
        point = folded.point
        yield folded


def replay(lifecycle: Lifecycle[Any, Any], point: Point, events: Sequence[Event], done: int = 0) -> Iterator[Folded]:
    """Fold distinct events, which come in the usual order and as whole instants. `point` has `done` of them already."""
    first, count = 0, len(events)
    while first < count:
        event, end = events[first], first + 1
        while end < count and events[end].time == event.time and instant_of(events[end]) == instant_of(event):
            end += 1
        if end > done and end == first + 1:
            folded = advance(lifecycle, point, event)
            point = folded.point
            yield folded
        elif end > done:
            for folded in _through_instant(lifecycle, point, events[first:end], max(0, done - first)):
                point = folded.point
                yield folded
        first = end


@cache
def _decoder(lifecycle: Lifecycle[Any, Any]) -> Callable[[bytes], Point]:
    typed = msgspec.defstruct("TypedPoint", [("state", type(lifecycle.initial))], bases=(Point,))
    decode = msgspec.msgpack.Decoder(typed).decode
    return lambda encoded: Point(*astuple(decode(encoded)))


def _upgraded(lifecycle: Lifecycle[Any, Any], encoded: bytes) -> Point:
    point = msgspec.msgpack.decode(encoded, type=Point)
    if point.version > lifecycle.version:
        raise ValueError(f"the state is of version {point.version} of the rules, which is newer than ours")
    state = point.state
    for version in range(point.version, lifecycle.version):
        try:
            state = lifecycle.upgrades[version](state) if version in lifecycle.upgrades else state
        except (LookupError, TypeError) as error:
            raise ValueError(f"the state does not have the shape of version {version}") from error
    return _decoder(lifecycle)(replace(point, state=state, version=lifecycle.version).encode())


def decode_point(lifecycle: Lifecycle[Any, Any], encoded: bytes) -> Point:
    """Read back what `Point.encode` wrote, under these rules or earlier ones. Raises ValueError."""
    with suppress(msgspec.ValidationError):
        if (point := _decoder(lifecycle)(encoded)).version == lifecycle.version:
            return point
    return _upgraded(lifecycle, encoded)
