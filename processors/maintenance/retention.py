"""Move the bases of some streams past their old events. Deleting those events is then no change to any state."""

import logging
from collections.abc import Collection

from history.database import Database
from history.read import streams as stored
from history.read.chunks import read_chunk
from history.writer import write_bases
from lifecycles.engine.fold import Folded
from processors.fold.memory import Memory
from processors.fold.refold import refold

_log = logging.getLogger(__name__)


def _last_reports(folded: list[Folded]) -> list[Folded]:
    """Those that hold the last form of some entity."""
    last = {entity.id: number for number, each in enumerate(folded) for entity in each.effects.entities}
    return [folded[number] for number in sorted(set(last.values()))]


class Expiring:
    """One chunk a step. The bases are all its progress, so it may stop anywhere.

    It folds the events afresh rather than take a stored snapshot: a fault in a base could never be mended.
    """

    def __init__(self, database: Database, streams: Collection[str], until: int) -> None:
        self._database, self._until = database, until
        self.waiting = sorted(streams)
        # Of the last step: up to when events may be deleted, and how many it read.
        self.base_times: dict[str, int] = {}
        self.expired = 0

    def step(self, memory: Memory) -> None:
        for stream in self.waiting:  # or a late event could be folded in before the new base
            memory.tails.pop(stream, None)
        bases = stored.bases_of(self._database, self.waiting)
        first = bases.get(self.waiting[0])
        chunk = read_chunk(self._database, self.waiting, first.time if first else None, self._until)
        folded, strays = refold(self._database.catalog, chunk.events, bases)
        damaged = {row.stream for row in strays} | {stream for stream, base in bases.items() if base is None}
        if damaged:
            _log.error("retention keeps some events: %s", stored.Damaged(damaged))
        folded = {stream: found for stream, found in folded.items() if stream not in damaged}
        moved = {stream: found[-1].point for stream, found in folded.items()}
        write_bases(self._database, [each for found in folded.values() for each in _last_reports(found)], moved)
        self.base_times = {stream: base.time for stream, base in {**bases, **moved}.items() if base}
        self.expired = len(chunk.events)
        rest = self.waiting[self.waiting.index(chunk.unfinished) :] if chunk.unfinished else []
        self.waiting = [stream for stream in rest if stream not in damaged]
