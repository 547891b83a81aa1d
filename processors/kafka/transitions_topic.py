"""The records of the transitions topic."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from io import BytesIO

import msgspec
from fastavro import schemaless_writer

from lifecycles.engine.fold import Folded
from lifecycles.engine.model import Transition
from processors.fold.due_transitions import DueTransitions
from processors.kafka.changelog import Outgoing
from schemas.topics import Topics
from schemas.versions import TRANSITIONS
from schemas.wire import framing

_encode = msgspec.json.Encoder().encode


def _identity(move: Transition, event_id: str) -> str:
    """Frozen. It leaves out what a late event may correct: the previous state, and which snapshot told of it first."""
    inserts = (move.id, move.time, move.state, move.reason, "" if move.slot else event_id)
    return blake2b(_encode(inserts), digest_size=16).hexdigest()


def _described(folded: Folded) -> Iterator[dict[str, object]]:
    event, entities = folded.event, {entity.id: entity for entity in folded.effects.entities}
    for move in folded.effects.transitions:
        fields = entities[move.id].fields.items()
        yield {
            "transition_id": _identity(move, event.event_id),
            "time": move.time,
            "kind": entities[move.id].kind,
            "id": move.id,
            "fields": {k: v if isinstance(v, str) else _encode(v).decode() for k, v in fields if v is not None},
            "previous": move.previous,
            "state": move.state,
            "reason": move.reason,
            "estimated": move.estimated,
            "stream": event.stream,
            "event_type": event.record.type,
            "event_id": event.event_id,
        }


@dataclass(frozen=True)
class TransitionTopic:
    topics: Topics  # with this topic's own partition count
    schema_id: int
    due: DueTransitions = field(default_factory=DueTransitions)

    def take(self) -> list[Outgoing]:
        """What the last commit must send."""
        records: list[Outgoing] = []
        for each in self.due.take():
            for fields in _described(each):
                out = BytesIO()
                out.write(framing.prefix(self.schema_id))
                schemaless_writer(out, TRANSITIONS.parsed, fields)
                records.append((self.topics.partition(each.event.stream), each.event.stream, out.getvalue()))
        return records
