"""Open what the settings name: the data folder, history, the runner of users' SQL, and the brokers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from typing import Literal, TypeVar, cast

from history.database import Database
from history.declarations import Stored, stored_declarations
from history.schema.migrate import fit_views, migrate, refuse_half_restored
from history.user_sql.runner import QueryRunner
from history.user_sql.settings import Limits
from history.writer import has_had_writers
from lifecycles.catalog import Catalog, Domain
from lifecycles.shipped import shipped_domains
from phaseline.kafka.brokers import Brokers
from phaseline.process.logs import start_logging
from phaseline.process.supervisor import Supervisor
from phaseline.runtime.data_folder import locked_data_folder, mark_format
from phaseline.settings.connections import brokers_of, clickhouse_of
from phaseline.settings.model import LOCAL, Settings
from processors.declarations.at_once import fold_outdated
from processors.declarations.changes import ANYTHING, NO_REMOVAL, put_in_force, refuse_misfits
from processors.maintenance.after_migration import fold_migrated
from schemas.errors import Unavailable

T = TypeVar("T")
# A client answers from a data folder. A tool only copies history, or looks after it, and leaves the declarations alone.
Opener = Literal["server", "client", "tool", "restore"]


def _has_folder(settings: Settings) -> bool:
    return not settings.clickhouse or settings.kafka == LOCAL


def lock_folder(supervisor: Supervisor, settings: Settings) -> None:
    if _has_folder(settings):
        supervisor.enter_context(locked_data_folder(settings.data_folder))


def catalog_of(settings: Settings, more: Sequence[Domain], stored: Stored) -> Catalog:
    """Lifecycles that the config has too are in its order."""
    places = {each.name: place for place, each in enumerate(settings.lifecycles)}
    declarations = sorted(stored.in_force.values(), key=lambda each: places.get(each.name, len(places)))
    return Catalog([*shipped_domains(settings.policies, declarations, [*stored.removed.values()]), *more])


def adopt_stored(database: Database, settings: Settings, more: Sequence[Domain] = ()) -> None:
    """Give the database the catalog and the views of the declarations in force."""
    database.catalog = catalog_of(settings, more, stored_declarations(database))
    fit_views(database)


def _declare(database: Database, settings: Settings, opener: Opener) -> None:
    refuse_misfits(database, settings.lifecycles)
    # Where workers have run, they decide, each time that they take over. A command's config may be any, or none.
    if not (database.is_shared and has_had_writers(database)):
        leeway = ANYTHING if opener == "server" and settings.lists_lifecycles else NO_REMOVAL
        put_in_force(database, settings.lifecycles, lambda _: leeway)


async def open_history(
    supervisor: Supervisor, settings: Settings, opener: Opener = "tool", more: Sequence[Domain] = ()
) -> Database:
    # Until the stored ones can be read, so that a new history gets its views only once.
    catalog = catalog_of(settings, more, Stored({each.name: each for each in settings.lifecycles}))
    if server := clickhouse_of(settings):
        database = Database.remote(catalog, server.url, server.login, server.ca_file)
    else:
        database = Database.embedded(catalog, settings.data_folder / "clickhouse")
    supervisor.enter_context(closing(database))
    try:
        await asyncio.to_thread(migrate, database)
        if _has_folder(settings):
            mark_format(settings.data_folder)
        if opener != "restore":
            await asyncio.to_thread(refuse_half_restored, database)
            if opener != "tool":
                await asyncio.to_thread(_declare, database, settings, opener)
            await asyncio.to_thread(adopt_stored, database, settings, more)
            await asyncio.to_thread(fold_migrated, database)
        if opener == "client":
            await asyncio.to_thread(fold_outdated, database)
    except Unavailable as error:
        raise Unavailable(f"{error}; check {'--clickhouse' if settings.clickhouse else '--data-dir'}") from error
    return database


async def find_brokers(supervisor: Supervisor, settings: Settings) -> Brokers:
    brokers = brokers_of(settings)
    if settings.kafka != LOCAL:
        return brokers
    from phaseline.kafka.local.broker import local_broker
    from phaseline.kafka.local.jars import kafka_classpath

    classpath = await asyncio.to_thread(kafka_classpath, settings.cache_dir, settings.maven_repository)
    broker = await supervisor.enter_async_context(
        local_broker(settings.data_folder / "kafka", settings.kafka_port, classpath)
    )
    supervisor.spawn(broker.watch())
    return brokers


def without_server(settings: Settings, work: Callable[[Supervisor], Awaitable[T]]) -> T:
    """For a command that opens history itself."""

    async def main(supervisor: Supervisor) -> T:
        lock_folder(supervisor, settings)
        return await work(supervisor)

    start_logging(settings.log_format)
    return cast(T, asyncio.run(Supervisor().run(main, catch_signals=False)))


def open_query_runner(supervisor: Supervisor, settings: Settings, database: Database) -> QueryRunner:
    limits = Limits(settings.sql_max_seconds, settings.sql_max_memory, settings.sql_max_rows)
    return supervisor.enter_context(closing(QueryRunner(database, limits)))
