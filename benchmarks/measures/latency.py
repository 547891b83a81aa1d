"""From publishing to Kafka until the API shows it, when idle and at a fifth of the peak rate.

Marker events go to one core, each with the time at which it is published. The core's `last_seen` then says which
are visible, so one poller serves them all, and a slow marker never holds back the next.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer

from benchmarks.bench import Bench
from benchmarks.figures import Failed, Line, figure, percentile
from benchmarks.live import Live, UnderLoad, live_phaseline, load_figures
from benchmarks.messages import encoded
from benchmarks.runs import peak_rate
from benchmarks.sides import at_most, taken
from schemas.records.pipeline import PipelineRecord
from schemas.times import SECOND, parse_time

_PATIENCE = 120 * SECOND


class _Pace(NamedTuple):
    """In seconds."""

    between_markers: tuple[float, float]
    between_polls: float


_IDLE, _BUSY = _Pace((0.15, 0.25), 0.005), _Pace((0.02, 0.08), 0.02)


class _Markers:
    def __init__(self, live: Live, producer: AIOKafkaProducer) -> None:
        self._live, self._producer, self._random = live, producer, Random(1)
        self._unseen: deque[int] = deque()

    async def _publish(self, seconds: float, gap: tuple[float, float]) -> None:
        deadline, sending = time.monotonic() + seconds, []
        while time.monotonic() < deadline:
            self._unseen.append(now := time.time_ns())
            names: Any = {"engine": "marker", "group": "g", "pipeline": "p"}
            marker = PipelineRecord(time=now, type="PhaseObserved", phase="Running", core=0, **names)
            sending.append(asyncio.create_task(self._live.publish(encoded([marker]), self._producer)))
            await asyncio.sleep(self._random.uniform(*gap))
        await asyncio.gather(*sending)

    async def _newest_visible(self) -> int:
        response = await self._live.server.http.get("/api/v1/pipelines/marker/g/p")
        return parse_time(response.json()["cores"][0]["detail"]["last_seen"]) if response.is_success else 0

    async def delays(self, seconds: float, pace: _Pace) -> list[float]:
        """In milliseconds."""
        publishing, delays = asyncio.create_task(self._publish(seconds, pace.between_markers)), []
        while self._unseen or not publishing.done():
            await asyncio.sleep(pace.between_polls)
            newest = await self._newest_visible() if self._unseen else 0
            while self._unseen and self._unseen[0] <= newest:
                delays.append((time.time_ns() - self._unseen.popleft()) / 1e6)
            if self._unseen and time.time_ns() > self._unseen[0] + _PATIENCE:
                raise Failed(f"a marker never became visible; see {self._live.server.process.log}")
        await publishing
        return delays


def _figures(worker: str, load: str, runs: list[list[float]], bar: float) -> list[Line]:
    name = f"{worker}, {load}"
    return [
        at_most(worker, figure(f"{name}: p99", "ms", (percentile(delays, 99) for delays in runs)), bar),
        figure(f"{name}: p50", "ms", (percentile(delays, 50) for delays in runs)),
        figure(f"{name}: samples in a run", "markers", map(len, runs)),
    ]


@dataclass
class _Delays:
    idle: list[list[float]]
    busy: list[UnderLoad[list[float]]]


async def _delays(bench: Bench, worker: str, rate: float) -> _Delays:
    seconds, runs = bench.options.seconds, range(bench.options.runs)
    # Markers have a producer of their own, or they would queue behind the load before they reach Kafka.
    async with live_phaseline(bench, worker) as live, (await bench.kafka()).producer() as producer:
        messages, markers = await live.warmed_up(bench, rate), _Markers(live, producer)
        await markers.delays(1, _IDLE)
        idle = [await markers.delays(seconds, _IDLE) for _ in runs]
        busy = [await live.under_load(messages, rate, seconds, markers.delays(seconds, _BUSY)) for _ in runs]
    return _Delays(idle, busy)


async def measure(bench: Bench) -> AsyncIterator[Line]:
    rate = await peak_rate(bench) / 5  # The release gets the same load.
    name = f"latency-{bench.base.name}-{rate:.0f}-{bench.options.seconds}-{bench.options.runs}"
    for worker in bench.sides:
        delays, notes = await taken(bench, worker, name, _Delays, partial(_delays, bench, worker, rate))
        for line in [
            *notes,
            *_figures(worker, "idle", delays.idle, 100),
            *_figures(worker, "a fifth of the peak", [run.result for run in delays.busy], 300),
            *load_figures(rate, delays.busy, worker),
        ]:
            yield line
