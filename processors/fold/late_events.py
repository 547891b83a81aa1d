"""Load from history what a batch needs and memory lacks: evicted streams, and the events that late ones precede.

Events that are too late to be folded in passing are deferred: they are stored as they are, and a refold follows.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress

from msgspec.structs import replace

from history.database import Database
from history.read import streams as stored
from history.read.chunks import StoredEvent
from history.read.events import events_from, stored_twins
from lifecycles.engine import fold
from lifecycles.engine.fold import Point
from lifecycles.engine.head import Head
from processors.fold.dating import Dating
from processors.fold.memory import Memory
from processors.fold.tail import Tail, sort_out
from schemas.dead_letters import DeadLetter, expired, refused
from schemas.events import Event

MAX_LOADED_EVENTS = 1_000  # for one stream
_LOADED_EVENTS_PER_BATCH = 4_000  # or as many as the batch has
_LOADED_BYTES_PER_BATCH = 64 << 20
_BEYOND_REPAIR = "damaged: the base snapshot that retention left of this stream cannot be read; restore a backup"


class Arrivals:
    """One batch's events. After `prepare`, each stream's tail covers those that are left in `by_stream`."""

    def __init__(self, database: Database, memory: Memory, by_stream: dict[str, list[Event]]) -> None:
        self._database, self._memory, self._catalog = database, memory, database.catalog
        self.by_stream = by_stream
        self.loaded: dict[str, Head] = {}  # the heads that came from history
        self.deferred: dict[str, list[Event]] = {}  # repeats too
        self.unstored: dict[str, list[Event]] = {}  # those of the deferred that history lacks
        self.letters: list[DeadLetter] = []
        self._tails: dict[str, Tail] = {}  # taken out of memory, or one stream's return could push out another's

    def head(self, stream: str) -> Head:
        """As it stands before this batch."""
        return self.loaded.get(stream) or self._memory.table.get(stream) or self._memory.first_head(stream)

    def take_tail(self, stream: str) -> Tail:
        return self._tails.pop(stream, None) or self._bare_tail(stream)

    def _bare_tail(self, stream: str) -> Tail:
        lifecycle, encoded = self._catalog.lifecycle_of(stream), self.head(stream).point
        point = fold.decode_point(lifecycle, encoded) if encoded else fold.start(lifecycle)
        return Tail(stream, lifecycle, encoded, point.time, point)

    def prepare(self, mend: Callable[[Collection[str]], Collection[str]]) -> None:
        """`mend` gives streams whose heads cannot be read new ones, and returns those for which it could not."""
        self._load_heads(mend)
        dating, ends = Dating(self._database), dict[str, Point]()
        for stream, events in self.by_stream.items():
            if tail := self._memory.tails.take(stream):
                self._tails[stream] = tail
            end = (tail or self._bare_tail(stream)).end
            dating.note(events, end, has_unfolded=self.head(stream).pending is not None)
            ends[stream] = end if tail else replace(end, state=None)  # All states at once might not fit in memory.
        dated, letters = dating.settle()
        self.by_stream |= dated
        self.letters += letters
        late = {}
        for stream, events in self.by_stream.items():
            head, tail, end = self.head(stream), self._tails.get(stream), ends[stream]
            earliest = min([event.time for event in events], default=0)
            if not (head.point and events) or (tail and tail.covers(earliest) and not head.pending):
                continue
            if earliest <= end.time or (head.pending and head.pending.ahead):
                late[stream] = (end.time, end.position, end.mark_before(earliest))
        if late:
            self._defer({stream: late[stream][0] for stream in self._load_tails(late)})

    def _load_heads(self, mend: Callable[[Collection[str]], Collection[str]]) -> None:
        # A stream that the table lacks may be evicted rather than new.
        self.loaded, damaged = stored.named_heads(self._database, self.by_stream.keys() - self._memory.table.keys())
        if damaged := sorted({*damaged, *self._memory.headless.keys() & self.by_stream.keys()}):
            for stream in mend(damaged):
                self.letters += [refused(event, _BEYOND_REPAIR) for event in self.by_stream.pop(stream)]
            self.loaded |= stored.heads_of(self._database, self.by_stream.keys() & damaged)

    def _refuse(self, stream: str, until: int, cause: str) -> None:
        self.letters += [refused(event, cause) for event in self.by_stream[stream] if event.time <= until]
        self.by_stream[stream] = [event for event in self.by_stream[stream] if event.time > until]

    def _load_tails(self, late: dict[str, tuple[int, int, tuple[int, int]]]) -> list[str]:
        """From each stream's last time, last position and mark. Returns the streams that are left without."""
        bases, marks = stored.bases_of(self._database, late), {}
        events_left = max(_LOADED_EVENTS_PER_BATCH, sum(map(len, self.by_stream.values())))
        bytes_left = _LOADED_BYTES_PER_BATCH
        for stream, (time, position, mark) in late.items():
            head, behind = self.head(stream), position - mark[0]
            # Marks are no guide to the rows that a refold or retention has been through.
            disturbed = head.shifts[-1][0] if head.shifts else -1
            if stream in bases:
                base = bases[stream]
                self._refuse(stream, base.time if base else time, expired(base.time) if base else _BEYOND_REPAIR)
                disturbed = max(disturbed, base.time if base else time)
            size = behind * (head.heaviest + len(head.point) // fold.SNAPSHOT_EVERY)
            is_settled = not head.pending and head.rules == self._catalog.lifecycle_of(stream).rules
            if (
                is_settled
                and mark[1] > disturbed
                and behind <= min(MAX_LOADED_EVENTS, events_left)
                and size <= bytes_left
            ):
                marks[stream], events_left, bytes_left = mark, events_left - behind, bytes_left - size
        short = set(late)
        for stream, rows in events_from(self._database, {stream: time for stream, (_, time) in marks.items()}).items():
            with suppress(ValueError, KeyError):  # The refold mends what cannot be read.
                self._tails[stream] = self._tail_from(stream, marks[stream], rows)
                short.remove(stream)
        return sorted(short)

    def _tail_from(self, stream: str, mark: tuple[int, int], rows: list[StoredEvent]) -> Tail:
        """Raises ValueError or KeyError."""
        tail, after = self._bare_tail(stream), [row for row in rows if row.position > mark[0]]
        tail.base, tail.base_time = next((row.snapshot for row in rows if row.position == mark[0]), b""), mark[1]
        positions = [row.position for row in after]
        if positions != list(range(mark[0] + 1, tail.end.position + 1)) or bool(tail.base) != bool(mark[0]):
            raise ValueError("a row is missing")
        # Only the base is relied on. Checking the other snapshots would cost more than they could save.
        tail.kept = [(row.time, row.topic, row.schema_version, row.record, row.received, b"") for row in after]
        if tail.base:
            fold.decode_point(tail.lifecycle, tail.base)
        for row in after:
            self._catalog.check_stored(row.topic, row.record)
        return tail

    def _defer(self, last_times: dict[str, int]) -> None:
        for stream, time in last_times.items():
            events, pending = self.by_stream[stream], self.head(stream).pending
            is_ahead = pending is not None and pending.ahead
            if not pending and stream in self._tails:  # What the tail covers need not widen the refold.
                time = self._tails[stream].base_time
            self.deferred[stream] = [event for event in events if is_ahead or event.time <= time]
            self.by_stream[stream] = [] if is_ahead else [event for event in events if event.time > time]
        standing = defaultdict[str, dict[tuple[int, str], Event]](dict)
        twins = stored_twins(self._database, [event for events in self.deferred.values() for event in events])
        for row in twins.values():
            with suppress(ValueError, KeyError):  # An event takes the place of a row that cannot be read.
                standing[row.stream][row.time, row.event_id] = self._catalog.stored_event(*row[3:7])
        for stream, events in self.deferred.items():
            self.unstored[stream], conflicts = sort_out(events, standing[stream])
            self.letters += conflicts
