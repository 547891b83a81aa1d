"""Read stored events in pieces that fit in memory, however long a stream is and however large its records are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from history.database import Database
from history.read.filters import instant
from history.rows import EVENT, FORGOTTEN, HEAD, OF_EVENTS, OF_HEADS, Key, key_of
from lifecycles.engine.head import END_OF_TIME

CHUNK_EVENTS = 10_000
CHUNK_BYTES = 32 << 20
_STREAMS_PER_GROUP = 2_000
# Spelled as the table's key is, so that the engine reads in that order and stops at the limit.
IN_ORDER = "role{0}, closed{0}, toDate32(since){0}, toDate32(end){0}, toDate32(start){0}, stream{0}, time{0}"
_KEY = """
    toInt8(role), closed, toUnixTimestamp64Nano(end), toUnixTimestamp64Nano(start), stream, time, event_id, nth,
    toUnixTimestamp64Nano(since), next_state
"""
_HAS_KEY_OF_A_STAY = """
    closed OR nth != 0 OR next_state != '' OR toUnixTimestamp64Nano(end) != 0 OR toUnixTimestamp64Nano(start) != 0
    OR toDate32(since) != '1970-01-01'
"""


class StoredEvent(NamedTuple):
    stream: str
    time: int
    event_id: str
    topic: str
    schema_version: int
    record: bytes
    received: int
    position: int
    snapshot: bytes


STORED_EVENT = "stream, time, event_id, topic, schema_version, record AS raw, received, position, snapshot"


@dataclass
class Chunk:
    events: list[StoredEvent]
    unfinished: str | None  # the last stream in it, if that or a later one may have more


def stream_sizes(database: Database, after: str, until: int | None = None) -> list[tuple[str, int]]:
    """The next streams that have any row, or with `until` an event up to that time, and how many events."""
    wanted = "true" if until is None else f"role = 'event' AND time <= {until}"
    rows = database.rows(
        f"SELECT stream, countIf(role = 'event') FROM phaseline.private_history WHERE {wanted} AND stream > %(after)s"
        " GROUP BY stream ORDER BY stream LIMIT 100000",
        {"after": after},
    )
    return [(stream, size) for stream, size in rows]


def grouped(sizes: Iterable[tuple[str, int]], rows: int) -> Iterator[list[str]]:
    """Groups of about so many rows. Only the last stream of a group can be longer than that."""
    group, total = list[str](), 0
    for stream, size in sizes:
        group.append(stream)
        total += size
        if total >= rows or len(group) >= _STREAMS_PER_GROUP:
            yield group
            group, total = [], 0
    if group:
        yield group


def read_chunk(
    database: Database, streams: Sequence[str], start: int, until: int = END_OF_TIME, most: int | None = None
) -> Chunk:
    """The first events of sorted streams, up to a time. Those of the first stream are from `start` on.

    Events that share a time fold in an order that the table does not know, so a chunk never parts them. It goes past
    `start` if it can, so a reader that starts at its last time makes progress.
    """
    most, size = most or CHUNK_EVENTS, CHUNK_BYTES
    while True:
        chunk = _read_chunk(database, streams, start, until, most, size)
        if not chunk.unfinished or any(row[:2] > (streams[0], start) for row in chunk.events):
            return chunk
        most, size = 2 * most, 2 * size  # All that it counted has been retracted.


def _read_chunk(database: Database, streams: Sequence[str], start: int, until: int, most: int, size: int) -> Chunk:
    where = f"role = 'event' AND stream IN %(streams)s AND time <= {until}"
    parameters = {"streams": list(streams), "first": streams[0]}
    # With FINAL, a LIMIT would not keep the engine from reading the whole stream. So find the end first.
    ends = database.rows(
        f"""
        SELECT stream, time FROM
        (
            SELECT stream, time, row_number() OVER so_far AS events, sum(size) OVER so_far AS bytes FROM
            (
                SELECT stream, time, size FROM phaseline.private_history
                WHERE {where} AND (stream > %(first)s OR time > {start}) ORDER BY {IN_ORDER.format("")} LIMIT {most}
            )
            WINDOW so_far AS (ORDER BY stream, time ROWS UNBOUNDED PRECEDING)
        )
        WHERE events >= {most} OR bytes >= {size} ORDER BY events LIMIT 1
        """,
        parameters,
    )
    last, time = ends[0] if ends else (streams[-1], until)
    rows = database.rows(
        f"SELECT {STORED_EVENT} FROM phaseline.private_history FINAL WHERE {where}"
        f" AND (stream > %(first)s OR time >= {start})"
        f" AND (stream < %(last)s OR (stream = %(last)s AND time <= {time}))",
        {**parameters, "last": last},
    )
    return Chunk([StoredEvent(*row) for row in rows], last if ends else None)


@dataclass
class Extent:
    """The events that a page has folded: those of sorted streams, from a time in the first to a time in the last."""

    streams: list[str]
    start: int
    end: int
    left_out: list[str]  # the ids of other events that share one of those two times
    restated: list[str]  # the streams whose newest state the page has written out

    def as_sql(self, roles: Sequence[int]) -> tuple[str, dict[str, object]]:
        """A condition for the rows of these roles that the events gave, and for the rows of the restated streams."""
        events = (
            f"role IN {(*roles,)} AND (stream > %(first)s OR time >= {self.start})"
            f" AND (stream < %(last)s OR time <= {self.end})"
        )
        if self.left_out:
            events += " AND concat(stream, ' ', toString(time), ' ', event_id) NOT IN %(left_out)s"
        if len(self.streams) == 1:  # Moves are ordered by their day. A period's need not be its event's.
            days = f"{instant(self.start)} AND {instant(self.end)}"
            dated = tuple(role for role in OF_EVENTS if role != FORGOTTEN)
            events += f" AND (role NOT IN {dated} OR end BETWEEN {days} OR (role = 'spell' AND closed))"
        states = f"role IN {OF_HEADS} AND stream IN %(restated)s" if self.restated else "false"
        names = {"first": self.streams[0], "last": self.streams[-1], "streams": self.streams}
        return f"stream IN %(streams)s AND (({events}) OR ({states}))", {
            **names,
            "left_out": self.left_out,
            "restated": self.restated,
        }


def derived_keys(database: Database, extent: Extent) -> set[Key]:
    """Of the rows that were derived from these events and these streams' states, and of copies under damaged keys."""
    where, parameters = extent.as_sql((HEAD, EVENT, *OF_EVENTS))
    rows = database.rows(
        f"SELECT {_KEY} FROM phaseline.private_history FINAL"
        f" WHERE {where} AND (role NOT IN {HEAD, EVENT} OR {_HAS_KEY_OF_A_STAY})",
        parameters,
    )
    return {key_of(tuple(row)) for row in rows}
