"""Write the Table's changelog, and whatever else a commit sends.

Faust's own way costs about 160 microseconds a key and ignores failures.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping

from aiokafka import AIOKafkaProducer

from lifecycles.engine.head import Head, encode_head
from schemas.topics import CHECKPOINT_MARK, Topics

Headers = list[tuple[str, bytes]]
Outgoing = tuple[int, str, bytes | None] | tuple[int, str, bytes | None, Headers]  # partition, key, value


async def send_all(producer: AIOKafkaProducer, topic: str, records: Iterable[Outgoing]) -> None:
    """Returns once the broker has acknowledged every record, and raises otherwise."""
    batches = defaultdict(lambda: [producer.create_batch()])  # type: ignore[var-annotated]
    for partition, key, value, *rest in records:
        filling, headers = batches[partition], rest[0] if rest else []
        while filling[-1].append(key=key.encode(), value=value, timestamp=None, headers=headers) is None:
            filling.append(producer.create_batch())

    async def send(partition: int) -> None:
        for batch in batches[partition]:
            await (await producer.send_batch(batch, topic, partition=partition))

    await asyncio.gather(*map(send, batches))


def head_records(topics: Topics, heads: Mapping[str, Head]) -> Iterable[Outgoing]:
    for stream, head in heads.items():
        partition = topics.partition(stream)
        yield partition, stream, encode_head(head)
        if head.evicted:
            # Readers act on the head above, which has a version. The tombstone is for compaction.
            yield partition, stream, None


def checkpoint_record(topic: str, partition: int, next_offset: int) -> Outgoing:
    return partition, CHECKPOINT_MARK + topic, str(next_offset).encode()
