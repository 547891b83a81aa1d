"""The rows of history, and how the fold's results become them.

A row's role says what it holds. An event gives rows of these roles, which only a refold of that event replaces:

- `event`: the record, and what a timeline shows of it. Every few events, also a snapshot of the stream's state.
  Its `time` is that from which it counts, and the record reports one that is `lead` later.
- `move`: a transition at `end`, together with the stay from `start` that it ends.
- `renamed`: an entity's new `fields`, which its earlier stays are shown with.
- `forgotten`: the last form of an entity that left the stream's state.
- `spell`: a spell from `start` to `end`. `next_state` is its aspect, `touched` is its `heard`, and `opened` its `due`.
  One that is `closed` is a period, whose name is in `reason`. Its times need not be those of any event.

A stream's newest state gives rows of these, which change with it:

- `head`: that state. `flagged` says that a refold is pending, and `type` has the rules that made the rows.
- `form`: an entity as it is now, in its stay from `since`. `flagged` says that slots hold its stays instead.
- `slot` and `last_slot`: like `move` and a form's stay, for transitions that later events may correct.
- `last_spell`: like `spell`, for one that lasts. It has its start in `position`, so that its key never changes.
- `shift`: the events after `time` have `position` more before them than their rows say.

Retention adds the `base`, from which the stream now starts. A row that no longer holds is replaced by one that is
`deleted`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa

from lifecycles.engine.fold import Folded, Point, Slotted
from lifecycles.engine.head import Head, Shifts, encode_head
from lifecycles.engine.model import SINCE_ESTIMATED, Form, Lifecycle
from lifecycles.engine.search import searched_text
from lifecycles.engine.spells import Spell, Spells
from schemas.events import Event
from schemas.times import HOUR

HEAD, BASE, EVENT, SHIFT, RENAMED, MOVE, SLOT, LAST_SLOT, FORM, FORGOTTEN, SPELL, LAST_SPELL = range(12)
OF_EVENTS = (RENAMED, MOVE, FORGOTTEN, SPELL)
OF_HEADS = (SHIFT, SLOT, LAST_SLOT, FORM, LAST_SPELL)
SEARCHED = "next_reason"  # A form has no next stay, so this column holds the text that searches read.
DAY = 24 * HOUR
ENTITY_BYTES = 600  # about what Python needs for the row of an entity or a transition

Row = tuple[Any, ...]
Key = tuple[int, bool, int, int, str, int, str, int, int, str]  # KEY_COLUMNS, with `since` at the start of its day

_TEXT, _BYTES, _INT, _BOOL, _TIME = pa.string(), pa.binary(), pa.int64(), pa.bool_(), pa.timestamp("ns", "UTC")
_TEXTS = pa.list_(_TEXT)
COLUMNS = {
    "role": pa.int8(), "closed": _BOOL, "end": _TIME, "start": _TIME, "stream": _TEXT, "time": _INT, "event_id": _TEXT,
    "nth": pa.uint32(), "since": _TIME, "version": pa.uint64(), "deleted": pa.uint8(), "position": pa.uint64(),
    "topic": _TEXT, "type": _TEXT, "schema_version": pa.uint16(), "record": _BYTES, "snapshot": _BYTES,
    "anomalies": _TEXTS, "entity_ids": _TEXTS, "transitions": _BYTES, "kind": _TEXT, "id": _TEXT, "state": _TEXT,
    "reason": _TEXT, "estimated": _BOOL, "previous": _TEXT, "next_state": _TEXT, "next_reason": _TEXT,
    "next_estimated": _BOOL, "fields": _BYTES, "later_fields": _BYTES, "opened": _INT, "touched": _INT,
    "detail": _BYTES, "links": _TEXTS, "flagged": _BOOL, "received": _INT,
}  # fmt: skip
KEY_COLUMNS = ("role", "closed", "end", "start", "stream", "time", "event_id", "nth", "since", "next_state")
_EVENT = (
    "role", "stream", "time", "event_id", "version", "topic", "type", "schema_version", "record",
    "received", "position", "snapshot", "anomalies", "entity_ids", "transitions",
)  # fmt: skip
_MENTIONED = (*_EVENT, "links")  # Few events have any, and a column costs time for each row.
_MOVE = (
    *KEY_COLUMNS, "version", "position", "type", "kind", "id", "state", "reason",
    "previous", "next_reason", "fields",
)  # fmt: skip
_SLOT = (*_MOVE, "estimated", "next_estimated", "later_fields")
_FORM = (
    *KEY_COLUMNS,
    "version",
    "kind",
    "id",
    "state",
    "reason",
    "opened",
    "touched",
    "fields",
    "detail",
    "links",
    "flagged",
    SEARCHED,
    "estimated",
)
_SPELL = (*KEY_COLUMNS, "version", "position", "state", "reason", "flagged", "detail", "touched", "opened")
_NOTE = (*KEY_COLUMNS, "version", "deleted", "position", "id", "fields")
_STATE = ("role", "stream", "version", "position", "touched", "type", "snapshot", "flagged")

_json = msgspec.json.Encoder().encode


def key_of(row: Row) -> Key:
    return (*row[:8], row[8] - row[8] % DAY, row[9])


def _form_row(stream: str, entity: Form) -> Row:
    """The start of it, up to the end of its key."""
    return (FORM, entity.closed, 0, 0, stream, 0, entity.id[len(stream) :], 0, entity.since, "")


def form_key(stream: str, entity: Form) -> Key:
    return key_of(_form_row(stream, entity))


def event_key(stream: str, time: int, event_id: str) -> Key:
    return (EVENT, False, 0, 0, stream, time, event_id, 0, 0, "")


@cache
def _struct(shape: tuple[str, ...]) -> pa.StructType:
    return pa.struct([(name, COLUMNS[name]) for name in shape])


@cache
def _blanks(arrow_type: pa.DataType, length: int) -> pa.Array:
    return pa.repeat(
        pa.scalar({_TEXT: "", _BYTES: b"", _BOOL: False, _TEXTS: []}.get(arrow_type, 0), arrow_type), length
    )


def _standing(slots: list[Slotted]) -> list[Slotted]:
    """In order. One with no event stands in for transitions that retention deleted, until others replace it."""
    reported = sorted((each for each in slots if each.event_id), key=lambda each: (each.move.time, each.move.slot))
    first = reported[0].move if reported else None
    for each in slots:
        move = each.move
        if not each.event_id and (not first or (move.time, move.state == first.state) < (first.time, True)):
            return [each, *reported]
    return reported


def _slot_rows(stream: str, point: Point, version: int) -> Iterator[Row]:
    by_entity = defaultdict(list)
    for each in point.slots:
        by_entity[each.move.id].append(each)
    for number, slots in enumerate(by_entity.values()):
        ordered, latest = _standing(slots), max(slots, key=lambda each: each.position)
        names, later_fields = (latest.kind, latest.move.id), _json(latest.fields)
        for nth, (before, each) in enumerate(zip([None, *ordered], ordered, strict=False), number << 16):
            move, left = each.move, before.move if before else None
            if each.event_id:
                yield (
                    SLOT, False, move.time, (left or move).time, stream, each.time, each.event_id, nth, 0, move.state,
                    version, each.position, each.event_type, *names, left.state if left else "",
                    (left and left.reason) or "", move.previous or "", move.reason or "", _json(each.fields),
                    bool(left and left.estimated), move.estimated, later_fields,
                )  # fmt: skip
        last = ordered[-1].move
        yield (
            LAST_SLOT, latest.closed, 0, 0, stream, 0, "", number, last.time, "", version, 0, "", *names, last.state,
            last.reason or "", "", "", later_fields, last.estimated, False, b"",
        )  # fmt: skip


def _stored(spell: Spell) -> Row:
    return (spell.state, spell.reason, spell.flagged, spell.detail, spell.heard, spell.due)


class Rows:
    """What one insert stores. Each row takes `version`, which is that of the head that goes with it."""

    def __init__(self) -> None:
        self.version = 0
        self.heaviest = 0  # the largest record since the caller set it
        self.weight = 0  # about how much memory the rows take, in bytes
        self._events: list[Row] = []
        self._mentioned: list[Row] = []
        self._moves: list[Row] = []
        self._slots: list[Row] = []
        self._forms: list[Row] = []
        self._spells: list[Row] = []
        self._notes: list[Row] = []
        self._states: list[Row] = []
        self._packed = defaultdict[tuple[str, ...], list[pa.StructArray]](list)  # by shape

    def _by_shape(self) -> dict[tuple[str, ...], list[Row]]:
        lists = (self._states, self._events, self._notes, self._moves, self._slots, self._forms, self._spells)
        shapes = (_STATE, _EVENT, _NOTE, _MOVE, _SLOT, _FORM, _SPELL)
        return {**dict(zip(shapes, lists, strict=True)), _MENTIONED: self._mentioned}

    def extend(self, other: "Rows") -> None:
        """None of the other's rows may have been packed."""
        self.weight, self.heaviest = self.weight + other.weight, max(self.heaviest, other.heaviest)
        for ours, theirs in zip(self._by_shape().values(), other._by_shape().values(), strict=True):
            ours += theirs

    def derived_keys(self) -> set[Key]:
        """Of all rows but those of events, heads and bases. None may have been packed."""
        derived = (self._moves, self._slots, self._forms, self._notes, self._spells)
        return {key_of(row) for rows in derived for row in rows}

    def add_unfolded(self, event: Event) -> None:
        """An event whose place in its stream, and whose effects, a refold will fill in."""
        record = event.to_json()
        self.weight, self.heaviest = self.weight + ENTITY_BYTES + len(record), max(self.heaviest, len(record))
        self._events.append((
            EVENT, event.stream, event.time, event.event_id, self.version, event.record.topic, event.record.type,
            event.schema_version, record, event.received, 0, b"", (), (), b"",
        ))  # fmt: skip

    def add_folded(self, lifecycle: Lifecycle[Any, Any], folded: Folded, record: bytes, snapshot: bytes) -> None:
        event, effects, position, version = folded.event, folded.effects, folded.point.position, self.version
        stream, time, event_id, event_type = event.stream, event.time, event.event_id, event.record.type
        forms = {entity.id: entity for entity in effects.entities}
        shown = []
        for nth, move in enumerate(effects.transitions):
            entity_id, previous, reason = move.id, move.previous, move.reason
            shown.append((entity_id[len(stream) :], move.time - time, previous, move.state, reason, move.estimated))
            if not move.slot:
                entity = forms[entity_id]
                state, left_reason, start, closed = move.left or ("", None, move.time, False)
                self._moves.append((
                    MOVE, closed, move.time, start, stream, time, event_id, nth, 0, move.state, version, position,
                    event_type, entity.kind, entity_id, state, left_reason or "", previous or "", reason or "",
                    _json(entity.fields),
                ))  # fmt: skip
                if move.estimated or effects.left_estimated:  # Few are, so they borrow the shape with these columns.
                    self._slots.append((*self._moves.pop(), nth in effects.left_estimated, move.estimated, b""))
        self._events.append((
            EVENT, stream, time, event_id, version, event.record.topic, event_type, event.schema_version, record,
            event.received, position, snapshot, effects.anomalies, list(forms), _json(shown) if shown else b"",
        ))  # fmt: skip
        if effects.mentions:
            self._mentioned.append((*self._events.pop(), effects.mentions))
        self.weight += ENTITY_BYTES * (1 + len(forms) + len(shown)) + len(record) + len(snapshot)
        if len(record) > self.heaviest:
            self.heaviest = len(record)
        for nth, entity in enumerate(effects.renamed):
            key = (RENAMED, False, time, 0, stream, time, event_id, nth, 0, "")
            self._notes.append((*key, version, 0, position, entity.id, _json(entity.fields)))
        for spell in folded.ended:
            key = (SPELL, False, time, spell.start, stream, time, event_id, 0, 0, spell.aspect)
            self._spells.append((*key, version, 0, *_stored(spell)))
            self.weight += ENTITY_BYTES
        for aspect, name, start, end, estimated in effects.periods:
            key = (SPELL, True, end, start, stream, time, event_id, 0, 0, aspect)
            self._spells.append((*key, version, 0, "", name, estimated, "", 0, 0))
            self.weight += ENTITY_BYTES
        if effects.forgotten:
            self.add_forgotten(lifecycle, stream, time, event_id, effects.forgotten)

    def add_forgotten(
        self, lifecycle: Lifecycle[Any, Any], stream: str, time: int, event_id: str, entities: Sequence[Form]
    ) -> None:
        for nth, entity in enumerate(entities):
            key = (FORGOTTEN, entity.closed, 0, 0, stream, time, event_id, nth, entity.since, "")
            self._add_form(lifecycle, key, entity, time, False)

    def _add_form(self, lifecycle: Lifecycle[Any, Any], key: Row, entity: Form, touched: int, slots: bool) -> None:
        kind, fields, facts = lifecycle.kind(entity.kind), entity.fields, entity.detail
        detail, text = _json(facts), searched_text(lifecycle, kind, entity, facts)
        links = [value for name in kind.found_by if (value := fields[name])] if kind.found_by else ()
        self.weight += ENTITY_BYTES + len(detail) + len(text)
        self._forms.append((
            *key, self.version, entity.kind, entity.id, entity.state, entity.reason or "", entity.opened, touched,
            _json(fields), detail, links, slots, text, facts.get(SINCE_ESTIMATED) is True,
        ))  # fmt: skip

    def add_form(self, lifecycle: Lifecycle[Any, Any], stream: str, entity: Form, point: Point) -> None:
        """An entity as it is in the stream's newest state. No event after that state's time has touched it."""
        has_slots = bool(point.slots) and any(each.move.id == entity.id for each in point.slots)
        self._add_form(lifecycle, _form_row(stream, entity), entity, point.time, has_slots)

    def change_slots(self, stream: str, before: Point, after: Point) -> None:
        was = {key_of(row): row for row in _slot_rows(stream, before, self.version)}
        for row in _slot_rows(stream, after, self.version):
            if was.pop(key_of(row), None) != row:
                self._slots.append(row)
                self.weight += 2 * ENTITY_BYTES
        self.retract(was)

    def change_spells(self, stream: str, before: Spells, after: Spells) -> None:
        was = {spell.aspect: (spell.start, *_stored(spell)) for spell in before}
        for spell in after:
            if was.pop(spell.aspect, None) != (row := (spell.start, *_stored(spell))):
                self._spells.append((LAST_SPELL, False, 0, 0, stream, 0, "", 0, 0, spell.aspect, self.version, *row))
                self.weight += ENTITY_BYTES
        self.retract((LAST_SPELL, False, 0, 0, stream, 0, "", 0, 0, aspect) for aspect in was)

    def add_state(self, lifecycle: Lifecycle[Any, Any], stream: str, point: Point, shifts: Shifts) -> None:
        """All the rows that follow from a stream's newest state, but for its head."""
        for entity in lifecycle.entities(stream, point.state):
            self.add_form(lifecycle, stream, entity, point)
        self._slots += _slot_rows(stream, point, self.version)
        self.change_spells(stream, (), point.spells)
        for time, count in shifts:
            self._notes.append((SHIFT, False, 0, 0, stream, time, "", 0, 0, "", self.version, 0, count, "", b""))

    def retract(self, keys: Iterable[Key]) -> None:
        self._notes += [(*key, self.version, 1, 0, "", b"") for key in keys]

    def add_head(self, stream: str, head: Head) -> None:
        encoded = encode_head(head)
        self.weight += ENTITY_BYTES + 2 * len(encoded)
        self._states.append((HEAD, stream, head.version, head.seen, 0, head.rules, encoded, bool(head.pending)))

    def add_base(self, stream: str, point: Point) -> None:
        encoded = point.encode()
        self.weight += ENTITY_BYTES + len(encoded)
        self._states.append((BASE, stream, point.position, point.position, point.time, "", encoded, False))

    def __bool__(self) -> bool:
        return bool(self._packed) or any(self._by_shape().values())

    def pack(self) -> None:
        """Turn the rows so far into columns. That costs far less while they are still in the processor's cache."""
        for shape, rows in self._by_shape().items():
            if rows:
                self._packed[shape].append(pa.array(rows, _struct(shape)))
                rows.clear()

    def as_batch(self) -> pa.RecordBatch:
        self.pack()
        pieces: dict[str, list[pa.Array]] = {name: [pa.array([], kind)] for name, kind in COLUMNS.items()}
        for shape in filter(self._packed.__contains__, self._by_shape()):
            rows = pa.chunked_array(self._packed[shape])
            given = dict(zip(shape, rows.flatten(), strict=True))
            room = 1 << len(rows).bit_length()  # so that few lengths are cached
            for name, kind in COLUMNS.items():
                pieces[name] += given[name].chunks if name in given else [_blanks(kind, room)[: len(rows)]]
        return pa.RecordBatch.from_pydict({name: pa.concat_arrays(each) for name, each in pieces.items()})
