"""A ready-made state for lifecycles whose entities each follow a table of moves: the entities themselves."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Effects, Entity, clipped

MAX_ENTITIES = 2_000


class Entities(Struct, frozen=True, array_like=True, gc=False):
    by_id: dict[str, Entity] = {}


def all_entities(_: str, state: Entities) -> Iterable[Entity]:
    return state.by_id.values()


@dataclass(frozen=True)
class Machine:
    kind: str
    sources: Mapping[str, Collection[str]]  # each state, and those that may precede it. An entity may begin in any
    closed: Collection[str]


def rules_of(*machines: Machine) -> dict[str, Any]:
    """The `moves` and `ends` of the kind that follows these."""
    sources = {state: before for machine in machines for state, before in machine.sources.items()}
    moves = {state: [each for each in sources if state in sources[each] and each != state] for state in sources}
    return {"moves": moves, "ends": [state for machine in machines for state in machine.closed]}


def stated(**values: Any) -> dict[str, Any]:
    """Those that a record gave: an empty one must not wipe what is known."""
    return {
        name: clipped(value) if isinstance(value, str) else value
        for name, value in values.items()
        if value not in ("", None, [])
    }


class Draft:
    """A working copy of a state, for the length of one event."""

    def __init__(self, state: Entities, time: int) -> None:
        self.time = time
        self.effects = Effects()
        self._before = state.by_id
        self._by_id = dict(state.by_id)
        self._touched: dict[str, None] = {}

    def get(self, entity_id: str) -> Entity | None:
        return self._by_id.get(entity_id)

    def newest_first(self, kind: str, **fields: Any) -> list[Entity]:
        wanted = fields.items()
        return [each for each in reversed(self._by_id.values()) if each.kind == kind and wanted <= each.fields.items()]

    def open(
        self, machine: Machine, entity_id: str, state: str, fields: dict[str, Any], detail: dict[str, Any]
    ) -> Entity:
        closed = state in machine.closed
        return self._put(Entity(machine.kind, entity_id, state, None, self.time, self.time, closed, fields, detail))

    def move(self, machine: Machine, entity: Entity, state: str, reason: str | None = None) -> bool:
        """False if the move is illegal, which is flagged. A move to the present state only fills in a reason."""
        entity, reason = self._by_id[entity.id], clipped(reason) if reason else None
        if state == entity.state:
            self._put(replace(entity, reason=reason) if entity.id not in self._before else entity)
        elif entity.state in machine.sources[state]:
            self._put(replace(entity, state=state, reason=reason, since=self.time, closed=state in machine.closed))
        else:
            self.effects.illegal(f"{entity.kind} cannot go from {entity.state} to {state}")
            self._touched = {entity.id: None, **self._touched}
            return False
        return True

    def note(self, entity: Entity, fields: Mapping[str, Any] | None = None, **detail: Any) -> Entity:
        """Add facts. With none, this only puts the event on the entity's timeline."""
        entity = self._by_id[entity.id]
        if fields:
            entity = replace(entity, fields={**entity.fields, **fields})
        return self._put(replace(entity, detail=entity.detail | detail) if detail else entity)

    def finish(self, forget: Iterable[Entity] = ()) -> tuple[Entities, Effects]:
        """The next state, less the entities to `forget`. Their last form stays in history."""
        if len(self._by_id) > MAX_ENTITIES:
            self.effects.anomalies.append(f"too_many_entities: a stream holds at most {MAX_ENTITIES} at a time")
            return Entities(self._before), self.effects
        for entity_id in self._touched:
            entity, was = self._by_id[entity_id], self._before.get(entity_id)
            if was is None:
                self.effects.changed(entity, None)
                continue
            if (entity.state, entity.reason) == (was.state, was.reason):  # It may have left and come back.
                entity = self._by_id[entity_id] = replace(entity, since=was.since)
            self.effects.changed(entity, (was.state, was.reason, was.since, was.closed), entity.fields != was.fields)
        self.effects.forgotten = [self._by_id.pop(entity.id) for entity in forget]
        return Entities(self._by_id), self.effects

    def _put(self, entity: Entity) -> Entity:
        self._by_id[entity.id] = entity
        self._touched[entity.id] = None
        return entity
