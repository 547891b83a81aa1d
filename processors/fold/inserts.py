"""Turn a batch into inserts. A large one takes several, and each is stored while the next is being folded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from msgspec.structs import replace

from history.rows import Rows
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME, Head, Pending
from processors.fold.late_events import Arrivals
from processors.fold.memory import Memory
from processors.fold.tail import Merge, Tail
from schemas.dead_letters import DeadLetter
from schemas.events import Event

INSERT_BYTES = 48 << 20  # as rows weigh
_PACK_BYTES = 1 << 20
# What a stream's rows may weigh in one commit: its records, so much for each, and what others have left of the slack.
# Its further events are deferred, so that it neither fills memory nor holds the other streams up.
BYTES_PER_EVENT = 8_000
SLACK_BYTES = 32 << 20
QUIET_SECONDS = 1.0  # A refold waits so long after older events have undone its work, since more of them are likely.


@dataclass(slots=True)
class Insert:
    """All that the batch has for some streams, so a crash between two inserts leaves no stream half done."""

    letters: list[DeadLetter]
    rows: Rows = field(default_factory=Rows)
    heads: dict[str, Head] = field(default_factory=dict)


def _pending(head: Head, events: Sequence[Event], last_folded: int) -> Pending:
    """What is pending once these events are stored unfolded."""
    start, until = min(event.time for event in events), max(event.time for event in events)
    was = head.pending or Pending(start, until, head.rules)
    ahead = was.ahead or until > last_folded
    return Pending(
        min(start, was.start),
        END_OF_TIME if ahead else max(until, was.until),
        was.rules,
        min(start, was.unannounced),
        ahead,
        was.after_event if start > was.start else "",
    )


class Inserts:
    def __init__(self, catalog: Catalog, memory: Memory, arrivals: Arrivals, now: float) -> None:
        self._catalog, self._memory, self._arrivals, self._now = catalog, memory, arrivals, now
        self._slack = SLACK_BYTES

    def of(self, letters: Sequence[DeadLetter]) -> Iterator[Insert]:
        insert, packed = Insert([*letters, *self._arrivals.letters]), 0
        for stream, events in self._arrivals.by_stream.items():
            self._add(stream, events, insert)
            if insert.rows.weight >= INSERT_BYTES:
                yield insert
                insert, packed = Insert([]), 0
            elif insert.rows.weight >= packed + _PACK_BYTES:
                insert.rows.pack()
                packed = insert.rows.weight
        yield insert

    def _add(self, stream: str, events: list[Event], insert: Insert) -> None:
        arrivals, due = self._arrivals, self._memory.due
        head, tail, deferred = arrivals.head(stream), arrivals.take_tail(stream), arrivals.deferred.get(stream, [])
        # Repeats may come from a worker that died before it could send their transitions.
        owed = due is not None and due.owes(
            stream, min([each.time for each in deferred or events], default=END_OF_TIME)
        )
        merge, unstored = tail.plan(self._catalog, events, owed), arrivals.unstored.get(stream, [])
        insert.letters += merge.conflicts
        if merge.ordered or unstored or (owed and deferred):
            head = self._fold(head, tail, merge, unstored, deferred if owed else unstored, insert.rows)
            insert.heads[stream] = head
        tail.trim()
        self._memory.tails.put(tail, tail.size(len(head.point), head.heaviest))

    def _fold(
        self, was: Head, tail: Tail, merge: Merge, unstored: list[Event], awaited: list[Event], rows: Rows
    ) -> Head:
        """Add a stream's rows and its new head. `unstored` are stored unfolded, and a refold is due for `awaited`."""
        due, distinct = self._memory.due, len(merge.new) + len(unstored)
        rules = tail.lifecycle.rules_after_folding(was.rules) if was.point else tail.lifecycle.rules
        head = replace(
            was, seen=was.seen + distinct, rewrites=was.rewrites + (not distinct), evicted=False, rules=rules
        )
        rows.version, rows.heaviest = head.version, was.heaviest
        own, weight = len(merge.new) * BYTES_PER_EVENT, rows.weight
        if left := tail.apply(merge, rows, own + self._slack, due.folded if due else None):
            new = set(map(id, merge.new))
            unstored, awaited = [*unstored, *(event for event in left if id(event) in new)], [*awaited, *left]
        self._slack = max(0, self._slack - max(0, rows.weight - weight - own))
        for event in unstored:
            rows.add_unfolded(event)
        pending = _pending(head, awaited, tail.end.time) if awaited else was.pending
        if was.pending and pending and pending.start < was.pending.start:
            self._memory.pending[tail.stream] = self._now + QUIET_SECONDS
        pending = pending and replace(pending, rules=tail.lifecycle.rules_after_folding(pending.rules))
        closed = tail.lifecycle.closed(tail.end.state)
        head = replace(head, point=tail.end.encode(), closed=closed, heaviest=rows.heaviest, pending=pending)
        rows.add_head(tail.stream, head)
        return head


def store_in_turn(inserts: Iterable[Insert], store: Callable[[Insert], None]) -> dict[str, Head]:
    """Store each, and give the heads of all. Whether it returns or raises, no write is still under way."""
    heads: dict[str, Head] = {}
    storing: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        for insert in inserts:
            if storing:
                storing.result()
            storing = writer.submit(store, insert)
            heads |= insert.heads
    if storing:
        storing.result()
    return heads
