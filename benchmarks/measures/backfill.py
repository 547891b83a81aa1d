"""The same events newest first, against oldest first: one long stream over HTTP, and the mixed workload on Kafka.

Each order gets a new server, which is ready before the clock starts.
"""

from collections.abc import AsyncIterator
from functools import partial
from itertools import islice

from benchmarks import workload
from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Failed, Line, figure, ratio
from benchmarks.live import live_phaseline
from benchmarks.messages import Workload, encoded
from benchmarks.sides import at_most, taken
from benchmarks.steps import Step, as_json, check_stored, step, until_fresh

_PER_REQUEST = 2_000
_BAR = 3


async def _one_stream(bench: Bench, worker: str, load: Workload, newest_first: bool) -> Step:
    records = sorted(islice(workload.in_order(0), load.events), key=lambda each: each.time, reverse=newest_first)
    bodies = [as_json(records[first : first + _PER_REQUEST]) for first in range(0, len(records), _PER_REQUEST)]
    async with bench.up(worker, bench.empty_data_folder(f"backfill-{worker}")) as server:

        async def send() -> None:
            for body in bodies:
                await server.post("pipeline", body)
            await until_fresh(server, "pipelines")

        await server.until_ready()
        cost = await step(server, send(), bench.options.time_limit)
        if not cost.killed:
            await check_stored(bench, worker, server, load.events)
    return cost


async def _mixed(bench: Bench, worker: str, load: Workload, newest_first: bool) -> Step:
    records = sorted(workload.records(load.events, load.streams), key=lambda each: each.time, reverse=newest_first)
    messages, limit = list(encoded(records)), bench.options.time_limit
    async with live_phaseline(bench, worker) as live:

        async def send() -> None:
            await live.publish(messages)
            await live.until_folded(2 * limit)
            await until_fresh(live.server, "pipelines", "plugins", "pods", "emulator-runs")

        cost = await step(live.server, send(), limit)
        if not cost.killed:
            await check_stored(bench, worker, live.server, load.events)
    return cost


_SHAPES = {"one stream": _one_stream, "mixed": _mixed}


async def _runs(bench: Bench, worker: str, shape: str, load: Workload) -> dict[str, list[Step]]:
    runs: dict[str, list[Step]] = {"oldest first": [], "newest first": []}
    for _ in range(bench.options.large_runs):
        for order, done in runs.items():
            if not any(each.killed for each in done):
                done.append(await _SHAPES[shape](bench, worker, load, order == "newest first"))
    return runs


def _lines(worker: str, shape: str, runs: dict[str, list[Step]]) -> list[Line]:
    lines: list[Line] = []
    walls, cpus = [], []
    for order, done in runs.items():
        name = f"{worker}, {shape}, {order}"
        if done[-1].killed:
            lines.append(f"{name}: {done[-1].killed}")
        else:
            walls.append(figure(f"{name}: wall time", "s", (each.seconds for each in done)))
            cpus.append(figure(f"{name}: CPU", "s", (each.cpu_seconds for each in done)))
            lines += [walls[-1], cpus[-1], figure(f"{name}: peak memory", "MiB", (each.peak_mib for each in done))]
    for what, both in (("wall time", walls), ("CPU", cpus)):
        if len(both) == len(runs):
            lines.append(at_most(worker, ratio(f"{worker}, {shape}: {what}, newest to oldest", *both[::-1]), _BAR))
    return lines


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options, is_complete = bench.options, True
    load = Workload(options.backfill_events, options.backfill_streams)
    yield f"{load.events:,} events, in one stream and mixed over {load.streams:,}" + "; NOT verified" * (
        not options.verify
    )
    for shape in _SHAPES:
        name = f"backfill-{shape.replace(' ', '-')}-{load.name}-{options.large_runs}-{options.time_limit}"
        for worker in bench.sides:
            take = partial(_runs, bench, worker, shape, load)
            runs, notes = await taken(bench, worker, name, dict[str, list[Step]], take)
            for line in [*notes, *_lines(worker, shape, runs)]:
                yield line
            if worker == PHASELINE and any(done[-1].killed for done in runs.values()):
                is_complete = False
    if not is_complete:
        raise Failed("a backfill did not finish within --time-limit")
