"""The only deletions from history. The engine finishes one that a crash interrupts, and each can run twice."""

from collections.abc import Collection, Mapping

from history.database import Database

MANY_RETRACTIONS = 50_000
_DELETE = "DELETE FROM phaseline.private_history WHERE"
_ROW = "cityHash64(role, stream, time, event_id, nth, version)"


def delete_streams(database: Database, streams: Collection[str]) -> None:
    """Those of which nothing stands. Their retractions go too, or they would outrank the rows of a new beginning."""
    if streams:
        database.command(f"{_DELETE} stream IN %(streams)s", {"streams": list(streams)})


def delete_retractions(database: Database) -> None:
    """Each entity that closes retracts its open form. Such rows pile up, and slow the reading of open forms.

    One can go once merges have removed every row that it hides.
    """
    of_states = "role IN ('form', 'last_slot')"
    [(count,)] = database.rows(f"SELECT count() FROM phaseline.private_history WHERE {of_states} AND deleted")
    if count >= MANY_RETRACTIONS:
        key = "cityHash64(role, closed, toDate32(since), stream, event_id, nth)"
        hiding = f"SELECT {key} FROM phaseline.private_history WHERE {of_states} AND NOT deleted"
        database.command(f"{_DELETE} {of_states} AND deleted AND {key} NOT IN ({hiding})")


def delete_expired(database: Database, base_times: Mapping[str, int]) -> None:
    """Delete the events that these bases stand for, and their transitions."""
    parameters = {"streams": list(base_times), "times": list(base_times.values())}
    expired = (
        "role IN ('event', 'move', 'renamed') AND stream IN %(streams)s"
        " AND time <= transform(stream, %(streams)s, CAST(%(times)s, 'Array(Int64)'), toInt64(0))"
    )
    # A deletion reaches parts one by one. Replaced rows go first, or they would show once their successors had gone.
    standing = f"SELECT {_ROW} FROM phaseline.private_history FINAL WHERE {expired}"
    database.command(f"{_DELETE} {expired} AND NOT deleted AND {_ROW} NOT IN ({standing})", parameters)
    database.command(f"{_DELETE} {expired}", parameters)


def reclaim_disk(database: Database) -> None:
    """Deleted rows are only hidden until their part is rewritten, which for a large part may be never."""
    database.command("ALTER TABLE phaseline.private_history APPLY DELETED MASK")
