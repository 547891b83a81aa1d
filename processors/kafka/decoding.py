"""Sort the records of one fetch into events, dead letters and records that belong to another worker."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

from processors.declarations.following import InForce
from processors.health import Health
from processors.kafka.changelog import Outgoing
from schemas.arrival import arrived
from schemas.dead_letters import DeadLetter, letter_id
from schemas.errors import BadRecord, Unavailable
from schemas.events import Event
from schemas.masking.undecoded import mask_bytes
from schemas.topics import DECLARED, Topics
from schemas.versions import NEWEST, EventSchema, Schema
from schemas.wire import diagnosis, framing

_log = logging.getLogger(__name__)
_REGISTRY = "the schema registry"
_DECLARATIONS = "the stored declarations"
_RETRY_SECONDS = 1
_MILLISECOND = 10**6
_FIRST_ARRIVAL = "phaseline-received"  # the header of a forwarded record

T = TypeVar("T")


class SchemaRegistry(Protocol):
    """The user's own. Both methods raise Unavailable."""

    async def writer(self, schema_id: int, topic: str) -> framing.Writer | None:
        """None if the registry says that there is no such id."""

    async def id_of(self, schema: Schema) -> int: ...


@dataclass
class Decoded:
    events: list[Event] = field(default_factory=list)
    letters: list[DeadLetter] = field(default_factory=list)
    misplaced: list[Outgoing] = field(default_factory=list)


def _arrival(record: Any) -> int:
    """The broker's stamp, unlike our clock, is the same on a replay."""
    stamp: int = record.timestamp * _MILLISECOND if record.timestamp_type == 1 else time.time_ns()
    for name, value in record.headers:
        if name == _FIRST_ARRIVAL and value and value.isdigit():
            return min(stamp, int(value[:20]))
    return stamp


def _as_sent(value: bytes | None, arrival: int, writers: framing.Writers | None) -> str:
    """A record that only lacks its declaration, masked as a valid one is. More masks would redrive it as another."""
    try:
        return framing.decode(value, DECLARED, arrival, writers).to_json().decode()
    except BadRecord:
        return ""


class Decoder:
    def __init__(
        self, topics: Topics, health: Health, registry: SchemaRegistry | None = None, in_force: InForce | None = None
    ) -> None:
        self._topics, self._health, self._registry, self._in_force = topics, health, registry, in_force
        self._answering = asyncio.Event()
        self._answering.set()

    async def wait_for_registry(self) -> None:
        """Fetch nothing more until this returns, or fetches would pile up during an outage.

        It also waits while the stored declarations cannot be read.
        """
        await self._answering.wait()

    async def _patiently(self, ask: Callable[[], Awaitable[T]], what: str = _REGISTRY) -> T:
        """Only what is asked can say whether a record is bad, so its outage makes no dead letters."""
        while True:
            try:
                answer = await ask()
            except Unavailable as error:
                self._answering.clear()
                self._health.waits_for(what, error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._answering.set()
                self._health.no_longer_waits_for(what)
                return answer

    async def _writers(self, registry: SchemaRegistry, topic: str, records: Sequence[Any]) -> framing.Writers:
        values = (record.value for record in records if record.value and framing.FIXED_IDS not in record.headers)
        return {
            start: writer
            for start in {value[: framing.PREFIX_BYTES] for value in values}
            if (schema_id := framing.id_in(start)) is not None
            and (writer := await self._patiently(partial(registry.writer, schema_id, topic)))
        }

    async def decode(
        self,
        kafka_topic: str,
        partition: int,
        records: Sequence[Any],
        lost: tuple[int, int] | None,
        owned: Collection[int] = (),
    ) -> Decoded:
        """An event of an `owned` partition is folded here, whichever partition it came on."""
        decode, in_force = partial(self._decode, kafka_topic, partition, records, lost, owned), self._in_force
        if not in_force:
            return await decode(NEWEST)
        _, catalog = in_force.known
        decoded = await decode(catalog.schemas)
        if decoded.letters and kafka_topic == self._topics.declared:  # Its lifecycle may have just been declared.
            _, newest = await self._patiently(partial(asyncio.to_thread, in_force.refresh), _DECLARATIONS)
            if newest is not catalog:
                return await decode(newest.schemas)
        return decoded

    async def _decode(
        self,
        kafka_topic: str,
        partition: int,
        records: Sequence[Any],
        lost: tuple[int, int] | None,
        owned: Collection[int],
        schemas: Mapping[str, EventSchema],
    ) -> Decoded:
        topic, partition_of = self._topics.sources[kafka_topic], self._topics.partition
        decoded, registry = Decoded(), self._registry
        registered = await self._writers(registry, topic, records) if registry else None
        if lost:
            first, end = lost
            origin = f"{kafka_topic} partition {partition} offsets {first} to {end - 1}"
            cause = f"lost: Kafka deleted {end - first} offsets that no worker is known to have read; check retention"
            _log.error("%s: %s", origin, cause)
            decoded.letters.append(DeadLetter(letter_id(origin), time.time_ns(), topic, origin, cause))
        for record in records:
            arrival = _arrival(record)
            writers = None if registered is None or framing.FIXED_IDS in record.headers else registered
            try:
                event = framing.decode(record.value, topic, arrival, writers, schemas)
            except BadRecord as bad:
                origin = f"{kafka_topic} partition {partition} offset {record.offset}"
                raw = b"" if bad.masked_content else mask_bytes(record.value or b"")
                letter = letter_id(origin, record.timestamp)
                cause = (None if bad.masked_content else diagnosis.in_headers(record.headers)) or bad.cause
                content = (topic == DECLARED and _as_sent(record.value, arrival, writers)) or bad.masked_content
                decoded.letters.append(DeadLetter(letter, arrival, topic, origin, cause, content, raw))
                continue
            home = partition_of(event.stream)
            if home == partition or home in owned:
                # A stamp has whole milliseconds, and the event may have come at any time within that one.
                latest = min(event.time, arrival + _MILLISECOND - 1)
                decoded.events.append(arrived(event, max(arrival, latest)))
                continue
            value = record.value
            if registry and writers is None:  # A forwarded record loses its headers, so it needs the registry's id.
                value = framing.encode(event.to_send(), await self._patiently(partial(registry.id_of, NEWEST[topic])))
            decoded.misplaced.append((home, event.stream, value, [(_FIRST_ARRIVAL, b"%d" % arrival)]))
        return decoded
