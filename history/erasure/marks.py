"""Marks: hashes by which what was erased is known if it comes again. Nothing can be read from one."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256

import pyarrow as pa

from history.database import Database
from history.read.chunks import read_chunk
from schemas.dead_letters import DeadLetter
from schemas.events import Event, remasked_digest

_MARKS_PER_QUERY = 50_000


def mark_of(text: str | bytes) -> int:
    return int.from_bytes(sha256(text.encode() if isinstance(text, str) else text).digest()[:8], "little")


def mark_in_sql(text: str) -> str:
    """`mark_of` for an expression."""
    return f"reinterpretAsUInt64(SHA256({text}))"


def _marks(event: Event, digests: Iterable[str]) -> list[int]:
    """An arrival is no part of an identity. Digests count only where the id is derived."""
    ids = [event.event_id] if event.record.event_id else [event.event_id, *digests]
    return [mark_of(f"{event.stream} {event.record.time} {event_id}") for event_id in ids]


def event_marks(event: Event) -> list[int]:
    """For an event that arrives: one for each identity that history may have had it under."""
    return _marks(event, event.former_digests)


def stored_event_marks(event: Event) -> list[int]:
    """If format 1 masked it, it comes again under other masks, and so with another id."""
    return _marks(event, [remasked_digest(event.record)])


def letter_marks(letter: DeadLetter) -> list[int]:
    """Reading Kafka again gives a letter the same id, and sending its record again gives it the same body."""
    return [mark_of(each) for each in (letter.id, letter.content.encode() + letter.raw) if each]


def _mark_events_of_format_1(database: Database, stream: str) -> None:
    """They have no arrival. Their records must be read, which the others are spared."""
    [(until,)] = database.rows(
        "SELECT max(time) FROM phaseline.private_history WHERE role = 'event' AND stream = %(stream)s AND received = 0",
        {"stream": stream},
    )
    start = 0
    while until:
        chunk, marks = read_chunk(database, [stream], start, until), []
        for row in chunk.events:
            with suppress(ValueError, KeyError):  # A row that cannot be read has only the mark of its id.
                marks += [] if row.received else stored_event_marks(database.catalog.stored_event(*row[3:6]))
        store_marks(database, marks)
        if not chunk.unfinished:
            return
        start = max(row.time for row in chunk.events)


def mark_events(database: Database, stream: str, version: int) -> None:
    """Store the marks of a stream's events, up to a version of it."""
    identity = mark_in_sql("concat(stream, ' ', toString(time + lead), ' ', event_id)")
    database.command(
        f"INSERT INTO phaseline.private_erasure_marks (mark) SELECT {identity} FROM phaseline.private_history"
        f" WHERE role = 'event' AND stream = %(stream)s AND version <= {version}",
        {"stream": stream},
    )
    _mark_events_of_format_1(database, stream)


def store_marks(database: Database, marks: Sequence[int]) -> None:
    if marks:
        database.insert("private_erasure_marks", pa.RecordBatch.from_pydict({"mark": pa.array(marks, pa.uint64())}))


def stored_among(database: Database, marks: Collection[int]) -> set[int]:
    found, wanted = set[int](), sorted(marks)
    for start in range(0, len(wanted), _MARKS_PER_QUERY):
        some = ",".join(map(str, wanted[start : start + _MARKS_PER_QUERY]))
        rows = database.rows(f"SELECT mark FROM phaseline.private_erasure_marks WHERE mark IN ({some})")
        found.update(mark for (mark,) in rows)
    return found
