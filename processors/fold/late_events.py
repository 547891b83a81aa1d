"""Load from history what a batch needs and memory lacks: evicted streams, and the events that late ones precede."""

from history.database import Database
from history.read import streams as stored
from lifecycles.engine import fold
from lifecycles.engine.head import Head
from processors.fold.memory import Memory
from processors.fold.repair import mend
from processors.fold.tail import Tail
from schemas.dead_letters import DeadLetter, expired, refused
from schemas.events import Event

_BEYOND_REPAIR = "damaged: the base snapshot that retention left of this stream cannot be read; restore a backup"


class Arrivals:
    """One batch's events. After `prepare`, each stream in `earliest` has a tail that reaches back before that time."""

    def __init__(self, database: Database, memory: Memory, by_stream: dict[str, list[Event]]) -> None:
        self._database, self._memory = database, memory
        self.by_stream = by_stream
        self.earliest = {stream: min(event.time for event in new) for stream, new in by_stream.items()}
        self.loaded: dict[str, Head] = {}  # the heads that came from history
        self.refusals: list[DeadLetter] = []

    def head(self, stream: str) -> Head:
        """As it stands before this batch."""
        return self.loaded.get(stream) or self._memory.table.get(stream, self._memory.unseen)

    def prepare(self) -> None:
        """Load heads and tails, and move the events that cannot be folded to `refusals`."""
        mended: set[str] = set()
        while True:
            try:
                self._load_heads()
                cut = self._load_tails()
                break
            except stored.Damaged as damaged:
                self._recover(set(damaged.streams), mended)
        for stream in cut.intersection(self.earliest):
            base_time, new = self._memory.tails[stream].base.time, self.by_stream[stream]
            self.refusals += [refused(event, expired(base_time)) for event in new if event.time <= base_time]
            self.by_stream[stream] = [event for event in new if event.time > base_time]
            self.earliest[stream] = base_time + 1

    def _recover(self, damaged: set[str], mended: set[str]) -> None:
        # Another owner's refold moves the snapshots that our older head points to. That is no damage.
        heads = stored.readable_heads(self._database, damaged - self._memory.headless.keys())
        if newer := {stream: head for stream, head in heads.items() if head.version > self.head(stream).version}:
            self._adopt(newer)
            return
        hopeless = damaged & mended
        self.loaded |= mend(self._database, self._memory, damaged - hopeless)
        mended |= damaged
        for stream in hopeless:
            self.refusals += [refused(event, _BEYOND_REPAIR) for event in self.by_stream[stream]]
            del self.earliest[stream]

    def _adopt(self, heads: dict[str, Head]) -> None:
        self.loaded |= heads
        for stream in heads:  # A tail made before these were read would lack their events, and take their version.
            self._memory.tails.pop(stream, None)

    def _load_heads(self) -> None:
        if headless := [stream for stream in self._memory.headless if stream in self.earliest]:
            raise stored.Damaged(headless)
        # A stream that the table lacks may be evicted rather than new.
        lacking = [stream for stream in self.earliest if stream not in self._memory.table and stream not in self.loaded]
        self._adopt(stored.heads_of(self._database, lacking))

    def _load_tails(self) -> set[str]:
        """Returns the streams whose tails a base keeps from reaching far enough."""
        earliest, short, cut = self.earliest, list(self.earliest), set()
        while short:
            marks = {}
            for stream in short:
                if not (tail := self._tail(stream)).covers(earliest[stream]):
                    marks[stream] = tail.end.mark_before(earliest[stream])
            short = []
            slices = stored.slices(self._database, marks) if marks else {}
            if behind := [stream for stream, found in slices.items() if self.head(stream).is_ahead_of(found.head)]:
                raise stored.Damaged(behind)
            for stream, found in slices.items():
                if found.head != self.head(stream):
                    # A former owner wrote late. Its events are in history and not in our state: start from its head.
                    self._adopt({stream: found.head})
                    short.append(stream)
                else:
                    tail = self._start_tail(stream, found.start)
                    tail.extend(found.events)
                    if not tail.covers(earliest[stream]):
                        cut.add(stream)
        return cut

    def _tail(self, stream: str) -> Tail:
        if tail := self._memory.tails.get(stream):
            self._memory.tails.move_to_end(stream)
            return tail
        encoded = self.head(stream).point
        return self._start_tail(stream, self._database.catalog.decode_point(stream, encoded) if encoded else None)

    def _start_tail(self, stream: str, point: fold.Point | None) -> Tail:
        lifecycle = self._database.catalog.lifecycle_of(stream)
        tail = self._memory.tails[stream] = Tail(lifecycle, point or fold.start(lifecycle))
        return tail
