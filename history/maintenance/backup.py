"""Copy history out and in. The tables and their columns are whatever the migrations made."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from history.database import Database
from history.erasure import records as erasures
from history.maintenance.backup_file import ROW_FORMAT, BackupFile, Title, encode_backup
from history.schema.lock import tables_locked
from history.schema.migrate import FORMAT_VERSION, PRIVATE, SWAPPING, migrate_copies
from history.writer import close_gates
from schemas.errors import Unavailable, UserError

NOTICE_SECONDS = 5.0  # within which a running server sees that its topic binding has gone, and stops
_STAGED = "private_staged_"
_NOT_COPIED = ("migrations", "attachments")  # They describe a database, not its history.


def _tables(database: Database, prefix: str) -> dict[str, list[str]]:
    """The stored columns of each, by its name less the prefix."""
    rows = database.rows(
        """
        SELECT table, name FROM system.columns
        WHERE database = 'phaseline' AND default_kind IN ('', 'DEFAULT') AND startsWith(table, %(prefix)s)
            AND table IN (SELECT name FROM system.tables WHERE database = 'phaseline' AND engine LIKE '%%MergeTree')
        ORDER BY table, position
        """,
        {"prefix": prefix},
    )
    tables: dict[str, list[str]] = {}
    for table, column in rows:
        if prefix == _STAGED or not table.startswith(_STAGED):
            tables.setdefault(table.removeprefix(prefix), []).append(column)
    return tables


def _sections(database: Database, tables: dict[str, list[str]]) -> Iterator[tuple[Title, Iterable[bytes]]]:
    """Each is read at one instant, and their order makes the whole consistent while writes go on.

    What says that something is in the log (a redriven letter, a finished rebuild) is read before the log. A letter is
    written before its event leaves the log, so the waiting ones are read again after it. Erasures come last, so that
    whatever the log has lost to one is known to be erased. So do declarations, so that every stream has its own.
    """
    last = ("declarations", *erasures.TABLES)
    before = [(table, "true") for table in tables if table not in (*_NOT_COPIED, "history", *last)]
    after = [("dead_letters", "fate = 0"), *((table, "true") for table in last)]
    for table, where in [*before, ("history", "true"), *after]:
        query = f"SELECT {', '.join(tables[table])} FROM phaseline.{PRIVATE}{table} FINAL WHERE {where}"
        yield Title(table, tables[table]), database.stream_encoded(query, ROW_FORMAT)


def back_up(database: Database) -> Iterator[bytes]:
    return encode_backup(_sections(database, _tables(database, PRIVATE)))


@dataclass(frozen=True)
class Holdings:
    streams: int
    events: int
    dead_letters: int


def holdings_of(database: Database) -> Holdings:
    [(streams, events)] = database.rows(
        "SELECT countIf(role = 'head'), countIf(role = 'event') FROM phaseline.private_history FINAL"
    )
    [(letters,)] = database.rows("SELECT countIf(fate = 0) FROM phaseline.private_dead_letters FINAL")
    return Holdings(streams, events, letters)


def _drop_staged(database: Database) -> None:
    detached = (
        f"SELECT table FROM system.detached_tables WHERE database = 'phaseline' AND startsWith(table, '{_STAGED}')"
    )
    for (table,) in database.rows(detached):  # by a migration that a crash interrupted
        database.command(f"ATTACH TABLE phaseline.{table}")
    for table in _tables(database, _STAGED):
        database.command(f"DROP TABLE phaseline.{_STAGED}{table} SYNC")


def _stage(database: Database, backup: BackupFile) -> None:
    found = backup.header().phaseline_backup
    migrate_copies(database, _STAGED, 0, found)
    tables = _tables(database, _STAGED)
    for title, rows in backup.batches():
        if title.table in _NOT_COPIED or title.columns != tables.get(title.table):
            raise UserError(f"the backup {backup.path} has a table `{title.table}` that does not fit format {found}")
        database.insert_encoded(_STAGED + title.table, title.columns, rows, ROW_FORMAT)
    migrate_copies(database, _STAGED, found, FORMAT_VERSION)


def _swap(database: Database) -> None:
    database.command(f"CREATE TABLE IF NOT EXISTS phaseline.{SWAPPING} (n UInt8) ENGINE = Null")
    if database.is_shared and database.rows("SELECT 1 FROM phaseline.private_attachments"):
        # A worker that was left running would write its newer heads into the older history.
        database.command("TRUNCATE TABLE phaseline.private_attachments")
        time.sleep(NOTICE_SECONDS)
    close_gates(database)
    for table in _tables(database, _STAGED):
        database.command(f"EXCHANGE TABLES phaseline.{_STAGED}{table} AND phaseline.{PRIVATE}{table}")
    database.command(f"DROP TABLE phaseline.{SWAPPING} SYNC")


def restore(database: Database, backup: BackupFile, replace: bool) -> None:
    """History stays as it is until all of the backup has been loaded beside it."""
    with tables_locked(database):
        held = holdings_of(database)
        if held != Holdings(0, 0, 0) and not replace:
            raise UserError(
                f"{database.place} already holds {held.events} events in {held.streams} streams and"
                f" {held.dead_letters} dead letters; restore elsewhere, or give --replace to discard them"
            )
        try:
            _drop_staged(database)
            _stage(database, backup)
            erasures.carry_over(database, _STAGED)
            _swap(database)
        finally:
            with suppress(Unavailable):  # Then the next restore does it.
                _drop_staged(database)
