"""CPU time for an event of a declared lifecycle, against a pipeline's event.

Both workloads tell the same story with the same late and repeated events, and one worker reads each from Kafka.
"""

from collections.abc import AsyncIterator

from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Line, ratio
from benchmarks.messages import Workload
from benchmarks.runs import Run, Speed, provenance, run_of


async def measure(bench: Bench) -> AsyncIterator[Line]:
    events, runs = bench.options.declared_events, dict[str, list[Run]](declared=[], pipeline=[])
    for number in range(bench.options.runs):
        for mix, done in runs.items():
            done.append(await run_of(bench, PHASELINE, Workload(events, max(1, events // 100), mix=mix), number))
    speeds = [Speed(mix, done) for mix, done in runs.items()]
    for done, speed in zip(runs.values(), speeds, strict=True):
        yield provenance(bench, done)
        yield speed.rate
        yield speed.cpu
    yield ratio("CPU for a declared event, against a pipeline's", *(each.cpu for each in speeds)).at_most(1)
