"""The worker's use of Faust's and aiokafka's private parts, for which both are pinned exactly.

Faust's cost is per message and is paid before an agent sees it. So each fetch from a partition travels through
Faust as one message. Stock Faust can also drop fetched messages around a rebalance and commit past them. So
fetches are numbered, the agent must confirm each, and only offsets that were declared durable are committed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, cast

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, KafkaTimeoutError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.tables import TableManager
from faust.tables.recovery import RebalanceAgain, Recovery
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from schemas.errors import Unavailable
from schemas.topics import leaderless

# While one fetch waits on idle partitions, no other goes to that broker. Faust fixes this wait at 1,500 ms.
_FETCH_WAIT_MS = 100
_POLL_SECONDS = 0.25
_CONFIRM_SECONDS = 10.0
_ANSWER_SECONDS = 5


@dataclass(frozen=True)
class Fetch:
    tp: TP
    records: list[Any]
    next_offset: int  # can be beyond the last record, past transaction markers
    serial: int = 0
    lost: tuple[int, int] | None = None  # offsets before it that Kafka deleted unread
    unread: Collection[int] = ()  # the topic's partitions that may have more records right now


class WholeFetch(faust.Schema[Any, Any]):
    """Hands a Fetch to the agent or the Table untouched."""

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


def _as_one_record(fetch: Fetch) -> list[Any]:
    tp = fetch.tp
    return [ConsumerRecord(tp.topic, tp.partition, fetch.next_offset - 1, 0, 0, None, fetch, None, 0, 0, ())]


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        return consumer

    def parked_error(self) -> KafkaError | None:
        """A worker that cannot join its group never fetches, so it has to look."""
        coordinator = self._consumer and self._consumer._coordinator
        return coordinator._pending_exception if coordinator else None

    def outage(self) -> str | None:
        """What the consumer knows to be missing, without asking."""
        consumer = self._ensure_consumer()
        cluster = consumer._client.cluster
        if lacking := [tp for tp in self.assignment() if cluster.leader_for_partition(tp) == -1]:
            return leaderless(lacking)
        return "the workers' group has no coordinator" if consumer._coordinator.coordinator_id is None else None

    async def ends(self, partitions: set[TP]) -> Mapping[TP, int]:
        """The thread runs two calls at a time, and goes on with one whose caller has given up."""
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await self._highwaters(list(partitions))

    async def fetch(self, partitions: set[TP]) -> tuple[Mapping[TP, list[Any]], dict[TP, int], set[TP]]:
        """Records, where each partition stands after them, and those that may have more."""
        consumer = self._ensure_consumer()
        # aiokafka parks a fatal group error until it is asked, and Faust never asks.
        consumer._coordinator.check_errors()
        records = await self._fetch_records(consumer, partitions, _POLL_SECONDS, consumer._max_poll_records)
        positions, unread = {}, set()
        assignment = consumer._subscription.subscription.assignment
        for tp in assignment.tps if assignment else ():
            if (state := assignment.state_value(tp)).has_valid_position:
                positions[tp] = state.position
                if state.lso is None or state.lso > state.position:
                    unread.add(tp)
        return records, positions, unread

    async def rewind(self, wanted: Mapping[TP, int | None]) -> dict[TP, tuple[int, int]]:
        """Go to these offsets, or for None to the committed one. Returns the ranges that were deleted unread."""
        consumer = self._ensure_consumer()
        first, ends = await consumer.beginning_offsets(wanted), await consumer.end_offsets(wanted)
        lost = {}
        for tp, durable in wanted.items():
            offset = max(durable or 0, await consumer.committed(tp) or 0)
            # Beyond the end, the topic has been made anew. Reading it again can only give repeats.
            consumer.seek(tp, offset if first[tp] <= offset <= ends[tp] else first[tp])
            if first[tp] > offset:
                lost[tp] = (offset, first[tp])
        return lost

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """Faust crashes when a commit fails. An offset that is not committed only means some repeats."""
        assigned = self.assignment()
        try:
            await self._ensure_consumer().commit({TopicPartition(*tp): offsets[tp] for tp in assigned & offsets.keys()})
        except KafkaError:
            return False
        return True

    async def on_thread_stop(self) -> None:
        try:
            await super().on_thread_stop()
        except asyncio.CancelledError:  # aiokafka cancels a fetch that waits to try again, and lets that escape.
            await self._ensure_consumer()._client.close()

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's stall warnings compare two different clocks and fire on every idle partition."""


