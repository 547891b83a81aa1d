"""Measure Phaseline against its bars. Exits with 1 if a bar is missed or a measure fails."""

import argparse
import asyncio
import json
import logging
import os
import platform
import re
import sys
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]
from filelock import FileLock, Timeout

from benchmarks.bench import Bench
from benchmarks.draining import PEERS
from benchmarks.figures import Failed, Figure
from benchmarks.messages import ROOT
from phaseline.kafka.local.jars import KAFKA_VERSION
from schemas.errors import UserError

_NAMES = """
    throughput keyless deep disk latency probes probe_latency more_streams restart more_events queries
    late old_heartbeat backfill wide importing declared declared_import cluster page
"""
_RELEASE = "80104e0"
MEASURES = {name.replace("_", "-"): import_module(f"benchmarks.measures.{name}") for name in _NAMES.split()}


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:16} {str(module.__doc__).splitlines()[0]}" for name, module in MEASURES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"measures:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("measures", nargs="*", metavar="MEASURE", help="default: all")
    for flag, default, meaning in (
        ("--events", 1_000_000, "in the base workload, and in the long stream of `late`"),
        ("--streams", 10_000, "open in the base workload, and pipelines in `probes`"),
        ("--runs", 3, "of each measurement"),
        ("--large-runs", 1, "of ten times the events, the backfills and the imports"),
        ("--seconds", 20, "in a latency run; a run of `probes`, and the rest after merges, take half"),
        ("--import-records", 100_000, "in the smaller import, and in that of `declared-import`"),
        ("--declared-events", 80_000, "in each workload of `declared`, with a stream for every 100"),
        ("--samples", 5, "of each question in `queries`, and of each view in `page`"),
        ("--heartbeats", 525_600, "in the year of `old-heartbeat`"),
        ("--backfill-events", 100_000, "in each backfill"),
        ("--backfill-streams", 1_000, "open in the mixed backfill"),
        ("--cores", 1_024, "in each pipeline of `wide`"),
        ("--wide-events", 8_000, "for the whole of the first pipeline"),
        ("--wide-errors", 300, "events with an error of 1 KB, for the whole of the second"),
        ("--ordinary-events", 100_000, "with which `wide` compares them"),
        ("--nodes", 500, "in the simulated `cluster`, with 6 workloads and 30 pods for each"),
        ("--page-pipelines", 4_000, "behind the web page in `page`"),
        ("--page-runs", 100_000, "plugin runs behind it"),
        ("--time-limit", 300, "seconds for a backfill or an old heartbeat; a step of `wide` has ten times as long"),
    ):
        add(flag, type=_positive, default=default, metavar="N", help=f"{meaning} (default: {default:,})")
    add(
        "--against",
        default=_RELEASE,
        metavar="REV",
        help=f"the revision to run beside this code, or `none` (default: {_RELEASE})",
    )
    add("--no-large-release", dest="large_release", action="store_false", help="spare it ten times the events")
    add("--faust-events", type=_positive, metavar="N", help="a shorter workload for the slowest peer")
    add("--peer", dest="peers", action="append", choices=[*PEERS, "none"], help="may be repeated (default: all)")
    add("--peak", type=_positive, metavar="RATE", help="events a second, instead of measuring the peak")
    add(
        "--evict-after",
        type=float,
        default=10,
        metavar="SECONDS",
        help="Phaseline's setting for a backlog (default: 10)",
    )
    add("--no-verify", dest="verify", action="store_false", help="only count the events that Phaseline stored")
    add(
        "--reuse", choices=["never", "same-code", "always"], default="same-code", help="saved runs (default: same-code)"
    )
    add("--work-dir", type=Path, default=ROOT / "build" / "bench", help="kept afterwards (default: build/bench)")
    add("--kafka", metavar="HOST:PORT", help="a scratch broker, instead of starting one")
    add("--json", action="store_true")
    options = parser.parse_args()
    if unknown := [name for name in options.measures if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]}; choose from {', '.join(MEASURES)}")
    return options


def _machine(options: argparse.Namespace) -> dict[str, Any]:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        "kafka": options.kafka or KAFKA_VERSION,
        "load_before": round(psutil.getloadavg()[0], 2),
    }


async def _measure(bench: Bench, name: str) -> dict[str, Any]:
    # Lines are shown as they come, so that an interrupted invocation loses no figure.
    out = sys.stderr if bench.options.json else sys.stdout
    result: dict[str, Any] = {"figures": [], "notes": [], "failure": None}
    print(f"\n{name}", file=out, flush=True)
    try:
        async for line in MEASURES[name].measure(bench):
            print(f"  {line}", file=out, flush=True)
            if isinstance(line, Figure):
                result["figures"].append(line.as_json())
            else:
                result["notes"].append(line)
    except (Failed, UserError) as error:
        result["failure"] = str(error)
        print(f"  FAILED: {error}", file=out, flush=True)
    return result


async def _measure_all(options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    async with AsyncExitStack() as resources:
        bench = Bench(options, resources)
        return {name: await _measure(bench, name) for name in options.measures or MEASURES}


def main() -> None:
    options = _options()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each try while the broker starts
    machine = _machine(options)
    if not options.json:
        print(", ".join(f"{name} {value}" for name, value in machine.items()))
    options.work_dir.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(options.work_dir / "lock", blocking=False):
            results = asyncio.run(_measure_all(options))
    except Timeout:
        sys.exit(f"another benchmark is using {options.work_dir}")
    if options.json:
        print(json.dumps({"machine": machine, "options": vars(options), "measures": results}, default=str))
    missed = any(each["met"] is False for result in results.values() for each in result["figures"])
    sys.exit(missed or any(result["failure"] for result in results.values()))


if __name__ == "__main__":
    main()
