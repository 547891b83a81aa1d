"""Sort the records of one fetch into events, dead letters and records that belong to another partition."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from processors.changelog import Outgoing
from schemas import wire
from schemas.dead_letters import DeadLetter, letter_id
from schemas.errors import BadRecord
from schemas.events import Event
from schemas.topics import Topics

_log = logging.getLogger(__name__)


@dataclass
class Decoded:
    events: list[Event] = field(default_factory=list)
    letters: list[DeadLetter] = field(default_factory=list)
    misplaced: list[Outgoing] = field(default_factory=list)


class Decoder:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics

    async def decode(
        self, kafka_topic: str, partition: int, records: Sequence[Any], lost: tuple[int, int] | None
    ) -> Decoded:
        topic, partition_of = self._topics.sources[kafka_topic], self._topics.partition
        decoded = Decoded()
        if lost:
            first, end = lost
            origin = f"{kafka_topic} partition {partition} offsets {first} to {end - 1}"
            cause = f"lost: Kafka deleted {end - first} offsets that no worker is known to have read; check retention"
            _log.error("%s: %s", origin, cause)
            decoded.letters.append(DeadLetter(letter_id(origin), time.time_ns(), topic, origin, cause))
        for record in records:
            # The broker's stamp, unlike our clock, gives the same verdict on a replay.
            arrival = record.timestamp * 10**6 if record.timestamp_type == 1 else time.time_ns()
            try:
                event = wire.decode(record.value, topic, arrival)
            except BadRecord as bad:
                origin = f"{kafka_topic} partition {partition} offset {record.offset}"
                raw = b"" if bad.masked_content else record.value or b""
                letter = letter_id(origin, record.timestamp)
                decoded.letters.append(DeadLetter(letter, arrival, topic, origin, bad.cause, bad.masked_content, raw))
                continue
            home = partition_of(event.stream)
            if home == partition:
                decoded.events.append(event)
            else:
                decoded.misplaced.append((home, event.stream, record.value))
        return decoded
