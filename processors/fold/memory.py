"""What a worker holds in memory of the streams that it owns."""

from collections import ChainMap, OrderedDict
from collections.abc import Collection, Mapping, MutableMapping

from msgspec.structs import replace

from history.erasure.marks import mark_of
from history.erasure.records import Erasure, Erasures
from lifecycles.engine.head import UNSEEN, Head
from processors.fold.due_transitions import DueTransitions
from processors.fold.tail import Tail

MAX_TAIL_BYTES = 256 << 20


class Tails:
    """Those of the streams that were used last, up to a number of bytes."""

    def __init__(self) -> None:
        self._sized: OrderedDict[str, tuple[Tail, int]] = OrderedDict()
        self.bytes = 0

    def take(self, stream: str) -> Tail | None:
        tail, size = self._sized.pop(stream, (None, 0))
        self.bytes -= size
        return tail

    def put(self, tail: Tail, size: int) -> None:
        """Its stream must have none."""
        self._sized[tail.stream] = (tail, size)
        self.bytes += size
        while self.bytes > MAX_TAIL_BYTES:
            self.bytes -= self._sized.popitem(last=False)[1][1]


class Memory:
    """History has all of this too, so any of it may be forgotten. One thread at a time may use it."""

    def __init__(self, table: MutableMapping[str, Head], due: DueTransitions | None) -> None:
        self.table = table  # the heads of the streams in memory
        self.due = due
        self.tails = Tails()
        self.closed_at: dict[str, float] = {}  # oldest first
        self.pending: dict[str, float] = {}  # the streams that await a refold, in turn, and from when each may have it
        self.headless: dict[str, Head] = {}  # what readers know, where history has the events and no head to match
        self.unseen = UNSEEN  # with the latest rebuild count, since a new stream needs no rebuild
        self.erasures: Erasures = {}
        self.lifts: set[tuple[str, int]] = set()  # the ids and times of lifted retirements whose streams are back

    def erasure_of(self, stream: str) -> Erasure | None:
        return self.erasures.get(mark_of(stream)) if self.erasures else None

    def first_head(self, stream: str) -> Head:
        """What a stream starts from of which history has nothing. One that was erased goes on above what it had."""
        if not (erasure := self.erasure_of(stream)):
            return self.unseen
        last = erasure.last_head
        return replace(self.unseen, rebuilds=max(last.rebuilds, self.unseen.rebuilds), rewrites=last.rewrites)

    @property
    def known(self) -> Mapping[str, Head]:
        """Every head that readers have been told of."""
        return ChainMap(self.table, self.headless)

    def keep(self, heads: Mapping[str, Head], now: float) -> None:
        """Take heads that history has."""
        for stream, head in heads.items():
            if head.evicted:
                self.forget([stream])
                continue
            self.table[stream] = head
            self.closed_at.pop(stream, None)
            if head.pending:
                self.pending.setdefault(stream, now)
            elif head.closed:
                self.closed_at[stream] = now

    def forget(self, streams: Collection[str]) -> None:
        """Their next events will be folded from what history has."""
        if self.due:
            self.due.forget(streams)
        for stream in streams:
            self.table.pop(stream, None)
            self.tails.take(stream)
            self.closed_at.pop(stream, None)
            self.pending.pop(stream, None)
