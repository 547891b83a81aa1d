"""Join the parts into one of the three ways to run."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from history.database import Database
from history.outages import record_outage, stored_outages
from history.schema.migrate import fit_views
from ingest.http.intake import intake_routes
from ingest.http.schema_registry_routes import closed_registry, registry_app
from ingest.publisher import Sink
from lifecycles.catalog import Catalog, Domain
from lifecycles.findings.config import read_findings, within
from phaseline.operations.private_routes import private_routes
from phaseline.operations.redrive import Redriver
from phaseline.process.supervisor import Supervisor
from phaseline.runtime.backends import Backend, Role, start_embedded, start_on_kafka
from phaseline.runtime.data_folder import forget_last_served, keep_stamping, last_served
from phaseline.runtime.renewable import RenewableApp
from phaseline.runtime.services import lock_folder
from phaseline.settings.connections import user_registry
from phaseline.settings.model import LOCAL, Settings
from processors.declarations.changes import differing
from processors.declarations.following import InForce
from query_api.app import allow_origins, bare_app, query_app, with_service_probes
from query_api.metrics.endpoint import serve_metrics
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable, WrongCall
from schemas.events import Event
from schemas.topics import Topics

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0


@dataclass
class _UntilFolded:
    """A commit only stores the events that are very late. Whoever waits to see them waits for their refold too."""

    sink: Sink
    view: LiveView

    async def send(self, events: list[Event], wait: bool) -> None:
        await self.sink.send(events, wait)
        if wait:
            await self.view.refolds.until_folded({event.stream for event in events})


def _query_app(
    settings: Settings, reader: Reader, sink: Sink, stopping: asyncio.Event, of_fold: CollectorRegistry
) -> FastAPI:
    catalog, database, metrics = reader.view.catalog, reader.database, CollectorRegistry()
    metrics.register(of_fold)
    app = query_app(reader, read_findings(catalog, within(catalog, settings.findings)), stopping, metrics)
    allow_origins(app, settings.cors_origins)
    app.include_router(intake_routes(sink, catalog.schemas, catalog.declarations.values()))
    topics = Topics(settings.topic_prefix, settings.partitions)
    registry = user_registry(settings, topics)
    app.include_router(private_routes(reader, Redriver(database, sink, registry), stopping))
    app.mount("/registry", closed_registry() if registry else registry_app(topics))
    return app


async def _build(
    settings: Settings, role: Role, backend: Backend, catalog: Catalog, parts: Supervisor, stopping: asyncio.Event
) -> FastAPI:
    database, health = backend.database.with_catalog(catalog), backend.health
    if role == "worker":
        serve_metrics(app := bare_app(catalog), backend.metrics)
        return with_service_probes(app, health.not_live, health.not_ready)
    await asyncio.to_thread(fit_views, database)
    view, sink = await backend.open_view(parts, database)
    view.outages = await asyncio.to_thread(stored_outages, database)
    await view.refolds.count(database)
    parts.spawn(view.refolds.keep_counting(database))
    app = _query_app(settings, Reader(view, database), _UntilFolded(sink, view), stopping, backend.metrics)
    # The API goes on answering through an outage, and says that it is stale.
    return with_service_probes(app, health.not_live) if role == "up" and settings.kafka else with_service_probes(app)


async def _renew_on_change(app: RenewableApp, in_force: InForce, served: Catalog, build: Callable[..., Any]) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(Unavailable):
            if (catalog := (await asyncio.to_thread(in_force.refresh))[1]) is not served:
                await app.renew(partial(build, catalog))
                served = catalog
                gc.unfreeze()  # or the former app would stay in memory for good
                gc.collect()
                gc.freeze()


async def start(
    supervisor: Supervisor, settings: Settings, role: Role, more: Sequence[Domain] = ()
) -> tuple[RenewableApp, Database]:
    """Start everything behind the HTTP port, for the shipped domains and `more`. Returns once it has caught up."""
    if settings.publish_transitions and not settings.kafka and role != "client":
        raise WrongCall("`publish_transitions` needs --kafka; without Kafka, read /api/v1/changes")
    lock_folder(supervisor, settings)
    if role == "client":  # Only a server deletes.
        settings = settings.model_copy(update={"retention": None})
    backend = await (start_on_kafka if settings.kafka else start_embedded)(supervisor, settings, role, more)
    database, in_force = backend.database, backend.in_force
    if role in ("up", "client") and settings.kafka in (None, LOCAL):
        if stopped := last_served(settings.data_folder):
            await asyncio.to_thread(record_outage, database, stopped, time.time_ns())
        if role == "up":
            supervisor.spawn(keep_stamping(settings.data_folder))
    elif role == "up" and not database.is_shared:  # Kafka takes heartbeats while we are down.
        forget_last_served(settings.data_folder)
    app, build = RenewableApp(supervisor), partial(_build, settings, role, backend)
    stored, catalog = in_force.known if in_force else (None, database.catalog)
    await app.renew(partial(build, catalog))
    if role == "api" and stored and settings.lists_lifecycles and (names := differing(stored, settings.lifecycles)):
        _log.warning("the workers' declarations differ from this config in %s, and are served", ", ".join(names))
    if in_force and database.is_shared and role != "worker":
        supervisor.spawn(_renew_on_change(app, in_force, catalog, build))
    return app, database
