"""What reads cost with ten times the history behind the same fleet. The server has no Kafka, and is at rest."""

import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

import httpx

from benchmarks.bench import PHASELINE, RELEASE, Bench
from benchmarks.figures import Failed, Line, figure, ratio
from benchmarks.messages import Workload, digest
from benchmarks.processes import Server
from benchmarks.questions import Question, day_of, questions
from benchmarks.runs import loaded, provenance
from benchmarks.sides import at_most, taken
from benchmarks.steps import until_idle
from schemas.times import SECOND

_BASE, _LARGER = "base", "ten times"
_BAR = 1.5
_SAMPLE_SECONDS = 0.3  # of CPU, which is counted in ticks of 10 ms
_ENOUGH_SECONDS = 30  # after which a question gets no further sample


@dataclass
class _Costs:
    """Of one ask, in each sample."""

    bar_ms: int | None
    wall_ms: list[float] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)
    rows: list[float] = field(default_factory=list)
    failure: str = ""


@dataclass
class _Answers:
    note: str
    costs: dict[str, _Costs]


def _rows(answer: httpx.Response) -> int:
    return len(answer.json()["items"] if answer.url.path.startswith("/api/") else answer.text.splitlines())


async def _costs(server: Server, question: Question, samples: int, idle: float) -> _Costs:
    costs, numbers, process = _Costs(question.bar_ms), count(1), server.process
    await question.ask(0)
    deadline = time.monotonic() + _ENOUGH_SECONDS
    while len(costs.rows) < samples and time.monotonic() < deadline:
        answers: list[httpx.Response] = []
        started, cpu = time.monotonic(), process.cpu_seconds()
        while (used := process.cpu_seconds() - cpu) < _SAMPLE_SECONDS:
            answers.append(await question.ask(next(numbers)))
        wall, rows = time.monotonic() - started, list(map(_rows, answers))
        if not (min(rows) or question.may_be_empty):
            raise Failed("an answer was empty; raise --events")
        costs.wall_ms.append(1000 * wall / len(answers))
        costs.cpu_ms.append(1000 * (used - idle * wall) / len(answers))
        costs.rows.append(sum(rows) / len(rows))
    return costs


async def _entities_in_memory(server: Server) -> int:
    lines = (await server.answer("GET", "/metrics")).text.splitlines()
    return round(sum(float(line.split()[-1]) for line in lines if line.startswith("phaseline_entities{")))


async def _at_rest(server: Server, quiet_seconds: float) -> tuple[int, float]:
    """Once merges and evictions are over: the entities in memory, and the share of a core that idling takes."""
    known = None
    while True:
        idle = await until_idle(server, quiet_seconds)
        if (entities := await _entities_in_memory(server)) == known:
            return entities, idle
        known = entities


async def _answers(bench: Bench, worker: str, load: Workload) -> _Answers:
    data, run = await loaded(bench, load, worker)
    costs = {}
    async with bench.up(worker, data, PHASELINE_EVICT_AFTER="0") as server:
        await server.until_ready()
        entities, idle = await _at_rest(server, max(1.5, bench.options.seconds / 4))  # Eviction runs each second.
        for question in await questions(server, load, day_of(bench.base)):
            if question.scales or load != bench.base:
                try:
                    costs[question.name] = await _costs(server, question, bench.options.samples, idle)
                except Failed as error:  # such as a query that passes the server's limits
                    server.process.check_running()
                    costs[question.name] = _Costs(question.bar_ms, failure=str(error))
    return _Answers(f"{provenance(bench, [run])}; {entities:,} entities in memory; {idle:.1%} of a core at rest", costs)


def _lines(worker: str, by_load: dict[str, _Costs]) -> Iterator[Line]:
    cpu = {}
    for load, costs in by_load.items():
        name = f"{worker}, {load}"
        if costs.failure:
            yield f"{name}: no answer: {costs.failure}"
            continue
        wall, cpu[load] = figure(f"{name}: time", "ms", costs.wall_ms), figure(f"{name}: CPU", "ms", costs.cpu_ms)
        yield at_most(worker, wall, costs.bar_ms) if costs.bar_ms and load == _LARGER else wall
        yield cpu[load]
        yield figure(f"{name}: size", "rows", costs.rows)
    if len(cpu) == 2:
        yield at_most(worker, ratio(f"{worker}: CPU against the base", cpu[_LARGER], cpu[_BASE]), _BAR)


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options, recipe = bench.options, digest("benchmarks/questions.py", "benchmarks/measures/queries.py")
    found: dict[str, dict[str, dict[str, _Costs]]] = {}  # by question, worker and load
    yield f"a day is {day_of(bench.base) / SECOND:,.0f} s of the load, and an hour a 24th of that"
    for size, load in ((_LARGER, bench.long), (_BASE, bench.base)):
        for worker in bench.sides:
            if (worker, size) == (RELEASE, _LARGER) and not options.large_release:
                continue
            name = f"queries-{load.name}-{bench.base.events}-{options.samples}-{recipe}"
            answers, notes = await taken(bench, worker, name, _Answers, partial(_answers, bench, worker, load))
            for note in (answers.note, *notes):
                yield note
            for question, costs in answers.costs.items():
                found.setdefault(question, {}).setdefault(worker, {})[size] = costs
    for question, by_worker in found.items():
        for worker, by_load in by_worker.items():
            for line in _lines(worker, by_load):
                yield f"{question}: {line}" if isinstance(line, str) else replace(line, name=f"{question}: {line.name}")
    if failed := [name for name, each in found.items() if any(costs.failure for costs in each[PHASELINE].values())]:
        raise Failed(f"no figure for: {'; '.join(failed)}")
