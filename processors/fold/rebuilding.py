"""Remake the rows and heads of some streams from their stored events."""

import time
from collections import deque
from collections.abc import Collection, Mapping

from history.database import Database
from history.maintenance.deletes import delete_events, delete_heads
from history.read import streams as stored
from history.read.chunks import END_OF_TIME, StoredEvent, read_chunk
from history.writer import rewrite_events, write_dead_letters, write_log
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Point
from lifecycles.engine.head import UNSEEN, Head
from processors.fold.refold import event_in, refold
from schemas.dead_letters import FROM_HISTORY, DeadLetter, letter_id

_REMEMBERED_CHUNKS = 16


def _set_aside(catalog: Catalog, row: StoredEvent, rebuilds: int) -> DeadLetter:
    origin = f"{FROM_HISTORY}stream {row.stream}, event_id {row.event_id}"
    letter = letter_id(origin, row.time, rebuilds)
    if event := event_in(catalog, row, row.topic):
        cause = "misfiled: a rebuild found this record under another stream, time or event_id than its own"
        return DeadLetter(letter, time.time_ns(), row.topic, origin, cause, event.to_json().decode())
    cause = "unreadable: a rebuild found a stored record that is not a valid event"
    return DeadLetter(letter, time.time_ns(), row.topic, origin, cause, raw=row.record)


class Rebuilding:
    """One chunk a step. Commits may come between steps, and a step that failed may be taken again.

    A stream gets its new rebuild count with its last chunk. Until then its rows keep the old version, so that a
    commit outranks them whether or not this ever finishes.
    """

    def __init__(self, database: Database, streams: Collection[str], number: int | None) -> None:
        """With no `number`, each stream's own count goes up by one."""
        self._database, self._number = database, number
        self.waiting = sorted(streams)
        self._chunk_ends: deque[Point] = deque(maxlen=_REMEMBERED_CHUNKS)  # in the first waiting stream
        self._counts: dict[str, stored.Counts] | None = None

    def disturb(self, earliest: Mapping[str, int]) -> None:
        """These streams are about to change, from these times on."""
        if not earliest.keys().isdisjoint(self.waiting):
            self._counts = None
            while self._chunk_ends and earliest.get(self.waiting[0], END_OF_TIME) <= self._chunk_ends[-1].time:
                self._chunk_ends.pop()

    def step(self, table: Mapping[str, Head]) -> dict[str, Head]:
        """Returns the new heads."""
        database, starts = self._database, stored.bases_of(self._database, self.waiting)
        if unreadable := {stream for stream, base in starts.items() if base is None}:
            # Folding without the base would replace a state that may be right with one that is wrong.
            self._finish(unreadable)
            return {}
        # Counts are read before events, so what a former owner writes here never outranks what it did not see.
        self._counts = self._counts or stored.counts_of(database, self.waiting)
        if self._chunk_ends:
            starts[self.waiting[0]] = self._chunk_ends[-1]
        first = starts.get(self.waiting[0])
        chunk = read_chunk(database, self.waiting, first.time if first else None, END_OF_TIME)
        folded, strays = refold(database.catalog, chunk.events, starts)
        unfinished = folded.pop(chunk.unfinished, []) if chunk.unfinished else []
        heads = {
            stream: self._head(stream, folded[stream][-1].point if stream in folded else starts.get(stream), table)
            for stream in self.waiting
            if chunk.unfinished is None or stream < chunk.unfinished
        }

        write_dead_letters(
            database, [_set_aside(database.catalog, row, self._counts_of(row.stream, table).rebuilds) for row in strays]
        )
        delete_events(database, strays)
        delete_heads(database, [stream for stream, head in heads.items() if not head.point])
        if chunk.unfinished and unfinished:
            counts = self._counts_of(chunk.unfinished, table)
            rewrite_events(database, unfinished, Head(*counts, closed=False, point=b"").version)
        rows = [each for stream in folded for each in folded[stream]]
        write_log(database, rows, {stream: head for stream, head in heads.items() if head.point})

        self._finish(heads)
        if unfinished:
            self._chunk_ends.append(unfinished[-1].point)
        return heads

    def _finish(self, streams: Collection[str]) -> None:
        if self.waiting[0] in streams:
            self._chunk_ends.clear()
        self.waiting = [stream for stream in self.waiting if stream not in streams]

    def _counts_of(self, stream: str, table: Mapping[str, Head]) -> stored.Counts:
        """Readers know the table's head, so it must be outranked even if history has lost it."""
        known, found = table.get(stream, UNSEEN), (self._counts or {}).get(stream, stored.Counts())
        return stored.Counts(max(known.rebuilds, found.rebuilds), max(known.seen, found.seen), found.evicted)

    def _head(self, stream: str, end: Point | None, table: Mapping[str, Head]) -> Head:
        counts = self._counts_of(stream, table)
        rebuilds = counts.rebuilds + 1 if self._number is None else max(self._number, counts.rebuilds)
        if end is None:  # Nothing is left of it, and readers must let it go.
            return Head(rebuilds, counts.seen, True, True, b"")
        closed = self._database.catalog.lifecycle_of(stream).closed(end.state)
        return Head(rebuilds, max(counts.seen, end.position), counts.evicted and closed, closed, end.encode())
