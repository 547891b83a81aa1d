"""Events a second for one worker on real Kafka, with ClickHouse writes, beside an idiomatic Faust agent.

Each run gets new topics that already hold the whole workload. The clock runs from the first committed offset to
the last, so start-up is left out.
"""

import argparse
import asyncio
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks import workload
from phaseline.broker.jars import KAFKA_VERSION, kafka_classpath
from phaseline.broker.local import local_broker
from phaseline.kafka_setup import durable_producer, ensure_topics
from phaseline.ports import free_port
from phaseline.settings import Settings
from processors.changelog import Outgoing, send_all
from schemas import wire
from schemas.topics import Topics

PHASELINE = [sys.executable, "-m", "phaseline"]
_LIMIT_SECONDS = 1800


@dataclass
class Run:
    events_per_second: float
    cpu_microseconds_per_event: float


def _messages(events: int, streams: int) -> dict[str, list[Outgoing]]:
    topics, by_topic = Topics("", 8), dict[str, list[Outgoing]]()
    for record in workload.records(events, streams):
        stream = record.stream()
        by_topic.setdefault(record.topic, []).append((topics.partition(stream), stream, wire.encode(record)))
    return by_topic


async def _fill(broker: str, prefix: str, messages: dict[str, list[Outgoing]]) -> Topics:
    topics = await ensure_topics([broker], Topics(prefix, 8))
    async with durable_producer([broker]) as producer:
        for topic, records in messages.items():
            await send_all(producer, topics.source(topic), records)
    return topics


async def _time(broker: str, topics: Topics, total: int, worker: psutil.Popen) -> Run:
    partitions = [TopicPartition(name, number) for name in topics.sources for number in range(topics.partitions)]
    first, deadline = None, time.monotonic() + _LIMIT_SECONDS
    async with AIOKafkaConsumer(bootstrap_servers=broker, group_id=topics.group, enable_auto_commit=False) as gauge:
        while worker.poll() is None and time.monotonic() < deadline:
            done = sum(offset or 0 for offset in await asyncio.gather(*map(gauge.committed, partitions)))
            now = (done, time.monotonic(), sum(worker.cpu_times()[:2]))
            first = first or (now if done else None)
            if first and done >= total:
                if first is now:
                    sys.exit("the run was over before it could be timed; raise --events")
                events, seconds, cpu = (after - before for before, after in zip(first, now, strict=True))
                return Run(events / seconds, cpu / events * 1e6)
            await asyncio.sleep(0.2)
    sys.exit("a worker failed or stalled")


def _stored_events(folder: Path, verified: bool) -> int:
    call = ["verify"] if verified else ["sql", "SELECT count() AS events FROM events"]
    result = subprocess.run([*PHASELINE, *call, "--json", "--data-dir", folder], capture_output=True, check=True)
    return int(json.loads(result.stdout)["events"])


async def _run(broker: str, folder: Path, peer: bool, messages: dict[str, list[Outgoing]], events: int) -> Run:
    topics = await _fill(broker, folder.name, messages)
    if peer:
        line = [sys.executable, "-m", "benchmarks.idiomatic_faust", broker, topics.prefix, folder]
    else:
        line = [*PHASELINE, "up", "--kafka", broker, "--topic-prefix", topics.prefix, "--port=0", "--data-dir", folder]
    folder.mkdir()  # noqa: ASYNC240
    worker = psutil.Popen(line, stdout=subprocess.DEVNULL)
    try:
        run = await _time(broker, topics, sum(map(len, messages.values())), worker)
        await asyncio.sleep(2 if peer else 0)  # The peer commits offsets without waiting for its rows.
    finally:
        worker.terminate()
        worker.wait()
    if (stored := _stored_events(folder, verified=not peer)) != events:
        sys.exit(f"{folder.name} stored {stored} events of {events}")
    return run


async def _measure(events: int, streams: int, repeats: int) -> dict[str, list[Run]]:
    settings, messages = Settings(), _messages(events, streams)
    runs: dict[str, list[Run]] = {"phaseline": [], "idiomatic-faust": []}
    classpath = kafka_classpath(settings.cache_dir, settings.maven_repository)
    with tempfile.TemporaryDirectory() as scratch:
        async with local_broker(Path(scratch) / "kafka", free_port(), classpath) as broker:
            for repeat in range(repeats):
                for name, results in runs.items():
                    folder = Path(scratch) / f"{name}-{repeat}"
                    results.append(await _run(broker.address, folder, name != "phaseline", messages, events))
                    print(f"{folder.name}: {results[-1].events_per_second:,.0f} events a second", file=sys.stderr)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--streams", type=int, default=1_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each try while the broker starts
    runs = asyncio.run(_measure(options.events, options.streams, options.runs))
    rates = {name: [run.events_per_second for run in results] for name, results in runs.items()}
    ratio = statistics.median(rates["phaseline"]) / statistics.median(rates["idiomatic-faust"])
    if options.json:
        print(
            json.dumps({"ratio": ratio, "runs": {name: list(map(asdict, results)) for name, results in runs.items()}})
        )
        return
    print(f"{options.events:,} events, {options.streams:,} streams, Kafka {KAFKA_VERSION}, median of {options.runs}")
    for name, each in rates.items():
        cpu = statistics.median(run.cpu_microseconds_per_event for run in runs[name])
        spread = f"{min(each):,.0f} to {max(each):,.0f}"
        print(f"{name:16} {statistics.median(each):7,.0f} events a second ({spread}), {cpu:.0f} µs of CPU an event")
    print(f"ratio            {ratio:7.1f}")


if __name__ == "__main__":
    main()
