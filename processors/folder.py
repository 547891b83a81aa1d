"""Fold batches of events into history. One thread at a time may use a Folder."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from history import streams as stored
from history.database import Database
from history.writer import write_dead_letters, write_log
from lifecycles import fold
from lifecycles.head import Head
from lifecycles.registry import lifecycle_of
from processors.tail import Tail
from schemas.dead_letters import DeadLetter
from schemas.errors import UserError
from schemas.events import Event

MAX_TAILS = 20_000
_MAX_EVICTIONS = 5_000
_UNSEEN = Head(0, 0, False, False, b"")


class Folder:
    """Keeps `table`, the heads of the streams in memory, level with history.

    Each method returns the heads that it changed, for the caller to pass on to readers.
    """

    def __init__(self, database: Database, table: MutableMapping[str, Head], evict_after: float) -> None:
        self._database = database
        self._table = table
        self._evict_after = evict_after
        self._tails: OrderedDict[str, Tail] = OrderedDict()  # least recently used first
        self._closed_at: dict[str, float] = {}  # oldest first

    def reconcile(self, owns: Callable[[str], bool], now: float) -> dict[str, Head]:
        """Take over the owned streams. History is the truth: after a crash it is ahead of the table."""
        self._tails.clear()
        self._closed_at.clear()
        for stream in [stream for stream in self._table if not owns(stream)]:
            del self._table[stream]
        newest = {stream: head for stream, head in stored.resident_heads(self._database).items() if owns(stream)}
        newest |= stored.heads_of(self._database, self._table.keys() - newest.keys())
        for stream, head in self._table.items():
            if head.version > newest.get(stream, _UNSEEN).version:
                raise UserError(
                    f"Kafka's changelog knows {stream} better than the history in {self._database.place} does;"
                    " use the history that these topics were folded into, or choose another --topic-prefix"
                )
        changed = {stream: head for stream, head in newest.items() if self._table.get(stream) != head}
        self._keep(newest, now)
        return changed

    def commit(self, events: Iterable[Event], letters: Sequence[DeadLetter], now: float) -> dict[str, Head]:
        """When this returns, the events and letters are durable. If it raises, sending them again is safe."""
        arrived: dict[str, list[Event]] = defaultdict(list)
        for event in events:
            arrived[event.stream].append(event)
        earliest = {stream: min(event.time for event in new) for stream, new in arrived.items()}
        try:
            # A stream that the table lacks may be evicted rather than new.
            loaded = stored.heads_of(self._database, [stream for stream in arrived if stream not in self._table])
            self._load_tails(earliest, loaded)
            folded: list[fold.Folded] = []
            conflicts: list[DeadLetter] = []
            written: dict[str, Head] = {}
            for stream, new in arrived.items():
                tail = self._tails[stream]
                merged = tail.merge(new, earliest[stream])
                tail.trim()
                conflicts += merged.conflicts
                if merged.distinct:
                    folded += merged.folded
                    was, end = self._head(stream, loaded), tail.end
                    closed = tail.lifecycle.closed(end.state)
                    written[stream] = Head(was.rebuilds, was.seen + merged.distinct, False, closed, end.encode())
            # Letters first: a body that a conflict replaces must never be in neither place.
            write_dead_letters(self._database, [*letters, *conflicts])
            write_log(self._database, folded, written)
        except BaseException:
            # The insert may or may not have landed. Forgetting makes the next batch ask history.
            self._forget(arrived)
            raise
        changed = loaded | written
        self._keep(changed, now)
        while len(self._tails) > MAX_TAILS:
            self._tails.popitem(last=False)
        return changed

    def evict(self, now: float) -> dict[str, Head]:
        """Let streams that have long been closed leave memory."""
        due = takewhile(lambda stream: now - self._closed_at[stream] >= self._evict_after, self._closed_at)
        evicted = {stream: replace(self._table[stream], evicted=True) for stream in islice(due, _MAX_EVICTIONS)}
        write_log(self._database, [], evicted)
        self._forget(evicted)
        return evicted

    def _head(self, stream: str, loaded: dict[str, Head]) -> Head:
        return loaded.get(stream) or self._table.get(stream, _UNSEEN)

    def _load_tails(self, earliest: dict[str, int], loaded: dict[str, Head]) -> None:
        """Give each stream a tail that reaches back before its earliest new event."""
        short = list(earliest)
        while short:
            marks = {}
            for stream in short:
                tail = self._tail(stream, self._head(stream, loaded))
                if not tail.covers(earliest[stream]):
                    marks[stream] = tail.end.mark_before(earliest[stream])
            short = []
            for stream, found in (stored.slices(self._database, marks) if marks else {}).items():
                if found.head is None or found.head.version < self._head(stream, loaded).version:
                    raise UserError(f"the history in {self._database.place} has lost events of {stream}")
                if found.head != self._head(stream, loaded):
                    # A former owner wrote late. Its events are in history and not in our state: start from its head.
                    loaded[stream] = found.head
                    del self._tails[stream]
                    short.append(stream)
                else:
                    self._tails[stream] = _tail_from(stream, found.snapshot)
                    self._tails[stream].extend(found.events)

    def _tail(self, stream: str, head: Head) -> Tail:
        if stream in self._tails:
            self._tails.move_to_end(stream)
        else:
            self._tails[stream] = _tail_from(stream, head.point)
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

    def _forget(self, streams: Iterable[str]) -> None:
        for stream in streams:
            self._table.pop(stream, None)
            self._tails.pop(stream, None)
            self._closed_at.pop(stream, None)


def _tail_from(stream: str, point: bytes) -> Tail:
    lifecycle = lifecycle_of(stream)
    return Tail(lifecycle, fold.decode_point(stream, point) if point else fold.start(lifecycle))
