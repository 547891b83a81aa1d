"""Compare runs on a larger workload with those on the base workload."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line, ratio
from benchmarks.messages import Workload
from benchmarks.runs import Speed, phaseline_runs, provenance

BAR = 1.3


async def against_base(bench: Bench, load: Workload, count: int, same_memory: bool) -> AsyncIterator[Line]:
    speeds = []
    for name, each, wanted in (("base", bench.base, bench.options.runs), ("ten times", load, count)):
        runs = await phaseline_runs(bench, each, wanted)
        yield provenance(bench, runs)
        speeds.append(Speed(name, runs))
        for line in speeds[-1]:
            yield line
    base, larger = speeds
    yield ratio("CPU an event against the base", larger.cpu, base.cpu).at_most(BAR)
    memory = ratio("resident memory at the end against the base", larger.memory, base.memory)
    yield memory.at_most(BAR) if same_memory else memory