class BatchConsumer(driver.Consumer):
    _thread: _Thread
    app: "BatchApp"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._durable: dict[TP, int] = {}
        self.fatal_error: KafkaError | None = None
        self._lost: dict[TP, tuple[int, int]] = {}
        self._handed_out: dict[TP, int] = {}
        self._serials = count()
        self._unconfirmed: list[int] = []
        self._confirmed = asyncio.Event()
        self._reading_for: tuple[int, int] | None = None

    def confirm(self, fetch: Fetch) -> bool:
        """The agent must call this first, and ignore the fetch if it is false: that one will come again."""
        if self._unconfirmed[:1] != [fetch.serial]:
            return False
        del self._unconfirmed[0]
        if not self._unconfirmed:
            self._confirmed.set()
        return True

    def declare_durable(self, fetch: Fetch) -> None:
        self._durable[fetch.tp] = fetch.next_offset

    def abandon_fetches(self) -> None:
        """A stopping Faust waits for every ack and cannot be cancelled, so an outage would keep the process alive."""
        self._unacked_messages.clear()

    async def is_behind(self) -> bool:
        """Whether Kafka has records that are not yet durable, or a rebalance is under way. Raises Unavailable."""
        if outage := self._thread.outage():
            raise Unavailable(outage)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                ends = await self._thread.call_thread(self._thread.ends, self.assignment())
        except (KafkaError, TimeoutError) as error:
            raise Unavailable(str(error) or f"no answer in {_ANSWER_SECONDS} s") from error
        return (
            self._reading_for is None
            or self.app.rebalancing
            or any(end > self._durable.get(tp, 0) for tp, end in ends.items() if not self._is_changelog_tp(tp))
        )

    def _sources(self) -> set[TP]:
        return {tp for tp in self.assignment() if not self._is_changelog_tp(tp)}

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    def _new_offset(self, tp: TP) -> int | None:
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return self._durable.get(tp)

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """Every message skips offsets, and `_new_offset` does not count them."""

    def _assignment_number(self) -> tuple[int, int] | None:
        app = self.app
        return None if app.rebalancing or not self.flow_active else (app.rebalancing_count, app.consumer_generation_id)

    async def _await_confirmations(self) -> None:
        deadline = self.loop.time() + _CONFIRM_SECONDS
        while self._unconfirmed and self._assignment_number() == self._reading_for and self.loop.time() < deadline:
            self._confirmed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._confirmed.wait(), _POLL_SECONDS)
        if self._unconfirmed:
            self._unconfirmed.clear()
            self._reading_for = None

    async def _start_reading(self, number: tuple[int, int]) -> None:
        # This runs between two fetches, so nothing from before the rewind can arrive after it.
        sources = self._sources()
        await self.app.on_ownership({tp.partition for tp in sources})
        wanted = {tp: self._durable.get(tp) for tp in sources}
        try:
            self._lost = await self._thread.call_thread(self._thread.rewind, wanted) if sources else {}
        except KafkaError:  # The broker is away, or the next rebalance has begun.
            return
        self._handed_out.clear()
        self._reading_for = number

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Mapping[TP, list[Any]]:  # noqa: ASYNC109
        await self._await_confirmations()
        await self.app.wait_for_room()
        number = self._assignment_number()
        if number is not None and number != self._reading_for:
            await self._start_reading(number)
        reading = number is not None and number == self._reading_for
        wanted = {tp for tp in active_partitions or () if reading or self._is_changelog_tp(tp)}
        wanted -= self.app.ahead()
        if not wanted:  # To aiokafka, no partitions means all.
            await asyncio.sleep(0.05)
            return {}
        try:
            records, positions, unread = await self._thread.call_thread(self._thread.fetch, wanted)
        except (OffsetOutOfRangeError, NoOffsetForPartitionError) as error:
            [tp] = error.args[0] if isinstance(error, OffsetOutOfRangeError) else error.args
            if self._is_changelog_tp(tp):  # Faust's recovery starts one before the first offset.
                await self._thread.seek_to_beginning(tp)
            else:  # Retention overtook the reader. The rewind will say by how much.
                self._reading_for = None
            return {}
        except KafkaError as error:  # Raised here, it would only restart Faust's fetcher.
            self.fatal_error = error
            await asyncio.Future()
        fetches = []
        for tp in wanted:
            batch = records.get(tp, [])
            end = positions.get(tp, batch[-1].offset + 1 if batch else None)
            if self._is_changelog_tp(tp):
                fetches += [Fetch(tp, batch, batch[-1].offset + 1)] if batch else []
            elif self._assignment_number() != number:
                self._reading_for = None
            elif end is not None and (batch or end != self._handed_out.get(tp, 0)):
                self._handed_out[tp] = end
                self._read_offset.pop(tp, None)  # or Faust would drop what a rewind brings back
                others = [each.partition for each in unread if each.topic == tp.topic]
                fetches.append(Fetch(tp, batch, end, next(self._serials), self._lost.pop(tp, None), others))
                self._unconfirmed.append(fetches[-1].serial)
        return {fetch.tp: _as_one_record(fetch) for fetch in fetches}


