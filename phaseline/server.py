"""Serve HTTP until Ctrl-C or SIGTERM."""

import asyncio
import gc
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI

from ingest.simulator import simulate
from phaseline import wiring
from phaseline.client import Client
from phaseline.logs import start_logging
from phaseline.ports import bind
from phaseline.settings import LOCAL, Settings
from phaseline.supervisor import Supervisor


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The supervisor takes the signals, since more than HTTP has to stop."""
        yield


async def _listen(parts: Supervisor, app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(app, lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=10)
    server = _HttpServer(config)
    listener.listen(config.backlog)
    serving = parts.spawn(server.serve([listener]))

    async def drain() -> None:
        server.should_exit = True
        await asyncio.wait([serving])

    parts.push_async_callback(drain)


def _greeting(settings: Settings, role: wiring.Role, url: str) -> str:
    lines = [f"Phaseline {'' if role == 'up' else role + ' '}is ready at {url}"]
    if settings.kafka:
        brokers = f"127.0.0.1:{settings.kafka_port}" if settings.kafka == LOCAL else settings.kafka
        lines.append(f"  Kafka      {brokers}, topics {settings.topic_prefix}.*")
    if not settings.clickhouse:
        lines.append(f"  Data       {settings.data_folder}")
    if settings.demo:
        lines += [
            "A simulated fleet is reporting. None of its data is real. Open:",
            f"  {url}/api/v1/pipelines",
            f"  {url}/api/v1/pipelines/sim-east/logs/ingest",
            f"  {url}/api/v1/readyz?engine=sim-east",
            f"  {url}/api/v1/plugin-runs?state=failed",
        ]
    return "\n".join([*lines, "Ctrl-C stops it."])


async def _start(settings: Settings, role: wiring.Role, parts: Supervisor) -> None:
    listener = parts.enter_context(bind(settings.host, settings.port, "--port"))
    app = await wiring.start(parts, settings, role)
    await _listen(parts, app, listener)
    if settings.demo:
        client = await parts.enter_async_context(Client.of_app(app))
        parts.spawn(simulate(client.send_events, settings.seed))
    # Folding makes many short-lived objects and no cycles, so frequent collections would be waste.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    print(_greeting(settings, role, f"http://{host}:{listener.getsockname()[1]}"), flush=True)
    await asyncio.Future()


def serve(settings: Settings, role: wiring.Role) -> None:
    start_logging()
    asyncio.run(Supervisor().run(partial(_start, settings, role), catch_signals=True))
