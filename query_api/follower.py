"""Keep a live view level with the workers, by following their changelog."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from history.database import Database
from history.streams import resident_heads
from lifecycles.head import decode_head
from query_api.live_view import Freshness, LiveView
from schemas.errors import Unavailable
from schemas.times import SECOND
from schemas.topics import CHECKPOINT_MARK, Topics

_SAMPLE_SECONDS = 1.0
_WAIT_SECONDS = 60.0


class ChangelogFollower:
    def __init__(self, brokers: Sequence[str], topics: Topics, view: LiveView, stale_after: float) -> None:
        self._view = view
        self._stale_after = stale_after
        self._changelog = [TopicPartition(topics.changelog, number) for number in range(topics.partitions)]
        self._sources = [TopicPartition(name, number) for name in topics.sources for number in range(topics.partitions)]
        options = {"bootstrap_servers": list(brokers), "enable_auto_commit": False, "auto_offset_reset": "earliest"}
        self._reader = AIOKafkaConsumer(**options)
        # Its own connection, since a request waits behind a fetch. It never joins the group that it names.
        self._gauge = AIOKafkaConsumer(**options, group_id=topics.group, isolation_level="read_committed")
        self._folded: dict[tuple[str, int], int] = {}
        self._progress = asyncio.Condition()
        self._samples: deque[tuple[int, Mapping[tuple[str, int], int]]] = deque(maxlen=3600)
        self._ends: Mapping[tuple[str, int], int] = {}
        self._as_of = self._sampled_at = 0

    async def start(self, database: Database) -> None:
        """Catch up. History is written before the changelog, so it holds all that is before these offsets."""
        try:
            await self._reader.start()
            await self._gauge.start()
            self._folded = await self._gauge.beginning_offsets(self._sources)
            for tp in self._sources:
                self._folded[tp] = max(self._folded[tp], await self._gauge.committed(tp) or 0)
            self._reader.assign(self._changelog)
            for tp, end in (await self._reader.end_offsets(self._changelog)).items():
                self._reader.seek(tp, end)
            self._view.apply(await asyncio.to_thread(resident_heads, database))
            await self._sample()
        except KafkaError as error:
            raise Unavailable(f"Kafka failed while the API was starting: {error!r}") from error
        self._view.freshness = self._freshness

    async def stop(self) -> None:
        await self._reader.stop()
        await self._gauge.stop()

    async def follow(self) -> None:
        while True:
            for tp, records in (await self._reader.getmany(timeout_ms=1000, max_records=2000)).items():
                for record in records:
                    key = record.key.decode()
                    if key.startswith(CHECKPOINT_MARK):
                        source = (key.removeprefix(CHECKPOINT_MARK), tp.partition)
                        self._folded[source] = max(self._folded.get(source, 0), int(record.value))
                    elif record.value is not None:
                        self._view.apply({key: decode_head(record.value)})
            self._advance()
            async with self._progress:
                self._progress.notify_all()
            await asyncio.sleep(0)  # getmany need not yield, and requests are waiting

    async def measure(self) -> None:
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            try:
                await self._sample()
            except KafkaError:
                continue  # With no new sample the view goes stale, which is the report.

    async def until_visible(self, offsets: Mapping[tuple[str, int], int]) -> None:
        try:
            async with asyncio.timeout(_WAIT_SECONDS), self._progress:
                await self._progress.wait_for(lambda: self._reached(offsets))
        except TimeoutError:
            raise Unavailable(
                f"the events are safe in Kafka, but no worker folded them in {_WAIT_SECONDS:.0f} s; check the workers"
            ) from None

    def _reached(self, offsets: Mapping[tuple[str, int], int]) -> bool:
        return all(self._folded.get(source, 0) >= end for source, end in offsets.items())

    async def _sample(self) -> None:
        asked = time.time_ns()
        self._ends = await self._gauge.end_offsets(self._sources)
        self._sampled_at = asked
        self._samples.append((asked, self._ends))
        self._advance()

    def _advance(self) -> None:
        while self._samples and self._reached(self._samples[0][1]):
            self._as_of = self._samples.popleft()[0]

    def _freshness(self) -> Freshness:
        lag = sum(max(0, end - self._folded.get(source, 0)) for source, end in self._ends.items())
        limit = time.time_ns() - self._stale_after * SECOND
        if self._sampled_at < limit:
            return Freshness(self._as_of, lag, "Kafka is not answering")
        return Freshness(self._as_of, lag, "the workers are behind" if self._as_of < limit else None)
