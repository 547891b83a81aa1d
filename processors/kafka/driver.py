"""The driver on Kafka: one Faust agent, and a Faust Table of stream heads."""

import asyncio
import logging
import time
import warnings
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, MutableMapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import faust
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from faust.types import TP, EventT

from history.database import Database
from lifecycles.engine.head import Head, decode_head
from processors.commit import Committer, Delivery, ShareEnded
from processors.declarations.following import Follower
from processors.fold.batch import BatchFold
from processors.fold.share import Share
from processors.health import Health
from processors.kafka import changelog
from processors.kafka.decoding import Decoder
from processors.kafka.faust_hooks import BatchApp, Fetch, WholeFetch
from processors.kafka.levelling import Leveller
from processors.kafka.transitions_topic import TransitionTopic
from schemas.errors import Unavailable, UserError
from schemas.topics import CHECKPOINT_MARK, REPARTITION, Topics, changelog_key

_RETRY_SECONDS = 1
_CHECK_SECONDS = 2
_DRAIN_SECONDS = 6
_TICK_SECONDS = 0.2
_BACKLOG_RECORDS = 1_000  # in one fetch. The consumer may then keep to that topic for a while
_SAMPLE_EVERY = 16  # events, to tell whether a fetch has those of other partitions
_FAUST_SETTINGS = {
    "env": {},  # or variables such as BROKER_URL, meant for something else, would override these
    "store": "memory://",
    "table_standby_replicas": 0,
    "topic_allow_declare": False,
    "topic_disable_leader": True,
    "web_enabled": False,
    "broker_session_timeout": 10.0,  # how long a killed worker's partitions go unread
    "broker_heartbeat_interval": 1.0,
    "broker_commit_interval": 1.0,
    # After a longer wait, aiokafka leaves the group until the next fetch, and Faust fetches nothing until it is back.
    "broker_max_poll_interval": 1e9,
    "broker_max_poll_records": 2_000,
    "consumer_max_fetch_size": 1 << 19,
    "consumer_auto_offset_reset": "none",  # a jump over deleted records must be seen
    "stream_buffer_maxsize": 1 << 16,  # Faust answers a full buffer by sleeping; the committer holds fetches back
}


@dataclass
class _Receipt:
    message: EventT[Any]
    fetch: Fetch
    misplaced: list[changelog.Outgoing]


