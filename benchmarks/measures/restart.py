"""From starting the process to ready, after a clean stop, with ten times the streams."""

import time
from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line, figure
from benchmarks.runs import loaded, provenance


async def measure(bench: Bench) -> AsyncIterator[Line]:
    data, run = await loaded(bench, bench.wide)
    yield provenance(bench, [run])
    kafka, seconds, cpu, memory = await bench.kafka(), [], [], []
    for number in range(bench.options.runs):
        async with bench.phaseline(kafka, bench.wide.name, data) as server:
            await server.until_ready()
            seconds.append(time.monotonic() - server.process.started)
            cpu.append(server.process.cpu_seconds())
            memory.append(server.process.resident_mib())
            if not number:
                [found] = await server.sql("SELECT uniqExact(stream) AS streams FROM entities WHERE NOT closed")
    yield f"open streams: {found['streams']:,}"
    yield figure("restart to ready", "s", seconds).at_most(15)
    yield figure("restart to ready: CPU", "s", cpu)
    yield figure("resident memory when ready", "MiB", memory)
