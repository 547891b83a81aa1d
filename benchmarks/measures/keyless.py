"""CPU an event when messages have no key, and so seldom land in their stream's partition."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line, ratio
from benchmarks.runs import Run, Speed, provenance, run_of
from benchmarks.sides import at_most


async def measure(bench: Bench) -> AsyncIterator[Line]:
    runs: dict[tuple[str, bool], list[Run]] = {(worker, bare): [] for worker in bench.sides for bare in (False, True)}
    for number in range(bench.options.runs):
        for (worker, keyless), done in runs.items():
            done.append(await run_of(bench, worker, bench.base, number, keyless))
    for worker in bench.sides:
        cpu = []
        for keyless, name in ((True, "no keys"), (False, "with keys")):
            yield f"{name}: {provenance(bench, runs[worker, keyless])}"
            speed = Speed(f"{worker}, {name}", runs[worker, keyless])
            for line in speed:
                yield line
            cpu.append(speed.cpu)
        yield at_most(worker, ratio(f"{worker}: CPU an event, no keys against keys", *cpu), 1.5)
