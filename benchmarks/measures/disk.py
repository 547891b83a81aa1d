"""Disk an event after merges settle, against the release and the raw Avro."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line, figure, ratio
from benchmarks.merges import settled
from benchmarks.runs import loaded, provenance
from benchmarks.sides import against_release


async def measure(bench: Bench) -> AsyncIterator[Line]:
    messages, stored = bench.messages(bench.base), {}
    yield (raw := figure("Avro an event, without key or framing", "bytes", [messages.avro_bytes / messages.count]))
    for worker in bench.sides:
        data, run = await loaded(bench, bench.base, worker)
        yield provenance(bench, [run])
        parts, size = await settled(data, bench.options.seconds / 2)
        yield f"{worker}: {parts} active parts"
        stored[worker] = figure(f"{worker}: disk an event", "bytes", [size / bench.base.events])
        yield stored[worker]
        yield ratio(f"{worker}: disk against Avro", stored[worker], raw)
    for line in against_release("disk", stored, 1.25):
        yield line
