"""Where intake sends its events."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from ingest.schema_registry import UserRegistry
from schemas.errors import Unavailable
from schemas.events import Event
from schemas.topics import Topics
from schemas.versions import NEWEST
from schemas.wire import framing

_SEND_SECONDS = 30
Offsets = Mapping[tuple[str, int], int]


class Sink(Protocol):
    async def send(self, events: list[Event], wait: bool) -> None:
        """Store the events. Returns once they are durable, or with `wait` visible. Raises Unavailable."""


class KafkaPublisher:
    def __init__(
        self,
        producer: AIOKafkaProducer,
        topics: Topics,
        until_visible: Callable[[Offsets], Awaitable[None]] | None = None,
        registry: UserRegistry | None = None,
    ) -> None:
        self.producer = producer
        self._topics = topics
        self._until_visible = until_visible
        self._registry = registry

    async def _schema_id(self, topic: str) -> int:
        schema = NEWEST[topic]
        return await self._registry.id_of(schema) if self._registry else schema.id

    async def send(self, events: list[Event], wait: bool) -> None:
        topics = self._topics
        ids = {topic: await self._schema_id(topic) for topic in {event.record.topic for event in events}}
        headers = [] if self._registry else [framing.FIXED_IDS]
        try:
            async with asyncio.timeout(_SEND_SECONDS):  # An idempotent producer retries for ever.
                sends = [
                    await self.producer.send(
                        topics.source(event.record.topic),
                        framing.encode(event.record, ids[event.record.topic]),
                        key=event.stream.encode(),
                        partition=topics.partition(event.stream),
                        headers=headers,
                    )
                    for event in events
                ]
                written = await asyncio.gather(*sends)
        except (KafkaError, TimeoutError) as error:
            raise Unavailable(f"Kafka did not take the events ({error!r}); send them again") from error
        if wait and self._until_visible:
            await self._until_visible({(each.topic, each.partition): each.offset + 1 for each in written})
