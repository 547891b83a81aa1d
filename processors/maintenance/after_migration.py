"""Fold the events that a migration has moved, before anything may read history."""

import logging
import time

from history.database import Database
from history.read import chunks
from history.schema.format_2 import UNFOLDED
from history.schema.lock import tables_locked
from processors.fold.batch import BatchFold
from schemas.keys import lifecycle_name

_log = logging.getLogger(__name__)
_REPORT_SECONDS = 5.0


def _is_due(database: Database) -> bool:
    return bool(database.rows(f"SELECT 1 FROM system.tables WHERE database = 'phaseline' AND name = '{UNFOLDED}'"))


def _fold_all(database: Database) -> None:
    """A stream's head says how far it is, so what an earlier start has done is skipped."""
    [(total,)] = database.rows("SELECT count() FROM phaseline.private_history FINAL WHERE role = 'event'")
    batch_fold, after, done, reported = BatchFold(database, {}, 0), "", 0, 0.0

    def report() -> None:
        nonlocal reported
        if time.monotonic() >= reported + _REPORT_SECONDS:
            reported = time.monotonic()
            _log.warning("moving to format 2: folded %d of about %d events", min(done, total), total)

    while sizes := chunks.stream_sizes(database, after):
        # A lifecycle that this catalog lacks keeps its events, and is folded by a worker that has it.
        by_stream = {stream: size for stream, size in sizes if lifecycle_name(stream) in database.catalog.lifecycles}
        for streams in chunks.grouped(by_stream.items(), chunks.CHUNK_EVENTS):
            report()
            batch_fold.fold_afresh(streams, report)
            done += sum(map(by_stream.__getitem__, streams))
        after = sizes[-1][0]


def fold_migrated(database: Database) -> None:
    if _is_due(database):
        with tables_locked(database):
            if _is_due(database):
                _fold_all(database)
                database.command(f"DROP TABLE phaseline.{UNFOLDED} SYNC")
