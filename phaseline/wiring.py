"""Join the parts into one of the three ways to run."""

import asyncio
import time
from typing import Any, Literal

from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from history.database import Database
from ingest.http.intake import intake_routes
from ingest.http.schema_registry_routes import closed_registry, registry_app
from ingest.publisher import KafkaPublisher, Sink
from phaseline.attaching import bind_topics, watch_binding
from phaseline.data_folder import keep_stamping, last_served
from phaseline.kafka_setup import durable_producer, ensure_topics, ensure_transitions_topic, stop_in_time
from phaseline.opening import find_brokers, lock_folder, open_history
from phaseline.private_routes import private_routes
from phaseline.redriving import Redriver
from phaseline.schema_setup import user_registry
from phaseline.settings import LOCAL, Settings, WrongCall
from phaseline.supervisor import Supervisor
from processors.commit import Committer
from processors.embedded_driver import EmbeddedDriver
from processors.health import Health
from processors.kafka.decoding import Decoder
from processors.kafka.transitions_topic import TransitionTopic
from processors.maintenance.scheduler import Scheduler
from query_api.app import allow_origins, bare_app, query_app, with_service_probes
from query_api.metrics.endpoint import serve_metrics
from query_api.state.follower import ChangelogFollower
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.connections import Brokers
from schemas.topics import Topics
from schemas.versions import TRANSITIONS

Role = Literal["up", "worker", "api", "client"]


def _run_committer(parts: Supervisor, committer: Committer[Any], metrics: CollectorRegistry) -> "asyncio.Task[None]":
    metrics.register(committer.metrics.registry)
    running = parts.spawn(committer.run())
    parts.push_async_callback(stop_in_time, lambda: committer.finish(running))
    return running


async def _start_embedded(
    parts: Supervisor, settings: Settings, view: LiveView, metrics: CollectorRegistry
) -> tuple[Database, Sink]:
    database = await open_history(parts, settings)
    driver = EmbeddedDriver(database, settings.evict_after, view.apply)
    await driver.start()
    _run_committer(parts, driver.committer, metrics)
    parts.spawn(Scheduler(database, driver.committer, settings.retention).run())
    return database, driver


async def _transition_topic(settings: Settings, brokers: Brokers, topics: Topics) -> TransitionTopic:
    registry = user_registry(settings, topics)
    schema_id = await registry.id_of(TRANSITIONS) if registry else TRANSITIONS.id
    return TransitionTopic(await ensure_transitions_topic(brokers, topics), schema_id)


async def _start_on_kafka(
    parts: Supervisor, settings: Settings, view: LiveView, role: Role, health: Health, metrics: CollectorRegistry
) -> tuple[Database, Sink]:
    brokers = await find_brokers(parts, settings)
    topics = await ensure_topics(brokers, Topics(settings.topic_prefix, settings.partitions))
    database = await open_history(parts, settings)
    binding = await bind_topics(brokers, topics, database)
    if database.is_shared:
        parts.spawn(watch_binding(database, topics, binding))
    producer = durable_producer(brokers)
    parts.push_async_callback(stop_in_time, producer.stop)
    await producer.start()
    if role != "api":
        from processors.kafka.driver import FaustWorker  # Faust takes a second to import

        decoder = Decoder(topics, health, user_registry(settings, topics))
        transitions = await _transition_topic(settings, brokers, topics) if settings.publish_transitions else None
        worker = FaustWorker(brokers, topics, producer, database, settings.evict_after, health, decoder, transitions)
        committing = _run_committer(parts, worker.committer, metrics)
        parts.push_async_callback(stop_in_time, lambda: worker.stop(committing=not committing.done()))
        parts.spawn(worker.run())
        await worker.ready.wait()
        health.progressed()
        parts.spawn(worker.check_progress())
        parts.spawn(Scheduler(database, worker.committer, settings.retention).run())
    follower = ChangelogFollower(brokers, topics, view, settings.stale_after)
    parts.push_async_callback(stop_in_time, follower.stop)
    if role != "worker":
        await follower.start(database)
        parts.spawn(follower.follow())
        parts.spawn(follower.measure())
    return database, KafkaPublisher(producer, topics, follower.until_visible, user_registry(settings, topics))


def _when_stopping() -> asyncio.Event:
    """The supervisor ends the task that started the parts before it stops any. HTTP then waits for open requests."""
    stopping, starter = asyncio.Event(), asyncio.current_task()
    assert starter
    starter.add_done_callback(lambda _: stopping.set())
    return stopping


async def start(parts: Supervisor, settings: Settings, role: Role) -> tuple[FastAPI, Database]:
    """Start everything behind the HTTP port. Returns once it has caught up with history."""
    if settings.publish_transitions and not settings.kafka and role != "client":
        raise WrongCall("`publish_transitions` needs --kafka; without Kafka, read /api/v1/changes")
    lock_folder(parts, settings)
    if role == "client":  # Only a server deletes.
        settings = settings.model_copy(update={"retention": None})
    view, health, metrics = LiveView(), Health(settings.stall_after), CollectorRegistry()
    if settings.kafka:
        database, sink = await _start_on_kafka(parts, settings, view, role, health, metrics)
    else:
        database, sink = await _start_embedded(parts, settings, view, metrics)
    if role in ("up", "client") and settings.kafka in (None, LOCAL):
        if stopped := last_served(settings.data_folder):
            view.outage = (stopped, time.time_ns())
        if role == "up":
            parts.spawn(keep_stamping(settings.data_folder))
    if role == "worker":
        serve_metrics(app := bare_app(), metrics)
        return with_service_probes(app, health.not_live, health.not_ready), database
    reader = Reader(view, database)
    app = query_app(reader, settings.policies, settings.findings, _when_stopping(), metrics)
    allow_origins(app, settings.cors_origins)
    app.include_router(intake_routes(sink))
    topics = Topics(settings.topic_prefix, settings.partitions)
    registry = user_registry(settings, topics)
    app.include_router(private_routes(reader, Redriver(database, sink, registry)))
    app.mount("/registry", closed_registry() if registry else registry_app(topics))
    # The API goes on answering through an outage, and says that it is stale.
    if role == "up" and settings.kafka:
        return with_service_probes(app, health.not_live), database
    return with_service_probes(app), database
