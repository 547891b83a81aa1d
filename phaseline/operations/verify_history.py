"""Fold some streams' stored events afresh, a page at a time, and compare every row and view with the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from history.database import Database
from history.read import audit
from history.read.streams import bases_of, named_heads
from history.rows import COLUMNS, EVENT, FORGOTTEN, FORM, LAST_SPELL, MOVE, OF_EVENTS, RENAMED, SHIFT, SPELL, Key, Rows
from lifecycles.engine import fold
from lifecycles.engine.fold import Point, comparable
from lifecycles.engine.head import END_OF_TIME, Head
from processors.fold import pages
from processors.fold.pages import Page, Start, Step, fold_page
from processors.fold.refolding import rules_of

_FAULTS_PER_STREAM = 5
_CHECKED_APART = ("version", "snapshot")
_ROLES = {EVENT: "event", FORM: "entity", FORGOTTEN: "entity", SHIFT: "shift", RENAMED: "renaming"}


@dataclass
class Check:
    head: Head | None
    base: Point | None = None
    events: int = 0
    entities: int = 0
    transitions: int = 0
    moved: bool = False  # it changed while it was being read, or a refold is pending
    faults: list[tuple[str, str]] = field(default_factory=list)  # where, and what
    doubts: list[tuple[int, str]] = field(default_factory=list)  # faults, unless a commit has rewritten their time
    rewritten_from: int = END_OF_TIME
    totals: dict[str, tuple[int, int]] = field(default_factory=dict)
    touched: dict[str, int] = field(default_factory=dict)

    def doubt(self, time: int, what: str) -> None:
        if len(self.doubts) < _FAULTS_PER_STREAM:
            self.doubts.append((time, what))

    def add(self, view: str, rows: int, positions: int = 0) -> None:
        was = self.totals.get(view, (0, 0))
        self.totals[view] = (was[0] + rows, was[1] + positions)

    def shift_at(self, time: int) -> int:
        return sum(count for after, count in self.head.shifts if time > after) if self.head else 0


def _named(key: Key) -> str:
    if key[0] in (SPELL, LAST_SPELL):
        return f"the {key[9]} row of " + (f"event {key[6]}" if key[0] == SPELL else "the present state")
    what = _ROLES.get(key[0], "transition")
    return f"the row of {what} {key[4]}{key[6]}" if key[0] == FORM else f"the {what} row of event {key[6]}"


def _time_of(key: Key) -> int:
    return key[5] if key[0] in (EVENT, *OF_EVENTS) else END_OF_TIME - 1


class _Group:
    def __init__(self, database: Database, streams: Sequence[str]) -> None:
        self._database, self._catalog, self._rows = database, database.catalog, Rows()
        (heads, self._damaged), self._bases = named_heads(database, streams), bases_of(database, streams)
        self.checks = {stream: Check(heads.get(stream), self._bases.get(stream)) for stream in streams}
        self._last = {stream: self._catalog.decode_point(stream, head.point) for stream, head in heads.items()}

    def _is_same(self, stream: str, stored: Point | None, wanted: Point) -> bool:
        head, lifecycle = self.checks[stream].head, self._catalog.lifecycle_of(stream)
        if not (stored and head and head.shifts):
            return stored == wanted
        position = stored.position + self.checks[stream].shift_at(stored.time)
        return fold.with_beginnings(lifecycle, replace(stored, position=position, marks=wanted.marks), wanted) == wanted

    def _visit(self, step: Step) -> bool:
        row, point, effects = step.stored, step.folded.point, step.folded.effects
        check = self.checks[row.stream]
        self._rows.add_folded(step.lifecycle, step.folded, step.folded.event.to_json(), b"")
        moves = sum(not move.slot for move in effects.transitions)
        check.add("events", 1, point.position)
        check.add("transitions", moves, moves * point.position)
        for entity in effects.entities:
            check.touched[entity.id] = point.time
        for entity in effects.forgotten:
            check.touched.pop(entity.id, None)
        if row.snapshot and row.snapshot != point.encode():
            if not self._is_same(row.stream, self._catalog.readable_point(row.stream, row.snapshot), point):
                check.doubt(row.time, f"event {row.event_id} has a snapshot that is not the fold up to it")
        elif not row.snapshot and row.position % fold.SNAPSHOT_EVERY == 0:
            check.doubt(row.time, f"event {row.event_id} lacks its snapshot")
        return self._rows.weight >= pages.PAGE_BYTES

    def _check_end(self, stream: str, end: Point) -> None:
        check, lifecycle, last = self.checks[stream], self._catalog.lifecycle_of(stream), self._last[stream]
        assert check.head
        if not (
            self._is_same(stream, last, end)
            and last.state == end.state
            and check.head.closed == lifecycle.closed(end.state)
        ):
            check.doubt(END_OF_TIME - 1, "the stream's head is not the fold of its events")
        if end.position:
            self._rows.add_state(lifecycle, stream, end, check.head.shifts)
            slotted = {each.move.id: each.closed for each in sorted(end.slots, key=lambda each: each.position)}
            for entity in lifecycle.entities(stream, end.state):
                check.add("entities", not entity.closed)
                check.add("intervals", not slotted.get(entity.id, entity.closed))
        expired = check.base.position if check.base else 0
        positions = [each.position for each in end.slots if each.position > expired]
        check.add("transitions", len(positions), sum(positions))

    def _is_allowed(self, name: str, key: Key, found: Any, wanted: Any) -> bool:
        """Whether a stored value that is not the one that a fresh fold gives is right all the same."""
        check = self.checks[key[4]]
        if name == "position":
            return key[0] in (EVENT, MOVE, RENAMED) and bool(found + check.shift_at(key[5]) == wanted)
        if name == "touched":
            return key[0] == FORM and bool(check.touched.get(key[4] + key[6], 0) <= found <= wanted)
        return name == "anomalies" and comparable(audit.as_text(found)) == comparable(audit.as_text(wanted))

    def _compare(self, page: Page) -> None:
        stored, wanted = audit.stored_rows(self._database, page.extent), self._rows.as_batch()
        places = {key: place for place, key in enumerate(audit.keys_in(wanted))}
        keys, pairs = list[Key](), list[tuple[int, int]]()
        for place, (key, version) in enumerate(zip(audit.keys_in(stored), stored["version"].to_pylist(), strict=True)):
            check = self.checks[key[4]]
            assert check.head
            check.entities += key[0] in (FORM, FORGOTTEN)
            if version > check.head.version:
                check.rewritten_from = min(check.rewritten_from, _time_of(key))
                check.doubt(_time_of(key), f"{_named(key)} is newer than the stream's head")
            if key in places:
                keys.append(key)
                pairs.append((place, places.pop(key)))
            elif not (check.base and _time_of(key) <= check.base.time):  # Retention has kept it, or will delete it.
                check.doubt(_time_of(key), f"{_named(key)} is one that the fold does not give")
        for key in places:
            self.checks[key[4]].doubt(_time_of(key), f"{_named(key)} is missing")
        ours, theirs = (pa.array([pair[side] for pair in pairs], pa.int64()) for side in (0, 1))
        for name in COLUMNS.keys() - _CHECKED_APART:
            found = stored[name].take(ours).combine_chunks()
            expected = wanted[name].take(theirs).cast(found.type)
            if not found.equals(expected):
                for key, one, other in zip(keys, found.to_pylist(), expected.to_pylist(), strict=True):
                    if one != other and not self._is_allowed(name, key, one, other):
                        what = f"{audit.as_text(one)!r:.200}; the fold gives {audit.as_text(other)!r:.200}"
                        self.checks[key[4]].doubt(_time_of(key), f"{_named(key)} has {name} {what}")

    def _sound_streams(self) -> list[str]:
        """Those that can be compared. The others get their fault, or count as moving."""
        streams = []
        for stream, check in self.checks.items():
            if not check.head:
                check.faults.append(("history", "its head is missing or cannot be read"))
            elif stream in self._bases and not check.base:
                check.faults.append(("history", "the base snapshot that retention left cannot be read"))
            elif check.head.pending or check.head.rules != rules_of(self._catalog, stream):
                check.moved = True
            else:
                streams.append(stream)
        return streams

    def _check_rows(self, waiting: list[str]) -> None:
        starts = {stream: Start(base) for stream, base in self._bases.items() if base}
        while waiting:
            self._rows = Rows()
            page = fold_page(self._database, waiting, starts, self._visit)
            for stream, reached in page.reached.items():
                starts[stream] = reached.end
                if reached.is_whole:
                    self._check_end(stream, reached.end.point)
                    page.extent.restated.append(stream)
            for row in page.strays:
                self.checks[row.stream].doubt(
                    row.time, f"event {row.event_id} cannot be read, or does not match its row"
                )
            self._compare(page)
            done = {*page.extent.restated, *(row.stream for row in page.strays)}
            waiting = [stream for stream in waiting if stream not in done]

    def _check_views(self, streams: list[str]) -> None:
        expired = {stream: base.position if (base := self.checks[stream].base) else 0 for stream in streams}
        for view in ("events", "transitions", "entities", "intervals") if streams else ():
            shown = audit.view_totals(self._database, view, expired)
            for stream in streams:
                found, wanted = shown.get(stream, (0, 0)), self.checks[stream].totals.get(view, (0, 0))
                if found != wanted:
                    what = "{} rows whose positions add up to {}; the fold gives {} and {}".format(*found, *wanted)
                    self.checks[stream].faults.append((f"view {view}", what))

    def check(self) -> dict[str, Check]:
        streams = self._sound_streams()
        self._check_rows(streams)
        self._check_views([stream for stream in streams if not self.checks[stream].doubts])
        versions = audit.versions(self._database, list(self.checks))
        for stream in streams:
            check = self.checks[stream]
            assert check.head
            head_version, base_version = versions.get(stream, (0, 0))
            is_cut = base_version != (check.base.position if check.base else 0)
            check.moved = is_cut or head_version != check.head.version
            # What lies before the first row that a commit has rewritten stands, whatever happened after it.
            sure_until = (
                0 if is_cut else min(check.rewritten_from, self._last[stream].time) if check.moved else END_OF_TIME
            )
            check.faults = [] if check.moved else check.faults
            check.faults += [("history", what) for time, what in check.doubts if time < sure_until]
            check.events, check.transitions = (check.totals.get(view, (0, 0))[0] for view in ("events", "transitions"))
        # A stream of which only retracted rows are left is no stream.
        gone = [stream for stream, check in self.checks.items() if not check.head and stream not in self._damaged]
        for stream in set(gone) - audit.with_rows(self._database, gone):
            del self.checks[stream]
        for stream in self.checks.keys() & gone & versions.keys():
            if versions[stream][0]:  # Its first commit came meanwhile.
                self.checks[stream] = Check(None, moved=True)
        return self.checks


def check_history(database: Database, streams: Sequence[str]) -> dict[str, Check]:
    return _Group(database, streams).check()
