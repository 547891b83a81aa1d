"""Keep a live view level with the workers, by following their changelog."""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from history.database import Database
from history.erasure.records import newest_heads, stored_erasures
from history.read.streams import resident_heads
from lifecycles.engine.head import Head, decode_head
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from schemas.errors import Unavailable
from schemas.keys import lifecycle_name
from schemas.times import SECOND
from schemas.topics import CHECKPOINT_MARK, IN_HISTORY, Topics, changelog_key

_SAMPLE_SECONDS = 0.5
_WAIT_SECONDS = 60.0
_RETRY_SECONDS = 1

Offsets = Mapping[tuple[str, int], int]


class _Sample(NamedTuple):
    """The ends of the source topics at one time."""

    time: int
    # Workers had read all that came before this. What they forwarded to other partitions is within `ends`, and
    # what they folded for other partitions is within `changelog_ends`.
    read_up_to: int
    ends: Offsets
    changelog_ends: Mapping[TopicPartition, int]


class ChangelogFollower:
    def __init__(self, kafka: Mapping[str, Any], topics: Topics, view: LiveView, stale_after: float) -> None:
        self._view = view
        self._stale_after = stale_after
        self._changelog = [TopicPartition(topics.changelog, number) for number in range(topics.partitions)]
        self._sources = [TopicPartition(name, number) for name in topics.sources for number in range(topics.partitions)]
        options = {**kafka, "enable_auto_commit": False, "auto_offset_reset": "earliest"}
        self._reader = AIOKafkaConsumer(**options)
        # Its own connection, since a request waits behind a fetch. It never joins the group that it names.
        self._gauge = AIOKafkaConsumer(**options, group_id=topics.group, isolation_level="read_committed")
        self._folded: dict[tuple[str, int], int] = {}
        self._progress = asyncio.Condition()
        self._read: dict[TopicPartition, int] = {}
        self._committed: tuple[Offsets, Mapping[TopicPartition, int]] | None = None
        self._samples: deque[_Sample] = deque(maxlen=3600)
        self._ends: Offsets = {}
        self._as_of = self._read_up_to = self._sampled_at = self._lag = 0

    async def start(self, database: Database) -> None:
        """Catch up. History is written before the changelog, so it holds all that is before these offsets."""
        self._database = database
        try:
            await self._reader.start()
            await self._gauge.start()
            self._folded = await self._gauge.beginning_offsets(self._sources)
            await self._note_committed()
            self._read = await self._reader.end_offsets(self._changelog)
            erasures = await asyncio.to_thread(stored_erasures, database)
            self._view.erased = {mark: erasure.version for mark, erasure in erasures.items()}
            self._view.apply(await asyncio.to_thread(resident_heads, database))
            await self._sample()
            self._as_of = self._read_up_to = await self._oldest_unfolded()
            self._reader.assign(self._changelog)
            for tp, end in self._read.items():
                self._reader.seek(tp, end)
        except KafkaError as error:
            raise Unavailable(f"Kafka failed while the API was starting: {error!r}") from error
        self._view.freshness = self._freshness

    async def _oldest_unfolded(self) -> int:
        """When the first record that the view lacks arrived. It is up to date until then."""
        oldest = self._sampled_at
        for tp in [tp for tp in self._sources if self._folded[tp] < self._ends[tp]]:
            self._reader.assign([tp])
            self._reader.seek(tp, self._folded[tp])
            for record in (await self._reader.getmany(timeout_ms=1000, max_records=1)).get(tp, ()):
                oldest = min(oldest, record.timestamp * 10**6)
        return oldest

    async def _note_committed(self) -> None:
        """Checkpoints from just before the start were never read. Committed offsets stand in for them."""
        offsets = {tp: await self._gauge.committed(tp) or 0 for tp in self._sources}
        self._committed = offsets, await self._gauge.end_offsets(self._changelog)

    async def stop(self) -> None:
        await self._reader.stop()
        await self._gauge.stop()

    async def _from_history(self, streams: Collection[str]) -> dict[str, Head]:
        """Waits out an outage. Meanwhile the view goes stale, which is the report."""
        while True:
            try:
                return await asyncio.to_thread(newest_heads, self._database, streams)
            except Unavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _apply(self, tp: TopicPartition, records: Sequence[Any]) -> None:
        """Checkpoints count last, since they vouch for every head before them."""
        checkpoints, left_out = dict[tuple[str, int], int](), set[str]()
        for record in records:
            key = changelog_key(record.key)
            if key.startswith(CHECKPOINT_MARK):
                source = (key.removeprefix(CHECKPOINT_MARK), tp.partition)
                checkpoints[source] = max(checkpoints.get(source, 0), int(record.value))
            elif head := decode_head(record.value or b""):
                self._view.apply({key: head})
            # The second is a tombstone without the last head before it, which compaction took while Kafka was away.
            elif record.value == IN_HISTORY or key in self._view.heads:
                left_out.add(key)
        if left_out := {key for key in left_out if lifecycle_name(key) in self._view.catalog.lifecycles}:
            self._view.apply(await self._from_history(left_out))
        for source, offset in checkpoints.items():
            self._folded[source] = max(self._folded.get(source, 0), offset)
        self._read[tp] = records[-1].offset + 1

    async def follow(self) -> None:
        while True:
            try:
                fetched = await self._reader.getmany(timeout_ms=1000, max_records=2000)
            except KafkaError as error:  # The consumer waits out whatever can pass.
                raise Unavailable(f"Kafka refused the API its changelog: {error!r}") from error
            for tp, records in fetched.items():
                await self._apply(tp, records)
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

    async def until_visible(self, offsets: Offsets) -> None:
        try:
            async with asyncio.timeout(_WAIT_SECONDS), self._progress:
                await self._progress.wait_for(lambda: self._reached(offsets))
        except TimeoutError:
            raise Unavailable(
                f"the events are safe in Kafka, but no worker folded them in {_WAIT_SECONDS:.0f} s; check the workers"
            ) from None

    def _reached(self, offsets: Offsets) -> bool:
        return all(self._folded.get(source, 0) >= end for source, end in offsets.items())

    def _has_read(self, changelog_ends: Mapping[TopicPartition, int]) -> bool:
        return all(self._read[tp] >= end for tp, end in changelog_ends.items())

    async def _sample(self) -> None:
        if len(self._samples) > 1 and not self._committed:
            await self._note_committed()
        asked, read_up_to = time.time_ns(), self._read_up_to
        ends = await self._gauge.end_offsets([*self._sources, *self._changelog])
        changelog_ends = {tp: ends.pop(tp) for tp in self._changelog}
        self._ends = ends
        self._sampled_at = asked
        self._samples.append(_Sample(asked, read_up_to, ends, changelog_ends))
        self._advance()

    def _advance(self) -> None:
        # Committed offsets count once the changelog is read as far as it went when they were noted.
        if self._committed and self._has_read(self._committed[1]):
            for source, offset in self._committed[0].items():
                self._folded[source] = max(self._folded[source], offset)
            self._committed = None
        while (
            self._samples and self._reached(self._samples[0].ends) and self._has_read(self._samples[0].changelog_ends)
        ):
            sample = self._samples.popleft()
            self._as_of, self._read_up_to = max(self._as_of, sample.read_up_to), sample.time
        self._lag = sum(max(0, end - self._folded.get(source, 0)) for source, end in self._ends.items())

    def _freshness(self) -> Freshness:
        lag, limit = self._lag, time.time_ns() - self._stale_after * SECOND
        if self._sampled_at < limit:
            return Freshness(self._as_of, lag, "Kafka is not answering")
        return Freshness(self._as_of, lag, "the workers are behind" if self._as_of < limit else None)
