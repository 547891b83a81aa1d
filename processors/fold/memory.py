"""What a worker holds in memory of the streams that it owns."""

from collections import ChainMap, OrderedDict
from collections.abc import Collection, Mapping, MutableMapping

from lifecycles.engine.head import UNSEEN, Head
from processors.fold.due_transitions import DueTransitions
from processors.fold.rebuilding import Rebuilding
from processors.fold.tail import Tail


class Memory:
    """History has all of this too, so any of it may be forgotten. One thread at a time may use it."""

    def __init__(self, table: MutableMapping[str, Head], due: DueTransitions | None) -> None:
        self.table = table  # the heads of the streams in memory
        self.due = due
        self.tails: OrderedDict[str, Tail] = OrderedDict()  # least recently used first
        self.closed_at: dict[str, float] = {}  # oldest first
        self.headless: dict[str, Head] = {}  # what readers know, where history has the events and no head to match
        self.unseen = UNSEEN  # with the latest rebuild count, so that a former owner's rebuild cannot outrank it
        self.rebuilding: Rebuilding | None = None  # one that is part way through some streams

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
            if head.closed:
                self.closed_at[stream] = now

    def forget(self, streams: Collection[str]) -> None:
        """Their next events will be folded from what history has."""
        if self.due:
            self.due.forget(streams)
        for stream in streams:
            self.table.pop(stream, None)
            self.tails.pop(stream, None)
            self.closed_at.pop(stream, None)

    def about_to_change(self, earliest: Mapping[str, int]) -> None:
        """Tell a rebuild under way that these streams will change, from these times on."""
        if self.rebuilding:
            self.rebuilding.disturb(earliest)
