"""Time and peak memory of `phaseline import --data-dir`, for simulated Waggle records and for ten times as many.

The records come as the query API sends them: grouped by name, so that every run is spread over the whole file.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.figures import Failed, Line, figure, ratio
from benchmarks.processes import environment
from schemas.times import SECOND, format_time, parse_time

_START = parse_time("2025-01-01T00:00:00Z")
_RUN = ("queued", "selected", "scheduled", "launched", "event", "initializing", "event", "event", "running", "complete")
_STREAMS = 1_000


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def _record(run: int, step: int, streams: int) -> dict[str, Any]:
    turn, stream = divmod(run, streams)
    plugin, node = f"plugin-{stream % 10}", stream // 10
    value = {
        "goal_id": f"00000000-0000-4000-8000-{stream % 10:012d}",
        "plugin_name": plugin,
        "plugin_image": f"registry.example/simulated/{plugin}:1.0",
        "plugin_args": "-stream top -interval 30",
        "plugin_selector": "null",
        "plugin_task": f"{plugin}-42",
        "pluginruntime_pod_instance": f"{plugin}-{run:06x}",
    }
    if _RUN[step] == "event":
        value |= {"reason": "Pulled", "message": f"simulated step {step}"}
    elif step > 1:
        value |= {"k3s_pod_name": f"{plugin}-42", "k3s_pod_node_name": f"{node:016x}.ws-nxcore"}
    return {
        "timestamp": format_time(_START + (turn * 600 + step * 3) * SECOND + run),
        "name": f"sys.scheduler.status.plugin.{_RUN[step]}",
        "value": json.dumps(value),
        "meta": {"node": f"{node:016x}", "vsn": f"W{node:03d}"},
    }


def _records(count: int, streams: int) -> Iterator[dict[str, Any]]:
    for step in sorted(range(len(_RUN)), key=_RUN.__getitem__):
        for run in range(count // len(_RUN)):
            yield _record(run, step, streams)


def timed_import(scratch: Path, arguments: Sequence[str | Path], where: str, expected: int) -> Run:
    """Raises Failed unless it leaves the `expected` number of entities that fit the condition `where`."""
    phaseline, variables = [sys.executable, "-m", "phaseline"], environment()
    options = ["--json", "--data-dir", str(scratch / "data")]
    started = time.monotonic()
    process = subprocess.Popen([*phaseline, "import", *arguments, *options], stdout=subprocess.DEVNULL, env=variables)
    _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, for this child alone
    seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise Failed("the import failed")
    query = f"SELECT count() AS found FROM entities WHERE {where}"
    found = json.loads(subprocess.check_output([*phaseline, "sql", query, *options], env=variables))["found"]
    if int(found) != expected:
        raise Failed(f"the import left {found} entities with {where}, and should have left {expected}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak)


def _import(scratch: Path, count: int) -> Run:
    export = scratch / "export.ndjson"
    with export.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in _records(count, _STREAMS))
    return timed_import(scratch, [export], "kind = 'plugin_run' AND state = 'completed'", count // len(_RUN))


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options, seconds, memory = bench.options, [], []
    for count in (10 * options.import_records, options.import_records):
        runs = [_import(bench.empty_data_folder("import"), count) for _ in range(options.large_runs)]
        seconds.append(figure(f"{count:,} records: wall time", "s", (run.seconds for run in runs)))
        memory.append(figure(f"{count:,} records: peak memory", "MiB", (run.peak_mib for run in runs)))
        yield seconds[-1]
        yield figure(f"{count:,} records: CPU", "s", (run.cpu_seconds for run in runs))
        yield memory[-1]
    yield ratio("time for ten times the records", *seconds).at_most(12)
    yield ratio("memory for ten times the records", *memory).at_most(1.5)
