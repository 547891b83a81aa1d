"""Timelines, the fleet at a past time and a day's failure counts, with ten times the events."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from benchmarks.bench import Bench
from benchmarks.figures import Failed, Line, figure
from benchmarks.merges import settled
from benchmarks.processes import Server
from benchmarks.runs import loaded, provenance
from benchmarks.workload import START, TICK
from schemas.times import HOUR, format_time

_ALL = 10_000
_DAY = 24 * HOUR

Ask = Callable[[], Awaitable[list[Any]]]


def _sql_time(moment: int) -> str:
    return format_time(moment)[:19].replace("T", " ")


def _failures(moment: int) -> str:
    day = moment - moment % _DAY
    return (
        "SELECT kind, reason, count() AS failures FROM transitions WHERE state IN ('failed', 'Failed')"
        f" AND time >= '{_sql_time(day)}' AND time < '{_sql_time(day + _DAY)}' GROUP BY kind, reason"
    )


def _states(moment: int) -> str:
    return f"SELECT kind, state, count() FROM state_at(t = '{_sql_time(moment)}') GROUP BY kind, state"


async def _questions(server: Server, runs: int, events: int) -> list[tuple[str, int | None, list[Ask]]]:
    """Each has a name and a bar. Every run asks about another entity or time, so no answer comes from a cache."""
    moments = [START + events * TICK * number // (runs + 1) for number in range(1, runs + 1)]
    pipelines, plugin_runs = await server.items("pipelines", limit=runs), []
    for plugin in await server.items("plugins", limit=runs):
        names = {name: plugin[name] for name in ("node", "goal", "plugin")}
        plugin_runs += await server.items("plugin-runs", limit=1, **names)
    timeline, fleet = partial(server.items, "timeline", limit=_ALL), partial(server.items, "pipelines", limit=_ALL)
    return [
        ("a pipeline's whole timeline", 100, [partial(timeline, id=each["id"]) for each in pipelines]),
        ("a plugin run's whole timeline", 100, [partial(timeline, id=each["id"]) for each in plugin_runs]),
        ("all pipelines with at=", 1000, [partial(fleet, at=format_time(moment)) for moment in moments]),
        ("a day's failure counts", 1000, [partial(server.sql, _failures(each)) for each in moments]),
        ("all entities by state, from state_at", None, [partial(server.sql, _states(each)) for each in moments]),
    ]


async def measure(bench: Bench) -> AsyncIterator[Line]:
    data, run = await loaded(bench, bench.long)
    yield provenance(bench, [run])
    await settled(data, bench.options.seconds / 2)
    async with bench.phaseline(await bench.kafka(), bench.long.name, data) as server:
        await server.until_ready()
        for name, bar, asks in await _questions(server, bench.options.runs, bench.long.events):
            wall, cpu, rows = [], [], []
            for ask in asks:
                used, started = server.process.cpu_seconds(), time.monotonic()
                rows.append(len(await ask()))
                wall.append(1000 * (time.monotonic() - started))
                cpu.append(1000 * (server.process.cpu_seconds() - used))
            if not min(rows, default=0):
                raise Failed(f"{name}: an answer was empty; raise --events")
            took = figure(name, "ms", wall)
            yield took.at_most(bar) if bar else took
            yield figure(f"{name}: CPU", "ms", cpu)
            yield figure(f"{name}: size", "rows", rows)
