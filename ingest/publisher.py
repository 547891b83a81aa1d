"""Where intake sends its events."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError, MessageSizeTooLargeError

from ingest.schema_registry import UserRegistry
from schemas.errors import KAFKA_IS_AWAY, Unavailable
from schemas.events import Event
from schemas.topics import Topics
from schemas.versions import NEWEST
from schemas.wire import framing

_SEND_SECONDS = 30
Offsets = Mapping[tuple[str, int], int]


class Sink(Protocol):
    async def send(self, events: list[Event], wait: bool) -> None:
        """Store the events. Returns once they are durable, or with `wait` visible. Raises Unavailable."""


def _failure(error: KafkaError | TimeoutError) -> str:
    if isinstance(error, TimeoutError | KafkaTimeoutError):
        cause = f"no acknowledgement in {_SEND_SECONDS} s, as when a partition lacks a leader or replicas"
        return f"{KAFKA_IS_AWAY} ({cause}); send them again"
    if error.retriable:
        return f"{KAFKA_IS_AWAY} ({error!r}); send them again"
    if isinstance(error, MessageSizeTooLargeError):
        return "Kafka refused the events as too large; raise `max.message.bytes` of their topic to 2 MiB"
    return f"Kafka refused the events ({error!r}); mend that, and send them again"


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
        sends: list[asyncio.Future[Any]] = []
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                for event in events:
                    sends.append(
                        await self.producer.send(
                            topics.source(event.record.topic),
                            framing.encode(event.to_send(), ids[event.record.topic]),
                            key=event.stream.encode(),
                            partition=topics.partition(event.stream),
                            headers=headers,
                        )
                    )
                written = await asyncio.gather(*sends)
        except (KafkaError, TimeoutError) as error:
            raise Unavailable(_failure(error)) from error
        finally:
            for send in sends:  # asyncio logs a traceback for each failure that nobody has looked at
                if not (send.cancel() or send.cancelled()):
                    send.exception()
        if wait and self._until_visible:
            await self._until_visible({(each.topic, each.partition): each.offset + 1 for each in written})
