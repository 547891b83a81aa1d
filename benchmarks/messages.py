"""The workload as Kafka messages, generated once and kept in the work folder."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec

from benchmarks import workload
from benchmarks.figures import progress
from schemas.records.base import Record
from schemas.topics import Topics
from schemas.versions import SCHEMAS
from schemas.wire import framing

ROOT = Path(__file__).parent.parent
PARTITIONS = 8
FRAMING_BYTES = 5
_CHUNK = 1_000
# The newest that release 0.1.0 reads, since it is given the same messages.
_SCHEMAS = {SCHEMAS[number].topic: SCHEMAS[number] for number in (101, 202, 301, 401)}

Message = tuple[str, int, str, bytes]  # topic, partition, key, value


def digest(*patterns: str) -> str:
    """Of the project's files that match."""
    files = sorted({file for pattern in patterns for file in ROOT.glob(pattern)})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def encoded(records: Iterable[Record]) -> Iterator[Message]:
    topics = Topics("", PARTITIONS)
    for record in records:
        stream = record.stream()
        yield record.topic, topics.partition(stream), stream, framing.encode(record, schema=_SCHEMAS[record.topic])


@dataclass(frozen=True)
class Workload:
    events: int
    streams: int
    deep: float = 0.1

    @property
    def name(self) -> str:
        recipe = digest("benchmarks/workload.py", "benchmarks/messages.py", "schemas/avro/*")
        return f"bench-{self.events}-{self.streams}-{round(self.deep * 100)}-{recipe}"

    def __str__(self) -> str:
        return f"{self.events:,} events over {self.streams:,} streams, {self.deep:.0%} of the late ones deep"


class Messages:
    """`count` and `avro_bytes` include the repeats."""

    def __init__(self, folder: Path, load: Workload) -> None:
        self._file, totals = folder / f"{load.name}.msgpack", folder / f"{load.name}.json"
        if not totals.exists():
            progress(f"generating {load}")
            folder.mkdir(exist_ok=True)
            totals.write_text(json.dumps(self._write(load)))
        self.count, self.avro_bytes = json.loads(totals.read_text())

    def _write(self, load: Workload) -> tuple[int, int]:
        count = avro_bytes = 0
        messages = encoded(workload.records(load.events, load.streams, deep=load.deep))
        with self._file.open("wb") as file:
            while chunk := list(islice(messages, _CHUNK)):
                packed = msgspec.msgpack.encode(chunk)
                file.write(len(packed).to_bytes(4) + packed)
                count += len(chunk)
                avro_bytes += sum(len(value) - FRAMING_BYTES for *_, value in chunk)
        return count, avro_bytes

    def __iter__(self) -> Iterator[Message]:
        with self._file.open("rb") as file:
            while size := file.read(4):
                yield from msgspec.msgpack.decode(file.read(int.from_bytes(size)), type=list[Message])
