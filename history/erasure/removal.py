"""Take an erased stream's rows out of history: first out of sight, then out of the parts, and then off the disk.

Each step leaves the rows of later events alone, so it may run again at any time, even in a worker that was paused.
"""

import time

from history.database import Database
from history.erasure.records import Erasure, erased_row
from history.maintenance.deletes import delete_erased, reclaim_disk
from history.read.streams import bases_of

_CLEANUP_SECONDS = 10.0


def bounds_of(database: Database, stream: str) -> Erasure:
    """The least that covers what history has of a stream."""
    [(version, until, base_time)] = database.rows(
        "SELECT maxIf(version, role != 'base'), maxIf(time + lead, role = 'event'), maxIf(touched, role = 'base')"
        " FROM phaseline.private_history WHERE stream = %(stream)s",
        {"stream": stream},
    )
    base = bases_of(database, [stream]).get(stream) if base_time else None
    return Erasure(frozenset(), version, until, base_time, max(base_time, base.dated_until if base else 0))


def _rows_left(database: Database, stream: str, erasure: Erasure, hidden_too: bool) -> str | None:
    """A condition for the erased rows, if any is left. It has only a hash of the key, in which the secret may be."""
    erased = erased_row(erasure.version, erasure.base_time)
    rows = database.rows(
        f"SELECT sipHash64(stream) FROM phaseline.private_history WHERE stream = %(stream)s AND {erased}"
        f" LIMIT 1 SETTINGS apply_deleted_mask = {int(not hidden_too)}",
        {"stream": stream},
    )
    return f"sipHash64(stream) = {rows[0][0]} AND {erased}" if rows else None


def check_deleting(database: Database) -> None:
    """Raise Unavailable if a server would not take a deletion now, for want of a right or of a replica."""
    if database.is_shared:
        delete_erased(database, "false")


def hide_rows(database: Database, stream: str, erasure: Erasure) -> None:
    if where := _rows_left(database, stream, erasure, hidden_too=False):
        delete_erased(database, where)


def purge_rows(database: Database, stream: str, erasure: Erasure) -> None:
    """Rewrite the parts that hold the rows. That can take long, and commits may go on meanwhile."""
    while _rows_left(database, stream, erasure, hidden_too=True):
        hide_rows(database, stream, erasure)
        reclaim_disk(database, wait=True)


def discard_replaced_parts(database: Database) -> bool:
    """Have the embedded engine delete the files of the parts that it has replaced. False if some may be left.

    A server keeps them for its `old_parts_lifetime`. So does any engine while a query reads them.
    """
    if database.is_shared:
        return False

    def replaced() -> set[tuple[str, ...]]:
        # Only a query that names `_state` sees the parts whose files are being deleted.
        rows = database.rows(
            "SELECT table, name FROM system.parts WHERE database = 'phaseline' AND NOT endsWith(_state, 'Active')"
        )
        return set(map(tuple, rows))

    left, deadline = replaced(), time.monotonic() + _CLEANUP_SECONDS
    while left and time.monotonic() < deadline:
        for table in {table for table, _ in left}:
            for verb in ("STOP", "START"):  # Starting wakes it.
                database.command(f"SYSTEM {verb} CLEANUP phaseline.{table}")
        time.sleep(0.1)
        left &= replaced()
    return not left
