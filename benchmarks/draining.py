"""One worker's run through topics that already hold a whole workload: time it, and check what it stored."""

import asyncio
import json
import shutil
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.figures import Failed
from benchmarks.messages import Workload
from benchmarks.peers.environment import peer_packages
from benchmarks.processes import Process, output_of, running

PEERS = {"faust": "idiomatic_faust", "quix": "quix_streams", "bare": "bare_loop"}
_POLL_SECONDS, _STALL_SECONDS = 0.05, 300
_COUNT = "SELECT count() AS events FROM events"


class Reading(NamedTuple):
    messages: int
    seconds: float
    cpu_seconds: float


@dataclass
class Drained:
    timed: Reading
    messages: int
    peak_mib: float
    last_mib: float
    check: str = ""


def timed_span(commits: list[Reading]) -> Reading:
    """Leave out start-up, and the end, where a worker that has finished idles until its commit timer."""
    # A timer that ran out during start-up commits a handful of messages before the worker is up to speed.
    working = [each for each in commits if each.messages >= commits[-1].messages / 100]
    first, last = working[0], working[-2 if len(working) > 2 else -1]
    return Reading(*(after - before for before, after in zip(first, last, strict=True)))


async def _watch(worker: Process, committed: Callable[[], Awaitable[int]], messages: int) -> Drained:
    readings, peak = [Reading(0, time.monotonic(), 0)], 0.0
    while readings[-1].messages < messages:
        await asyncio.sleep(_POLL_SECONDS)
        now = Reading(await committed(), time.monotonic(), worker.cpu_seconds())
        peak = max(peak, worker.resident_mib())
        if now.messages > readings[-1].messages:
            readings.append(now)
        elif now.seconds > readings[-1].seconds + _STALL_SECONDS:
            raise Failed(f"a worker stalled at {now.messages:,} of {messages:,} messages; see {worker.log}")
    return Drained(timed_span(readings[1:]), messages, peak, worker.resident_mib())


def _require_all(worker: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise Failed(f"{worker} has {found:,} events, and should have {wanted:,}")


async def drain_with_phaseline(bench: Bench, load: Workload, data: Path) -> Drained:
    messages, kafka = bench.messages(load), await bench.kafka()
    topics = await kafka.filled(load.name, messages)
    await kafka.rewind(topics)
    async with kafka.gauge(topics, topics.group) as committed, bench.phaseline(kafka, load.name, data) as server:
        drained = await _watch(server.process, committed, messages.count)
        await server.until_ready()
        if bench.options.verify:
            report = json.loads(await output_of("phaseline", "verify", "--json", "--url", server.http.base_url))
            drained.check = "`verify` found no difference"
        else:
            [report] = await server.sql(_COUNT)
            drained.check = "stored every distinct event, and was NOT verified"
    _require_all("phaseline", report["events"], load.events)
    return drained


async def drain_with_peer(bench: Bench, load: Workload, peer: str) -> Drained:
    messages, kafka, data = bench.messages(load), await bench.kafka(), bench.empty_data_folder(peer)
    topics, group = await kafka.filled(load.name, messages), f"bench-{peer}-{uuid.uuid4().hex[:8]}"
    variables = {} if peer == "bare" else {"PYTHONPATH": str(await peer_packages(bench.folder))}
    line, log = (
        [f"benchmarks.peers.{PEERS[peer]}", kafka.address, load.name, group, data],
        bench.path("logs", f"{peer}.log"),
    )
    try:
        async with kafka.gauge(topics, group) as committed, running(log, *line, **variables) as worker:
            drained = await _watch(worker, committed, messages.count)
    finally:
        await kafka.delete_topics(group)  # its changelogs
    if peer == "bare":
        _require_all(peer, int((data / "decoded").read_text()), messages.count)
        drained.check = "decoded every message; it folds and stores nothing"
    else:
        report = json.loads(await output_of("phaseline", "sql", _COUNT, "--json", "--data-dir", data))
        _require_all(peer, report["events"], load.events)
        drained.check = "stored every distinct event; it repairs no late or repeated one, so it cannot pass `verify`"
    shutil.rmtree(data)
    return drained
