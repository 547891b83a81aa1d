"""Open what the settings name: the data folder, history and the brokers."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar, cast

from history.database import Database
from history.schema.migrate import migrate, refuse_half_restored
from phaseline.data_folder import locked_data_folder
from phaseline.logs import start_logging
from phaseline.securing import brokers_of, clickhouse_of
from phaseline.settings import LOCAL, Settings
from phaseline.supervisor import Supervisor
from schemas.connections import Brokers
from schemas.errors import Unavailable

T = TypeVar("T")


def lock_folder(parts: Supervisor, settings: Settings) -> None:
    if not settings.clickhouse or settings.kafka == LOCAL:
        parts.enter_context(locked_data_folder(settings.data_folder))


async def open_history(parts: Supervisor, settings: Settings, to_restore: bool = False) -> Database:
    if server := clickhouse_of(settings):
        database = Database.remote(server)
    else:
        database = Database.embedded(settings.data_folder / "clickhouse")
    parts.enter_context(closing(database))
    try:
        await asyncio.to_thread(migrate, database)
        if not to_restore:
            await asyncio.to_thread(refuse_half_restored, database)
    except Unavailable as error:
        raise Unavailable(f"{error}; check {'--clickhouse' if settings.clickhouse else '--data-dir'}") from error
    return database


async def find_brokers(parts: Supervisor, settings: Settings) -> Brokers:
    brokers = brokers_of(settings)
    if settings.kafka != LOCAL:
        return brokers
    from phaseline.broker.jars import kafka_classpath
    from phaseline.broker.local import local_broker

    classpath = await asyncio.to_thread(kafka_classpath, settings.cache_dir, settings.maven_repository)
    broker = await parts.enter_async_context(
        local_broker(settings.data_folder / "kafka", settings.kafka_port, classpath)
    )
    parts.spawn(broker.watch())
    return brokers


def without_server(settings: Settings, work: Callable[[Supervisor], Awaitable[T]]) -> T:
    """For a command that opens history itself."""

    async def main(parts: Supervisor) -> T:
        lock_folder(parts, settings)
        return await work(parts)

    start_logging(settings.log_format)
    return cast(T, asyncio.run(Supervisor().run(main, catch_signals=False)))
