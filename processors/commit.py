"""The commit order, written once. Both drivers feed it."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, TypeVar

from history.errors import Fault, Refused, RowRefused
from lifecycles.engine.head import Head
from processors.commit_metrics import CommitMetrics, observe_ages
from processors.fold.batch import BatchFold
from processors.fold.share import Share
from schemas.dead_letters import REFUSED, DeadLetter, refused
from schemas.errors import Unavailable
from schemas.events import Event

_log = logging.getLogger(__name__)

# An idle committer starts at once. A busy one groups what arrives, since every insert is a part to merge.
MIN_INTERVAL = 0.05
MAX_WAITING_EVENTS = 25_000
MAX_WAITING_BYTES = 32 << 20
_FEW_EVENTS = 2_000
# A record can wait this twice, since the consumer asks for no more until its last answer has been taken.
_GATHER_SECONDS = 0.025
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
    size: int = 0  # of the records, in bytes
    share: Share | None = None  # under which it was read, if shares can change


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

    def abandon(self, receipts: Sequence[T_contra]) -> None:
        """These were read under a share that has ended, and will be read again by whoever owns them now."""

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
            await asyncio.sleep(_GATHER_SECONDS)

    @property
    def has_room(self) -> bool:
        size = sum(each.size for each in self._waiting)
        return self._records_waiting() < MAX_WAITING_EVENTS and size < MAX_WAITING_BYTES

    async def wait_for_room(self) -> None:
        while not self.has_room:
            self._room.clear()
            await self._room.wait()

    async def _in_history(
        self, work: Callable[[float], dict[str, Head]], receipts: Sequence[T]
    ) -> dict[str, Head] | None:
        """Run `work` until it succeeds, and give its heads, or None if the driver gave up. Raises RowRefused.

        Meanwhile what is waiting fills its room, which stops the intake.
        """
        while True:
            if self.share and self.fold.must_take_over and not self.share.is_current():
                self._driver.abandon(receipts)  # To take over would shut out the rightful owner.
                return None
            try:
                return await asyncio.to_thread(work, time.monotonic())
            except RowRefused:
                raise
            except Unavailable as error:
                if not await self._history_failed(receipts, error):
                    return None

    async def _history_failed(self, receipts: Sequence[T], error: Unavailable) -> bool:
        if isinstance(error, Refused):
            self.metrics.refusals.labels(error.fault.name.lower()).inc()
        return await self._driver.history_failed(receipts, error)

    async def _store(
        self, events: list[Event], letters: list[DeadLetter], receipts: Sequence[T]
    ) -> dict[str, Head] | None:
        """As `_in_history`, but a batch with a row that history refuses is halved until that event is a dead letter."""
        with suppress(RowRefused):
            return await self._in_history(partial(self.fold.commit, events, letters), receipts)
        parts, bad = [sorted(events, key=lambda event: event.stream)], list[DeadLetter]()
        while parts:
            part = parts.pop()
            try:
                if (heads := await self._in_history(partial(self.fold.commit, part, []), receipts)) is None:
                    return None
            except RowRefused as error:
                if len(part) == 1:
                    bad.append(refused(part[0], REFUSED + error.cause))
                else:
                    parts += [part[len(part) // 2 :], part[: len(part) // 2]]
            else:  # The next refusal would discard the transitions that are due.
                await self._driver.publish(heads)
                await self._driver.announce()
            self._driver.acknowledge([])  # A long search is progress, and no stall.
        if bad:
            self.metrics.refusals.labels(Fault.ROW.name.lower()).inc(len(bad))
            _log.error("%d events become dead letters; the first is of %s: %s", len(bad), bad[0].origin, bad[0].cause)
        return await self._in_history(partial(self.fold.commit, [], [*letters, *bad]), receipts)

    async def take_over(self, share: Share, load_table: Callable[[], None] = lambda: None) -> None:
        """`load_table` runs while the fold is idle. Nothing else may write to the fold's table."""
        await self.flush()
        async with self._busy:
            self.share = None
            load_table()
            await self._driver.publish(await self._in_history(partial(self.fold.reconcile, share), []) or {})
            self.share = share

    async def between_commits(self, share: Share, work: Callable[[], dict[str, Head] | None]) -> None:
        """Let `work` use the fold, and publish the heads that it changes. Raises Unavailable or ShareEnded."""

        async def in_turn() -> None:
            async with self._busy:
                if share is not self.share or not share.is_current():
                    raise ShareEnded
                if heads := await asyncio.to_thread(work):
                    await self._driver.publish(heads)
                await self._driver.announce()

        await asyncio.shield(in_turn())  # A thread cannot be cancelled, so the lock must outlast it.

    async def flush(self) -> None:
        """Commit all that is waiting. A crash after any step loses nothing: the events come again, as repeats."""
        async with self._busy:
            deliveries, self._waiting = self._waiting, []
            self._room.set()
            self._driver.abandon([each.receipt for each in deliveries if each.share and each.share is not self.share])
            if not (deliveries := [each for each in deliveries if not each.share or each.share is self.share]):
                return
            receipts = [each.receipt for each in deliveries]
            events = [event for each in deliveries for event in each.events]
            letters = [letter for each in deliveries for letter in each.letters]
            started, arrivals = time.monotonic(), [each.arrival for each in deliveries if each.arrival]
            # 1. History: dead letters, then each stream's events and head in one insert.
            heads = await self._store(events, letters, receipts)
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
            self.metrics.commit.observe(time.monotonic() - started)
            self.metrics.records.inc(len(events) + len(letters))

    async def refold(self) -> bool:
        """Take one page of the refolds that are pending. False if none is due. Raises Unavailable."""

        async def in_turn() -> bool:
            async with self._busy:
                if not (self.fold.memory.pending and self.share and self.share.is_current()):
                    return False
                if not (page := await asyncio.to_thread(self.fold.next_page, time.monotonic())):
                    return False
                # Its events are in history already. Once the page is too, nothing would send their transitions again.
                await self._driver.announce()
                await self._driver.publish(await asyncio.to_thread(self.fold.store_page, page, time.monotonic()))
                return True

        return await asyncio.shield(in_turn())

    async def _evict(self) -> None:
        async with self._busy:
            if self.share and self.share.is_current():
                try:
                    await self._driver.publish(await self._in_history(self.fold.evict, []) or {})
                except RowRefused as error:  # The streams stay in memory, and commits go on.
                    await self._history_failed([], error)

    async def run(self) -> None:
        """Runs until it is cancelled or fails. Flush before cancelling."""
        next_housekeeping = time.monotonic() + _HOUSEKEEPING_INTERVAL
        while True:
            if not self.fold.memory.pending:
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(0, next_housekeeping - time.monotonic())):
                        await self._arrived.wait()
            self._arrived.clear()
            started = time.monotonic()
            if self._waiting:
                await self.flush()
            try:
                await self.refold()
            except Unavailable as error:
                await self._history_failed([], error)
                await asyncio.sleep(_HOUSEKEEPING_INTERVAL)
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
