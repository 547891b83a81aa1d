"""Memory and CPU for two pipelines whose every event changes every core, with `rebuild` and `verify`.

CPU is counted for each entity changed. A whole-pipeline event changes each core and the pipeline. An ordinary event,
which is for one core of the workload's pipelines, counts as changing that core and its pipeline.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial
from itertools import chain, cycle, islice
from random import Random
from string import ascii_lowercase
from typing import Any

from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Failed, Line, figure, ratio
from benchmarks.live import Live, live_phaseline
from benchmarks.messages import Message, encoded
from benchmarks.sides import at_most, taken
from benchmarks.steps import Step, step, until_fresh
from benchmarks.workload import START, in_order
from schemas.records.pipeline import ErrorSummary, PipelineRecord
from schemas.times import SECOND

_BAR_MIB, _KILL_MIB, _CPU_BAR = 1536, 4096, 3
_ERROR_BYTES = 1_000
_EVENTS_A_PIPELINE = 100
_ORDINARY = "ordinary events"

Steps = dict[str, tuple[int, Step]]  # each with the number of entities that it changes


def _record(pipeline: str, second: int, event_type: str, **fields: Any) -> PipelineRecord:
    time = START + second * SECOND
    return PipelineRecord(time=time, type=event_type, engine="wide", group="g", pipeline=pipeline, **fields)


def _running(pipeline: str, cores: int) -> list[PipelineRecord]:
    return [*(_record(pipeline, 0, "Admitted", core=core) for core in range(cores)), _record(pipeline, 1, "Ready")]


def _updates(count: int) -> Iterator[PipelineRecord]:
    for second, event_type in enumerate(islice(cycle(("UpdateAdmitted", "UpdateApplied")), count), 2):
        yield _record("updates", second, event_type)


def _errors(count: int) -> Iterator[PipelineRecord]:
    random = Random(1)
    for second, event_type in enumerate(islice(cycle(("RuntimeError", "StartRequested")), count), 2):
        message = "".join(random.choices(ascii_lowercase + " " * 5, k=_ERROR_BYTES))
        yield _record("errors", second, event_type, error=ErrorSummary("runtime", message))


async def _fold(live: Live, messages: list[Message], limit: float) -> None:
    await live.publish(messages)
    await live.until_folded(2 * limit)
    await until_fresh(live.server, "pipelines")


async def _ordinary(bench: Bench, worker: str, limit: float) -> tuple[int, Step]:
    """On a worker of their own, so that they add nothing to the memory of the other."""
    events = bench.options.ordinary_events
    # Every tenth teller tells of a pipeline.
    pipelines = [in_order(10 * number) for number in range(max(1, events // _EVENTS_A_PIPELINE))]
    messages = list(encoded(islice(chain.from_iterable(zip(*pipelines, strict=True)), events)))
    async with live_phaseline(bench, worker) as live:
        return 2 * events, await step(live.server, _fold(live, messages, limit), limit, _KILL_MIB)


async def _steps(bench: Bench, worker: str) -> Steps:
    options, limit = bench.options, 10 * bench.options.time_limit
    opening = list(encoded([*_running("updates", options.cores), *_running("errors", options.cores)]))
    updates, errors = list(encoded(_updates(options.wide_events))), list(encoded(_errors(options.wide_errors)))
    events, entities = len(updates) + len(errors), options.cores + 1
    steps = {_ORDINARY: await _ordinary(bench, worker, limit)}
    async with live_phaseline(bench, worker) as live:

        async def verify() -> None:
            report = await bench.command(worker, live.server, "verify")
            if report["events"] != live.sent or report["transitions"] < events * options.cores:
                raise Failed(f"{worker} lacks events, or they did not each change every core: {report}")

        plan: list[tuple[str, int, Callable[[], Coroutine[Any, Any, object]]]] = [
            ("whole-pipeline events", len(updates), partial(_fold, live, updates, limit)),
            ("events with errors", len(errors), partial(_fold, live, errors, limit)),
            ("rebuild", events, partial(bench.command, worker, live.server, "rebuild")),
            ("verify", events, verify),
        ]
        await live.publish(opening)
        await live.until_folded()
        for name, count, work in plan:
            cost = await step(live.server, work(), limit, _KILL_MIB)
            steps[name] = count * entities, cost
            if cost.killed:
                break
    return steps


def _lines(worker: str, steps: Steps) -> Iterator[Line]:
    ordinary = None
    for what, (changed, cost) in steps.items():
        name = f"{worker}, {what}"
        if cost.killed:
            yield f"{name}: {cost.killed}"
            continue
        yield figure(f"{name}: wall time", "s", [cost.seconds])
        yield (cpu := figure(f"{name}: CPU an entity", "µs", [1e6 * cost.cpu_seconds / changed]))
        if what == _ORDINARY:
            ordinary = cpu
            continue
        if ordinary:
            yield at_most(worker, ratio(f"{name}: against ordinary", cpu, ordinary), _CPU_BAR)
        yield at_most(worker, figure(f"{name}: peak memory", "MiB", [cost.peak_mib]), _BAR_MIB)


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options, is_complete = bench.options, True
    sizes = (options.cores, options.wide_events, options.wide_errors, options.ordinary_events)
    yield "{:,} cores, {:,} whole-pipeline events, {:,} with errors, and {:,} ordinary events".format(*sizes)
    name = "-".join(map(str, ("wide", *sizes, options.time_limit)))
    for worker in bench.sides:
        steps, notes = await taken(bench, worker, name, Steps, partial(_steps, bench, worker))
        for line in [*notes, *_lines(worker, steps)]:
            yield line
        if worker == PHASELINE and any(cost.killed for _, cost in steps.values()):
            is_complete = False
    if not is_complete:
        raise Failed("the worker had to be killed")
