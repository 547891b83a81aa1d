"""Probe latency while the same process ingests at half its peak rate."""

from collections.abc import AsyncIterator

from benchmarks.bench import Bench
from benchmarks.figures import Line, figure, percentile
from benchmarks.http_load import Load, probe_path
from benchmarks.live import live_phaseline, load_figures
from benchmarks.runs import peak_rate

_PROBES_A_SECOND = 100


async def measure(bench: Bench) -> AsyncIterator[Line]:
    rate, seconds = await peak_rate(bench) / 2, bench.options.seconds
    async with live_phaseline(bench) as live:
        messages = await live.warmed_up(bench, rate)
        pipelines = await live.server.items("pipelines", limit=10_000)
        probes = Load(live.server.port, map(probe_path, pipelines), (200, 503))
        runs = [
            await live.under_load(messages, rate, seconds, probes.paced(_PROBES_A_SECOND, seconds))
            for _ in range(bench.options.runs)
        ]
    yield f"{_PROBES_A_SECOND} probes a second, over the {len(pipelines):,} pipelines that the load is changing"
    yield figure("probe p99", "ms", (percentile(run.result, 99) for run in runs)).at_most(50)
    yield figure("probe p50", "ms", (percentile(run.result, 50) for run in runs))
    for line in load_figures(rate, runs):
        yield line
