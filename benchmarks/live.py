"""A running Phaseline on new topics, and events published to it at a steady rate."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from aiokafka import AIOKafkaProducer

from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Failed, Line, figure
from benchmarks.kafka import send
from benchmarks.messages import Message, Workload
from benchmarks.processes import Server
from schemas.topics import Topics

T = TypeVar("T")
_TICK_SECONDS = 0.1  # The broker shares the machine, and syncs each batch.
_WARM_UP_PER_STREAM = 10
_CATCH_UP_SECONDS = 600


@dataclass
class UnderLoad(Generic[T]):
    result: T
    rate: float
    cores: float


def load_figures(wanted: float, runs: Sequence[UnderLoad[Any]], worker: str = PHASELINE) -> list[Line]:
    """A latency counts only if the load was there."""
    shares = (100 * run.rate / wanted for run in runs)
    published = figure(f"{worker}: published, of {wanted:,.0f} events a second", "%", shares)
    return [
        published.at_least(95) if worker == PHASELINE else published,
        figure(f"{worker}: CPU meanwhile", "cores", (run.cores for run in runs)),
    ]


@dataclass
class Live:
    server: Server
    topics: Topics
    producer: AIOKafkaProducer
    committed: Callable[[], Awaitable[int]]
    sent: int = 0

    async def publish(self, messages: Iterable[Message], producer: AIOKafkaProducer | None = None) -> int:
        count = await send(producer or self.producer, self.topics, messages)
        self.sent += count
        return count

    async def until_folded(self, patience: float = _CATCH_UP_SECONDS) -> None:
        deadline = time.monotonic() + patience
        while await self.committed() < self.sent:
            self.server.process.check_running()
            if time.monotonic() > deadline:
                raise Failed(f"Phaseline did not catch up; see {self.server.process.log}")
            await asyncio.sleep(0.1)

    async def warmed_up(self, bench: Bench, rate: float) -> Iterator[Message]:
        """Opens the workload's streams. Returns the rest of it, which lasts for all runs at this rate."""
        options = bench.options
        warm_up = _WARM_UP_PER_STREAM * options.streams
        # In multiples of the base, so that a change of rate seldom needs a new workload.
        multiple = math.ceil((warm_up + rate * (options.seconds + 1) * options.runs) / options.events)
        messages = iter(bench.messages(Workload(multiple * options.events, options.streams)))
        await self.publish(islice(messages, warm_up))
        await self.until_folded()
        return messages

    async def under_load(
        self, messages: Iterator[Message], rate: float, seconds: float, work: Coroutine[Any, Any, T]
    ) -> UnderLoad[T]:
        working, cpu = asyncio.create_task(work), self.server.process.cpu_seconds()
        started, sent = time.monotonic(), 0
        while (elapsed := time.monotonic() - started) < seconds:
            sent += await self.publish(islice(messages, int(rate * (elapsed + _TICK_SECONDS)) - sent))
            await asyncio.sleep(started + elapsed + _TICK_SECONDS - time.monotonic())
        busy = (self.server.process.cpu_seconds() - cpu) / elapsed
        result = await working
        await self.until_folded()
        return UnderLoad(result, sent / elapsed, busy)


@asynccontextmanager
async def live_phaseline(bench: Bench, worker: str = PHASELINE) -> AsyncIterator[Live]:
    kafka, data = await bench.kafka(), bench.empty_data_folder(f"live-{worker}")
    topics = await kafka.topics(f"bench-live-{uuid.uuid4().hex[:8]}")
    try:
        async with (
            bench.phaseline(kafka, topics.prefix, data, live=True, worker=worker) as server,
            kafka.producer() as producer,
            kafka.gauge(topics, topics.group) as committed,
        ):
            await server.until_ready()
            yield Live(server, topics, producer, committed)
    finally:
        await kafka.delete_topics(topics.prefix)
