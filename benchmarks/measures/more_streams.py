"""CPU an event and memory, with ten times the streams."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line
from benchmarks.scaling import against_base


def measure(bench: Bench) -> AsyncIterator[Line]:
    return against_base(bench, bench.wide, bench.options.runs, same_memory=False)
