"""Open what the settings name: the data folder, history, the runner of users' SQL, and the brokers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar, cast

from history.database import Database
from history.schema.migrate import migrate, refuse_half_restored
from history.user_sql.runner import QueryRunner
from history.user_sql.settings import Limits
from lifecycles.catalog import Catalog
from lifecycles.shipped import SHIPPED
from phaseline.kafka.brokers import Brokers
from phaseline.process.logs import start_logging
from phaseline.process.supervisor import Supervisor
from phaseline.runtime.data_folder import locked_data_folder, mark_format
from phaseline.settings.connections import brokers_of, clickhouse_of
from phaseline.settings.model import LOCAL, Settings
from processors.maintenance.after_migration import fold_migrated
from schemas.errors import Unavailable

T = TypeVar("T")


def _has_folder(settings: Settings) -> bool:
    return not settings.clickhouse or settings.kafka == LOCAL


def lock_folder(supervisor: Supervisor, settings: Settings) -> None:
    if _has_folder(settings):
        supervisor.enter_context(locked_data_folder(settings.data_folder))


async def open_history(
    supervisor: Supervisor, settings: Settings, catalog: Catalog = SHIPPED, to_restore: bool = False
) -> Database:
    if server := clickhouse_of(settings):
        database = Database.remote(catalog, server.url, server.login, server.ca_file)
    else:
        database = Database.embedded(catalog, settings.data_folder / "clickhouse")
    supervisor.enter_context(closing(database))
    try:
        await asyncio.to_thread(migrate, database)
        if _has_folder(settings):
            mark_format(settings.data_folder)
        if not to_restore:
            await asyncio.to_thread(refuse_half_restored, database)
            await asyncio.to_thread(fold_migrated, database)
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
