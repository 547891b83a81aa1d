"""What the rules may know: entities, less the retired ones, and until when each was really observed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lifecycles.builtin.heartbeats import standing_for, subject_of
from lifecycles.builtin.retirement import Retirement, retirement_of
from lifecycles.catalog import lifecycle_of
from lifecycles.emulator.host import HOSTS, as_seen_on, host_id
from lifecycles.engine.model import Entity
from schemas.keys import stream_names
from schemas.records.emulator import HOST_SUBJECT
from schemas.times import parse_time


class IllegalEvent(NamedTuple):
    """With the form in which it left its entity."""

    id: str
    state: str
    since: int
    time: int
    event_id: str
    anomaly: str


def _last_reached(source: Entity) -> int:
    # Until a source first spoke, its subject's data stood as imported.
    return parse_time(source.detail["last_reached"]) if source.detail["last_reached"] else source.opened


class Facts:
    def __init__(
        self,
        entities: Iterable[Entity],
        now: int,
        illegal_events: Sequence[IllegalEvent] = (),
        outage: tuple[int, int] = (0, 0),
    ) -> None:
        """Of two forms of an entity the first stands. `outage` is when Phaseline last took no events."""
        self.now, self.illegal_events, self.outage = now, illegal_events, outage
        given = {entity.id: entity for entity in reversed(list(entities))}
        retirements = {
            each.fields["entity"]: Retirement(each.since) for each in given.values() if each.kind == "retirement"
        }
        self.retired: list[tuple[Entity, Retirement]] = []
        self._by_id: dict[str, Entity] = {}
        for entity_id, entity in sorted(given.items()):
            if retirement := retirement_of(retirements, entity):
                self.retired.append((entity, retirement))
            else:
                self._by_id[entity_id] = entity
        self._by_kind: dict[str, list[Entity]] = defaultdict(list)
        for entity in self._by_id.values():
            if entity.kind == "emulator":
                entity = self._by_id[entity.id] = as_seen_on(entity, self.get(host_id(entity)))
            self._by_kind[entity.kind].append(entity)
        self._sources: dict[tuple[str | None, str], list[Entity]] = defaultdict(list)
        for source in self.all("source"):
            self._sources[source.fields["topic"], source.fields["subject"]].append(source)

    def get(self, entity_id: str) -> Entity | None:
        return self._by_id.get(entity_id)

    def all(self, kind: str) -> list[Entity]:
        """In the order of their ids."""
        return self._by_kind.get(kind, [])

    def open(self, kind: str) -> list[Entity]:
        return [entity for entity in self.all(kind) if not entity.closed]

    def watchers(self, entity: Entity) -> list[Entity]:
        """The live sources that speak for an entity. Imported data has none."""
        lifecycle = lifecycle_of(entity.id)
        for subject in standing_for(subject_of(lifecycle.name, stream_names(entity.id)[0])):
            if sources := self._sources.get((lifecycle.topic, subject)):
                return sources
        return []

    def seen_until(self, entity: Entity) -> int:
        """The last moment at which the entity is known to have been as it is."""
        watchers = self.watchers(entity)
        if entity.kind != "host":
            return min(self.now, max(map(_last_reached, watchers), default=self.now))
        if not watchers:
            known_until = entity.detail["known_until"]
            return min(self.now, parse_time(known_until)) if known_until else self.now
        last_good = parse_time(entity.detail["last_good"]) if entity.detail["last_good"] else 0
        return min(self.now, max(last_good, min(each.opened for each in watchers)))

    def runs_seen_until(self) -> int:
        """That no run claims an emulator is known only for as long as every namespace was in sight."""
        reached = [
            max(map(_last_reached, sources))
            for (topic, subject), sources in self._sources.items()
            if topic == HOSTS.topic and not subject.startswith(HOST_SUBJECT)
        ]
        return min([self.now, *reached])
