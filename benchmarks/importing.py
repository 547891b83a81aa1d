"""Time and peak memory of `phaseline import --data-dir`, for simulated Waggle records and for ten times as many.

The records come as the query API sends them: grouped by name, so that every run is spread over the whole file.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from schemas.times import SECOND, format_time, parse_time

_START = parse_time("2025-01-01T00:00:00Z")
_RUN = ("queued", "selected", "scheduled", "launched", "event", "initializing", "event", "event", "running", "complete")
_TIME_BAR, _MEMORY_BAR = 12, 1.5


@dataclass
class Run:
    records: int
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


def _measure(count: int, streams: int) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        export, phaseline = Path(scratch, "export.ndjson"), [sys.executable, "-m", "phaseline"]
        options = ["--json", "--data-dir", str(Path(scratch, "data"))]
        with export.open("w") as file:
            file.writelines(json.dumps(record) + "\n" for record in _records(count, streams))
        started = time.monotonic()
        process = subprocess.Popen([*phaseline, "import", export, *options], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, for this child alone
        seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit("the import failed")
        query = "SELECT count() AS runs FROM entities WHERE kind = 'plugin_run' AND state = 'completed'"
        runs = json.loads(subprocess.check_output([*phaseline, "sql", query, *options]))["runs"]
        if int(runs) != count // len(_RUN):
            sys.exit(f"{count} records gave {runs} completed runs")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(count, seconds, usage.ru_utime + usage.ru_stime, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000, help="of the smaller import")
    parser.add_argument("--streams", type=int, default=1_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    small, large = (_measure(count, options.streams) for count in (options.records, 10 * options.records))
    slower, bigger = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    if options.json:
        print(json.dumps({"time_ratio": slower, "memory_ratio": bigger, "runs": [asdict(small), asdict(large)]}))
    else:
        for run in (small, large):
            seconds = f"{run.seconds:6.1f} s ({run.cpu_seconds:.1f} s of CPU)"
            print(f"{run.records:9,} records {seconds} {run.peak_mib:5.0f} MiB")
        print(f"{slower:.1f} times the time (bar {_TIME_BAR}), {bigger:.2f} times the memory (bar {_MEMORY_BAR})")
    sys.exit(slower > _TIME_BAR or bigger > _MEMORY_BAR)


if __name__ == "__main__":
    main()
