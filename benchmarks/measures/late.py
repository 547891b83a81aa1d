"""One late event in a long stream, against one as late in a stream of 1,000.

The clock covers the refold and the durable insert. Kafka is left out: it adds the same to both, and would flatter.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.figures import Failed, Line, figure, ratio
from benchmarks.processes import in_own_process
from benchmarks.workload import in_order
from history.database import Database
from history.schema.migrate import migrate
from lifecycles.shipped import SHIPPED
from processors.fold.batch import BatchFold
from processors.fold.tail import TAIL_EVENTS
from schemas.events import Event
from schemas.wire import framing

_SHORT, _BATCH, _TRIALS = 1_000, 20_000, 7
_LATENESS = {"within the tail": min(8, TAIL_EVENTS - 1), "beyond the tail": max(250, 2 * TAIL_EVENTS)}

Cost = tuple[float, float]  # milliseconds of wall time and of CPU


class _Stream:
    def __init__(self, batch_fold: BatchFold, teller: int, length: int) -> None:
        self._batch_fold, self._records, self._length = batch_fold, in_order(teller), 0
        while self._length < length:
            batch_fold.commit(self._next(min(_BATCH, length - self._length)), [], 0)

    def _next(self, wanted: int) -> list[Event]:
        self._length += wanted
        return [framing.decode(framing.encode(each), each.topic, each.time) for each in islice(self._records, wanted)]

    def cost_of_late(self, behind: int) -> Cost:
        late, *later = self._next(1 + behind)
        self._batch_fold.commit(later, [], 0)
        wall, cpu = time.perf_counter(), time.process_time()
        heads = self._batch_fold.commit([late], [], 0)
        cost = 1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu)
        if heads[late.stream].seen != self._length:
            raise Failed(f"{late.stream} has {heads[late.stream].seen} events of {self._length}")
        return cost


def _costs(data: Path, length: int, runs: int) -> dict[tuple[str, str], list[Cost]]:
    """By lateness and stream. A run is the median of several trials, in which the two streams take turns."""
    costs, pipelines = defaultdict(list), count(0, 10)  # every tenth teller tells of a pipeline
    with closing(Database.embedded(SHIPPED, data)) as database:
        migrate(database)
        batch_fold = BatchFold(database, {}, evict_after=0)
        long = _Stream(batch_fold, next(pipelines), length)
        for lateness, behind in list(_LATENESS.items()) * runs:
            trials = defaultdict(list)
            for trial in range(_TRIALS):
                # New each time, as trials lengthen it, and at varying distances from a snapshot, as the long one is.
                short = _Stream(batch_fold, next(pipelines), _SHORT - behind + 9 * trial)
                trials["short"].append(short.cost_of_late(behind))
                trials["long"].append(long.cost_of_late(behind))
            for stream, each in trials.items():
                wall, cpu = map(statistics.median, zip(*each, strict=True))
                costs[lateness, stream].append((wall, cpu))
    return costs


async def measure(bench: Bench) -> AsyncIterator[Line]:
    costs = await in_own_process(_costs, bench.empty_data_folder("late"), bench.options.events, bench.options.runs)
    for lateness, behind in _LATENESS.items():
        yield f"{lateness}: {behind} events late, in streams of {bench.options.events:,} and {_SHORT:,}"
        walls = []
        for stream in ("long", "short"):
            walls.append(figure(f"{lateness}, {stream}", "ms", (wall for wall, _ in costs[lateness, stream])))
            yield walls[-1]
            yield figure(f"{lateness}, {stream}: CPU", "ms", (cpu for _, cpu in costs[lateness, stream]))
        yield ratio(f"{lateness}, long against short", *walls).at_most(2)
