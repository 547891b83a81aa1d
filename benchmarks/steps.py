"""Time a piece of a server's work from outside, and end one that takes too long or too much memory."""

import asyncio
import math
import time
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from benchmarks.bench import Bench
from benchmarks.figures import Failed
from benchmarks.processes import Server
from schemas.records.base import Record
from schemas.times import format_time

_WATCH_SECONDS, _FRESH_SECONDS = 0.02, 0.2
_IDLE_CORES, _REST_SECONDS = 0.1, 1800


@dataclass
class Step:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_mib: float = 0
    killed: str = ""  # why the server was, in which case the step would have cost more than this


async def step(server: Server, work: Coroutine[Any, Any, object], seconds: float, mib: float = math.inf) -> Step:
    process, found = server.process, Step()
    started, cpu, working = time.monotonic(), process.cpu_seconds(), asyncio.create_task(work)
    try:
        while not (working.done() or found.killed):
            await asyncio.wait([working], timeout=_WATCH_SECONDS)
            peak = max(found.peak_mib, process.resident_mib())
            found = Step(time.monotonic() - started, process.cpu_seconds() - cpu, peak)
            if peak > mib:
                found.killed = f"over {mib:,.0f} MiB, and killed after {found.seconds:.0f} s"
            elif found.seconds > seconds:
                found.killed = f"over {seconds:,.0f} s, and killed after {found.cpu_seconds:.0f} s of CPU"
    finally:
        working.cancel()
        await asyncio.gather(working, return_exceptions=True)
    if found.killed:
        await process.kill()
    else:
        working.result()
    return found


async def until_fresh(server: Server, *routes: str) -> None:
    """A server may answer a write first and finish its work afterwards. Meanwhile its lists are stale."""
    for route in routes:
        while (await server.page(route, limit=1)).json()["freshness"]["stale"]:  # noqa: ASYNC110
            await asyncio.sleep(_FRESH_SECONDS)


async def until_idle(server: Server, quiet_seconds: float) -> float:
    """Waits out merges and other work in the background. Returns the share of a core that the server uses at rest."""
    deadline = time.monotonic() + _REST_SECONDS
    while (started := time.monotonic()) < deadline:
        cpu = server.process.cpu_seconds()
        await asyncio.sleep(quiet_seconds)
        if (cores := (server.process.cpu_seconds() - cpu) / (time.monotonic() - started)) < _IDLE_CORES:
            return cores
    raise Failed(f"a server was still busy after {_REST_SECONDS} s; see {server.process.log}")


def as_json(records: Iterable[Record]) -> bytes:
    return msgspec.json.encode([{**msgspec.to_builtins(each), "time": format_time(each.time)} for each in records])


async def check_stored(bench: Bench, worker: str, server: Server, events: int) -> None:
    """By `verify`, unless that is turned off."""
    if bench.options.verify:
        report = await bench.command(worker, server, "verify")
    else:
        [report] = await server.sql("SELECT count() AS events FROM events")
    if report["events"] != events:
        raise Failed(f"{worker} has {report['events']:,} events, and should have {events:,}")
