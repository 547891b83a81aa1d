"""Read streams back: their heads, their bases, and their events from a snapshot on."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from history.database import Database
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Point
from lifecycles.engine.head import REBUILDS_SHIFT, Head, decode_head
from schemas.errors import Unavailable
from schemas.events import Event

_log = logging.getLogger(__name__)

# No FINAL: heads and bases are few, and taking the highest version here is quicker.
_NEWEST = """
    SELECT stream, max(version), argMax(log.snapshot, version) AS snapshot FROM phaseline.private_log AS log
    WHERE {where} GROUP BY stream HAVING {having} ORDER BY stream {limit}
"""
_KEY_BYTES_PER_QUERY = 4 << 20
_MAX_TERMS = 16
_EVICTED = "bitAnd(max(version), 1) = 1"


class Damaged(Unavailable):
    """What history holds of these streams cannot be read."""

    def __init__(self, streams: Collection[str]) -> None:
        others = f" and of {len(streams) - 1} other streams" if len(streams) > 1 else ""
        super().__init__(f"the stored state of {min(streams)}{others} cannot be read; run `phaseline rebuild`")
        self.streams = streams


def readable_head(catalog: Catalog, stream: str, version: int, encoded: bytes) -> Head | None:
    head = decode_head(encoded)
    return head if head and head.version == version and catalog.readable_point(stream, head.point) else None


def _heads(
    database: Database, where: str, having: str = "true", limit: str = "", **parameters: object
) -> tuple[dict[str, Head], list[str]]:
    """Those that can be read, and the streams of the others."""
    rows = database.rows(_NEWEST.format(where=f"role = 'head' AND {where}", having=having, limit=limit), parameters)
    heads = {stream: head for stream, *stored in rows if (head := readable_head(database.catalog, stream, *stored))}
    return heads, [stream for stream, *_ in rows if stream not in heads]


def _all_or_none(heads: dict[str, Head], damaged: list[str]) -> dict[str, Head]:
    if damaged:
        raise Damaged(damaged)
    return heads


def _in_groups(streams: Iterable[str]) -> Iterator[list[str]]:
    """Keys can be long, and a query's text is limited. Too long a query would fail on every retry."""
    group, size = list[str](), 0
    for stream in streams:
        group.append(stream)
        size += len(stream)
        if size >= _KEY_BYTES_PER_QUERY:
            yield group
            group, size = [], 0
    if group:
        yield group


def _named_heads(database: Database, streams: Collection[str]) -> tuple[dict[str, Head], list[str]]:
    found = [_heads(database, "stream IN %(streams)s", streams=group) for group in _in_groups(streams)]
    return {key: head for heads, _ in found for key, head in heads.items()}, [key for _, bad in found for key in bad]


def readable_heads(database: Database, streams: Collection[str]) -> dict[str, Head]:
    return _named_heads(database, streams)[0]


def heads_of(database: Database, streams: Collection[str]) -> dict[str, Head]:
    """Raises Damaged, so a stream that is left out is new."""
    return _all_or_none(*_named_heads(database, streams))


def resident_heads(database: Database) -> dict[str, Head]:
    """The heads of all streams that belong in memory. Damaged ones must not stop the start that a rebuild needs."""
    heads, damaged = _heads(database, "true", f"NOT ({_EVICTED})")
    if damaged:
        _log.error("%s", Damaged(damaged))
    return heads


def evicted_heads(database: Database, prefix: str, start: str, limit: int) -> dict[str, Head]:
    """Up to `limit` evicted streams whose keys have a prefix, in key order from `start` on. Raises Damaged."""
    where = "startsWith(stream, %(prefix)s) AND stream >= %(start)s"
    return _all_or_none(*_heads(database, where, _EVICTED, f"LIMIT {limit}", prefix=prefix, start=start))


