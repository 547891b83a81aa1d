"""One worker's run through topics that already hold a whole workload: time it, and check what it stored."""

import asyncio
import json
import shutil
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import PHASELINE, Bench
from benchmarks.figures import Failed
from benchmarks.messages import Workload
from benchmarks.peers import streams_launcher
from benchmarks.peers.environment import peer_packages
from benchmarks.processes import Process, output_of, running

PEERS = {"faust": "idiomatic_faust", "quix": "quix_streams", "bare": "bare_loop", "streams": "streams_launcher"}
_POLL_SECONDS, _STALL_SECONDS = 0.05, 300
_COUNT = "SELECT count() AS events FROM events"

Count = Callable[[], Awaitable[int]]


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
    return Reading(last.messages - first.messages, last.seconds - first.seconds, last.cpu_seconds - first.cpu_seconds)


async def _watch(worker: Process, committed: Count, messages: int, held: Count | None = None) -> Drained:
    """`held` is for a worker that may add to the topics, by forwarding. Only the first `messages` count as work."""
    readings, peak, total = [Reading(0, time.monotonic(), 0)], 0.0, messages
    while readings[-1].messages < total:
        await asyncio.sleep(_POLL_SECONDS)
        now = Reading(await committed(), time.monotonic(), worker.cpu_seconds())
        peak = max(peak, worker.resident_mib())
        if now.messages > readings[-1].messages:
            readings.append(now)
            if held and now.messages >= total:  # A message is forwarded before its offset is committed.
                total = await held()
        elif now.seconds > readings[-1].seconds + _STALL_SECONDS:
            raise Failed(f"a worker stalled at {now.messages:,} of {total:,} messages; see {worker.log}")
    span = timed_span(readings[1:])
    return Drained(span._replace(messages=span.messages * messages // total), messages, peak, worker.resident_mib())


def _require_all(worker: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise Failed(f"{worker} has {found:,} events, and should have {wanted:,}")


def topic_prefix(load: Workload, keyless: bool) -> str:
    return f"{load.name}-keyless" if keyless else load.name


async def drain_with_phaseline(bench: Bench, worker: str, load: Workload, data: Path, keyless: bool) -> Drained:
    """The release's events are only counted, which spares its slow `verify`."""
    messages, kafka = bench.messages(load), await bench.kafka()
    topics = await kafka.filled(topic_prefix(load, keyless), messages, keyless)
    await kafka.rewind(topics)
    async with (
        kafka.gauge(topics, topics.group) as committed,
        bench.phaseline(kafka, topics.prefix, data, False, worker, **load.settings) as server,
    ):
        drained = await _watch(server.process, committed, messages.count, partial(kafka.held, topics))
        await server.until_ready()
        if bench.options.verify and worker == PHASELINE:
            report = await bench.command(worker, server, "verify")
            drained.check = "`verify` found no difference"
        else:
            [report] = await server.sql(_COUNT)
            drained.check = "stored every distinct event, and was NOT verified"
    _require_all(worker, report["events"], load.events)
    return drained


async def drain_with_peer(bench: Bench, load: Workload, peer: str) -> Drained:
    messages, kafka, data = bench.messages(load), await bench.kafka(), bench.empty_data_folder(peer)
    topics, group = await kafka.filled(load.name, messages), f"bench-{peer}-{uuid.uuid4().hex[:8]}"
    if peer == "streams":
        variables = await streams_launcher.variables(bench, load)
    else:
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
    elif peer == "streams":
        drained.check = streams_launcher.check(bench, load, data)
    else:
        report = json.loads(await output_of("phaseline", "sql", _COUNT, "--json", "--data-dir", data))
        _require_all(peer, report["events"], load.events)
        drained.check = "stored every distinct event; it repairs no late or repeated one, so it cannot pass `verify`"
    shutil.rmtree(data)
    return drained
