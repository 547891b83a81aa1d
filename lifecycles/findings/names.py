"""The names of what a finding is about, by which people filter, route and silence it."""

from collections.abc import Collection, Mapping
from typing import Any

from lifecycles.builtin.heartbeats import EVERY_SUBJECT, SOURCE
from lifecycles.engine.model import Entity, Lifecycle
from lifecycles.engine.selection import as_text


class Naming:
    def __init__(self, lifecycles: Collection[Lifecycle[Any, Any]]) -> None:
        self._kinds = {kind.name: kind for lifecycle in lifecycles for kind in lifecycle.kinds}
        # A subject's prefix tells which of a topic's owners it is, so those with one are tried first.
        self._owned = sorted((each for each in lifecycles if each.topic), key=lambda each: not each.subject_prefix)
        self.routing = sorted({name for kind in self._kinds.values() for name in kind.routed_by})
        self.every_name = {
            name for each in lifecycles for kind in each.kinds for name in (*each.names, *kind.fields, *kind.synonyms)
        }

    def names(self, entity: Entity) -> dict[str, Any]:
        """Its `kind`, `id`, fields and their synonyms. A source also has the name of the system that it speaks for."""
        names = {"kind": entity.kind, "id": entity.id, **entity.fields}
        if SOURCE.name == entity.kind:
            return names | self.owner(names["topic"], names["subject"])
        synonyms = kind.synonyms if (kind := self._kinds.get(entity.kind)) else {}
        return names | {name: names[field] for name, field in synonyms.items() if field in names}

    def route(self, names: Mapping[str, Any]) -> tuple[str, ...]:
        """From an entity's names, the value of each in `routing`. It is empty where its kind is not routed by that."""
        kind = names["kind"]
        own = self._kinds[kind].routed_by if kind in self._kinds and kind != SOURCE.name else self.routing
        return tuple(as_text(names.get(name)) if name in own else "" for name in self.routing)

    def spoken_for(self, topic: str, subject: str) -> Lifecycle[Any, Any] | None:
        """A lifecycle whose owners a source with this subject speaks for."""
        return next((it for it in self._owned if it.topic == topic and subject.startswith(it.subject_prefix)), None)

    def owner(self, topic: str, subject: str) -> dict[str, str]:
        """The name of the system that a source speaks for."""
        if not (lifecycle := self.spoken_for(topic, subject)):
            return {}
        name = subject.removeprefix(lifecycle.subject_prefix)
        return {} if name == EVERY_SUBJECT else {lifecycle.names[0]: name}
