"""The end of one stream in memory, where nearly all late and repeated events belong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from history.rows import Key, Rows, form_key
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from lifecycles.engine.fold import Folded, Point, advance, instant_of, order, replay
from lifecycles.engine.model import Form, Lifecycle
from schemas.dead_letters import CONFLICT, DeadLetter, refused
from schemas.events import Event

TAIL_EVENTS = 16  # at least. A tail starts at a snapshot, so it may have a few more
_EVENT_BYTES = 220  # what Python needs for a Kept, beside its record and its snapshot
_DECODED = 8  # about how many times larger a state is as objects

Kept = tuple[int, str, int, bytes, int, bytes]  # an event's time, topic, schema version, record, arrival and snapshot


@dataclass(slots=True)
class Merge:
    """What some events change in a tail: from `point` on, `ordered` take the place of `replaced`."""

    point: Point
    ordered: Sequence[Event]
    new: Sequence[Event]  # those that history lacks
    replaced: Sequence[Event] = ()
    conflicts: Sequence[DeadLetter] = ()


def _is_rising(events: Sequence[Event], last: int) -> bool:
    for event in events:
        if event.time <= last:
            return False
        last = event.time
    return True


def sort_out(arrived: Iterable[Event], standing: dict[tuple[int, str], Event]) -> tuple[list[Event], list[DeadLetter]]:
    """Put events among those that stand, by time and id. Gives the new ones, and the bodies that lost a conflict."""
    new, conflicts = {}, []
    for event in arrived:
        identity = (event.time, event.event_id)
        rival = standing.get(identity)
        if rival is None or event.digest < rival.digest:
            standing[identity] = new[identity] = event
        elif event.digest == rival.digest and (record := rival.record.joined(event.record)) is not rival.record:
            standing[identity] = new[identity] = replace(event, record=record, received=rival.received)
        if rival is not None and event.digest != rival.digest:
            conflicts.append(refused(max(event, rival, key=lambda each: each.digest), CONFLICT))
    return list(new.values()), conflicts


@dataclass(slots=True)
class Tail:
    """`kept` are all the events after the encoded point `base`, in order, and `end` is the point after them."""

    stream: str
    lifecycle: Lifecycle[Any, Any]
    base: bytes
    base_time: int
    end: Point
    kept: list[Kept] = field(default_factory=list)
    _forms: dict[str, Key] | None = None  # where history has each entity of `end`

    def covers(self, time: int) -> bool:
        # Strictly: an event at the base's own time could repeat, or sort before, one that is no longer here.
        return time > self.base_time

    def plan(self, catalog: Catalog, arrived: list[Event], again: bool) -> Merge:
        """Find the place of covered events. With `again`, all from the earliest on are folded even if none is new."""
        if _is_rising(arrived, self.end.time):  # nearly always
            return Merge(self.end, arrived, arrived)
        earliest = min(event.time for event in arrived)
        assert self.covers(earliest)
        if not again:  # Most repeats are the same to the byte, and need no event decoded.
            records = {each[3] for each in self.kept if each[0] >= earliest}
            arrived = [event for event in arrived if event.time > self.end.time or event.to_json() not in records]
            if _is_rising(arrived, self.end.time):
                return Merge(self.end, arrived, arrived)
            earliest = min(event.time for event in arrived)
        first = len(self.kept)
        while first and not (self.kept[first - 1][5] and self.kept[first - 1][0] < earliest):
            first -= 1
        stored = [catalog.stored_event(*each[1:5]) for each in self.kept[first:]] if earliest <= self.end.time else []
        standing = {(event.time, event.event_id): event for event in stored}
        new, conflicts = sort_out(arrived, standing)
        if not (new or again):
            return Merge(self.end, (), (), (), conflicts)
        # One event more or less can change the order of its whole instant.
        outdated = [event for event in stored if standing[event.time, event.event_id] is not event]
        changed_from = min([*map(instant_of, new + outdated), *([(earliest,)] if again else [])])
        same = sum(instant_of(event) < changed_from for event in stored)
        ordered = sorted(standing.values(), key=partial(order, self.lifecycle))
        point = self.end
        if same < len(stored):
            point = self._point(self.kept[first - 1][5] if first else self.base)
            for event in stored[:same]:
                point = advance(self.lifecycle, point, event).point
        return Merge(point, ordered[same:], new, stored[same:], conflicts)

    def _point(self, encoded: bytes) -> Point:
        if not encoded:
            return fold.start(self.lifecycle)
        return fold.with_beginnings(self.lifecycle, fold.decode_point(self.lifecycle, encoded), self.end)

    def apply(self, merge: Merge, rows: Rows, allowance: int, folded: list[Folded] | None) -> Sequence[Event]:
        """Add the merge's rows, as long as they weigh less than `allowance`. Returns the events that are left."""
        if not merge.replaced:
            return self._append(merge.ordered, rows, rows.weight + allowance, folded)
        # Stored rows must be rewritten all or none, so this is done apart until it is known to fit.
        before = Tail(self.stream, self.lifecycle, b"", 0, merge.point, _forms={})
        after = Tail(self.stream, self.lifecycle, b"", 0, merge.point, _forms={})
        old, new, results = Rows(), Rows(), None if folded is None else list[Folded]()
        new.version = rows.version
        replaced = sorted(merge.replaced, key=partial(order, self.lifecycle))
        if before._fold(replaced, old, allowance, None, {}) or after._fold(merge.ordered, new, allowance, results, {}):
            return merge.ordered
        rows.extend(new)
        rows.retract(old.derived_keys() - new.derived_keys())
        touched: dict[str, Form | None] = dict.fromkeys(self._stored_forms())
        touched |= {entity.id: entity for entity in self.lifecycle.entities(self.stream, after.end.state)}
        self.kept[len(self.kept) - len(merge.replaced) :] = after.kept
        was, self.end = self.end, after.end
        self._restate(was, touched, rows)
        if folded is not None and results:
            folded += results
        return ()

    def _append(self, events: Sequence[Event], rows: Rows, limit: int, folded: list[Folded] | None) -> Sequence[Event]:
        was, touched = self.end, dict[str, Form | None]()
        self._stored_forms()
        left = self._fold(events, rows, limit, folded, touched)
        self._restate(was, touched, rows)
        return left

    def _fold(
        self,
        events: Sequence[Event],
        rows: Rows,
        limit: int,
        folded: list[Folded] | None,
        touched: dict[str, Form | None],
    ) -> Sequence[Event]:
        """Returns the events that were left when the rows reached the limit."""
        lifecycle, kept = self.lifecycle, self.kept
        for number, each in enumerate(replay(lifecycle, self.end, events)):
            if rows.weight > limit:
                taken = {(row[0], row[3]) for row in kept[len(kept) - number :]}
                return [event for event in events if (event.time, event.to_json()) not in taken]
            event, self.end = each.event, (point := each.point)
            record, snapshot = event.to_json(), point.encode() if point.is_snapshot else b""
            rows.add_folded(lifecycle, each, record, snapshot)
            limit += len(record)
            kept.append((event.time, event.record.topic, event.schema_version, record, event.received, snapshot))
            for entity in each.effects.entities:
                touched[entity.id] = entity
            for entity in each.effects.forgotten:
                touched[entity.id] = None
            if folded is not None:
                folded.append(each)
        return ()

    def _stored_forms(self) -> dict[str, Key]:
        if self._forms is None:
            entities = self.lifecycle.entities(self.stream, self.end.state) if self.end.position else ()
            self._forms = {entity.id: form_key(self.stream, entity) for entity in entities}
        return self._forms

    def _restate(self, was: Point, touched: dict[str, Form | None], rows: Rows) -> None:
        """Add the rows by which the newest state differs from `was`. None stands for an entity that has left it."""
        forms = self._stored_forms()
        for entity_id, entity in touched.items():
            old = forms.pop(entity_id, None)
            if entity:
                forms[entity_id] = form_key(self.stream, entity)
                rows.add_form(self.lifecycle, self.stream, entity, self.end)
            if old and old != forms.get(entity_id):
                rows.retract([old])
        if was.slots is not self.end.slots:
            rows.change_slots(self.stream, was, self.end)
        if was.spells is not self.end.spells:
            rows.change_spells(self.stream, was.spells, self.end.spells)

    def trim(self) -> None:
        for last in range(len(self.kept) - TAIL_EVENTS - 1, -1, -1):
            if self.kept[last][5]:
                self.base_time, self.base = self.kept[last][0], self.kept[last][5]
                del self.kept[: last + 1]
                return

    def size(self, state_bytes: int, heaviest: int) -> int:
        """About how much memory it takes, given the sizes of its encoded state and of its largest record."""
        snapshots = 1 + len(self.kept) // fold.SNAPSHOT_EVERY
        return len(self.kept) * (_EVENT_BYTES + heaviest) + (snapshots + _DECODED) * state_bytes + 1000
