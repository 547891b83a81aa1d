"""The only deletions from the log. The engine finishes one that a crash interrupts, and each can run twice."""

from collections.abc import Collection, Mapping, Sequence

from history.database import Database
from history.read.chunks import StoredEvent

_DELETE = "DELETE FROM phaseline.private_log WHERE"
_ROW = "cityHash64(stream, time, event_id, version)"


def delete_events(database: Database, events: Sequence[StoredEvent]) -> None:
    if events:
        keys = [(event.stream, event.time, event.event_id) for event in events]
        database.command(f"{_DELETE} role = 'event' AND (stream, time, event_id) IN %(keys)s", {"keys": keys})


def delete_heads(database: Database, streams: Collection[str]) -> None:
    if streams:
        database.command(f"{_DELETE} role = 'head' AND stream IN %(streams)s", {"streams": list(streams)})


def delete_expired(database: Database, base_times: Mapping[str, int]) -> None:
    """Delete the events that these bases stand for, and the kept rows that later ones have outdated."""
    parameters = {"streams": list(base_times), "times": list(base_times.values())}
    outdated = database.rows(
        """
        SELECT stream, position FROM phaseline.private_log WHERE role = 'kept' AND stream IN %(streams)s
        EXCEPT
        SELECT stream, max(position) FROM phaseline.private_log ARRAY JOIN entity_id
        WHERE role = 'kept' AND stream IN %(streams)s GROUP BY stream, entity_id
        """,
        parameters,
    )
    expired = (
        "role = 'event' AND stream IN %(streams)s"
        " AND time <= transform(stream, %(streams)s, CAST(%(times)s, 'Array(Int64)'), toInt64(0))"
    )
    # A deletion reaches parts one by one. Replaced rows go first, or they would show once their successors had gone.
    standing = f"SELECT {_ROW} FROM phaseline.private_log FINAL WHERE {expired}"
    database.command(f"{_DELETE} {expired} AND {_ROW} NOT IN ({standing})", parameters)
    kept = " OR (role = 'kept' AND (stream, position) IN %(outdated)s)" if outdated else ""
    database.command(f"{_DELETE} ({expired}){kept}", {**parameters, "outdated": list(map(tuple, outdated))})


def reclaim_disk(database: Database) -> None:
    """Deleted rows are only hidden until their part is rewritten, which for a large part may be never."""
    database.command("ALTER TABLE phaseline.private_log APPLY DELETED MASK")
