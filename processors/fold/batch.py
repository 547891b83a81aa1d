"""Fold batches of events into history."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence

from msgspec.structs import replace

from history.database import Database
from history.maintenance.rebuild_requests import Rebuild, latest_rebuild
from history.writer import write_dead_letters, write_log
from lifecycles.engine.head import UNSEEN, Head
from processors.fold.due_transitions import DueTransitions
from processors.fold.eviction import evict
from processors.fold.inserts import Insert, store_in_turn
from processors.fold.late_events import Arrivals
from processors.fold.memory import Memory
from processors.fold.takeover import take_over
from schemas.dead_letters import DeadLetter
from schemas.events import Event

ROWS_PER_INSERT = 8_000
MAX_TAILS = 20_000


class BatchFold:
    """Keeps `table`, the heads of the streams in memory, level with history. One thread at a time may use it.

    Each method blocks on history, raises Unavailable if that fails, and returns the heads that it changed, for the
    caller to pass on to readers.
    """

    def __init__(
        self,
        database: Database,
        table: MutableMapping[str, Head],
        evict_after: float,
        due: DueTransitions | None = None,
    ) -> None:
        self._database, self._evict_after = database, evict_after
        self.memory = Memory(table, due)
        self.rebuild_at_takeover = Rebuild(0, {})

    def reconcile(self, owns: Callable[[str], bool], now: float) -> dict[str, Head]:
        """Take over the owned streams."""
        self.rebuild_at_takeover = latest_rebuild(self._database)
        self.memory.unseen = replace(UNSEEN, rebuilds=self.rebuild_at_takeover.number)
        return take_over(self._database, self.memory, owns, now)

    def evict(self, now: float) -> dict[str, Head]:
        """Let streams that have long been closed leave memory."""
        return evict(self._database, self.memory, now - self._evict_after)

    def commit(self, events: Iterable[Event], letters: Sequence[DeadLetter], now: float) -> dict[str, Head]:
        """When this returns, the events and letters are durable. If it raises, sending them again is safe."""
        memory, by_stream = self.memory, defaultdict[str, list[Event]](list)
        for event in events:
            by_stream[event.stream].append(event)
        arrivals = Arrivals(self._database, memory, by_stream)
        memory.about_to_change(arrivals.earliest)
        try:
            arrivals.prepare()
            if memory.due:
                memory.due.forget(arrivals.loaded)
            changed = arrivals.loaded | store_in_turn(self._inserts(arrivals, letters), self._store)
        except BaseException:
            # The insert may or may not have landed. Forgetting makes the next batch ask history.
            memory.forget(by_stream)
            raise
        memory.keep(changed, now)
        while len(memory.tails) > MAX_TAILS:
            memory.tails.popitem(last=False)
        return changed

    def _inserts(self, arrivals: Arrivals, letters: Sequence[DeadLetter]) -> Iterator[Insert]:
        insert = Insert([*letters, *arrivals.refusals])
        for stream, since in arrivals.earliest.items():
            tail = self.memory.tails[stream]
            merged = tail.merge(arrivals.by_stream[stream], since)
            if self.memory.due:
                self.memory.due.add(stream, since, tail, merged.folded)
            tail.trim()
            insert.letters += merged.conflicts
            if merged.distinct:
                was, end = arrivals.head(stream), tail.end
                closed = tail.lifecycle.closed(end.state)
                insert.folded += merged.folded
                insert.heads[stream] = Head(was.rebuilds, was.seen + merged.distinct, False, closed, end.encode())
            if len(insert.folded) >= ROWS_PER_INSERT:
                yield insert
                insert = Insert([])
        yield insert

    def _store(self, insert: Insert) -> None:
        # Letters first: a body that a conflict replaces must never be in neither place.
        write_dead_letters(self._database, insert.letters)
        write_log(self._database, insert.folded, insert.heads)
