"""Start what lies behind the API: history, and either the embedded driver or Kafka's clients and a worker."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from aiokafka import AIOKafkaProducer
from prometheus_client import CollectorRegistry

from history.database import Database
from ingest.publisher import KafkaPublisher, Sink
from lifecycles.catalog import Domain
from phaseline.kafka.binding import bind_topics, watch_binding
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import (
    durable_producer,
    ensure_topics,
    ensure_transitions_topic,
    stop_in_time,
    watch_for_declared,
)
from phaseline.process.supervisor import Supervisor
from phaseline.runtime.services import catalog_of, find_brokers, open_history
from phaseline.settings.connections import user_registry
from phaseline.settings.model import Settings
from processors.commit import Committer
from processors.declarations.following import Follower, InForce
from processors.embedded_driver import EmbeddedDriver
from processors.health import Health
from processors.kafka.decoding import Decoder
from processors.kafka.transitions_topic import TransitionTopic
from processors.maintenance.erasing import Eraser
from processors.maintenance.scheduler import Scheduler
from query_api.state.follower import ChangelogFollower
from query_api.state.live_view import LiveView
from schemas.topics import Topics
from schemas.versions import TRANSITIONS

Role = Literal["up", "worker", "api", "client"]


@dataclass
class Backend:
    database: Database
    health: Health
    # Gives a view that has caught up, by the catalog of the database that it is given, and where intake sends events.
    open_view: Callable[[Supervisor, Database], Awaitable[tuple[LiveView, Sink]]]
    in_force: InForce | None = None
    metrics: CollectorRegistry = field(default_factory=CollectorRegistry)


def _run_committer(supervisor: Supervisor, committer: Committer[Any], backend: Backend) -> "asyncio.Task[None]":
    backend.metrics.register(committer.metrics.registry)
    running = supervisor.spawn(committer.run())
    supervisor.push_async_callback(stop_in_time, lambda: committer.finish(running))
    return running


def _maintain(supervisor: Supervisor, settings: Settings, database: Database, committer: Committer[Any]) -> None:
    supervisor.spawn(Scheduler(database, committer, settings.retention).run())
    supervisor.spawn(Eraser(database, committer).run())


async def start_embedded(supervisor: Supervisor, settings: Settings, role: Role, more: Sequence[Domain]) -> Backend:
    database = await open_history(supervisor, settings, "client" if role == "client" else "server", more)
    view = LiveView(database.catalog)
    driver = EmbeddedDriver(database, settings.evict_after, view.apply)

    async def open_view(*_: object) -> tuple[LiveView, Sink]:
        return view, driver

    backend = Backend(database, Health(settings.stall_after), open_view)
    await driver.start()
    _run_committer(supervisor, driver.committer, backend)
    _maintain(supervisor, settings, database, driver.committer)
    return backend


@dataclass
class _Kafka:
    settings: Settings
    brokers: Brokers
    topics: Topics
    producer: AIOKafkaProducer

    async def open_view(self, parts: Supervisor, database: Database) -> tuple[LiveView, Sink]:
        view, registry = LiveView(database.catalog), user_registry(self.settings, self.topics)
        follower = ChangelogFollower(self.brokers.client_options(), self.topics, view, self.settings.stale_after)
        parts.push_async_callback(stop_in_time, follower.stop)
        await follower.start(database)
        parts.spawn(follower.follow())
        parts.spawn(follower.measure())
        return view, KafkaPublisher(self.producer, self.topics, follower.until_visible, registry)

    async def _transition_topic(self) -> TransitionTopic:
        registry = user_registry(self.settings, self.topics)
        schema_id = await registry.id_of(TRANSITIONS) if registry else TRANSITIONS.id
        return TransitionTopic(await ensure_transitions_topic(self.brokers, self.topics), schema_id)

    async def start_worker(self, supervisor: Supervisor, backend: Backend, in_force: InForce) -> None:
        from processors.kafka.driver import FaustWorker  # Faust takes a second to import

        settings, topics, database, health = self.settings, self.topics, backend.database, backend.health
        decoder = Decoder(topics, health, user_registry(settings, topics), in_force)
        transitions = await self._transition_topic() if settings.publish_transitions else None
        configured = settings.lifecycles if settings.lists_lifecycles else None
        follower = Follower(database, in_force, configured) if database.is_shared else None
        kafka = self.brokers.client_options()
        worker = FaustWorker(
            kafka, topics, self.producer, database, settings.evict_after, health, decoder, transitions, follower
        )
        committing = _run_committer(supervisor, worker.committer, backend)
        supervisor.push_async_callback(stop_in_time, lambda: worker.stop(committing=not committing.done()))
        supervisor.spawn(worker.run())
        await worker.ready.wait()
        health.progressed()
        supervisor.spawn(worker.check_progress())
        if follower:
            supervisor.spawn(worker.follow(follower))
        _maintain(supervisor, settings, database, worker.committer)


async def start_on_kafka(supervisor: Supervisor, settings: Settings, role: Role, more: Sequence[Domain]) -> Backend:
    brokers, wanted = await find_brokers(supervisor, settings), Topics(settings.topic_prefix, settings.partitions)
    topics = await ensure_topics(brokers, wanted, needs_declared=bool(settings.lifecycles))
    if not topics.has_declared:
        supervisor.spawn(watch_for_declared(brokers, topics))
    database = await open_history(supervisor, settings, "server", more)
    in_force = await asyncio.to_thread(InForce, database, partial(catalog_of, settings, more))
    binding = await bind_topics(brokers, topics, database)
    if database.is_shared:
        supervisor.spawn(watch_binding(database, topics, binding))
    kafka = _Kafka(settings, brokers, topics, durable_producer(brokers))
    supervisor.push_async_callback(stop_in_time, kafka.producer.stop)
    await kafka.producer.start()
    backend = Backend(database, Health(settings.stall_after), kafka.open_view, in_force)
    if role != "api":
        await kafka.start_worker(supervisor, backend, in_force)
    return backend
