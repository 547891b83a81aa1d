"""The commit order, written once. Both drivers feed it."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, TypeVar

from lifecycles.engine.head import Head
from processors.commit_metrics import CommitMetrics, observe_ages
from processors.fold.batch import BatchFold
from schemas.dead_letters import DeadLetter
from schemas.errors import Unavailable
from schemas.events import Event

# An idle committer starts at once. A busy one groups what arrives, since every insert is a part to merge.
MIN_INTERVAL = 0.05
MAX_WAITING_EVENTS = 40_000
_FEW_EVENTS = 2_000
_HOUSEKEEPING_INTERVAL = 1.0

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


@dataclass
class Delivery(Generic[T]):
    """Events that are acknowledged together. `receipt` is what the driver needs to do that."""

    receipt: T
    events: list[Event]
    letters: list[DeadLetter] = field(default_factory=list)
    arrival: float | None = None  # in seconds since the epoch


@dataclass(frozen=True)
class Share:
    """The streams that this process owns, from one takeover to the next."""

    owned: Collection[int]
    partitions: int
    partition_of: Callable[[str], int]
    is_current: Callable[[], bool]  # false as soon as another process may have them

    def owns(self, stream: str) -> bool:
        return len(self.owned) == self.partitions or self.partition_of(stream) in self.owned  # Hashing is slow.


class ShareEnded(Exception):
    """The next owner starts the work again."""


class Driver(Protocol[T_contra]):
    async def publish(self, heads: Mapping[str, Head]) -> None:
        """Hand changed heads to readers. Returns once that cannot be undone."""

    async def announce(self) -> None:
        """Hand the commit's transitions to whoever wants them. Returns once that cannot be undone."""

    async def checkpoint(self, receipts: Sequence[T_contra]) -> None:
        """Tell readers that everything in these deliveries has been published."""

    def acknowledge(self, receipts: Sequence[T_contra]) -> None:
        """Tell the senders that they need not send these again."""

    async def history_failed(self, receipts: Sequence[T_contra], error: Unavailable) -> bool:
        """Either wait a while and return True, to have the write tried again, or refuse these and return False."""


class Committer(Generic[T]):
    def __init__(self, fold: BatchFold, driver: Driver[T]) -> None:
        self.fold = fold
        self.share: Share | None = None
        self.metrics = CommitMetrics()
        self._driver = driver
        self._waiting: list[Delivery[T]] = []
        self._arrived = asyncio.Event()
        self._room = asyncio.Event()
        self._busy = asyncio.Lock()

    def submit(self, delivery: Delivery[T]) -> None:
        self._waiting.append(delivery)
        self._arrived.set()

    def _records_waiting(self) -> int:
        return sum(len(each.events) + len(each.letters) for each in self._waiting)

    async def let_a_trickle_gather(self) -> None:
        """Many tiny fetches would only slow the commit that they wait for."""
        if self._busy.locked() and self._records_waiting() < _FEW_EVENTS:
            await asyncio.sleep(2 * MIN_INTERVAL)

    async def wait_for_room(self) -> None:
        while self._records_waiting() >= MAX_WAITING_EVENTS:
            self._room.clear()
            await self._room.wait()

    async def _in_history(
        self, work: Callable[[float], dict[str, Head]], receipts: Sequence[T]
    ) -> dict[str, Head] | None:
        """None if the driver gave up. Meanwhile what is waiting fills its room, which stops the intake."""
        while True:
            try:
                return await asyncio.to_thread(work, time.monotonic())
            except Unavailable as error:
                if not await self._driver.history_failed(receipts, error):
                    return None

    async def take_over(self, share: Share, load_table: Callable[[], None] = lambda: None) -> None:
        """`load_table` runs while the fold is idle. Nothing else may write to the fold's table."""
        await self.flush()
        async with self._busy:
            self.share = None
            load_table()
            await self._driver.publish(await self._in_history(partial(self.fold.reconcile, share.owns), []) or {})
            self.share = share

    async def between_commits(self, share: Share, work: Callable[[], dict[str, Head] | None]) -> None:
        """Let `work` use the fold, and publish the heads that it changes. Raises Unavailable or ShareEnded."""

        async def in_turn() -> None:
            async with self._busy:
                if share is not self.share or not share.is_current():
                    raise ShareEnded
                if heads := await asyncio.to_thread(work):
                    await self._driver.publish(heads)

        await asyncio.shield(in_turn())  # A thread cannot be cancelled, so the lock must outlast it.

    async def flush(self) -> None:
        """Commit all that is waiting. A crash after any step loses nothing: the events come again, as repeats."""
        async with self._busy:
            deliveries, self._waiting = self._waiting, []
            self._room.set()
            receipts = [each.receipt for each in deliveries]
            events = [event for each in deliveries for event in each.events]
            letters = [letter for each in deliveries for letter in each.letters]
            started, arrivals = time.monotonic(), [each.arrival for each in deliveries if each.arrival]
            # 1. History: dead letters, then each stream's events and head in one insert.
            heads = await self._in_history(partial(self.fold.commit, events, letters), receipts)
            if heads is None:
                return
            observe_ages(self.metrics.durable, arrivals)
            # 2. Changed Table keys, so what readers show is already in SQL.
            await self._driver.publish(heads)
            observe_ages(self.metrics.published, arrivals)
            # 3. Transitions, which would be lost if the offsets moved first.
            await self._driver.announce()
            # 4. Checkpoints, so a reader that has seen one has seen the heads before it.
            await self._driver.checkpoint(receipts)
            # 5. Offsets.
            self._driver.acknowledge(receipts)
            if deliveries:
                self.metrics.commit.observe(time.monotonic() - started)
                self.metrics.records.inc(len(events) + len(letters))

    async def _evict(self) -> None:
        async with self._busy:
            if self.share and self.share.is_current():
                await self._driver.publish(await self._in_history(self.fold.evict, []) or {})

    async def run(self) -> None:
        """Runs until it is cancelled or fails. Flush before cancelling."""
        next_housekeeping = time.monotonic() + _HOUSEKEEPING_INTERVAL
        while True:
            try:
                async with asyncio.timeout(max(0, next_housekeeping - time.monotonic())):
                    await self._arrived.wait()
            except TimeoutError:
                pass
            self._arrived.clear()
            started = time.monotonic()
            if self._waiting:
                await self.flush()
            if started >= next_housekeeping:
                await self._evict()
                next_housekeeping = time.monotonic() + _HOUSEKEEPING_INTERVAL
            await asyncio.sleep(started + MIN_INTERVAL - time.monotonic())

    async def finish(self, running: "asyncio.Task[None]") -> None:
        """Commit what is waiting, then end the task that runs `run` between two commits."""
        if not running.done():
            await self.flush()
        async with self._busy:
            running.cancel()
