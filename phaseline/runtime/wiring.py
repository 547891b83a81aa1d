"""Join the parts into one of the three ways to run."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from history.database import Database
from history.outages import record_outage, stored_outages
from ingest.http.intake import intake_routes
from ingest.http.schema_registry_routes import closed_registry, registry_app
from ingest.publisher import KafkaPublisher, Sink
from lifecycles.catalog import Catalog, Domain
from lifecycles.findings.config import read_findings
from lifecycles.shipped import shipped_domains
from phaseline.kafka.binding import bind_topics, watch_binding
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import durable_producer, ensure_topics, ensure_transitions_topic, stop_in_time
from phaseline.operations.private_routes import private_routes
from phaseline.operations.redrive import Redriver
from phaseline.process.supervisor import Supervisor
from phaseline.runtime.data_folder import forget_last_served, keep_stamping, last_served
from phaseline.runtime.services import find_brokers, lock_folder, open_history
from phaseline.settings.connections import user_registry
from phaseline.settings.model import LOCAL, Settings
from processors.commit import Committer
from processors.embedded_driver import EmbeddedDriver
from processors.health import Health
from processors.kafka.decoding import Decoder
from processors.kafka.transitions_topic import TransitionTopic
from processors.maintenance.erasing import Eraser
from processors.maintenance.scheduler import Scheduler
from query_api.app import allow_origins, bare_app, query_app, with_service_probes
from query_api.metrics.endpoint import serve_metrics
from query_api.state.follower import ChangelogFollower
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import WrongCall
from schemas.events import Event
from schemas.topics import Topics
from schemas.versions import TRANSITIONS

Role = Literal["up", "worker", "api", "client"]


@dataclass
class _UntilFolded:
    """A commit only stores the events that are very late. Whoever waits to see them waits for their refold too."""

    sink: Sink
    view: LiveView

    async def send(self, events: list[Event], wait: bool) -> None:
        await self.sink.send(events, wait)
        if wait:
            await self.view.refolds.until_folded({event.stream for event in events})


def _run_committer(
    supervisor: Supervisor, committer: Committer[Any], metrics: CollectorRegistry
) -> "asyncio.Task[None]":
    metrics.register(committer.metrics.registry)
    running = supervisor.spawn(committer.run())
    supervisor.push_async_callback(stop_in_time, lambda: committer.finish(running))
    return running


async def _start_embedded(
    supervisor: Supervisor, settings: Settings, view: LiveView, metrics: CollectorRegistry
) -> tuple[Database, Sink]:
    database = await open_history(supervisor, settings, view.catalog)
    driver = EmbeddedDriver(database, settings.evict_after, view.apply)
    await driver.start()
    _run_committer(supervisor, driver.committer, metrics)
    supervisor.spawn(Scheduler(database, driver.committer, settings.retention).run())
    supervisor.spawn(Eraser(database, driver.committer).run())
    return database, driver


async def _transition_topic(settings: Settings, brokers: Brokers, topics: Topics) -> TransitionTopic:
    registry = user_registry(settings, topics)
    schema_id = await registry.id_of(TRANSITIONS) if registry else TRANSITIONS.id
    return TransitionTopic(await ensure_transitions_topic(brokers, topics), schema_id)


async def _start_on_kafka(
    supervisor: Supervisor, settings: Settings, view: LiveView, role: Role, health: Health, metrics: CollectorRegistry
) -> tuple[Database, Sink]:
    brokers = await find_brokers(supervisor, settings)
    topics = await ensure_topics(brokers, Topics(settings.topic_prefix, settings.partitions))
    database = await open_history(supervisor, settings, view.catalog)
    binding = await bind_topics(brokers, topics, database)
    if database.is_shared:
        supervisor.spawn(watch_binding(database, topics, binding))
    producer = durable_producer(brokers)
    supervisor.push_async_callback(stop_in_time, producer.stop)
    await producer.start()
    if role != "api":
        from processors.kafka.driver import FaustWorker  # Faust takes a second to import

        decoder = Decoder(topics, health, user_registry(settings, topics), view.catalog.schemas)
        transitions = await _transition_topic(settings, brokers, topics) if settings.publish_transitions else None
        worker = FaustWorker(
            brokers.client_options(), topics, producer, database, settings.evict_after, health, decoder, transitions
        )
        committing = _run_committer(supervisor, worker.committer, metrics)
        supervisor.push_async_callback(stop_in_time, lambda: worker.stop(committing=not committing.done()))
        supervisor.spawn(worker.run())
        await worker.ready.wait()
        health.progressed()
        supervisor.spawn(worker.check_progress())
        supervisor.spawn(Scheduler(database, worker.committer, settings.retention).run())
        supervisor.spawn(Eraser(database, worker.committer).run())
    follower = ChangelogFollower(brokers.client_options(), topics, view, settings.stale_after)
    supervisor.push_async_callback(stop_in_time, follower.stop)
    if role != "worker":
        await follower.start(database)
        supervisor.spawn(follower.follow())
        supervisor.spawn(follower.measure())
    return database, KafkaPublisher(producer, topics, follower.until_visible, user_registry(settings, topics))


def _when_stopping() -> asyncio.Event:
    """The supervisor ends the task that started the parts before it stops any. HTTP then waits for open requests."""
    stopping, starter = asyncio.Event(), asyncio.current_task()
    assert starter
    starter.add_done_callback(lambda _: stopping.set())
    return stopping


async def start(
    supervisor: Supervisor, settings: Settings, role: Role, more: Sequence[Domain] = ()
) -> tuple[FastAPI, Database]:
    """Start everything behind the HTTP port, for the shipped domains and `more`. Returns once it has caught up."""
    if settings.publish_transitions and not settings.kafka and role != "client":
        raise WrongCall("`publish_transitions` needs --kafka; without Kafka, read /api/v1/changes")
    lock_folder(supervisor, settings)
    if role == "client":  # Only a server deletes.
        settings = settings.model_copy(update={"retention": None})
    catalog = Catalog([*shipped_domains(settings.policies, settings.lifecycles), *more])
    view, health, metrics = LiveView(catalog), Health(settings.stall_after), CollectorRegistry()
    if settings.kafka:
        database, sink = await _start_on_kafka(supervisor, settings, view, role, health, metrics)
    else:
        database, sink = await _start_embedded(supervisor, settings, view, metrics)
    if role in ("up", "client") and settings.kafka in (None, LOCAL):
        if stopped := last_served(settings.data_folder):
            await asyncio.to_thread(record_outage, database, stopped, time.time_ns())
        if role == "up":
            supervisor.spawn(keep_stamping(settings.data_folder))
    elif role == "up" and not database.is_shared:  # Kafka takes heartbeats while we are down.
        forget_last_served(settings.data_folder)
    view.outages = await asyncio.to_thread(stored_outages, database)
    if role == "worker":
        serve_metrics(app := bare_app(catalog), metrics)
        return with_service_probes(app, health.not_live, health.not_ready), database
    await view.refolds.count(database)
    supervisor.spawn(view.refolds.keep_counting(database))
    reader, sink, stopping = Reader(view, database), _UntilFolded(sink, view), _when_stopping()
    app = query_app(reader, read_findings(catalog, settings.findings), stopping, metrics)
    allow_origins(app, settings.cors_origins)
    app.include_router(intake_routes(sink, catalog.schemas, catalog.declarations.values()))
    topics = Topics(settings.topic_prefix, settings.partitions)
    registry = user_registry(settings, topics)
    app.include_router(private_routes(reader, Redriver(database, sink, registry), stopping))
    app.mount("/registry", closed_registry() if registry else registry_app(topics))
    # The API goes on answering through an outage, and says that it is stale.
    if role == "up" and settings.kafka:
        return with_service_probes(app, health.not_live), database
    return with_service_probes(app), database
