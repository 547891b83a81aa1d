"""Read streams back: their heads, and their events from a snapshot on."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from history.database import Database
from lifecycles.head import Head, decode_head
from schemas.events import Event, from_stored

# No FINAL: heads are few, and taking the highest version here is quicker.
_HEADS = """
    SELECT stream, argMax(log.snapshot, version) AS snapshot FROM phaseline.private_log AS log
    WHERE NOT is_event AND {where} GROUP BY stream HAVING {having} ORDER BY stream {limit}
"""
_EVICTED = "bitAnd(max(version), 1) = 1"


def _heads(database: Database, where: str, having: str, limit: str, **parameters: object) -> dict[str, Head]:
    rows = database.rows(_HEADS.format(where=where, having=having, limit=limit), parameters)
    return {stream: decode_head(snapshot) for stream, snapshot in rows}


def heads_of(database: Database, streams: Collection[str]) -> dict[str, Head]:
    return _heads(database, "stream IN %(streams)s", "true", "", streams=list(streams)) if streams else {}


def resident_heads(database: Database) -> dict[str, Head]:
    """The heads of all streams that belong in memory."""
    return _heads(database, "true", f"NOT ({_EVICTED})", "")


def evicted_heads(database: Database, prefix: str, start: str, limit: int) -> dict[str, Head]:
    """Up to `limit` evicted streams whose keys have a prefix, in key order from `start` on."""
    where = "startsWith(stream, %(prefix)s) AND stream >= %(start)s"
    return _heads(database, where, _EVICTED, f"LIMIT {limit}", prefix=prefix, start=start)


@dataclass
class Slice:
    """A stream's head and its events after a snapshot, all read at one instant."""

    head: Head | None = None
    snapshot: bytes = b""  # empty from the stream's start
    events: list[Event] = field(default_factory=list)


def slices(database: Database, marks: Mapping[str, tuple[int, int]]) -> dict[str, Slice]:
    """For each stream, what follows the snapshot at its (position, time)."""
    # Streams that start together share a term: a long chain of ORs is slow.
    by_time = defaultdict(list)
    for stream, (_, time) in marks.items():
        by_time[time].append(stream)
    parameters = {f"from{number}": streams for number, streams in enumerate(by_time.values())}
    terms = [f"(stream IN %({name})s AND time >= {time})" for name, time in zip(parameters, by_time, strict=True)]
    rows = database.rows(
        f"""
        SELECT is_event, stream, position, topic, schema_version, record, snapshot
        FROM phaseline.private_log FINAL
        WHERE stream IN %(streams)s AND (NOT is_event OR {" OR ".join(terms)})
        """,
        {**parameters, "streams": list(marks)},
    )
    found = {stream: Slice() for stream in marks}
    for is_event, stream, position, topic, schema_version, record, snapshot in rows:
        if not is_event:
            found[stream].head = decode_head(snapshot)
        elif position == marks[stream][0]:
            found[stream].snapshot = snapshot
        elif position > marks[stream][0]:
            found[stream].events.append(from_stored(topic, schema_version, record))
    return found
