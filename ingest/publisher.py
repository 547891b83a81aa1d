"""Where intake sends its events."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from schemas import wire
from schemas.errors import Unavailable
from schemas.events import Event
from schemas.topics import Topics

_SEND_SECONDS = 30
Offsets = Mapping[tuple[str, int], int]


class Sink(Protocol):
    async def send(self, events: list[Event], wait: bool) -> None:
        """Returns once the events are durable, and with `wait` once they are visible. Raises Unavailable."""


class KafkaPublisher:
    def __init__(
        self,
        producer: AIOKafkaProducer,
        topics: Topics,
        until_visible: Callable[[Offsets], Awaitable[None]] | None = None,
    ) -> None:
        self.producer = producer
        self._topics = topics
        self._until_visible = until_visible

    async def send(self, events: list[Event], wait: bool) -> None:
        topics = self._topics
        try:
            async with asyncio.timeout(_SEND_SECONDS):  # An idempotent producer retries for ever.
                sends = [
                    await self.producer.send(
                        topics.source(event.record.topic),
                        wire.encode(event.record),
                        key=event.stream.encode(),
                        partition=topics.partition(event.stream),
                    )
                    for event in events
                ]
                written = await asyncio.gather(*sends)
        except (KafkaError, TimeoutError) as error:
            raise Unavailable(f"Kafka did not take the events ({error!r}); send them again") from error
        if wait and self._until_visible:
            await self._until_visible({(each.topic, each.partition): each.offset + 1 for each in written})
