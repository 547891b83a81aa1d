"""Fold batches of events into history. One thread at a time may use a Folder."""

import logging
from collections import ChainMap, OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from history.database import Database
from history.maintenance.rebuild_requests import Rebuild, latest_rebuild
from history.read import streams as stored
from history.read.chunks import END_OF_TIME
from history.writer import write_dead_letters, write_log
from lifecycles.catalog import lifecycle_of
from lifecycles.engine import fold
from lifecycles.engine.head import UNSEEN, Head
from processors.fold.due_transitions import DueTransitions
from processors.fold.inserts import Insert, store_in_turn
from processors.fold.rebuilding import Rebuilding
from processors.fold.tail import Tail
from processors.maintenance.retention import Expiring
from schemas.dead_letters import DeadLetter, expired, refused
from schemas.errors import UserError
from schemas.events import Event
from schemas.topics import REWIND

_log = logging.getLogger(__name__)
ROWS_PER_INSERT = 8_000
MAX_TAILS = 20_000
_MAX_EVICTIONS = 5_000
_BEYOND_REPAIR = "damaged: the base snapshot that retention left of this stream cannot be read; restore a backup"


class BatchFold:
    """Keeps `table`, the heads of the streams in memory, level with history.

    Each method returns the heads that it changed, for the caller to pass on to readers.
    """

    def __init__(
        self,
        database: Database,
        table: MutableMapping[str, Head],
        evict_after: float,
        due: DueTransitions | None = None,
    ) -> None:
        self._database = database
        self._table = table
        self._evict_after = evict_after
        self._due_transitions = due
        self._tails: OrderedDict[str, Tail] = OrderedDict()  # least recently used first
        self._closed_at: dict[str, float] = {}  # oldest first
        self._headless: dict[str, Head] = {}  # what readers know, where history has the events and no head to match
        self._unseen = UNSEEN  # with the latest rebuild count, so that a former owner's rebuild cannot outrank it
        self._rebuilding: Rebuilding | None = None
        self.rebuild_at_takeover = Rebuild(0, {})
        self.not_rebuilt: set[str] = set()  # of those in memory when a rebuild began, which history may lack

    def reconcile(self, owns: Callable[[str], bool], now: float) -> dict[str, Head]:
        """Take over the owned streams. History is the truth: after a crash it is ahead of the table."""
        self.rebuild_at_takeover = latest_rebuild(self._database)
        self._unseen = replace(UNSEEN, rebuilds=self.rebuild_at_takeover.number)
        self._rebuilding = None
        self._tails.clear()
        if self._due_transitions:
            self._due_transitions.forget()
        self._closed_at.clear()
        self._table.update(self._headless)
        self._headless.clear()
        for stream in [stream for stream in self._table if not owns(stream)]:
            del self._table[stream]
        newest = {stream: head for stream, head in stored.resident_heads(self._database).items() if owns(stream)}
        newest |= stored.readable_heads(self._database, self._table.keys() - newest.keys())
        doubtful = [stream for stream, head in self._table.items() if head.is_ahead_of(newest.get(stream))]
        if lost := self._lost(doubtful):
            raise UserError(
                f"Kafka's changelog knows {lost} better than the history in {self._database.place} does;"
                f" use the history that these topics were folded into, or {REWIND}"
            )
        self._headless = {stream: self._table.pop(stream) for stream in doubtful}
        newest = {stream: head for stream, head in newest.items() if stream not in self._headless}
        changed = {stream: head for stream, head in newest.items() if self._table.get(stream) != head}
        self._keep(newest, now)
        return changed

    def commit(self, events: Iterable[Event], letters: Sequence[DeadLetter], now: float) -> dict[str, Head]:
        """When this returns, the events and letters are durable. If it raises, sending them again is safe."""
        arrived: dict[str, list[Event]] = defaultdict(list)
        for event in events:
            arrived[event.stream].append(event)
        earliest = {stream: min(event.time for event in new) for stream, new in arrived.items()}
        if self._rebuilding:
            self._rebuilding.disturb(earliest)
        try:
            loaded, refusals = self._prepare(arrived, earliest)
            if self._due_transitions:
                self._due_transitions.forget(loaded)
            first = Insert([*letters, *refusals])
            changed = loaded | store_in_turn(self._inserts(arrived, earliest, loaded, first), self._store)
        except BaseException:
            # The insert may or may not have landed. Forgetting makes the next batch ask history.
            self._forget(arrived)
            raise
        self._keep(changed, now)
        while len(self._tails) > MAX_TAILS:
            self._tails.popitem(last=False)
        return changed

    def _inserts(
        self, arrived: dict[str, list[Event]], earliest: dict[str, int], loaded: dict[str, Head], insert: Insert
    ) -> Iterator[Insert]:
        for stream, since in earliest.items():
            tail = self._tails[stream]
            merged = tail.merge(arrived[stream], since)
            if self._due_transitions:
                self._due_transitions.add(stream, since, tail, merged.folded)
            tail.trim()
            insert.letters += merged.conflicts
            if merged.distinct:
                was, end = self._head(stream, loaded), tail.end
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

    def evict(self, now: float) -> dict[str, Head]:
        """Let streams that have long been closed leave memory."""
        due = takewhile(lambda stream: now - self._closed_at[stream] >= self._evict_after, self._closed_at)
        evicted = {stream: replace(self._table[stream], evicted=True) for stream in islice(due, _MAX_EVICTIONS)}
        if self._rebuilding:
            self._rebuilding.disturb(dict.fromkeys(evicted, END_OF_TIME))
        write_log(self._database, [], evicted)
        self._forget(evicted)
        return evicted

    def begin_rebuild(self, number: int) -> None:
        self._unseen = replace(UNSEEN, rebuilds=number)
        self.not_rebuilt = set(self._known())

    def rebuild(self, job: Rebuilding, now: float) -> dict[str, Head]:
        """Take the job's next step."""
        self._rebuilding, streams = job, job.waiting
        try:
            heads = self._step(job)
        except BaseException:
            self._forget(streams)
            raise
        # Readers have no need of a stream that was evicted before and after.
        changed = {stream: head for stream, head in heads.items() if not head.evicted or stream in self.not_rebuilt}
        self._keep(heads, now)
        self.not_rebuilt.difference_update(heads)
        self._rebuilding = job if job.waiting else None
        return changed

    def expire(self, job: Expiring) -> None:
        """Take the job's next step."""
        for stream in job.waiting:  # or a late event could be folded in before the new base
            self._tails.pop(stream, None)
        job.step()

    def _known(self) -> Mapping[str, Head]:
        return ChainMap(self._table, self._headless)

    def _step(self, job: Rebuilding) -> dict[str, Head]:
        heads = job.step(self._known())
        self._forget(heads)
        for stream in heads:
            self._headless.pop(stream, None)
        return heads

    def _lost(self, streams: Collection[str]) -> str | None:
        """One of these streams that has had more events than history shows any sign of."""
        known = {stream: self._table[stream].seen for stream in streams if stream in self._table}
        counts = stored.counts_of(self._database, known) if known else {}
        return next((stream for stream, seen in known.items() if seen > counts.get(stream, UNSEEN).seen), None)

    def _head(self, stream: str, loaded: dict[str, Head]) -> Head:
        return loaded.get(stream) or self._table.get(stream, self._unseen)

    def _prepare(
        self, arrived: dict[str, list[Event]], earliest: dict[str, int]
    ) -> tuple[dict[str, Head], list[DeadLetter]]:
        """Load heads and tails, and take out of both arguments the events that cannot be folded."""
        loaded: dict[str, Head] = {}
        refusals: list[DeadLetter] = []
        mended: set[str] = set()
        while True:
            try:
                if headless := [stream for stream in self._headless if stream in earliest]:
                    raise stored.Damaged(headless)
                # A stream that the table lacks may be evicted rather than new.
                lacking = [stream for stream in earliest if stream not in self._table and stream not in loaded]
                self._adopt(stored.heads_of(self._database, lacking), loaded)
                cut = self._load_tails(earliest, loaded)
                break
            except stored.Damaged as damaged:
                # Another owner's refold moves the snapshots that our older head points to. That is no damage.
                heads = stored.readable_heads(self._database, set(damaged.streams) - self._headless.keys())
                if newer := {
                    key: head for key, head in heads.items() if head.version > self._head(key, loaded).version
                }:
                    self._adopt(newer, loaded)
                    continue
                hopeless = mended.intersection(damaged.streams)
                loaded |= self._mend(set(damaged.streams) - hopeless)
                mended.update(damaged.streams)
                for stream in hopeless:
                    refusals += [refused(event, _BEYOND_REPAIR) for event in arrived[stream]]
                    del earliest[stream]
        for stream in cut.intersection(earliest):
            base_time, new = self._tails[stream].base.time, arrived[stream]
            refusals += [refused(event, expired(base_time)) for event in new if event.time <= base_time]
            arrived[stream] = [event for event in new if event.time > base_time]
            earliest[stream] = base_time + 1
        return loaded, refusals

    def _adopt(self, heads: dict[str, Head], loaded: dict[str, Head]) -> None:
        """A tail that was made before these heads were read would lack their events, and take their version."""
        loaded |= heads
        for stream in heads:
            self._tails.pop(stream, None)

    def _mend(self, streams: set[str]) -> dict[str, Head]:
        """Rebuild what an event has found damaged. Otherwise that event would stop the worker again and again."""
        if lost := self._lost(streams):
            raise UserError(f"the history in {self._database.place} has lost events of {lost}")
        job, heads = Rebuilding(self._database, streams, None), dict[str, Head]()
        while job.waiting:
            heads |= self._step(job)
        for stream in heads:
            _log.warning("rebuilt %s, whose stored state could not be read", stream)
        return heads

    def _load_tails(self, earliest: dict[str, int], loaded: dict[str, Head]) -> set[str]:
        """Give each stream a tail that reaches back before its earliest new event. Returns those cut off by a base."""
        short, cut = list(earliest), set()
        while short:
            marks = {}
            for stream in short:
                tail = self._tail(stream, self._head(stream, loaded))
                if not tail.covers(earliest[stream]):
                    marks[stream] = tail.end.mark_before(earliest[stream])
            short = []
            slices = stored.slices(self._database, marks) if marks else {}
            if behind := [each for each, found in slices.items() if self._head(each, loaded).is_ahead_of(found.head)]:
                raise stored.Damaged(behind)
            for stream, found in slices.items():
                if found.head != self._head(stream, loaded):
                    # A former owner wrote late. Its events are in history and not in our state: start from its head.
                    self._adopt({stream: found.head}, loaded)
                    short.append(stream)
                else:
                    tail = self._tails[stream] = _tail_from(stream, found.start)
                    tail.extend(found.events)
                    if not tail.covers(earliest[stream]):
                        cut.add(stream)
        return cut

    def _tail(self, stream: str, head: Head) -> Tail:
        if stream in self._tails:
            self._tails.move_to_end(stream)
        else:
            self._tails[stream] = _tail_from(stream, fold.decode_point(stream, head.point) if head.point else None)
        return self._tails[stream]

    def _keep(self, heads: dict[str, Head], now: float) -> None:
        for stream, head in heads.items():
            if head.evicted:
                self._forget([stream])
                continue
            self._table[stream] = head
            self._closed_at.pop(stream, None)
            if head.closed:
                self._closed_at[stream] = now

    def _forget(self, streams: Collection[str]) -> None:
        if self._due_transitions:
            self._due_transitions.forget(streams)
        for stream in streams:
            self._table.pop(stream, None)
            self._tails.pop(stream, None)
            self._closed_at.pop(stream, None)


def _tail_from(stream: str, point: fold.Point | None) -> Tail:
    lifecycle = lifecycle_of(stream)
    return Tail(lifecycle, point or fold.start(lifecycle))
