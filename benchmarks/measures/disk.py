"""Disk an event after merges settle, against the raw Avro."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line, figure, ratio
from benchmarks.merges import settled
from benchmarks.runs import loaded, provenance


async def measure(bench: Bench) -> AsyncIterator[Line]:
    data, run = await loaded(bench, bench.base)
    yield provenance(bench, [run])
    parts, size = await settled(data, bench.options.seconds / 2)
    messages = bench.messages(bench.base)
    yield f"active parts: {parts}"
    yield (stored := figure("disk an event", "bytes", [size / bench.base.events]))
    yield (raw := figure("Avro an event, without key or framing", "bytes", [messages.avro_bytes / messages.count]))
    yield ratio("disk against Avro", stored, raw).at_most(1)