def bases_of(database: Database, streams: Collection[str]) -> dict[str, Point | None]:
    """Where those streams start that retention has cut. None if that cannot be read."""
    query = _NEWEST.format(where="role = 'base' AND stream IN %(streams)s", having="true", limit="")
    rows = database.rows(query, {"streams": list(streams)})
    return {stream: database.catalog.readable_point(stream, snapshot) for stream, _, snapshot in rows}


class Counts(NamedTuple):
    """The highest that any row of a stream has. They can be read whatever has become of its head."""

    rebuilds: int = 0
    seen: int = 0
    evicted: bool = False


def counts_of(database: Database, streams: Collection[str]) -> dict[str, Counts]:
    rows = database.rows(
        f"""
        SELECT stream, bitShiftRight(max(version), {REBUILDS_SHIFT}),
            bitShiftRight(max(bitAnd(version, {(1 << REBUILDS_SHIFT) - 1})), 1), {_EVICTED}
        FROM phaseline.private_log WHERE role IN ('head', 'event') AND stream IN %(streams)s GROUP BY stream
        """,
        {"streams": list(streams)},
    )
    return {stream: Counts(rebuilds, seen, bool(evicted)) for stream, rebuilds, seen, evicted in rows}


@dataclass
class Slice:
    """A stream's head and its events after a snapshot, all read at one instant."""

    head: Head
    start: Point | None  # None from the stream's first event
    events: list[Event]


def _slice(
    catalog: Catalog, stream: str, mark: int, rows: list[tuple[str, int, int, str, int, str, bytes]]
) -> Slice | None:
    """None if a row that it needs is missing or cannot be read."""
    head, encoded, events = None, b"", []
    for role, version, _, _, _, _, snapshot in rows:
        if role == "head":
            head = readable_head(catalog, stream, version, snapshot)
        elif role == "base" and version >= mark:  # A base's version is its position.
            mark, encoded = version, snapshot
    try:
        for role, _, position, topic, schema_version, record, snapshot in rows:
            if role == "event" and position == mark:
                encoded = encoded or snapshot
            elif role == "event" and position > mark:
                events.append(catalog.stored_event(topic, schema_version, record))
    except (ValueError, KeyError):
        return None
    start = catalog.readable_point(stream, encoded) if mark else None
    return Slice(head, start, events) if head and (start or not mark) else None


def slices(database: Database, marks: Mapping[str, tuple[int, int]]) -> dict[str, Slice]:
    """For each stream, what follows the snapshot at its (position, time), or else its base. Raises Damaged."""
    groups = ({stream: marks[stream] for stream in group} for group in _in_groups(marks))
    return {stream: found for group in groups for stream, found in _slices(database, group).items()}


def _slices(database: Database, marks: Mapping[str, tuple[int, int]]) -> dict[str, Slice]:
    # Streams that start about together share a term: a long chain of ORs is slow.
    by_time, newest = defaultdict(list), max(time for _, time in marks.values())
    for stream, (_, time) in marks.items():
        rounded = max(0, newest - (1 << (newest - time).bit_length()))  # at most twice as far back
        by_time[rounded if len(marks) > _MAX_TERMS else time].append(stream)
    parameters = {f"from{number}": streams for number, streams in enumerate(by_time.values())}
    terms = [f"(stream IN %({name})s AND time >= {time})" for name, time in zip(parameters, by_time, strict=True)]
    rows = defaultdict(list)
    for row in database.rows(
        f"""
        SELECT stream, role, version, position, topic, schema_version, record, snapshot
        FROM phaseline.private_log FINAL
        WHERE stream IN %(streams)s AND (role IN ('head', 'base') OR (role = 'event' AND ({" OR ".join(terms)})))
        """,
        {**parameters, "streams": list(marks)},
    ):
        rows[row[0]].append(tuple(row[1:]))
    found = {
        stream: read
        for stream, (mark, _) in marks.items()
        if (read := _slice(database.catalog, stream, mark, rows[stream]))
    }
    if len(found) < len(marks):
        raise Damaged(marks.keys() - found.keys())
    return found
