"""Run a collector: connect it to Kafka or to a server, and give it its saved position."""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from aiokafka.errors import KafkaError

from ingest.publisher import KafkaPublisher, Sink
from ingest.sources.outbox import Outbox, Refused
from ingest.sources.position import Position
from phaseline.client import DEFAULT_URL, Client, TooLarge
from phaseline.kafka.topics import durable_producer, ensure_topics, stop_in_time
from phaseline.process.logs import start_logging
from phaseline.process.supervisor import Supervisor
from phaseline.settings.connections import brokers_of, user_registry
from phaseline.settings.loading import load_settings
from phaseline.settings.model import LOCAL, Settings
from schemas.errors import Unavailable, UserError, WrongCall
from schemas.events import Event, to_json_object
from schemas.topics import Topics

_REQUEST_SECONDS = 120

Collect = Callable[[Outbox], Coroutine[Any, Any, None]]

ToUrl = Annotated[str | None, typer.Option("--url", help="Publish to this Phaseline.", show_default=DEFAULT_URL)]
ToKafka = Annotated[str | None, typer.Option("--kafka", help="Publish to these brokers instead.")]
PositionDir = Annotated[Path | None, typer.Option(help="Where to save the position.", show_default="per user")]


class _HttpSink:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._has_worked = False

    async def _post(self, topic: str, events: list[Event]) -> list[tuple[Event, str]]:
        """Gives those that the server rejects, as it may if its clock or its version differs from ours."""
        body = msgspec.json.encode([to_json_object(event) for event in events])
        try:
            receipt = await self._client.post_events(topic, body, wait=False, timeout=_REQUEST_SECONDS)
        except TooLarge as error:
            if not (half := len(events) // 2):
                return [(events[0], str(error))]
            return await self._post(topic, events[:half]) + await self._post(topic, events[half:])
        except UserError as error:
            if self._has_worked:  # The address is right, so this is a proxy with nothing behind it just now.
                raise Unavailable(str(error)) from error
            raise
        self._has_worked = True
        return [(events[each["index"]], f"the server says: {each['cause']}") for each in receipt["rejected"]]

    async def send(self, events: list[Event], wait: bool) -> None:
        refused = []
        for topic, group in groupby(events, lambda event: event.record.topic):
            refused += await self._post(topic, list(group))
        if refused:
            raise Refused(refused)


class _KafkaSink:
    """Connects when first used and again after a failure, so that a broker which is down is only an outage."""

    def __init__(self, settings: Settings) -> None:
        self._brokers = brokers_of(settings)
        self._topics = Topics(settings.topic_prefix, settings.partitions)
        self._registry = user_registry(settings, self._topics)
        self._publisher: KafkaPublisher | None = None
        self._turn = asyncio.Lock()

    async def send(self, events: list[Event], wait: bool) -> None:
        async with self._turn:
            try:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    await (self._publisher or await self._connect()).send(events, wait)
            except (Unavailable, KafkaError, TimeoutError) as error:
                await self.close()
                raise Unavailable(str(error) or "Kafka did not answer") from error

    async def _connect(self) -> KafkaPublisher:
        topics = await ensure_topics(self._brokers, self._topics)
        self._publisher = KafkaPublisher(durable_producer(self._brokers), topics, registry=self._registry)
        await self._publisher.producer.start()
        return self._publisher

    async def close(self) -> None:
        publisher, self._publisher = self._publisher, None
        if publisher:
            await stop_in_time(publisher.producer.stop)


def collector_settings(url: str | None, kafka: str | None, topic_prefix: str | None, data_dir: Path | None) -> Settings:
    if url and kafka:
        raise WrongCall("give --url or --kafka, not both")
    settings = load_settings(url=url, kafka=kafka, topic_prefix=topic_prefix, data_dir=data_dir)
    if url:
        settings.kafka = None
    elif settings.kafka == LOCAL:
        settings.kafka = settings.kafka_addresses
    return settings


def _position_file(settings: Settings, identity: Sequence[object]) -> Path:
    destination = (settings.kafka, settings.topic_prefix) if settings.kafka else settings.url or DEFAULT_URL
    digest = hashlib.sha256(repr((list(identity), destination)).encode()).hexdigest()[:16]
    return settings.data_folder / "collectors" / f"{identity[0]}-{digest}.sqlite"


def run_collector(settings: Settings, identity: Sequence[object], collect: Collect) -> None:
    """Run until `collect` returns, or until Ctrl-C or SIGTERM. Exits with 1 if it returns and rejected a record.

    `identity` starts with the source's name. The position belongs to it and to the destination, so that a changed
    scope starts afresh.
    """
    run_collectors(settings, [(identity, collect)])


def run_collectors(settings: Settings, collectors: Sequence[tuple[Sequence[object], Collect]]) -> None:
    """Several at once, each with a position of its own."""
    start_logging(settings.log_format)

    async def main(supervisor: Supervisor) -> int:
        sink: Sink
        if settings.kafka:
            sink = _KafkaSink(settings)
            supervisor.push_async_callback(sink.close)
        else:
            client = Client.of_url(settings.url or DEFAULT_URL, settings.token)
            sink = _HttpSink(await supervisor.enter_async_context(client))
        outboxes, tasks = [], []
        for identity, collect in collectors:
            outboxes.append(
                Outbox(sink, supervisor.enter_context(closing(Position(_position_file(settings, identity)))))
            )
            tasks.append(supervisor.spawn(collect(outboxes[-1])))
        await asyncio.gather(*tasks)
        rejected = sum(outbox.rejected for outbox in outboxes)
        print(f"{sum(outbox.accepted for outbox in outboxes)} accepted, {rejected} rejected")
        return rejected

    if asyncio.run(Supervisor().run(main, catch_signals=True)):
        raise typer.Exit(1)
