"""Merge the partitions of a backlog by time, where a stream's events are spread over them.

Records with no key land in any partition. If one partition were read ahead of the others, most events in those would
be late, and each commit would rewrite what the one before had stored. The order changes only the cost, not the result.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import median_high
from typing import Generic, TypeVar

from processors.commit import Delivery
from schemas.events import Event

MAX_HELD_BYTES = 8 << 20  # of one topic's records
# A fetch lets others go first for so many rounds of the partitions, so a wrong clock or a backfill starves nobody.
MAX_ROUNDS = 4
MAX_IDLE_TICKS = 5  # A partition may have records and yet give none, as when its leader is away.
_TIME = attrgetter("time")

T = TypeVar("T")


@dataclass
class _Held(Generic[T]):
    delivery: Delivery[T]
    reached: int  # the event time up to which it brings its partition
    due: int  # the number of the topic's fetch after which it waits no longer


def _reached(events: Sequence[Event]) -> int:
    """The latest median of five in a row, since any one event may be late, or come from a fast clock."""
    times = [event.time for event in reversed(events)]
    return max([median_high(times[first : first + 5]) for first in range(0, max(1, len(times) - 4), 5)])


class Leveller(Generic[T]):
    """For one topic. An event may go on before its own delivery does, but never after it."""

    def __init__(self, partitions: int) -> None:
        self._patience = MAX_ROUNDS * partitions
        self._held: dict[int, deque[_Held[T]]] = {}
        self._keyed: set[int] = set()  # the partitions whose last events were all at home
        self._fetches = self._idle_ticks = 0

    @property
    def ahead(self) -> Collection[int]:
        """The partitions that need no fetch for now."""
        return self._held.keys()

    def add(self, partition: int, delivery: Delivery[T], has_strays: bool) -> None:
        """`has_strays` says that it has events of other partitions' streams. Follow it with `release`."""
        self._fetches, self._idle_ticks = self._fetches + 1, 0
        held = _Held(delivery, 0, 0)
        if has_strays and (events := delivery.events):
            held = _Held(delivery, _reached(events), self._fetches + self._patience)
            events.sort(key=_TIME)
            self._keyed.discard(partition)
        elif delivery.events:
            self._keyed.add(partition)
        self._held.setdefault(partition, deque()).append(held)

    def release(self, unread: Collection[int]) -> Iterator[Delivery[T]]:
        """Those that need not wait for the partitions with `unread` records. Each partition's keep their order."""
        while self._held:
            firsts = {partition: queue[0] for partition, queue in self._held.items()}
            overdue = [partition for partition, held in firsts.items() if held.due <= self._fetches]
            if overdue:
                yield self._take(overdue[0]).delivery
                continue
            is_full = sum(held.delivery.size for queue in self._held.values() for held in queue) > MAX_HELD_BYTES
            if not is_full and set(unread) - self._keyed - firsts.keys():
                return
            earliest = self._take(min(firsts, key=lambda partition: firsts[partition].reached))
            self._gather(earliest)
            yield earliest.delivery

    def tick(self, is_busy: bool) -> Iterator[Delivery[T]]:
        """Call it now and then. Gives all that is held if no fetch has come for a while, though there was time."""
        self._idle_ticks = 0 if is_busy else self._idle_ticks + 1
        if self._idle_ticks >= MAX_IDLE_TICKS:
            yield from self.release(())

    def _take(self, partition: int) -> _Held[T]:
        held = self._held[partition].popleft()
        if not self._held[partition]:
            del self._held[partition]
        return held

    def _gather(self, leaving: _Held[T]) -> None:
        """Send with it what other fetches have up to its time."""
        for queue in self._held.values():
            events = queue[0].delivery.events
            until = bisect_right(events, leaving.reached, key=_TIME)
            leaving.delivery.events += events[:until]
            del events[:until]
        leaving.delivery.events.sort(key=_TIME)
