"""Probe requests a second over a fleet of ready pipelines, against an empty FastAPI route."""

import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from benchmarks.bench import Bench
from benchmarks.figures import Line, figure, ratio
from benchmarks.http_load import CONNECTIONS, Load, probe_path
from benchmarks.live import live_phaseline
from benchmarks.messages import encoded
from benchmarks.processes import Server, serving
from benchmarks.workload import START
from schemas.records.pipeline import PipelineRecord

_CORES = 4


class _Run(NamedTuple):
    rate: float
    cpu_microseconds: float
    client_percent: float


async def _run(server: Server, load: Load, seconds: float) -> _Run:
    cpu, own_cpu, started = server.process.cpu_seconds(), time.process_time(), time.monotonic()
    answers = await load.flat_out(seconds)
    wall, cpu = time.monotonic() - started, server.process.cpu_seconds() - cpu
    return _Run(answers / wall, 1e6 * cpu / answers, 100 * (time.process_time() - own_cpu) / wall)


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options = bench.options
    fleet: list[dict[str, Any]] = [
        {"engine": f"engine-{n % 50}", "group": "logs", "pipeline": f"pipeline-{n}"} for n in range(options.streams)
    ]
    records = (
        PipelineRecord(time=START + step, type=event_type, core=core, **names)
        for step, event_type in enumerate(("Admitted", "Ready"))
        for names in fleet
        for core in range(_CORES)
    )
    log = bench.path("logs", "empty-route.log")
    async with live_phaseline(bench) as live, serving(log, "benchmarks.peers.empty_route") as empty:
        await live.publish(encoded(records))
        await live.until_folded()
        await empty.until_ready()
        targets = {
            "probe": (live.server, Load(live.server.port, map(probe_path, fleet), [200])),
            "empty route": (empty, Load(empty.port, ["/readyz"], [200])),
        }
        runs: dict[str, list[_Run]] = {name: [] for name in targets}
        for _, load in targets.values():
            await load.flat_out(options.seconds / 4)  # to warm up
        for _ in range(options.runs):
            for name, target in targets.items():
                runs[name].append(await _run(*target, options.seconds / 2))
    yield f"{len(fleet):,} pipelines of {_CORES} cores, {CONNECTIONS} connections"
    rates = {name: figure(f"{name}: rate", "req/s", (run.rate for run in each)) for name, each in runs.items()}
    for name, each in runs.items():
        yield rates[name]
        yield figure(f"{name}: CPU a request", "µs", (run.cpu_microseconds for run in each))
        yield figure(f"{name}: the load generator's share of a core", "%", (run.client_percent for run in each))
    yield ratio("rate against the empty route", *rates.values()).at_least(0.7)
