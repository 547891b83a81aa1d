"""Time and peak memory of `phaseline import --lifecycle`, for a simulated CSV of orders and for ten times the rows.

Each order has five rows. They come grouped by state, so that every order is spread over the whole file.
"""

from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.figures import Line, figure, ratio
from benchmarks.measures.importing import Run, timed_import
from benchmarks.messages import ROOT
from benchmarks.workload import START
from schemas.times import HOUR, SECOND, format_time

_STATES = ("placed", "paid", "packed", "shipped", "delivered")
_CONFIG = ROOT / "examples" / "orders" / "phaseline.yaml"


def _import(scratch: Path, rows: int) -> Run:
    log, orders = scratch / "orders.csv", rows // len(_STATES)
    with log.open("w") as file:
        file.write("Order ID,Activity,Timestamp,Warehouse\n")
        for step, state in enumerate(_STATES):
            for order in range(orders):
                time = format_time(START + order * 10 * SECOND + step * (HOUR + order % 997 * SECOND))
                file.write(f"{order},{state},{time[:19]}Z,warehouse-{order % 12}\n")
    arguments: list[str | Path] = [log, "--lifecycle", "order", "--config", _CONFIG]
    return timed_import(scratch, arguments, "kind = 'order' AND state = 'delivered'", orders)


async def measure(bench: Bench) -> AsyncIterator[Line]:
    options, seconds = bench.options, []
    for rows in (10 * options.import_records, options.import_records):
        runs = [_import(bench.empty_data_folder("declared-import"), rows) for _ in range(options.large_runs)]
        seconds.append(figure(f"{rows:,} rows: wall time", "s", (run.seconds for run in runs)))
        yield seconds[-1]
        yield figure(f"{rows:,} rows: CPU", "s", (run.cpu_seconds for run in runs))
        yield figure(f"{rows:,} rows: peak memory", "MiB", (run.peak_mib for run in runs)).at_most(1.5 * 1024)
    yield ratio("time for ten times the rows", *seconds).at_most(12)
