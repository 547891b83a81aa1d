"""Fold batches of events into history."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from history.database import Database
from history.erasure.letters import still_wanted
from history.erasure.records import Request
from history.errors import RowRefused
from history.maintenance.deletes import delete_streams
from history.maintenance.rebuild_requests import Rebuild, latest_rebuild
from history.read import chunks
from history.read.streams import Counts, counts_of, readable_heads
from history.writer import Writer, write_dead_letters
from lifecycles.engine.head import UNSEEN, Head
from processors.declarations.following import Follower
from processors.declarations.readmission import read_otherwise, readmit
from processors.fold.due_transitions import DueTransitions
from processors.fold.erased import drop_erased, erase, take_over_erasures
from processors.fold.eviction import Review, evict
from processors.fold.former_repeats import drop_former_repeats
from processors.fold.inserts import Insert, Inserts, store_in_turn
from processors.fold.late_events import Arrivals
from processors.fold.memory import Memory
from processors.fold.refolding import Refolded, from_the_start, refold_page, rules_of
from processors.fold.share import EVERYTHING, Share
from processors.fold.takeover import read_again, take_over
from schemas.dead_letters import DeadLetter
from schemas.errors import Unavailable
from schemas.events import Event
from schemas.records.base import RETIREMENT_LIFECYCLE, RETIREMENT_LIFTED

_log = logging.getLogger(__name__)
_REVIEW_SECONDS = 60.0  # between two searches for dormant streams
_REFUSED_SECONDS = 60.0  # between two tries of a refold whose rows history refuses
SHORT_STREAM_EVENTS = 2_000  # Up to this, a refold from the start, with other streams, beats queries of its own.
_SHORT_STREAM_BYTES = 4 << 20


class BatchFold:
    """Keeps `table`, the heads of the streams in memory, level with history. One thread at a time may use it.

    Each method blocks on history, and raises Unavailable if that fails. Those that write return the heads that have
    changed, for the caller to pass on to readers.
    """

    def __init__(
        self,
        database: Database,
        table: MutableMapping[str, Head],
        evict_after: float,
        due: DueTransitions | None = None,
        follower: Follower | None = None,
    ) -> None:
        """Without a `follower`, no other process may change the declarations in force."""
        self._follower = follower
        self._database, self._evict_after = database, evict_after
        self._share, self._review_at = EVERYTHING, 0.0
        self._review: Review | None = None
        self._writer: Writer | None = None
        self._former_writer: Writer | None = None
        self._changed: dict[str, Head] = {}
        self._suspects: dict[str, float] = {}  # streams in a refused page, and from when each may have one of its own
        self.memory = Memory(table, due)
        self.rebuild_at_takeover = Rebuild(0, {})

    def reconcile(self, share: Share, now: float) -> dict[str, Head]:
        """Take over a share of the streams."""
        self._share, self._writer = share, None
        with self.writing(now):
            pass
        return self._take_changed()

    def _take_over(self, now: float) -> Writer:
        if self._former_writer:
            self._former_writer.close()
        share, self._review, self.memory.lifts = self._share, None, set()
        follower = self._follower
        writer = follower.new_writer(share) if follower else Writer(self._database, share.owned, share.partitions)
        self._former_writer, is_removed = writer, self._database.catalog.is_removed
        self.rebuild_at_takeover = latest_rebuild(self._database)
        self.memory.unseen = replace(UNSEEN, rebuilds=self.rebuild_at_takeover.number)
        self._changed |= take_over_erasures(self._database, self.memory, share.owns)
        self._changed |= take_over(self._database, self.memory, lambda it: share.owns(it) and not is_removed(it), now)
        return writer

    @contextmanager
    def writing(self, now: float) -> Iterator[Writer]:
        """After a failure, a write may have landed or another writer may have come, so the next use takes over anew."""
        writer, self._writer = self._writer or self._take_over(now), None
        yield writer
        self._writer = writer

    @property
    def must_take_over(self) -> bool:
        return self._writer is None

    def _take_changed(self) -> dict[str, Head]:
        changed, self._changed = self._changed, {}
        return changed

    def _start_review(self, writer: Writer, now: float) -> None:
        self._review, self._review_at = Review(self._database, self.memory), now + _REVIEW_SECONDS
        self._changed |= self._review.wake(writer, self._share.owns, now)

    def evict(self, now: float) -> dict[str, Head]:
        """Let streams that have long been closed or dormant leave memory."""
        with self.writing(now) as writer:
            if now >= self._review_at and (not self._review or self._review.is_done):
                self._start_review(writer, now)
            for stream in self._review.step() if self._review else ():
                self.memory.closed_at.setdefault(stream, now)
            self._changed |= evict(writer, self.memory, now - self._evict_after)
        return self._take_changed()

    def erase(self, request: Request, now: float) -> dict[str, Head]:
        """Take a stream out of sight and out of memory. Doing so twice for one request spares its new events."""
        with self.writing(now) as writer:
            self._changed |= erase(self._database, writer, self.memory, request)
            self._review = None  # which may hold the stream's entities
        return self._take_changed()

    def commit(self, events: Iterable[Event], letters: Sequence[DeadLetter], now: float) -> dict[str, Head]:
        """When this returns, the events and letters are durable. If it raises, sending them again is safe."""
        by_stream = defaultdict[str, list[Event]](list)
        for event in events:
            by_stream[event.stream].append(event)
        streams = list(by_stream)
        of_retirements = (by_stream[stream] for stream in streams if stream.startswith(f"{RETIREMENT_LIFECYCLE}."))
        has_lift = any(event.record.type == RETIREMENT_LIFTED for each in of_retirements for event in each)
        with self.writing(now) as writer:
            try:
                self._commit(writer, by_stream, letters, now)
                if has_lift:  # Other workers see it at their next review.
                    self._start_review(writer, now)
                return self._take_changed()
            except RowRefused as error:  # Finding the row takes many commits, and a takeover for each would be slow.
                self._changed |= read_again(self._database, self.memory, streams, now)
                refusal = error
        raise refusal

    def _commit(
        self, writer: Writer, by_stream: dict[str, list[Event]], letters: Sequence[DeadLetter], now: float
    ) -> None:
        if self._follower and (doubtful := read_otherwise(self._database.catalog, by_stream)):
            if self._follower.is_behind():
                raise Unavailable("the declarations have changed")  # The next try takes over by the new ones.
            letters = [*letters, *readmit(self._database.catalog, by_stream, doubtful)]
        letters = [*letters, *drop_erased(self._database, self.memory, by_stream)]
        drop_former_repeats(self._database, self.memory.table, by_stream)
        memory, arrivals = self.memory, Arrivals(self._database, self.memory, by_stream)
        arrivals.prepare(partial(self._mend, writer, now))
        if memory.due:
            memory.due.forget(arrivals.loaded)
        inserts = Inserts(self._database.catalog, memory, arrivals, now).of(letters)
        changed = arrivals.loaded | store_in_turn(inserts, partial(self._store, writer))
        memory.keep(changed, now)
        self._changed |= changed

    def _store(self, writer: Writer, insert: Insert) -> None:
        # Letters first: a body that a conflict replaces must never be in neither place.
        write_dead_letters(self._database, still_wanted(self._database, insert.letters))
        writer.write(insert.rows)

    def _afresh(self, stream: str, head: Head | None, counts: Counts, rebuilds: int) -> Head:
        """Readers know the table's head, so the new one must outrank it even if history has lost it."""
        known = self.memory.known.get(stream, UNSEEN)
        counts = counts._replace(changes=max(counts.changes, known.seen + known.rewrites))
        return from_the_start(head, rules_of(self._database.catalog, stream), counts, max(rebuilds, known.rebuilds))

    def _mend(self, writer: Writer, now: float, streams: Collection[str]) -> set[str]:
        """Rebuild what an event has found damaged, or that event would stop the worker again and again."""
        hopeless = set[str]()
        for stream in streams:
            counts = counts_of(self._database, [stream]).get(stream, Counts())
            rebuilds = max(counts.rebuilds, self.memory.known.get(stream, UNSEEN).rebuilds) + 1
            while not (page := self._page({stream: self._afresh(stream, None, counts, rebuilds)})).hopeless:
                self._store_page(writer, page, now)
                if stream in page.begun:
                    _log.warning("rebuilt %s, whose stored state could not be read", stream)
                    break
            hopeless |= page.hopeless
        return hopeless

    def _page(self, heads: dict[str, Head]) -> Refolded:
        page = refold_page(self._database, heads, announce=self.memory.due is not None)
        if self.memory.due:
            self.memory.due.folded += page.unannounced
        return page

    def _store_page(self, writer: Writer, page: Refolded, now: float) -> None:
        memory = self.memory
        self._store(writer, Insert(page.letters, page.rows))
        delete_streams(self._database, [key for key, head in page.heads.items() if not (head.point or head.pending)])
        heads = page.begun
        # Readers have no need of a stream that was evicted before and after.
        self._changed |= {stream: head for stream, head in heads.items() if not head.evicted or stream in memory.known}
        for stream in (*heads, *page.hopeless):
            memory.tails.take(stream)
            memory.pending.pop(stream, None)
        for stream in heads:
            memory.headless.pop(stream, None)
        memory.keep(heads, now)

    def next_page(self, now: float) -> Refolded | None:
        """Fold a page for the pending streams whose turn it is. Nothing else may use the fold until it is stored."""
        with self.writing(now):
            heads, events = dict[str, Head](), 0
            for stream in (stream for stream, due in self.memory.pending.items() if due <= now):
                if self._suspects.get(stream, now) > now:
                    continue
                head, rules = self.memory.table[stream], rules_of(self._database.catalog, stream)
                assert head.pending
                if head.pending.rules != rules:
                    head = from_the_start(head, rules, Counts(), 0)
                size = head.seen * (head.heaviest + len(head.point))
                is_short = head.seen <= SHORT_STREAM_EVENTS and size <= _SHORT_STREAM_BYTES
                if not is_short or stream in self._suspects or (head.pending and head.pending.after_event):
                    if heads:  # It has the next page to itself.
                        continue
                    return self._page({stream: head})
                heads[stream], events = head, events + head.seen
                if events >= chunks.CHUNK_EVENTS // 2:
                    break
            return self._page(heads) if heads else None

    def store_page(self, page: Refolded, now: float) -> dict[str, Head]:
        try:
            with self.writing(now) as writer:
                self._store_page(writer, page, now)
        except RowRefused:  # One stream's refold must not hold up the others'.
            self._suspects |= dict.fromkeys(page.heads, now + _REFUSED_SECONDS * (len(page.heads) == 1))
            raise
        for stream in page.heads:
            self._suspects.pop(stream, None)
        return self._take_changed()

    def restart(self, waiting: list[str], rebuilds: int, now: float) -> dict[str, Head]:
        """Take one page of folding afresh those streams that have other rules, or fewer rebuilds.

        The rest of a long one is left pending. Streams that need no further call are removed from `waiting`.
        """
        with self.writing(now) as writer:
            database = self._database
            waiting[:] = [stream for stream in waiting if not database.catalog.is_removed(stream)]
            if not waiting:
                return self._take_changed()
            stored, counts, heads = readable_heads(database, waiting), counts_of(database, waiting), {}
            for stream in waiting:
                head, rules = stored.get(stream), rules_of(database.catalog, stream)
                if not head or head.rebuilds < rebuilds or (head.pending or head).rules != rules:
                    heads[stream] = self._afresh(stream, head, counts.get(stream, Counts()), rebuilds)
            page = self._page(heads) if heads else Refolded()
            self._store_page(writer, page, now)
            done = page.begun.keys() | page.hopeless
            waiting[:] = [stream for stream in heads if stream not in done]
        return self._take_changed()

    def fold_afresh(self, streams: Iterable[str], after_page: Callable[[], None] = lambda: None) -> None:
        """Take all the pages of those that have other rules, in a history that no worker is using."""
        waiting = list(streams)
        while waiting:
            self.restart(waiting, 0, 0)
            after_page()
        while page := self.next_page(0):
            self.store_page(page, 0)
            after_page()
