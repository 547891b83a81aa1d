"""The questions that `queries` asks of a loaded history."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from benchmarks.messages import Workload
from benchmarks.processes import Server
from benchmarks.workload import START, TICK
from schemas.times import HOUR, SECOND, format_time

_ALL = 10_000
_ENTITIES = 10
_PAGE = 100
_GOLDEN = 0.6180339887  # whose multiples spread evenly, however many are taken


@dataclass(frozen=True)
class Question:
    name: str
    ask: Callable[[int], Awaitable[httpx.Response]]  # Each number is another entity or time, where there is one.
    scales: bool = False  # whether it is asked of both loads, to compare its CPU
    bar_ms: int | None = None  # on the larger load
    may_be_empty: bool = False


def day_of(base: Workload) -> int:
    """Under a million events are less than a day. Days and hours then shrink, to stay the same share of the base."""
    return min(24 * HOUR, base.events * TICK)


def _sql_time(moment: int) -> str:
    return f"'{format_time(moment)[:19].replace('T', ' ')}'"


def _within(column: str, start: int, length: int) -> str:
    return f"{column} >= {_sql_time(start)} AND {column} < {_sql_time(start + length)}"


async def questions(server: Server, load: Workload, day: int) -> list[Question]:
    span, hour = load.events * TICK, day // 24

    def moment(number: int) -> int:
        """Past the first quarter of the load, by when the whole fleet has begun, and an hour before its end."""
        return START + span // 4 + int((span * 3 / 4 - hour) * ((0.5 + number * _GOLDEN) % 1))

    def at(number: int) -> str:
        return format_time(moment(number))

    def last_hour(number: int) -> str:
        return format_time(START + span - hour - number * SECOND // 1000)

    def day_start(number: int) -> int:
        return moment(number) - (moment(number) - START) % day

    def in_a_day(column: str, number: int) -> str:
        return _within(column, day_start(number), day)

    def states(where: str, number: int) -> Awaitable[httpx.Response]:
        source = f"state_at(t = {_sql_time(moment(number))})"
        return server.sql_answer(f"SELECT kind, state, count() FROM {source} {where} GROUP BY kind, state")

    def started(number: int) -> Awaitable[httpx.Response]:
        where = _within("start", moment(number), hour)
        return server.sql_answer(f"SELECT state, count() FROM intervals WHERE {where} GROUP BY state")

    def failures(number: int) -> Awaitable[httpx.Response]:
        where = f"state IN ('failed', 'Failed') AND {in_a_day('time', number)}"
        return server.sql_answer(f"SELECT kind, reason, count() FROM transitions WHERE {where} GROUP BY kind, reason")

    def durations(number: int) -> Awaitable[httpx.Response]:
        columns, where = "kind, state, quantile(0.95)(duration_ns)", in_a_day("start", number)
        return server.sql_answer(f"SELECT {columns} FROM intervals WHERE {where} GROUP BY kind, state")

    def failed_runs(number: int) -> Awaitable[httpx.Response]:
        return server.page("plugin-runs", state="failed", **{"from": last_hour(number)})

    def newest(route: str, **filters: str) -> Awaitable[httpx.Response]:
        return server.page(route, order="-since", limit=_PAGE, **filters)

    def named_pod(number: int) -> Awaitable[httpx.Response]:
        return server.page("pods", q=pods[number % len(pods)]["name"], limit=_PAGE)

    def recent_pod(number: int) -> Awaitable[httpx.Response]:
        name, last_day = recent_pods[number % len(recent_pods)]["name"], format_time(START + span - day)
        return server.page("pods", q=name, limit=_PAGE, **{"from": last_day})

    def availability(number: int, **names: str) -> Awaitable[httpx.Response]:
        return server.page("availability", to=format_time(START + span - number * SECOND), limit=_ALL, **names)

    def whole_day(number: int) -> dict[str, str]:
        start = day_start(number)
        return {"from": format_time(start), "to": format_time(start + day)}

    def daily_availability(number: int) -> Awaitable[httpx.Response]:
        return server.page("availability", limit=_ALL, **whole_day(number))

    def time_in_state(kind: str, number: int) -> Awaitable[httpx.Response]:
        return server.page("stats/states", kind=kind, step=f"{max(1, hour // SECOND)}s", **whole_day(number))

    def timeline(entities: list[Any], number: int) -> Awaitable[httpx.Response]:
        return server.page("timeline", id=entities[number % len(entities)]["id"], limit=_ALL)

    pods = await server.items("pods", limit=_ENTITIES)
    recent_pods = await server.items("pods", order="-since", limit=_ENTITIES)
    pipelines, runs = await server.items("pipelines", limit=_ENTITIES), []
    for plugin in await server.items("plugins", limit=_ENTITIES):
        runs += await server.items("plugin-runs", limit=1, **{key: plugin[key] for key in ("node", "goal", "plugin")})

    return [
        Question("/metrics", lambda _: server.answer("GET", "/metrics"), scales=True, bar_ms=500),
        Question("/findings", lambda _: server.page("findings"), scales=True, bar_ms=500, may_be_empty=True),
        Question("/findings with at=", lambda n: server.page("findings", at=at(n)), scales=True, may_be_empty=True),
        Question("recent failed runs", failed_runs, scales=True, may_be_empty=True),
        Question("recent /intervals", lambda n: server.page("intervals", **{"from": last_hour(n)}), scales=True),
        Question("a day's hourly /stats/states, cores", partial(time_in_state, "core"), scales=True, bar_ms=500),
        Question("a day's hourly /stats/states, runs", partial(time_in_state, "plugin_run"), scales=True, bar_ms=500),
        Question("the newest /transitions", lambda _: server.page("transitions", limit=_PAGE), scales=True, bar_ms=200),
        Question("the newest /events", lambda _: server.page("events", limit=_PAGE), scales=True, bar_ms=200),
        Question("state_at, open entities", lambda n: states("WHERE NOT closed", n), scales=True),
        Question("an hour's intervals by state", started, scales=True),
        Question("state_at, all entities", lambda n: states("", n), bar_ms=500),
        Question("a day's failure counts", failures, bar_ms=500),
        Question("a day's p95 time in each state", durations, bar_ms=500),
        Question("all pipelines with at=", lambda n: server.page("pipelines", at=at(n), limit=_ALL), bar_ms=500),
        Question("the newest page of pods", lambda _: newest("pods"), scales=True, bar_ms=200),
        Question("the newest page of plugin runs", lambda _: newest("plugin-runs"), scales=True, bar_ms=200),
        Question("a search for a pod's name", named_pod, scales=True, bar_ms=200),
        Question("a search for a pod's name in the last day", recent_pod, scales=True, bar_ms=200),
        Question("a search for the newest failed pods", lambda _: newest("pods", q="failed"), scales=True, bar_ms=200),
        Question(
            "a month's availability, one", lambda n: availability(n, id=pipelines[n % len(pipelines)]["id"]), bar_ms=100
        ),
        Question("a month's availability, all", availability, bar_ms=1000),
        Question("a day's availability, all", daily_availability, scales=True),
        Question("a pipeline's whole timeline", partial(timeline, pipelines), bar_ms=100),
        Question("a plugin run's whole timeline", partial(timeline, runs), bar_ms=100),
    ]
