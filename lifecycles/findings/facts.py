"""What the rules may know: entities, less the retired ones, and until when each was really observed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from lifecycles.builtin.heartbeats import Outages, is_left_out, is_overdue, subjects_for
from lifecycles.builtin.retirement import Retirement, retirement_of
from lifecycles.engine.model import AheadEvent, Entity, IllegalEvent, Lifecycle
from schemas.keys import lifecycle_name, owner_of, stream_names
from schemas.times import parse_time


def last_reached(source: Entity) -> int:
    # Until a source first spoke, its subject's data stood as imported.
    return parse_time(source.detail["last_reached"]) if source.detail["last_reached"] else source.opened


class Facts:
    def __init__(
        self,
        lifecycles: Mapping[str, Lifecycle[Any, Any]],
        entities: Iterable[Entity],
        now: int,
        illegal_events: Sequence[IllegalEvent] = (),
        outages: Outages = (),
        ahead_events: Sequence[AheadEvent] = (),
    ) -> None:
        """Of two forms of an entity the first stands. `outages` are when Phaseline itself took no events."""
        self.now, self.illegal_events, self.outages, self.ahead_events = now, illegal_events, outages, ahead_events
        self._lifecycles = lifecycles
        self.kinds = {kind.name: kind for lifecycle in lifecycles.values() for kind in lifecycle.kinds}
        self._by_id = {entity.id: entity for entity in reversed(list(entities))}
        self._by_kind: dict[str, list[Entity]] = defaultdict(list)
        for entity in self._by_id.values():
            self._by_kind[entity.kind].append(entity)
        for of_kind in self._by_kind.values():
            of_kind.sort(key=attrgetter("id"))
        self._remove_replaced()
        self.retired = self._remove_retired()
        # The live sources, by the topic and the subject that they speak for.
        self.sources: dict[tuple[str | None, str], list[Entity]] = defaultdict(list)
        for source in self.all("source"):
            self.sources[source.fields["topic"], source.fields["subject"]].append(source)
        self._sight: dict[str, int] = {}  # by owner
        for name, kind in self.kinds.items():
            if kind.join:
                self._by_kind[name] = [kind.join(entity, self) for entity in self.all(name)]
                self._by_id |= {entity.id: entity for entity in self.all(name)}

    def _remove_replaced(self) -> None:
        """Those that are open only because nobody saw them go."""
        for name, kind in self.kinds.items():
            if kind.unique_by and (entities := self.all(name)):
                key = itemgetter(*kind.unique_by)
                latest = {key(each.fields): each.opened for each in sorted(entities, key=attrgetter("opened"))}
                for each in entities:
                    if not each.closed and each.opened < latest[key(each.fields)]:
                        del self._by_id[each.id]
                entities[:] = [each for each in entities if each.id in self._by_id]

    def _remove_retired(self) -> list[tuple[Entity, Retirement]]:
        """Returns them, in the order of their ids."""
        in_force = [each for each in self.all("retirement") if not each.closed]
        if not (retirements := {each.fields["entity"]: Retirement(each.since) for each in in_force}):
            return []
        retired = [(each, how) for each in self._by_id.values() if (how := retirement_of(retirements, each))]
        for entity, _ in retired:
            del self._by_id[entity.id]
        for of_kind in self._by_kind.values():
            of_kind[:] = [entity for entity in of_kind if entity.id in self._by_id]
        return sorted(retired, key=lambda pair: pair[0].id)

    def get(self, entity_id: str) -> Entity | None:
        return self._by_id.get(entity_id)

    def all(self, kind: str) -> list[Entity]:
        """The entities of a kind, in the order of their ids."""
        return self._by_kind.get(kind, [])

    def open(self, kind: str) -> list[Entity]:
        return [entity for entity in self.all(kind) if not entity.closed]

    def self_reporting(self) -> list[Entity]:
        """The entities whose own reports can stand in for heartbeats."""
        return [entity for kind in self.kinds.values() if kind.self_reporting for entity in self.all(kind.name)]

    def main_entity(self, entity_id: str) -> Entity | None:
        """The one that this entity's stream is named for, or else this one."""
        return self.get(self._lifecycles[lifecycle_name(entity_id)].stream_of(entity_id)) or self.get(entity_id)

    def stream_of(self, entity: Entity) -> str:
        return self._lifecycles[lifecycle_name(entity.id)].stream_of(entity.id)

    def described(self, entity: Entity) -> str:
        """For a message: its kind, its stream's names, and its own name in the stream."""
        stream = self.stream_of(entity)
        names = [entity.fields[name] for name in self.kinds[entity.kind].called_by]
        names = names or [*stream_names(stream), *stream_names(entity.id.removeprefix(stream))[1:]]
        return f"{entity.kind} {'/'.join(filter(None, names))}"

    def watchers(self, entity: Entity) -> list[Entity]:
        """The live sources that speak for an entity. Imported data has none."""
        lifecycle = self._lifecycles[lifecycle_name(entity.id)]
        for subject in subjects_for(lifecycle, stream_names(entity.id)[0]):
            if sources := self.sources.get((lifecycle.topic, subject)):
                return sources
        return []

    def seen_until(self, entity: Entity) -> int:
        """The last moment at which the entity is known to have been as it is."""
        kind = self.kinds.get(entity.kind)
        if kind and kind.self_reporting:
            until = kind.self_reporting.known_until(entity, self.watchers(entity))
            return self.now if until is None else min(self.now, until)
        if (owner := owner_of(entity.id)) not in self._sight:
            self._sight[owner] = min(self.now, max(map(last_reached, self.watchers(entity)), default=self.now))
        return self._sight[owner]

    def needed_sources(self) -> list[Entity]:
        """Those whose silence or failure is a loss of sight."""
        lifecycles = self._lifecycles.values()
        return [
            each for each in self.all("source") if not is_left_out(lifecycles, each.fields, each.detail["last_reached"])
        ]

    def blind_spot(self) -> str | None:
        """Why findings may be missing, or may have cleared unseen."""
        for source in self.needed_sources():
            if source.state != "reachable" or is_overdue(source, self.now):
                return f"{self.described(source)} is out of touch; see /api/v1/sources"
        for entity in self.self_reporting():
            if (reports := self.kinds[entity.kind].self_reporting) and (fault := reports.fault(entity, self.now)):
                return fault
        return None
