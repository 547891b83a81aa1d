"""Serve HTTP until Ctrl-C or SIGTERM."""

import asyncio
import gc
import socket
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from ingest.simulator.fleet import simulate
from lifecycles.catalog import Domain
from phaseline.client import Client
from phaseline.operations.private_routes import sql_routes
from phaseline.process.allocator import keep_trimming, share_arenas
from phaseline.process.logs import announce, start_logging
from phaseline.process.ports import bind
from phaseline.process.supervisor import Supervisor, cancel_strays
from phaseline.runtime import wiring
from phaseline.runtime.backends import Role
from phaseline.runtime.services import open_query_runner
from phaseline.settings.model import LOCAL, Settings
from query_api.access.browsers import ANSWER_HEADERS
from query_api.access.middleware import AccessControl, refuse_exposure
from query_api.access.openapi import describe_tokens
from query_api.http.stopping import AnswerWhenCancelled
from query_api.sql_port.admission import Admission
from query_api.sql_port.app import sql_port_app
from schemas.errors import WrongCall

_GRACE_SECONDS = 10  # for the requests that are open at a stop


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The supervisor takes the signals, since more than HTTP has to stop."""
        yield


async def _listen(supervisor: Supervisor, app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        AnswerWhenCancelled(app),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        headers=ANSWER_HEADERS,
    )
    server = _HttpServer(config)
    listener.listen(config.backlog)
    serving = supervisor.spawn(server.serve([listener]))

    async def drain() -> None:
        server.should_exit = True
        await asyncio.wait([serving])

    supervisor.push_async_callback(drain)


def _url(settings: Settings, listener: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"http://{host}:{listener.getsockname()[1]}"


def _greeting(settings: Settings, role: Role, url: str, sql_listener: socket.socket | None) -> str:
    lines = [f"Phaseline {'' if role == 'up' else role + ' '}is ready at {url}"]
    if settings.kafka:
        lines.append(f"  Kafka      {settings.kafka_addresses}, topics {settings.topic_prefix}.*")
    if not settings.clickhouse:
        lines.append(f"  Data       {settings.data_folder}")
    if sql_listener:
        lines.append(f"  SQL        {_url(settings, sql_listener)}, for ClickHouse clients, read-only")
    if role == "up" and settings.notify:
        lines.append(f"  Notifier   on, with {len(settings.notify)} route{'s' * (len(settings.notify) > 1)}")
    if settings.demo:
        lines += [
            "A simulated fleet is reporting. None of its data is real. Open:",
            f"  {url}/",
            f"  {url}/api/v1/pipelines",
            f"  {url}/api/v1/pipelines/sim-east/logs/ingest",
            f"  {url}/api/v1/readyz?engine=sim-east",
            f"  {url}/api/v1/plugin-runs?state=failed",
        ]
    return "\n".join([*lines, "Ctrl-C stops it."])


def _bind_sql_port(supervisor: Supervisor, settings: Settings) -> socket.socket | None:
    if settings.sql_port is None:
        return None
    # Neither listens yet, so the system would let both have one port.
    if settings.sql_port and settings.sql_port in (settings.port, settings.kafka == LOCAL and settings.kafka_port):
        raise WrongCall(f"Phaseline already uses port {settings.sql_port}; choose another --sql-port")
    return supervisor.enter_context(bind(settings.host, settings.sql_port, "--sql-port"))


async def _start(settings: Settings, role: Role, more: Sequence[Domain], supervisor: Supervisor) -> None:
    listener = supervisor.enter_context(bind(settings.host, settings.port, "--port"))
    refuse_exposure(settings.access, listener.getsockname()[0])
    sql_listener = _bind_sql_port(supervisor, settings)
    if notifies := role == "up" and settings.notify:
        from phaseline.runtime import notifier  # Other servers are spared Apprise's memory.

        settings = notifier.prepare(settings)
    supervisor.spawn(keep_trimming())
    app, database = await wiring.start(supervisor, settings, role, more)
    app.add(describe_tokens)
    if role == "worker":
        await _listen(supervisor, AccessControl(app, settings.access), listener)
    else:
        runner = open_query_runner(supervisor, settings, database)
        app.add(lambda each: each.include_router(sql_routes(runner)))
        await _listen(supervisor, AccessControl(app, settings.access), listener)
        if sql_listener:
            await _listen(supervisor, sql_port_app(runner, Admission(settings.access)), sql_listener)
        supervisor.callback(runner.cancel_all)  # before the ports wait for their requests to end
    if notifies:
        notifier.start(supervisor, settings, listener)
    if settings.demo:
        client = await supervisor.enter_async_context(Client.of_app(app))
        supervisor.spawn(simulate(client.send_events, settings.seed))
    gc.freeze()  # What exists by now stays, so no collection need look at it.
    sys.setswitchinterval(0.001)  # A probe waits this long for the fold's thread at each read and write.
    announce(_greeting(settings, role, _url(settings, listener), sql_listener), settings.log_format)
    await asyncio.Future()


def serve(settings: Settings, role: Role, more: Sequence[Domain] = ()) -> None:
    """Run the shipped domains and `more`."""

    async def main() -> None:
        try:
            await Supervisor().run(partial(_start, settings, role, more), catch_signals=True)
        finally:
            await cancel_strays()
            # The loop would wait for its threads, and one may be asking a database that hangs.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())

    share_arenas()
    start_logging(settings.log_format)
    asyncio.run(main())
