"""Start, gauge and stop the programs under measurement."""

import asyncio
import json
import multiprocessing
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Any, TypeVar

import httpx
import psutil  # type: ignore[import-untyped]

from benchmarks.figures import Failed
from benchmarks.messages import ROOT
from phaseline.process.ports import free_port

T = TypeVar("T")
_START_SECONDS, _STOP_SECONDS = 900, 120


def environment(**variables: str) -> dict[str, str]:
    """Without the user's own settings, which could name a real deployment."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PHASELINE_")} | variables


@dataclass
class Process:
    child: asyncio.subprocess.Process
    usage: psutil.Process
    log: Path
    started: float

    def check_running(self) -> None:
        if self.child.returncode is not None:
            raise Failed(f"a process ended with status {self.child.returncode}; see {self.log}")

    def cpu_seconds(self) -> float:
        """Of all its threads, and so of the embedded ClickHouse engine too."""
        self.check_running()
        return float(sum(self.usage.cpu_times()[:2]))

    def resident_mib(self) -> float:
        self.check_running()
        return float(self.usage.memory_info().rss / 2**20)

    async def kill(self) -> None:
        """For one that is too busy to stop when asked."""
        if self.child.returncode is None:
            self.child.kill()
            await self.child.wait()


@asynccontextmanager
async def running(log: Path, module: str, *arguments: object, **variables: str) -> AsyncIterator[Process]:
    line, started = [sys.executable, "-m", module, *map(str, arguments)], time.monotonic()
    with log.open("wb") as output:
        child = await asyncio.create_subprocess_exec(
            *line, cwd=ROOT, env=environment(**variables), stdout=output, stderr=STDOUT
        )
    try:
        yield Process(child, psutil.Process(child.pid), log, started)
    finally:
        for stop in (child.terminate, child.kill):
            if child.returncode is None:
                stop()
                await asyncio.wait([asyncio.create_task(child.wait())], timeout=_STOP_SECONDS)


async def output_of(module: str, *arguments: object, **variables: str) -> bytes:
    line = [sys.executable, "-m", module, *map(str, arguments)]
    child = await asyncio.create_subprocess_exec(
        *line, cwd=ROOT, env=environment(**variables), stdout=PIPE, stderr=PIPE
    )
    try:
        output, errors = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        raise Failed(f"`{' '.join(line[2:])}` failed: {(errors + output).decode()[:2000]}")
    return output


async def in_own_process(work: Callable[..., T], *arguments: Any) -> T:
    """For work that opens an embedded engine, of which a process can hold only one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.get_running_loop().run_in_executor(pool, work, *arguments)


@dataclass
class Server:
    process: Process
    port: int
    http: httpx.AsyncClient

    async def until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.process.check_running()
            try:
                if (await self.http.get("/readyz")).is_success:
                    return
            except httpx.ConnectError:
                pass
            await asyncio.sleep(0.05)
        raise Failed(f"a server was not ready in {_START_SECONDS} s; see {self.process.log}")

    async def answer(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            response = await self.http.request(method, path, **request)
        except httpx.TransportError as error:
            raise Failed(f"{path} gave no answer ({error!r}); see {self.process.log}") from None
        if not response.is_success:
            raise Failed(f"{path} answered {response.status_code}: {response.text[:500]}")
        return response

    async def page(self, route: str, **parameters: Any) -> httpx.Response:
        return await self.answer("GET", f"/api/v1/{route}", params=parameters)

    async def items(self, route: str, **parameters: Any) -> list[Any]:
        return list((await self.page(route, **parameters)).json()["items"])

    async def post(self, topic: str, body: bytes) -> None:
        """Returns once the events are visible."""
        answer = await self.answer("POST", f"/api/v1/events/{topic}?wait=true", content=body, timeout=None)
        if rejected := answer.json()["rejected"]:
            raise Failed(f"an event was rejected: {rejected[0]['cause']}")

    async def sql_answer(self, query: str) -> httpx.Response:
        request = {"json": {"query": query, "format": "JSONEachRow"}, "headers": {"phaseline-client": "benchmarks"}}
        return await self.answer("POST", "/private/sql", **request)

    async def sql(self, query: str) -> list[Any]:
        return list(map(json.loads, (await self.sql_answer(query)).text.splitlines()))


@asynccontextmanager
async def serving(log: Path, module: str, *arguments: object, **variables: str) -> AsyncIterator[Server]:
    """The server is not ready yet."""
    port = free_port()
    async with (
        httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as http,
        running(log, module, *arguments, "--port", port, **variables) as process,
    ):
        yield Server(process, port, http)
