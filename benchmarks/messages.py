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
from schemas.keys import stream_key
from schemas.records.base import Record
from schemas.records.declared import DeclaredRecord
from schemas.topics import Topics
from schemas.versions import SCHEMAS
from schemas.wire import framing

ROOT = Path(__file__).parent.parent
PARTITIONS = 8
FRAMING_BYTES = 5
_CHUNK = 1_000
# The newest that release 0.1.0 reads, since it is given the same messages. It is given no declared ones.
_SCHEMAS = {SCHEMAS[number].topic: SCHEMAS[number] for number in (101, 202, 301, 401, 501)}

Message = tuple[str, int, str, bytes]  # topic, partition, key, value


def digest(*patterns: str) -> str:
    """Of the project's files that match."""
    files = sorted({file for pattern in patterns for file in ROOT.glob(pattern)})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def _key(record: Record) -> str:
    """A declared record has its names in a map, and only its declaration knows their order."""
    if isinstance(record, DeclaredRecord):
        return stream_key(record.lifecycle, *(record.names[name] for name in workload.DECLARATION["names"]))
    return record.stream()


def encoded(records: Iterable[Record]) -> Iterator[Message]:
    topics = Topics("", PARTITIONS)
    for record in records:
        stream = _key(record)
        yield record.topic, topics.partition(stream), stream, framing.encode(record, schema=_SCHEMAS[record.topic])


@dataclass(frozen=True)
class Workload:
    events: int
    streams: int
    deep: float = 0.1
    mix: str = "mixed"  # or only `pipeline`, or only `declared`

    @property
    def settings(self) -> dict[str, str]:
        """What a server needs to take it."""
        return {"PHASELINE_LIFECYCLES": json.dumps([workload.DECLARATION])} if self.mix == "declared" else {}

    @property
    def name(self) -> str:
        recipe = digest("benchmarks/workload.py", "benchmarks/messages.py", "schemas/avro/*")
        return f"bench-{self.mix}-{self.events}-{self.streams}-{round(self.deep * 100)}-{recipe}"

    def __str__(self) -> str:
        return f"{self.events:,} {self.mix} events over {self.streams:,} streams, {self.deep:.0%} of the late ones deep"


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
        messages = encoded(workload.records(load.events, load.streams, deep=load.deep, mix=load.mix))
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
