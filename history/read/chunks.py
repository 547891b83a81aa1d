"""Read all of history's events in pieces that fit in memory, however long a stream is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from history.database import Database

CHUNK_EVENTS = 5_000
END_OF_TIME = 2**63 - 1
_STREAMS_PER_GROUP = 2_000


class StoredEvent(NamedTuple):
    stream: str
    time: int
    event_id: str
    topic: str
    schema_version: int
    record: bytes


@dataclass
class Chunk:
    events: list[StoredEvent]
    unfinished: str | None  # the last stream in it, if that or a later one may have more


def stream_sizes(database: Database, after: str, until: int | None = None) -> list[tuple[str, int]]:
    """The next streams that have any row, or with `until` an event up to that time, and how many."""
    wanted = "true" if until is None else f"role = 'event' AND time <= {until}"
    rows = database.rows(
        f"SELECT stream, count() FROM phaseline.private_log WHERE {wanted} AND stream > %(after)s"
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


def read_chunk(database: Database, streams: Sequence[str], after: int | None, until: int) -> Chunk:
    """The first events of sorted streams, up to a time. `after` applies to the first stream.

    Events that share a time fold in an order that the table does not know, so a chunk never parts them.
    """
    where = f"role = 'event' AND stream IN %(streams)s AND time <= {until}"
    if after is not None:
        where += f" AND (stream > %(first)s OR time > {after})"
    parameters = {"streams": list(streams), "first": streams[0]}
    # With FINAL, a LIMIT would not keep the engine from reading the whole stream. So find the end first.
    ends = database.rows(
        f"SELECT stream, time FROM phaseline.private_log WHERE {where}"
        f" ORDER BY role, stream, time LIMIT 1 OFFSET {CHUNK_EVENTS}",
        parameters,
    )
    last, time = ends[0] if ends else (streams[-1], until)
    rows = database.rows(
        "SELECT stream, time, event_id, topic, schema_version, record AS raw FROM phaseline.private_log FINAL"
        f" WHERE {where} AND (stream < %(last)s OR (stream = %(last)s AND time <= {time}))",
        {**parameters, "last": last},
    )
    return Chunk([StoredEvent(*row) for row in rows], last if ends else None)
