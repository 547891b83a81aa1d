"""Mend streams whose stored state cannot be read, from their stored events."""

import logging
from collections.abc import Collection

from history.database import Database
from history.read.streams import counts_of
from lifecycles.engine.head import UNSEEN, Head
from processors.fold.memory import Memory
from processors.fold.rebuilding import Rebuilding
from schemas.errors import UserError

_log = logging.getLogger(__name__)


def lost_stream(database: Database, memory: Memory, streams: Collection[str]) -> str | None:
    """One of these streams that has had more events than history shows any sign of."""
    known = {stream: memory.table[stream].seen for stream in streams if stream in memory.table}
    counts = counts_of(database, known) if known else {}
    return next((stream for stream, seen in known.items() if seen > counts.get(stream, UNSEEN).seen), None)


def rebuild_step(memory: Memory, job: Rebuilding) -> dict[str, Head]:
    """Take the job's next step, and forget what that outdates. Returns the new heads."""
    heads = job.step(memory.known)
    memory.forget(heads)
    for stream in heads:
        memory.headless.pop(stream, None)
    return heads


def mend(database: Database, memory: Memory, streams: Collection[str]) -> dict[str, Head]:
    """Rebuild what an event has found damaged. Otherwise that event would stop the worker again and again."""
    if lost := lost_stream(database, memory, streams):
        raise UserError(f"the history in {database.place} has lost events of {lost}")
    job, heads = Rebuilding(database, streams, None), dict[str, Head]()
    while job.waiting:
        heads |= rebuild_step(memory, job)
    for stream in heads:
        _log.warning("rebuilt %s, whose stored state could not be read", stream)
    return heads
