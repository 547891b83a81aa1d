"""Runs are saved in the work folder, so that one run serves several measures and invocations."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.bench import PHASELINE, RELEASE, Bench
from benchmarks.draining import Drained, drain_with_peer, drain_with_phaseline, topic_prefix
from benchmarks.figures import Failed, Figure, Line, figure, progress
from benchmarks.messages import Workload, digest
from benchmarks.peers import streams_launcher

_STARTED = time.time()
_SHARED_CODE = ("schemas/**/*.py", "lifecycles/**/*.py", "history/**/*.py", "history/**/*.sql", "constraints.txt")
_OWN_CODE = ("processors/**/*.py", "query_api/**/*.py", "phaseline/**/*.py")
_PEER_CODE = ("benchmarks/peers/*.py", "benchmarks/peers/*.txt", *streams_launcher.SOURCES)
_COMPLETE = "bench-run.json"  # in a data folder that holds its whole workload


@dataclass
class Run:
    worker: str
    load: Workload
    code: str
    ended: float
    drained: Drained


def _code(bench: Bench, worker: str) -> str:
    if worker == PHASELINE:
        return f"{digest(*_SHARED_CODE, *_OWN_CODE)}-{bench.options.evict_after:g}"
    if worker == RELEASE:
        return f"{bench.label(worker)}-{bench.options.evict_after:g}"
    return digest(*_SHARED_CODE, *_PEER_CODE)


def _saved(bench: Bench, file: Path) -> Run | None:
    if not file.exists():
        return None
    run = msgspec.json.decode(file.read_bytes(), type=Run)
    usable = {"never": False, "same-code": run.code == _code(bench, run.worker), "always": True}[bench.options.reuse]
    return run if usable or run.ended > _STARTED else None


def _file(bench: Bench, worker: str, load: Workload, number: int, keyless: bool) -> Path:
    return bench.path("runs", f"{topic_prefix(load, keyless)}-{bench.label(worker)}-{number}.json")


def _data_name(bench: Bench, worker: str, load: Workload, keyless: bool = False) -> str:
    return topic_prefix(load, keyless) + f"-{bench.label(worker)}" * (worker != PHASELINE)


async def _new_run(bench: Bench, worker: str, load: Workload, number: int, keyless: bool = False) -> Run:
    progress(f"{worker}, run {number + 1}: {load}" + ", with no keys" * keyless)
    code, files = _code(bench, worker), [_file(bench, worker, load, number, keyless)]
    if worker in (PHASELINE, RELEASE):
        data = bench.empty_data_folder(_data_name(bench, worker, load, keyless))
        drained = await drain_with_phaseline(bench, worker, load, data, keyless)
        files.append(data / _COMPLETE)
    else:
        drained = await drain_with_peer(bench, load, worker)
    run = Run(worker, load, code, time.time(), drained)
    for file in files:
        file.write_bytes(msgspec.json.encode(run))
    return run


async def run_of(bench: Bench, worker: str, load: Workload, number: int, keyless: bool = False) -> Run:
    saved = _saved(bench, _file(bench, worker, load, number, keyless))
    return saved or await _new_run(bench, worker, load, number, keyless)


async def phaseline_runs(bench: Bench, load: Workload, count: int) -> list[Run]:
    return [await run_of(bench, PHASELINE, load, number) for number in range(count)]


async def loaded(bench: Bench, load: Workload, worker: str = PHASELINE) -> tuple[Path, Run]:
    """The data folder of its latest run. Kafka has the offsets and the changelog of the side that ran last."""
    data = bench.path("data", _data_name(bench, worker, load))
    return data, _saved(bench, data / _COMPLETE) or await _new_run(bench, worker, load, 0)


def provenance(bench: Bench, runs: Sequence[Run]) -> str:
    checks = " / ".join(sorted({run.drained.check for run in runs}))
    reused = sum(run.ended < _STARTED for run in runs)
    outdated = sum(run.code != _code(bench, run.worker) for run in runs)
    origin = f"; {reused} of {len(runs)} runs reused" * bool(reused) + f", {outdated} from OTHER CODE" * bool(outdated)
    return f"{runs[0].worker}, {runs[0].load}: {checks}{origin}"


class Speed:
    """The figures of like runs."""

    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        spans = [run.drained.timed for run in runs]
        if not all(span.messages for span in spans):
            raise Failed(f"{runs[0].worker} finished within one commit, so it cannot be timed; raise --events")
        self.rate = figure(f"{name}: rate", "events/s", (span.messages / span.seconds for span in spans))
        self.cpu = figure(f"{name}: CPU an event", "µs", (1e6 * span.cpu_seconds / span.messages for span in spans))
        self.memory = figure(f"{name}: resident memory at the end", "MiB", (run.drained.last_mib for run in runs))
        self.peak = figure(f"{name}: peak resident memory", "MiB", (run.drained.peak_mib for run in runs))
        self._others: list[Figure] = [
            figure(f"{name}: wall time on the clock", "s", (span.seconds for span in spans)),
            figure(
                f"{name}: events on the clock", "%", (100 * span.messages / runs[0].drained.messages for span in spans)
            ),
        ]

    def __iter__(self) -> Iterator[Line]:
        return iter([self.rate, self.cpu, self.memory, self.peak, *self._others])


async def peak_rate(bench: Bench) -> float:
    if bench.options.peak:
        return float(bench.options.peak)
    return Speed(PHASELINE, await phaseline_runs(bench, bench.base, bench.options.runs)).rate.median
