"""Write the Table's changelog, and whatever else a commit sends.

Faust's own way costs about 160 microseconds a key and ignores failures.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError

from lifecycles.engine.head import Head, encode_head
from processors.health import Health
from schemas.errors import UserError
from schemas.topics import CHECKPOINT_MARK, IN_HISTORY, Topics

MAX_HEAD_BYTES = 960 << 10  # within the limit that Kafka has by default
_RETRY_SECONDS = 1
_SLOW_SECONDS = 5

Headers = list[tuple[str, bytes]]
Outgoing = tuple[int, str, bytes | None] | tuple[int, str, bytes | None, Headers]  # partition, key, value
Shrink = Callable[[Outgoing], Outgoing]


async def _send_in_order(producer: AIOKafkaProducer, topic: str, left: list[Outgoing], shrink: Shrink | None) -> None:
    """Send one partition's records, and take each out of `left` once Kafka has acknowledged it."""
    most = len(left)
    while left:
        batch = producer.create_batch()
        for _, key, value, *rest in left[:most]:
            if batch.append(key=key.encode(), value=value, timestamp=None, headers=rest[0] if rest else []) is None:
                break
        batch.close()  # or the intake, which shares the producer, could add to it
        count = batch.record_count()
        try:
            await (await producer.send_batch(batch, topic, partition=left[0][0]))
        except MessageSizeTooLargeError:
            if count > 1:
                most = count // 2
            elif shrink and (smaller := shrink(left[0])) != left[0]:
                left[0] = smaller
            else:
                raise UserError(
                    f"Kafka refused a record of {len(left[0][2] or b''):,} bytes;"
                    f" raise `max.message.bytes` of {topic} to 2 MiB"
                ) from None
        else:
            del left[:count]


def _by_partition(records: Iterable[Outgoing]) -> Sequence[list[Outgoing]]:
    partitions = defaultdict(list)
    for record in records:
        partitions[record[0]].append(record)
    return list(partitions.values())


async def send_all(producer: AIOKafkaProducer, topic: str, records: Iterable[Outgoing]) -> None:
    """Returns once the broker has acknowledged every record, and raises otherwise."""
    await asyncio.gather(*(_send_in_order(producer, topic, each, None) for each in _by_partition(records)))


class PatientWriter:
    """Waits out an outage, and tells `health` meanwhile. A record that is sent twice does no harm."""

    def __init__(self, producer: AIOKafkaProducer, health: Health) -> None:
        self._producer, self._health = producer, health

    async def _keep_trying(self, topic: str, left: list[Outgoing], shrink: Shrink | None, causes: list[str]) -> None:
        while left:
            try:
                await _send_in_order(self._producer, topic, left, shrink)
            except KafkaError as error:
                if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                    raise UserError(f"Kafka refused a write to {topic}: {error!r}") from error
                causes[:] = [type(error).__name__]
                await asyncio.sleep(_RETRY_SECONDS)

    async def send(self, topic: str, records: Iterable[Outgoing], shrink: Shrink | None = None) -> None:
        """Returns once Kafka has every record. `shrink` gives what to send in place of one that is too large."""
        if not (partitions := _by_partition(records)):
            return
        what, causes = f"Kafka's topic {topic}", ["no answer yet"]
        sending = [asyncio.create_task(self._keep_trying(topic, each, shrink, causes)) for each in partitions]
        try:
            while True:
                done, pending = await asyncio.wait(sending, timeout=_SLOW_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
                await asyncio.gather(*done)
                if not pending:
                    self._health.no_longer_waits_for(what)
                    return
                stuck = min(each[0][0] for each in partitions if each)
                self._health.waits_for(what, f"partition {stuck} has not taken a write ({causes[0]})")
        finally:
            for task in sending:
                task.cancel()


def as_reference(record: Outgoing) -> Outgoing:
    """What to send in place of a head's record, where the topic's own limit is lower than usual."""
    return record[0], record[1], record[2] and IN_HISTORY


def head_records(topics: Topics, heads: Mapping[str, Head]) -> Iterable[Outgoing]:
    for stream, head in heads.items():
        partition, encoded = topics.partition(stream), encode_head(head)
        yield partition, stream, encoded if len(encoded) <= MAX_HEAD_BYTES else IN_HISTORY
        if head.evicted:
            # Readers act on the head above, which has a version. The tombstone is for compaction.
            yield partition, stream, None


def checkpoint_record(topic: str, partition: int, next_offset: int) -> Outgoing:
    return partition, CHECKPOINT_MARK + topic, str(next_offset).encode()
