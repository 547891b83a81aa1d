"""Move the bases of some streams past their old events. Deleting those events is then no change to any state."""

import logging
from collections.abc import Collection

from history.database import Database
from history.read import streams as stored
from history.rows import ENTITY_BYTES, Rows
from processors.fold import pages
from processors.fold.batch import BatchFold
from processors.fold.pages import Start, Step, fold_page
from processors.fold.refolding import rules_of

_log = logging.getLogger(__name__)


class Expiring:
    """One page a step. The bases are all its progress, so it may stop anywhere.

    It folds the events afresh rather than take a stored snapshot: a fault in a base could never be mended.
    """

    def __init__(self, database: Database, streams: Collection[str], until: int) -> None:
        self._database, self._until = database, until
        self.waiting = sorted(streams)
        # Of the last step: up to when events may be deleted, and how many it folded.
        self.base_times: dict[str, int] = {}
        self.expired = self._weight = 0

    def _visit(self, step: Step) -> bool:
        self.expired += 1
        self._weight += ENTITY_BYTES * len(step.folded.effects.entities)
        return step.ends_instant and self._weight >= pages.PAGE_BYTES

    def step(self, batch_fold: BatchFold, now: float) -> None:
        with batch_fold.writing(now) as writer:
            database, rows = self._database, Rows()
            heads, bases = stored.readable_heads(database, self.waiting), stored.bases_of(database, self.waiting)
            damaged = {stream for stream, base in bases.items() if base is None}
            # What a refold has yet to derive from an event could not be derived once the event is gone.
            streams = [
                stream
                for stream, head in sorted(heads.items())
                if not head.pending and head.rules == rules_of(database.catalog, stream) and stream not in damaged
            ]
            points = {stream: base for stream, base in bases.items() if base}
            self.expired = self._weight = 0
            if streams:
                starts = {stream: Start(base) for stream, base in points.items()}
                page = fold_page(database, streams, starts, self._visit, self._until)
                damaged |= {row.stream for row in page.strays}
                for stream, reached in page.reached.items():
                    if reached.end.event_id and stream not in damaged:
                        rows.add_base(stream, reached.end.point)
                        points[stream] = reached.end.point
                        batch_fold.memory.tails.take(stream)  # or a late event could be folded in before the base
                done = damaged | {stream for stream, reached in page.reached.items() if reached.is_whole}
                streams = [stream for stream in streams if stream not in done]
            if damaged:
                _log.error("retention keeps some events: %s", stored.Damaged(damaged))
            writer.write(rows)
        self.base_times, self.waiting = {stream: point.time for stream, point in points.items()}, streams
