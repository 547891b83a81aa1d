"""The one fold. Live processing, late events and `verify` all go through `advance`."""

from collections.abc import Iterable, Iterator
from functools import cache
from traceback import walk_tb
from typing import Any

import msgspec
from msgspec import Struct

from lifecycles.engine.model import Effects, Lifecycle
from schemas.events import Event

SNAPSHOT_EVERY = 8  # a power of two. Stored rows depend on it
MAX_STATE_BYTES = 8 << 20  # a quarter of what one message of the changelog may hold
RULE_FAULTS: tuple[type[Exception], ...] = (Exception,)  # Tests empty this, so that a rule that raises fails them.

_RULE_ERROR = "rule_error: "
_encode = msgspec.msgpack.Encoder().encode


class Point(Struct, frozen=True, array_like=True, gc=False):
    """A stream just after its first `position` events, in order."""

    position: int
    time: int  # of the last of them
    marks: tuple[tuple[int, int], ...]  # (position, time) of earlier snapshots, sparser with age
    state: Any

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


def start(lifecycle: Lifecycle[Any, Any]) -> Point:
    return Point(0, 0, (), lifecycle.initial)


def order(lifecycle: Lifecycle[Any, Any], event: Event) -> tuple[int, int, int, str]:
    ranks, record = lifecycle.ranks, event.record
    return (event.time, record.sequence, ranks.get(record.type, len(ranks)), event.event_id)


def _thinned(marks: tuple[tuple[int, int], ...], position: int) -> tuple[tuple[int, int], ...]:
    """Keep about two marks per doubling of age, so a refold reads at most a small multiple of what is late."""

    return tuple([mark for mark in marks if position - mark[0] < 4 * (mark[0] & -mark[0])])


def _applied(lifecycle: Lifecycle[Any, Any], before: Any, event: Event) -> tuple[Any, Effects]:
    """An event that the rules cannot take is flagged and moves nothing. To raise would stop its partition for good."""
    try:
        state, effects = lifecycle.apply(event.stream, before, event.record)
        if len(_encode(state)) <= MAX_STATE_BYTES:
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


def advance(lifecycle: Lifecycle[Any, Any], point: Point, event: Event) -> Folded:
    state, effects = _applied(lifecycle, point.state, event)
    position, marks = point.position + 1, point.marks
    if position % SNAPSHOT_EVERY == 0:
        marks = (*_thinned(marks, position), (position, event.time))
    return Folded(event, Point(position, event.time, marks, state), effects)


def replay(lifecycle: Lifecycle[Any, Any], point: Point, events: Iterable[Event]) -> Iterator[Folded]:
    """Fold distinct events that all come after `point`, in any order."""
    for event in sorted(events, key=lambda each: order(lifecycle, each)):
        folded = advance(lifecycle, point, event)
        point = folded.point
        yield folded


@cache
def _decoder(lifecycle: Lifecycle[Any, Any]) -> "msgspec.msgpack.Decoder[Any]":
    state_type = type(lifecycle.initial)
    return msgspec.msgpack.Decoder(tuple[int, int, tuple[tuple[int, int], ...], state_type])  # type: ignore[valid-type]


def decode_point(lifecycle: Lifecycle[Any, Any], encoded: bytes) -> Point:
    """Read back what `Point.encode` wrote. Raises ValueError."""
    return Point(*_decoder(lifecycle).decode(encoded))
