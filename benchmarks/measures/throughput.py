"""Events a second for one worker, beside the release, Faust, Quix Streams, Kafka Streams and a bare loop."""

from collections.abc import AsyncIterator
from dataclasses import replace

from benchmarks.bench import PHASELINE, Bench
from benchmarks.draining import PEERS
from benchmarks.figures import Line, ratio
from benchmarks.runs import Run, Speed, provenance, run_of
from benchmarks.sides import against_release

_BARS = {"faust": 10, "quix": 1.5, "bare": 0.2}


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options = bench.options
    peers = [peer for peer in PEERS if peer in (options.peers or PEERS)]
    shorter = replace(bench.base, events=options.faust_events or options.events)
    runs: dict[str, list[Run]] = {worker: [] for worker in (*bench.sides, *peers)}
    for number in range(options.runs):
        for worker, done in runs.items():
            done.append(await run_of(bench, worker, shorter if worker == "faust" else bench.base, number))
    speeds = {}
    for worker, done in runs.items():
        yield provenance(bench, done)
        speeds[worker] = Speed(worker, done)
        if worker == PHASELINE:
            speeds[worker].peak = speeds[worker].peak.at_most(round(1.2 * 1024))
        for line in speeds[worker]:
            yield line
    for line in against_release("CPU an event", {worker: speeds[worker].cpu for worker in bench.sides}, 0.85):
        yield line
    for peer in peers:
        against = ratio(f"rate against {peer}", speeds[PHASELINE].rate, speeds[peer].rate)
        yield against.at_least(_BARS[peer]) if peer in _BARS else against
