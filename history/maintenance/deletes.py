"""The only deletions from history. The engine finishes one that a crash interrupts, and each can run twice.

Each replica deletes by itself, so where there are replicas a deletion lists its rows instead of having a subquery.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from history.database import Database
from history.replicas import Topology

MANY_RETRACTIONS = 50_000
KEEPER_LIST_BYTES = 100_000  # Replicas share a deletion's text through Keeper, whose entries must be small.
_ROWS_PER_SEARCH = 1_000_000
_DELETE = "DELETE FROM phaseline.private_history WHERE"
_ROW = "cityHash64(role, stream, time, event_id, nth, version)"
_AND_WAIT = " SETTINGS mutations_sync = 2"

T = TypeVar("T")


def _lists(database: Database, items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Each is short enough for one statement."""
    most = math.inf if database.topology is Topology.SINGLE else KEEPER_LIST_BYTES
    group, size = list[T](), 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= most:
            yield group
            group, size = [], 0
    if group:
        yield group


def _delete_found(database: Database, where: str, row: str, condition: str, parameters: Mapping[str, Any]) -> None:
    """Delete the rows that meet `where` and a condition that has a subquery. `row` is a hash that names one."""
    if database.topology is Topology.SINGLE:
        database.command(f"{_DELETE} {where} AND {condition}", parameters)
        return
    search = f"SELECT DISTINCT {row} FROM phaseline.private_history WHERE {where} AND {condition}"
    while True:
        found = database.table(f"{search} LIMIT {_ROWS_PER_SEARCH}", parameters).column(0).to_pylist()
        for hashes in _lists(database, map(str, found), len):
            database.command(f"{_DELETE} {where} AND {row} IN ({','.join(hashes)})", parameters)
        if len(found) < _ROWS_PER_SEARCH:
            return


def delete_streams(database: Database, streams: Collection[str]) -> None:
    """Those of which nothing stands. Their retractions go too, or they would outrank the rows of a new beginning."""
    for group in _lists(database, streams, lambda stream: len(stream) + 4):
        database.command(f"{_DELETE} stream IN %(streams)s", {"streams": group})


def delete_retractions(database: Database) -> None:
    """Each entity that closes retracts its open form. Such rows pile up, and slow the reading of open forms.

    One can go once merges have removed every row that it hides.
    """
    of_states = "role IN ('form', 'last_slot')"
    [(count,)] = database.rows(f"SELECT count() FROM phaseline.private_history WHERE {of_states} AND deleted")
    if count >= MANY_RETRACTIONS:
        key = "cityHash64(role, closed, toDate32(since), stream, event_id, nth)"
        hiding = f"SELECT {key} FROM phaseline.private_history WHERE {of_states} AND NOT deleted"
        # With its version, since a later retraction of the same form may hide something again.
        row = f"cityHash64({key}, version)"
        _delete_found(database, f"{of_states} AND deleted", row, f"{key} NOT IN ({hiding})", {})


def delete_expired(database: Database, base_times: Mapping[str, int]) -> None:
    """Delete the events that these bases stand for, and their transitions."""
    expired = (
        "role IN ('event', 'move', 'renamed', 'spell') AND stream IN %(streams)s"
        " AND time <= transform(stream, %(streams)s, CAST(%(times)s, 'Array(Int64)'), toInt64(0))"
    )
    standing = f"SELECT {_ROW} FROM phaseline.private_history FINAL WHERE {expired}"
    for streams in _lists(database, base_times, lambda stream: 2 * len(stream) + 30):
        parameters = {"streams": streams, "times": [base_times[stream] for stream in streams]}
        # A deletion reaches parts one by one. Replaced rows go first, or they would show once their successors went.
        _delete_found(database, f"{expired} AND NOT deleted", _ROW, f"{_ROW} NOT IN ({standing})", parameters)
        database.command(f"{_DELETE} {expired}", parameters)


def reclaim_disk(database: Database, wait: bool = False) -> None:
    """Deleted rows are only hidden until their part is rewritten, which for a large part may be never."""
    database.command("ALTER TABLE phaseline.private_history APPLY DELETED MASK" + _AND_WAIT * wait)


def delete_erased(database: Database, where: str) -> None:
    """The engine keeps a deletion's text, so `where` must hold nothing that is to be erased."""
    database.command(f"{_DELETE} {where}")


def purge(database: Database, table: str, column: str, values: Iterable[str | int], where: str = "true") -> None:
    """Rewrite a small table without the rows that have these values."""
    statement = f"ALTER TABLE phaseline.{table} DELETE WHERE {where} AND {column} IN %(values)s{_AND_WAIT}"
    for group in _lists(database, values, lambda value: len(str(value)) + 4):
        database.command(statement, {"values": group})