class _HeadTable(faust.Table[str, Head]):
    """Faust recovers while the fold's thread may be using the store, so what it reads waits for the takeover."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._recovered: dict[bytes | None, bytes | None] = {}  # Most are superseded, so decoding waits too.

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]]) -> None:
        for message in batch:
            self._recovered |= {record.key: record.value for record in cast(Fetch, message.value).records}

    def adopt_recovered(self) -> None:
        for key, value in self._recovered.items():
            if (stream := changelog_key(key)).startswith(CHECKPOINT_MARK):
                continue
            if head := decode_head(value or b""):
                self.data[stream] = head
            else:  # The takeover brings from history whatever cannot be read here.
                self.data.pop(stream, None)
        self._recovered.clear()


class FaustWorker:
    """Create it inside the running event loop. `producer` must be started, and wait for all replicas."""

    def __init__(
        self,
        kafka: Mapping[str, Any],
        topics: Topics,
        producer: AIOKafkaProducer,
        database: Database,
        evict_after: float,
        health: Health,
        decoder: Decoder,
        transitions: TransitionTopic | None = None,
        follower: Follower | None = None,
    ) -> None:
        self._topics = topics
        self._writer = changelog.PatientWriter(producer, health)
        self._health = health
        self._decoder = decoder
        self._transitions = transitions
        self._error: Exception | None = None
        self._levellers = {topic: Leveller[_Receipt](topics.partitions) for topic in topics.sources}
        self._is_stopping = self._saw_backlog = False
        self.ready = asyncio.Event()
        self.app = app = BatchApp(
            kafka,
            topics.group,
            self._take_over,
            self._wait_for_room,
            self._ahead,
            Table=_HeadTable,
            loop=asyncio.get_running_loop(),
            **_FAUST_SETTINGS,
        )
        self.table = app.Table(
            "heads",
            partitions=topics.partitions,
            changelog_topic=app.topic(topics.changelog, schema=WholeFetch(), acks=False),
            recovery_buffer_size=2,  # at 1, Faust keeps reading the changelog after recovery
        )
        app.agent(app.topic(*topics.sources, schema=WholeFetch()), name="fold")(self._agent)
        # The fold writes to the Table's store, and `publish` to its changelog, in the commit order.
        store = cast(MutableMapping[str, Head], self.table.data)
        fold = BatchFold(database, store, evict_after, transitions.due if transitions else None, follower)
        self.committer: Committer[_Receipt] = Committer(fold, self)

    async def run(self) -> None:
        """Start Faust and watch it. Raises what stopped it."""
        self.app.finalize()
        await self.app.start()
        while not (error := self._error or self.app.failure()):  # Faust has no signal for it.
            await asyncio.sleep(_TICK_SECONDS)
            is_busy, self._saw_backlog = self._saw_backlog or not self.committer.has_room, False
            for leveller in self._levellers.values():
                self._submit(leveller.tick(is_busy))
        if isinstance(error, KafkaError):
            raise Unavailable(f"Kafka failed the worker: {error!r}") from error
        raise error

    async def check_progress(self) -> None:
        """A consumer can look idle while it is stuck, so ask the broker whether there is work."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            try:
                has_work = await self.app.batch_consumer.is_behind()
            except Unavailable as error:
                self._health.waits_for("Kafka", error)
            else:
                self._health.no_longer_waits_for("Kafka")
                if not has_work:
                    self._health.progressed()

    async def follow(self, follower: Follower) -> None:
        """Take over anew when another worker has changed the declarations, though no event may come to force that."""
        committer = self.committer
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(Unavailable, ShareEnded):
                is_behind = await asyncio.to_thread(follower.is_behind)
                if is_behind and (share := committer.share):
                    await committer.between_commits(share, partial(committer.fold.reconcile, share, time.monotonic()))

    async def stop(self, committing: bool) -> None:
        """While the committer runs, Faust waits for all that it has handed over, and commits the offsets."""
        self._is_stopping = True
        self._release_all()
        with warnings.catch_warnings(action="ignore"):  # that a rebalance has already read this setting
            self.app.conf.stream_wait_empty = committing and not self._error
        for name in ("faust", "mode"):  # If the broker is gone, they report each cancelled task as a crash.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        asyncio.get_running_loop().call_later(_DRAIN_SECONDS, self.app.batch_consumer.abandon_fetches)
        await self.app.stop()

    @asynccontextmanager
    async def _ending_on_error(self) -> AsyncIterator[None]:
        """Hand an error to `run`. Faust would log it, restart the task and carry on without the fetch."""
        try:
            yield
        except Exception as error:
            self._error = error
            await asyncio.Future()

    async def _wait_for_room(self) -> None:
        await self._decoder.wait_for_registry()
        await self.committer.let_a_trickle_gather()
        await self.committer.wait_for_room()

    def _ahead(self) -> set[TP]:
        return {TP(topic, partition) for topic, leveller in self._levellers.items() for partition in leveller.ahead}

    def _submit(self, deliveries: Iterable[Delivery[_Receipt]]) -> None:
        for delivery in deliveries:
            self.committer.submit(delivery)

    def _release_all(self) -> None:
        for leveller in self._levellers.values():
            self._submit(leveller.release(()))

    def _level(self, fetch: Fetch, delivery: Delivery[_Receipt]) -> None:
        (topic, partition), home = fetch.tp, self._topics.partition
        leveller = self._levellers[topic]
        self._saw_backlog |= len(fetch.records) >= _BACKLOG_RECORDS
        has_strays = any(home(event.stream) != partition for event in delivery.events[::_SAMPLE_EVERY])
        leveller.add(partition, delivery, has_strays)
        self._submit(leveller.release(() if self._is_stopping else fetch.unread))

    async def _take_over(self, partitions: set[int]) -> None:
        async with self._ending_on_error():
            app, topics, rebalances = self.app, self._topics, self.app.rebalancing_count
            if max(partitions, default=0) >= topics.partitions:
                raise UserError(f"the topics have grown beyond {topics.partitions} partitions; {REPARTITION}")

            def is_current() -> bool:
                return not app.rebalancing and app.rebalancing_count == rebalances

            self._release_all()  # Deliveries of two shares must not trade events.
            share = Share(partitions, topics.partitions, topics.partition, is_current)
            await self.committer.take_over(share, cast(_HeadTable, self.table).adopt_recovered)
            self.ready.set()

    async def _agent(self, stream: Any) -> None:
        async with self._ending_on_error():
            async for message in stream.noack().events():
                fetch = cast(Fetch, message.value)
                if self.app.batch_consumer.confirm(fetch):
                    share = self.committer.share
                    decoded = await self._decoder.decode(
                        *fetch.tp, fetch.records, fetch.lost, share.owned if share else ()
                    )
                    receipt = _Receipt(message, fetch, decoded.misplaced)
                    arrival = fetch.records[0].timestamp / 1000 if fetch.records else None
                    size = sum([record.serialized_value_size for record in fetch.records])
                    self._level(fetch, Delivery(receipt, decoded.events, decoded.letters, arrival, size, share))
                else:
                    message.ack()

    async def publish(self, heads: Mapping[str, Head]) -> None:
        self._health.no_longer_waits_for("history")
        await self._writer.send(
            self._topics.changelog, changelog.head_records(self._topics, heads), changelog.as_reference
        )

    async def announce(self) -> None:
        if self._transitions:
            await self._writer.send(self._topics.transitions, await asyncio.to_thread(self._transitions.take))

    async def checkpoint(self, receipts: Sequence[_Receipt]) -> None:
        # Clients hash keys in different ways, and some send none. Another worker's records are forwarded to it first.
        misplaced: dict[str, list[changelog.Outgoing]] = defaultdict(list)
        for receipt in receipts:
            misplaced[receipt.fetch.tp.topic] += receipt.misplaced
        for topic, records in misplaced.items():
            await self._writer.send(topic, records)
        reached = {receipt.fetch.tp: receipt.fetch.next_offset for receipt in receipts}
        await self._writer.send(
            self._topics.changelog, [changelog.checkpoint_record(*tp, end) for tp, end in reached.items()]
        )

    def acknowledge(self, receipts: Sequence[_Receipt]) -> None:
        for receipt in receipts:
            self.app.batch_consumer.declare_durable(receipt.fetch)
            receipt.message.ack()
        self._health.progressed()

    def abandon(self, receipts: Sequence[_Receipt]) -> None:
        for receipt in receipts:  # Their offsets are not declared durable, so the next owner starts before them.
            receipt.message.ack()

    async def history_failed(self, receipts: Sequence[_Receipt], error: Unavailable) -> bool:
        self._health.waits_for("history", error)
        await asyncio.sleep(_RETRY_SECONDS)
        return True
