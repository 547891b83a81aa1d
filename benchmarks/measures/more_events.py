"""CPU an event and memory, with ten times the events."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line
from benchmarks.scaling import against_base


def measure(bench: Bench) -> AsyncIterator[Line]:
    return against_base(bench, bench.long, bench.options.large_runs, same_memory=True)
