"""Fold the stored events afresh, and compare the result with the stored rows, the SQL views and the API."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from history.database import Database
from history.read import audit
from history.read.streams import readable_head
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Folded, comparable, decode_point, replay, start
from lifecycles.engine.head import Head
from lifecycles.engine.model import Entity
from query_api.state.live_view import LiveView
from schemas.errors import Unavailable

MAX_REPORTED = 100
_PATIENCE_SECONDS = 10.0
_VIEWS = ("events", "transitions", "entities")
_UNREADABLE = (ValueError, KeyError)
_PLACE = itemgetter(0, 1)
_as_json = msgspec.json.encode


@dataclass
class Report:
    streams: int = 0
    events: int = 0
    entities: int = 0
    transitions: int = 0
    busy_streams: int = 0  # never held still: their rows were checked, and the views and the API were not
    different_streams: int = 0
    differences: list[dict[str, str]] = field(default_factory=list)


@dataclass
class _Check:
    folded: list[Folded]
    head: Head | None
    faults: list[tuple[str, str]]  # where, and what
    expired: int = 0  # how many events retention has replaced by a base
    kept: list[Entity] = field(default_factory=list)  # what those events left, oldest first
    pairs: list[tuple[audit.Row, Folded]] = field(default_factory=list)  # each event as stored, and as refolded
    moved: bool = False  # a commit landed while it was being read

    @cached_property
    def entities(self) -> dict[str, Entity]:
        reported = (entity for each in self.folded for entity in each.effects.entities)
        return {entity.id: entity for entity in (*self.kept, *reported)}

    @cached_property
    def transitions(self) -> list[tuple[Any, ...]]:
        """Those that no later one supersedes, each after its event's position."""
        moves = [(each.point.position, move) for each in self.folded for move in each.effects.transitions]
        standing = {(move.id, move.slot or number): (position, move) for number, (position, move) in enumerate(moves)}
        return [(position, *astuple(move)[:-1]) for position, move in standing.values()]


def _unreadable(what: str) -> _Check:
    return _Check([], None, [("history", what)])


def _refold(catalog: Catalog, stream: str, stored: audit.StoredRows) -> _Check:
    rows = stored.by_stream[stream]
    newest = {row.role: row for row in sorted(rows, key=attrgetter("version"))}
    head = readable_head(catalog, stream, newest["head"].version, newest["head"].snapshot) if "head" in newest else None
    if head is None:
        return _unreadable("its head is missing or cannot be read")
    lifecycle = catalog.lifecycle_of(stream)
    base = catalog.readable_point(stream, newest["base"].snapshot) if "base" in newest else start(lifecycle)
    if base is None:
        return _unreadable("the base snapshot that retention left cannot be read")
    # Events that the base stands for may not have been deleted yet.
    unmatched = {
        (row.time, row.event_id): row
        for row in rows
        if row.role == "event" and (row.time > base.time or not base.position)
    }
    kept_rows = sorted((row for row in rows if row.role == "kept"), key=attrgetter("position"))
    try:
        events = [catalog.stored_event(row.topic, row.schema_version, row.record) for row in unmatched.values()]
        kept = [entity for row in kept_rows for entity in stored.entities(row)]
    except _UNREADABLE as error:
        return _unreadable(f"a row cannot be read: {error}")
    if any(event.stream != stream for event in events):
        return _unreadable("it holds another stream's event")
    folded = list(replay(lifecycle, base, events))
    pairs = [(row, each) for each in folded if (row := unmatched.pop((each.event.time, each.event.event_id), None))]
    faults = [f"event {row.event_id} is newer than the stream's head" for row, _ in pairs if row.version > head.version]
    faults += [f"event {row.event_id} does not match its record" for row in unmatched.values()]
    end = folded[-1].point if folded else base
    if decode_point(lifecycle, head.point) != end or head.closed != lifecycle.closed(end.state):
        faults.append("the stream's head is not the fold of its events")
    return _Check(folded, head, [("history", fault) for fault in faults], base.position, kept, pairs)


def _expected_rows(check: _Check) -> dict[str, Iterable[tuple[Any, ...]]]:
    """In the order of `audit`'s queries."""
    folded = check.folded
    return {
        "events": (
            (
                each.point.position,
                each.event.time,
                each.event.record.type,
                each.event.event_id,
                comparable(each.effects.anomalies),
            )
            for each in folded
        ),
        "transitions": check.transitions,
        "entities": (
            (*astuple(entity)[:-2], _as_json(entity.fields).decode(), _as_json(entity.detail).decode())
            for entity in check.entities.values()
        ),
    }


