"""Events a second when every late or repeated event is 17 to 250 events behind."""

from collections.abc import AsyncIterator
from dataclasses import replace

from benchmarks.bench import Bench
from benchmarks.figures import Line
from benchmarks.runs import Speed, phaseline_runs, provenance


async def measure(bench: Bench) -> AsyncIterator[Line]:
    runs = await phaseline_runs(bench, replace(bench.base, deep=1.0), bench.options.runs)
    yield provenance(bench, runs)
    for line in Speed("all deep", runs):
        yield line
