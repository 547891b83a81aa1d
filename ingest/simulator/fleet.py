"""A simulated fleet, with rollouts, failures, and late and repeated events.

Time is cut into cycles, and a cycle's events follow from the seed and its number alone. So a simulator that is
stopped and started again tells the same story. Only its cluster's is told anew at each start.
"""

import asyncio
import heapq
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from random import Random
from typing import Any

from ingest.simulator.cluster import CLUSTER, cluster_story, heartbeats
from ingest.simulator.emulators import HOST, NAMESPACE, Story, host_story, pool_story
from schemas.times import SECOND, format_time

SOURCE = "simulated"
CYCLE_SECONDS = 60
_PAST_CYCLES = 15
_ENGINES = ("sim-east", "sim-west")
_PIPELINES = (("logs", "ingest", 4), ("logs", "archive", 2), ("metrics", "scrape", 4), ("traces", "sample", 8))
_NODES = ("SIM1", "SIM2", "SIM3", "SIM4")
_PLUGINS = {"cloud-cover": 0.05, "object-counter": 0.1, "sound-detector": 0.05, "smoke-detector": 0.5}  # failure rates
_CRASHES = ("index out of range", "exporter queue closed", "out of buffer space")

Send = Callable[[str, list[dict[str, Any]]], Awaitable[None]]


def _rollout(random: Random, cores: int, cycle: int, first: bool) -> Story:
    """Replace the cores one by one. Now and then a new one crashes, and is restarted later."""
    old, new = (cycle - 1) % 1440, cycle % 1440
    at = random.uniform(0, 10)
    for core in range(cores):
        fresh, retiring = {"core": core, "generation": new}, {"core": core, "generation": old}
        yield at, "Admitted", {**fresh, "expected_cores": cores}
        at += random.uniform(0.3, 1.5)
        yield at, "Ready", fresh
        yield at + 0.01, "GenerationSelected", fresh
        if not first:
            yield at + 0.1, "ShutdownRequested", retiring
            yield at + 0.6, "Drained", retiring
            yield at + 0.7, "InstanceGone", retiring
        if random.random() < 0.06:
            error = {"error_kind": "panic", "message": f"simulated: {random.choice(_CRASHES)}"}
            yield random.uniform(25, 35), "RuntimeError", {**fresh, "error": error}
            yield 55, "StartRequested", fresh
            yield 56, "Admitted", fresh
            yield 58, "Ready", fresh


def _run(random: Random, plugin: str, failure_rate: float) -> Story:
    run = {"run": f"{plugin}-{random.getrandbits(24):06x}", "image": f"simulated/{plugin}:1.0", "job": "1"}
    at = random.uniform(0, 15)
    for state, longest in (("queued", 4), ("selected", 0.1), ("scheduled", 0.1), ("initializing", 7), ("running", 30)):
        yield at, state, run
        at += random.uniform(longest / 3, longest)
    if random.random() < failure_rate:
        yield (at, "failed", {**run, "reason": "Error", "return_code": 1, "error_log": "simulated: no camera frame"})
    elif random.random() > 0.03:  # otherwise it ends in silence
        yield at, "completed", run


def _stories(seed: int, cycle: int, first: bool) -> Iterator[tuple[str, dict[str, str], Story]]:
    for engine in _ENGINES:
        beats: Story = ((at, "Heartbeat", {"ttl": 45}) for at in range(0, CYCLE_SECONDS, 10))
        yield "pipeline", {"engine": engine}, beats
        for group, pipeline, cores in _PIPELINES:
            names = {"engine": engine, "group": group, "pipeline": pipeline}
            yield "pipeline", names, _rollout(Random(f"{seed} {cycle} {names}"), cores, cycle, first)
    yield "emulator", {"namespace": NAMESPACE}, pool_story(seed, cycle)
    yield "emulator", {"host": HOST}, host_story(seed, cycle)
    yield "kubernetes", {"cluster": CLUSTER}, heartbeats(CYCLE_SECONDS)
    if first:
        start = cycle * CYCLE_SECONDS * SECOND
        yield "kubernetes", {"cluster": CLUSTER}, cluster_story(lambda at: format_time(start + int(at * SECOND)))
    for node in _NODES:
        for plugin, failure_rate in _PLUGINS.items():
            names = {"node": node, "goal": "sim-goal", "plugin": plugin}
            yield "plugin", names, _run(Random(f"{seed} {cycle} {names}"), plugin, failure_rate)


def deliveries(seed: int, cycle: int, first: bool) -> Iterator[tuple[float, str, dict[str, Any]]]:
    """One cycle's JSON events, each with the epoch second at which it is sent, and its topic."""
    network = Random(f"{seed} {cycle}")
    for topic, names, story in _stories(seed, cycle, first):
        for offset, event_type, fields in story:
            happened = cycle * CYCLE_SECONDS * SECOND + int(offset * SECOND)
            event = {"time": format_time(happened), "type": event_type, "source": SOURCE, **names, **fields}
            late = network.uniform(1, 8) if network.random() < 0.03 else 0
            yield happened / SECOND + late, topic, event
            if network.random() < 0.02:
                yield happened / SECOND + network.uniform(1, 20), topic, event


async def simulate(send: Send, seed: int) -> None:
    """Send the last quarter of an hour at once, then carry on in real time until cancelled."""
    cycle = first_cycle = int(time.time()) // CYCLE_SECONDS - _PAST_CYCLES
    upcoming: list[tuple[float, int, str, dict[str, Any]]] = []
    tiebreak = count()
    while True:
        now = time.time()
        while cycle * CYCLE_SECONDS <= now:
            for due, topic, event in deliveries(seed, cycle, cycle == first_cycle):
                heapq.heappush(upcoming, (due, next(tiebreak), topic, event))
            cycle += 1
        by_topic: dict[str, list[dict[str, Any]]] = {}
        while upcoming and upcoming[0][0] <= now:
            _, _, topic, event = heapq.heappop(upcoming)
            by_topic.setdefault(topic, []).append(event)
        for topic, events in by_topic.items():
            await send(topic, events)
        await asyncio.sleep(0.5)
