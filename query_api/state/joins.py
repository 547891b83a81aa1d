"""What an entity's own stream cannot know of it, added when it is read."""

from typing import NamedTuple

from lifecycles.engine.model import Entity
from query_api.state.live_view import LiveView
from schemas.keys import stream_names


class _Surroundings(NamedTuple):
    view: LiveView
    as_of: int

    def get(self, entity_id: str) -> Entity | None:
        return self.view.entity(entity_id)

    def seen_until(self, entity: Entity) -> int:
        source, _ = self.view.contact(self.view.catalog.lifecycle_of(entity.id), stream_names(entity.id)[0], self.as_of)
        return min(self.as_of, source.last_reached or 0) if source else self.as_of


def joined(entity: Entity, view: LiveView, as_of: int) -> Entity:
    """The entity after its kind's join, if that has one."""
    _, kind = view.catalog.kinds[entity.kind]
    return kind.join(entity, _Surroundings(view, as_of)) if kind.join else entity