def _view_fault(shown: list[tuple[Any, ...]], expected: list[tuple[Any, ...]]) -> str | None:
    if sorted(shown, key=_PLACE) == sorted(expected, key=_PLACE):  # nearly always, and quick
        return None
    got, wanted = sorted(map(repr, shown)), sorted(map(repr, expected))
    if got == wanted:
        return None
    extra, missing = (min(set(got) - set(wanted), default="nothing"), min(set(wanted) - set(got), default="nothing"))
    return f"{len(got)} rows for {len(wanted)}; it shows {extra:.300} and lacks {missing:.300}"


def _check_views(database: Database, checks: dict[str, _Check]) -> None:
    views = {view: audit.view_rows(database, view, list(checks)) for view in _VIEWS}
    versions = audit.versions(database, list(checks))
    for stream, check in checks.items():
        check.moved = not check.head or versions.get(stream) != (check.head.version, check.expired)
        for view, expected in () if check.moved else _expected_rows(check).items():
            shown = [row for row in views[view][stream] if view == "entities" or row[0] > check.expired]
            if fault := _view_fault(shown, list(expected)):
                check.faults.append((f"view {view}", fault))


def _check_history(database: Database, streams: Sequence[str]) -> dict[str, _Check]:
    stored = audit.StoredRows(database, streams)
    checks = {stream: _refold(database.catalog, stream, stored) for stream in streams if stream in stored.by_stream}
    for row, column, found, wanted in stored.differences([pair for each in checks.values() for pair in each.pairs]):
        fault = f"event {row.event_id} has {column} {found!r:.200}; the fold gives {wanted!r:.200}"
        checks[row.stream].faults.append(("history", fault))
    try:
        _check_views(database, {stream: check for stream, check in checks.items() if check.head})
    except Unavailable:  # A corrupted row can make a view fail.
        _check_views(database, {stream: check for stream, check in checks.items() if not check.faults})
    return checks


def _api_fault(catalog: Catalog, stream: str, check: _Check, shown: Head) -> str | None:
    lifecycle, expected = catalog.lifecycle_of(stream), check.entities
    served = {entity.id: entity for entity in lifecycle.entities(stream, decode_point(lifecycle, shown.point).state)}
    # The API lists some kinds from history, through the query behind the `entities` view.
    from_history = {kind.name for kind in lifecycle.kinds if kind.listed_from_history}
    for entity_id in served.keys() | {
        each.id for each in expected.values() if not (each.closed and each.kind in from_history)
    }:
        if _as_json(served.get(entity_id)) != _as_json(expected.get(entity_id)):
            return f"it serves {served.get(entity_id)!r:.300}; the fold gives {expected.get(entity_id)!r:.300}"
    return None


async def _check_group(database: Database, view: LiveView, streams: Sequence[str]) -> dict[str, _Check]:
    """Writes go on meanwhile, so a stream that moved, or that the API has yet to see, is read again."""
    checks: dict[str, _Check] = {}
    deadline = None
    while streams:
        served = {stream: view.heads.get(stream) for stream in streams}
        checked = await asyncio.to_thread(_check_history, database, streams)
        deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
        again = []
        for stream, check in checked.items():
            checks[stream], head = check, check.head
            if head is None or (head.evicted and stream not in view.heads):
                continue
            now = view.heads.get(stream)
            shown = next((each for each in (served[stream], now) if each and each.version == head.version), None)
            if shown and not check.moved:
                check.faults += [("api", fault)] if (fault := _api_fault(view.catalog, stream, check, shown)) else []
            elif time.monotonic() < deadline and not check.faults:
                again.append(stream)
            elif check.moved or now != served[stream]:
                check.moved = True
            else:
                check.faults.append(("api", "it does not serve the version that history holds"))
        streams = again
        await asyncio.sleep(0.1 if again else 0)
    return checks


async def verify(database: Database, view: LiveView) -> Report:
    report, unmatched = Report(), set(view.heads)
    faults: dict[str, list[tuple[str, str]]] = {}
    groups = audit.stream_groups(database)
    while group := await asyncio.to_thread(next, groups, None):
        unmatched.difference_update(group)
        for stream, check in (await _check_group(database, view, group)).items():
            report.streams += 1
            report.events += len(check.folded)
            report.entities += len(check.entities)
            report.transitions += len(check.transitions)
            report.busy_streams += check.moved
            if check.faults:
                faults[stream] = check.faults[:5]
    faults |= {stream: [("api", "it serves a stream that history lacks")] for stream in unmatched}
    report.different_streams = len(faults)
    report.differences = [
        {"stream": stream, "where": where, "difference": what} for stream in faults for where, what in faults[stream]
    ][:MAX_REPORTED]
    return report
