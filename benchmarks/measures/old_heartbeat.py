"""A heartbeat that is a year late, in a stream with a year of them. It is posted to a server without Kafka."""

import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from functools import partial

from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Failed, Line, figure
from benchmarks.sides import at_most, taken
from benchmarks.steps import as_json, check_stored, step, until_fresh, until_idle
from benchmarks.workload import START
from schemas.records.base import HEARTBEAT
from schemas.records.pipeline import PipelineRecord
from schemas.times import HOUR

_YEAR = 365 * 24 * HOUR
_PER_REQUEST = 20_000


@dataclass
class _Costs:
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    killed: str = ""


def _heartbeats(times: Iterable[int]) -> bytes:
    return as_json(PipelineRecord(time=each, type=HEARTBEAT, engine="engine", ttl=180) for each in times)


async def _costs(bench: Bench, worker: str) -> _Costs:
    options, costs = bench.options, _Costs()
    year = range(START - _YEAR, START, _YEAR // options.heartbeats)[: options.heartbeats]
    async with bench.up(worker, bench.empty_data_folder(f"old-heartbeat-{worker}")) as server:
        await server.until_ready()
        for first in range(0, len(year), _PER_REQUEST):
            await server.post("pipeline", _heartbeats(year[first : first + _PER_REQUEST]))
        idle = await until_idle(server, options.seconds / 10)
        for number in range(options.runs):
            late = _heartbeats([year[number % len(year)] + 1 + number])
            started, cpu = time.monotonic(), server.process.cpu_seconds()
            answered = await step(server, server.post("pipeline", late), options.time_limit)
            if answered.killed:
                return _Costs(killed=answered.killed)
            mended = await step(server, until_fresh(server, "sources"), options.time_limit)
            if mended.killed:
                return _Costs(killed=f"answered in {answered.seconds:.2f} s, but stale for {mended.killed}")
            await until_idle(server, options.seconds / 10)
            costs.seconds.append(answered.seconds)
            costs.cpu_seconds.append(max(0, server.process.cpu_seconds() - cpu - idle * (time.monotonic() - started)))
        await check_stored(bench, worker, server, len(year) + options.runs)
    return costs


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options = bench.options
    yield f"{options.heartbeats:,} heartbeats in a year"
    name = f"old-heartbeat-{options.heartbeats}-{options.runs}-{options.time_limit}"
    for worker in bench.sides:
        costs, notes = await taken(bench, worker, name, _Costs, partial(_costs, bench, worker))
        for note in notes:
            yield note
        if not costs.killed:
            yield at_most(worker, figure(f"{worker}: from the request to its answer", "s", costs.seconds), 0.5)
            yield figure(f"{worker}: CPU until it rests again", "s", costs.cpu_seconds)
        elif worker == PHASELINE:
            raise Failed(f"{worker}: {costs.killed}")
        else:
            yield f"{worker}: {costs.killed}"