class _InOrder:
    """A ConsumerScheduler that keeps the order in which fetches were numbered."""

    def iterate(self, records: Mapping[TP, list[Any]]) -> Iterable[tuple[TP, Any]]:
        return ((tp, batch[0]) for tp, batch in records.items())


class _PatientRecovery(Recovery):
    async def _wait(self, coro: Any, timeout: Any = None) -> None:  # noqa: ASYNC109
        """Start again when Kafka fails a step. Faust would crash, or at its own timeout stop recovering for good."""
        try:
            await super()._wait(coro)
        except (KafkaError, TimeoutError) as error:
            if isinstance(error, KafkaError) and not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise
            self.signal_recovery_start.set()
            raise RebalanceAgain from error


class _Tables(TableManager):
    @property
    def recovery(self) -> Recovery:
        if self._recovery is None:
            self._recovery = _PatientRecovery(self.app, self, beacon=self.beacon, loop=self.loop)
        return self._recovery


class _Transport(driver.Transport):
    Consumer = BatchConsumer


def _credentials(kafka: Mapping[str, Any]) -> faust.SASLCredentials | faust.SSLCredentials | None:
    tls = kafka["ssl_context"]
    if "sasl_mechanism" in kafka:
        # Given to the app instead, the TLS context would be ignored, and the password sent in the clear.
        return faust.SASLCredentials(
            username=kafka["sasl_plain_username"],
            password=kafka["sasl_plain_password"],
            mechanism=kafka["sasl_mechanism"],
            ssl_context=tls,
        )
    return faust.SSLCredentials(tls) if tls else None


class BatchApp(faust.App):
    """A Faust app that reads whole fetches. `kafka` holds the options of an aiokafka client.

    `on_ownership` is awaited with the owned partition numbers before each run of fetches. `ahead` gives the
    partitions to leave out of the next one.
    """

    def __init__(
        self,
        kafka: Mapping[str, Any],
        group: str,
        on_ownership: Callable[[set[int]], Awaitable[None]],
        wait_for_room: Callable[[], Awaitable[None]],
        ahead: Callable[[], set[TP]],
        **options: Any,
    ) -> None:
        self.on_ownership = on_ownership
        self.wait_for_room = wait_for_room
        self.ahead = ahead
        urls = [f"kafka://{address}" for address in kafka["bootstrap_servers"]]
        super().__init__(
            group,
            broker=urls,
            broker_credentials=_credentials(kafka),
            ConsumerScheduler=_InOrder,
            TableManager=_Tables,
            **options,
        )

    @property
    def batch_consumer(self) -> BatchConsumer:
        assert isinstance(self.consumer, BatchConsumer)
        return self.consumer

    def failure(self) -> BaseException | None:
        """Why Faust has stopped working, if it has. It would leave the process running."""
        services: list[Any] = [
            self,
            self.consumer,
            self.batch_consumer._thread,
            self._fetcher,
            cast(Any, self.tables).recovery,
        ]
        refusal = self.batch_consumer.fatal_error or self.batch_consumer._thread.parked_error()
        return next((service.crash_reason for service in services if service.crashed), refusal)

    async def _wait_for_table_recovery_completed(self) -> bool:
        """True if it gave up. Faust's start would wait for ever on a group that refuses the worker."""
        recovered = asyncio.create_task(super()._wait_for_table_recovery_completed())
        try:
            while not recovered.done() and not self.failure():
                await asyncio.wait([recovered], timeout=_POLL_SECONDS)
            return recovered.result() if recovered.done() else True
        finally:
            recovered.cancel()

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """The Table lives in memory, so the working directory stays clean."""
