"""Fold outdated declared lifecycles to the end, for a command that answers once and has no time to be stale."""

import logging

from history.database import Database
from history.read import chunks
from history.read.streams import count_outdated, outdated_streams
from processors.fold.batch import BatchFold
from schemas.keys import lifecycle_name

_log = logging.getLogger(__name__)


def fold_outdated(database: Database) -> None:
    """No worker may be using the history."""
    declared = database.catalog.declarations
    counts = {name: each[0] for name, each in count_outdated(database).items() if name in declared} if declared else {}
    for name, count in counts.items():
        _log.warning("folding %d streams of %s again, by its changed declaration", count, name)
    batch_fold, after = BatchFold(database, {}, 0), ""
    while counts and (sizes := outdated_streams(database, after)):
        wanted = ((stream, size) for stream, size in sizes if lifecycle_name(stream) in counts)
        for streams in chunks.grouped(wanted, chunks.CHUNK_EVENTS):
            batch_fold.fold_afresh(streams)
        after = sizes[-1][0]
