"""Join the parts into one of the three ways to run."""

import asyncio
import time
from contextlib import closing
from typing import Any, Literal

from fastapi import FastAPI

from history.database import Database
from history.migrate import migrate
from ingest.http_intake import intake_routes
from ingest.publisher import KafkaPublisher, Sink
from phaseline.data_folder import keep_stamping, last_served, locked_data_folder
from phaseline.kafka_setup import durable_producer, ensure_topics, stop_in_time
from phaseline.private_routes import private_routes
from phaseline.schema_setup import open_decoder, serve_schemas
from phaseline.settings import LOCAL, Settings
from phaseline.supervisor import Supervisor
from processors.commit import Committer
from processors.embedded import EmbeddedDriver
from processors.health import Health
from query_api.app import bare_app, query_app, with_service_probes
from query_api.follower import ChangelogFollower
from query_api.live_view import LiveView
from query_api.reader import Reader
from schemas.errors import Unavailable
from schemas.topics import Topics

Role = Literal["up", "worker", "api", "client"]


async def _open_history(parts: Supervisor, settings: Settings) -> Database:
    if settings.clickhouse:
        database = Database.remote(settings.clickhouse)
    else:
        database = Database.embedded(settings.data_folder / "clickhouse")
    parts.enter_context(closing(database))
    try:
        await asyncio.to_thread(migrate, database)
    except Unavailable as error:
        raise Unavailable(f"{error}; check {'--clickhouse' if settings.clickhouse else '--data-dir'}") from error
    return database


async def _find_brokers(parts: Supervisor, settings: Settings) -> list[str]:
    if settings.kafka != LOCAL:
        return str(settings.kafka).split(",")
    from phaseline.broker.jars import kafka_classpath
    from phaseline.broker.local import local_broker

    classpath = await asyncio.to_thread(kafka_classpath, settings.cache_dir, settings.maven_repository)
    broker = await parts.enter_async_context(
        local_broker(settings.data_folder / "kafka", settings.kafka_port, classpath)
    )
    parts.spawn(broker.watch())
    return [broker.address]


def _run_committer(parts: Supervisor, committer: Committer[Any]) -> "asyncio.Task[None]":
    running = parts.spawn(committer.run())
    parts.push_async_callback(stop_in_time, lambda: committer.finish(running))
    return running


async def _start_embedded(parts: Supervisor, settings: Settings, view: LiveView) -> tuple[Database, Sink]:
    database = await _open_history(parts, settings)
    driver = EmbeddedDriver(database, settings.evict_after, view.apply)
    await driver.start()
    _run_committer(parts, driver.committer)
    return database, driver


async def _start_on_kafka(
    parts: Supervisor, settings: Settings, view: LiveView, role: Role, health: Health
) -> tuple[Database, Sink]:
    brokers = await _find_brokers(parts, settings)
    topics = await ensure_topics(brokers, Topics(settings.topic_prefix, settings.partitions))
    database = await _open_history(parts, settings)
    producer = durable_producer(brokers)
    parts.push_async_callback(stop_in_time, producer.stop)
    await producer.start()
    if role != "api":
        from processors.faust_worker import FaustWorker  # Faust takes a second to import

        decoder = await open_decoder(parts, settings, topics, health)
        worker = FaustWorker(brokers, topics, producer, database, settings.evict_after, health, decoder)
        committing = _run_committer(parts, worker.committer)
        parts.push_async_callback(stop_in_time, lambda: worker.stop(committing=not committing.done()))
        parts.spawn(worker.run())
        await worker.ready.wait()
        health.progressed()
        parts.spawn(worker.check_progress())
    follower = ChangelogFollower(brokers, topics, view, settings.stale_after)
    parts.push_async_callback(stop_in_time, follower.stop)
    if role != "worker":
        await follower.start(database)
        parts.spawn(follower.follow())
        parts.spawn(follower.measure())
    return database, KafkaPublisher(producer, topics, follower.until_visible)


async def start(parts: Supervisor, settings: Settings, role: Role) -> FastAPI:
    """Start everything behind the HTTP port. Returns once it has caught up with history."""
    if not settings.clickhouse or settings.kafka == LOCAL:
        parts.enter_context(locked_data_folder(settings.data_folder))
    view, health = LiveView(), Health(settings.stall_after)
    if settings.kafka:
        database, sink = await _start_on_kafka(parts, settings, view, role, health)
    else:
        database, sink = await _start_embedded(parts, settings, view)
    if role == "up" and settings.kafka in (None, LOCAL):
        if stopped := last_served(settings.data_folder):
            view.outage = (stopped, time.time_ns())
        parts.spawn(keep_stamping(settings.data_folder))
    if role == "worker":
        return with_service_probes(bare_app(), health.not_live, health.not_ready)
    reader = Reader(view, database)
    app = query_app(reader, settings.policies, settings.findings)
    app.include_router(intake_routes(sink))
    app.include_router(private_routes(reader))
    serve_schemas(app, settings)
    # The API goes on answering through an outage, and says that it is stale.
    return with_service_probes(app, health.not_live) if role == "up" and settings.kafka else with_service_probes(app)
