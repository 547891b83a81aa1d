"""A seeded mix of simulated pipeline and plugin events, with 1% late and 1% repeated."""

import heapq
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

from schemas.records import PipelineRecord, PluginRecord, Record
from schemas.times import SECOND, parse_time

_START = parse_time("2025-01-01T00:00:00Z")
_CORES = 4
_RUN = ("queued", "selected", "scheduled", "event", "initializing", "event", "running", "completed")
_LIFE = ("Admitted", "Ready", "UpdateAdmitted", "UpdateApplied", "ShutdownRequested", "Drained", "StartRequested")


def _pipeline(number: int) -> Iterator[dict[str, Any]]:
    names = {"engine": f"engine-{number % 50}", "group": "logs", "pipeline": f"pipeline-{number}"}
    while True:
        for event_type in _LIFE:
            for core in range(_CORES):
                yield {"type": event_type, "core": core, **names}


def _plugin(number: int) -> Iterator[dict[str, Any]]:
    plugin = f"plugin-{number}"
    facts = {"node": f"W{number % 100:03d}", "goal": "goal-1", "plugin": plugin, "image": f"example/{plugin}:1.0"}
    for run in count():
        for event_type in _RUN:
            yield {"type": event_type, "run": f"{plugin}-{run:06d}", "args": "-stream top -interval 30", **facts}


def records(events: int, streams: int, seed: int = 1) -> Iterator[Record]:
    """Late and repeated events are about 1 to 8 events behind in their stream."""
    random = Random(seed)
    stories = [_plugin(number) if number % 2 else _pipeline(number) for number in range(streams)]
    delayed: list[tuple[int, int, Record]] = []
    for tick in range(events):
        number = random.randrange(streams)
        record_type = PluginRecord if number % 2 else PipelineRecord
        record = record_type(time=_START + tick * SECOND // 100, source="simulated", **next(stories[number]))
        chance = random.random()
        if chance < 0.02:
            heapq.heappush(delayed, (tick + random.randrange(streams, 8 * streams), tick, record))
        if chance >= 0.01:
            yield record
        while delayed and delayed[0][0] <= tick:
            yield heapq.heappop(delayed)[2]
    yield from (record for _, _, record in sorted(delayed))
