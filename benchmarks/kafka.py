"""Fill, rewind, watch and delete the benchmarks' topics."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import islice

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.figures import Failed, progress
from benchmarks.messages import PARTITIONS, Messages
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import connected_admin, durable_producer, ensure_topics
from schemas.topics import Topics

_PER_SEND = 50_000
_PATIENCE_SECONDS = 90

Outgoing = tuple[str, int, str | None, bytes]  # a message that may have no key


def without_keys(messages: Iterable[Outgoing]) -> Iterator[Outgoing]:
    """Dealt to the partitions in turn."""
    return ((topic, number % PARTITIONS, None, value) for number, (topic, _, _, value) in enumerate(messages))


async def _send_in_order(producer: AIOKafkaProducer, topic: str, partition: int, messages: list[Outgoing]) -> None:
    batch = producer.create_batch()
    for _, _, key, value in messages:
        while batch.append(key=key and key.encode(), value=value, timestamp=None) is None:
            await (await producer.send_batch(batch, topic, partition=partition))
            batch = producer.create_batch()
    await (await producer.send_batch(batch, topic, partition=partition))


async def send(producer: AIOKafkaProducer, topics: Topics, messages: Iterable[Outgoing]) -> int:
    sent, remaining = 0, iter(messages)
    while chunk := list(islice(remaining, _PER_SEND)):
        places: dict[tuple[str, int], list[Outgoing]] = defaultdict(list)
        for message in chunk:
            places[topics.source(message[0]), message[1]].append(message)
        await asyncio.gather(*(_send_in_order(producer, *place, each) for place, each in places.items()))
        sent += len(chunk)
    return sent


def _partitions(topics: Topics) -> list[TopicPartition]:
    return [TopicPartition(name, number) for name in topics.sources for number in range(topics.partitions)]


async def _until(condition: Callable[[], Awaitable[bool]], what: str) -> None:
    for _ in range(_PATIENCE_SECONDS * 5):
        if await condition():
            return
        await asyncio.sleep(0.2)
    raise Failed(f"waited in vain for {what}")


class Kafka:
    def __init__(self, address: str) -> None:
        self.address = address

    def producer(self) -> AIOKafkaProducer:
        return durable_producer(Brokers.plaintext(self.address))

    def _outsider(self, group: str) -> AIOKafkaConsumer:
        """Reads and writes the group's offsets without joining it."""
        return AIOKafkaConsumer(bootstrap_servers=self.address, group_id=group, enable_auto_commit=False)

    async def delete_topics(self, mark: str) -> None:
        """Those with `mark` in their names."""
        async with connected_admin(Brokers.plaintext(self.address)) as admin:

            async def marked() -> list[str]:
                return [name for name in await admin.list_topics() if mark in name]

            async def are_gone() -> bool:
                return not await marked()

            if names := await marked():
                await admin.delete_topics(names)
                await _until(are_gone, f"{mark} to be deleted")

    async def topics(self, prefix: str) -> Topics:
        return await ensure_topics(Brokers.plaintext(self.address), Topics(prefix, PARTITIONS))

    async def filled(self, prefix: str, messages: Messages, keyless: bool = False) -> Topics:
        """Topics that hold exactly these messages. They are left alone if they do already."""
        topics = await self.topics(prefix)
        async with self._outsider(topics.group) as consumer:
            starts = await consumer.beginning_offsets(_partitions(topics))
            ends = await consumer.end_offsets(_partitions(topics))
        if any(starts.values()) or sum(ends.values()) != messages.count:
            progress(f"filling {prefix}")
            if any(ends.values()):
                await self.delete_topics(f"{prefix}.")
                await self.topics(prefix)
            async with self.producer() as producer:
                await send(producer, topics, without_keys(messages) if keyless else messages)
        return topics

    async def held(self, topics: Topics) -> int:
        """How many messages the source topics have taken."""
        async with self._outsider(topics.group) as consumer:
            return int(sum((await consumer.end_offsets(_partitions(topics))).values()))

    async def rewind(self, topics: Topics) -> None:
        """Leave no trace of Phaseline's last run: no offsets and no changelog."""
        async with self._outsider(topics.group) as consumer, connected_admin(Brokers.plaintext(self.address)) as admin:

            async def is_empty() -> bool:
                [described] = await admin.describe_consumer_groups([topics.group])
                return not described.groups[0][5]

            if any(await asyncio.gather(*map(consumer.committed, _partitions(topics)))):
                await _until(is_empty, "the last run's worker to leave its group")
                consumer.assign(_partitions(topics))
                await consumer.commit(dict.fromkeys(_partitions(topics), 0))
        await self.delete_topics(topics.changelog)
        await self.topics(topics.prefix)

    @asynccontextmanager
    async def gauge(self, topics: Topics, group: str) -> AsyncIterator[Callable[[], Awaitable[int]]]:
        """A function that says how many messages the group has committed, by one request."""
        partitions = _partitions(topics)
        async with self._outsider(group) as consumer:
            await consumer.committed(partitions[0])  # which, unlike the admin client, waits for the coordinator
        async with connected_admin(Brokers.plaintext(self.address)) as admin:
            coordinator = await admin.find_coordinator(group)

            async def committed() -> int:
                offsets = await admin.list_consumer_group_offsets(group, coordinator, partitions)
                return sum(max(0, each.offset) for each in offsets.values())

            yield committed
