"""Which entities a list asks for. Memory and history each answer the same selection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from lifecycles.engine.model import Entity, Kind, Lifecycle
from lifecycles.engine.search import Search, is_found, searched_text
from schemas.keys import escape, stream_key


def as_text(value: object) -> str:
    """A field as a filter or a label spells it."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Narrowing:
    """What a selection asks of entities beyond their names and states. Each part wants any of its values."""

    ids: Collection[str] = ()
    streams: Collection[str] = ()
    reasons: Collection[str] = ()  # An empty one stands for none.
    flags: Mapping[str, bool] = field(default_factory=dict)  # by their names in `detail`. One that is absent is false
    tags: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)  # keys and values, by map in `detail`
    searches: Sequence[Search] = ()
    failing: bool | None = None  # whether it has its kind's `ailment`, which no stored row says

    def __bool__(self) -> bool:
        parts = (self.ids, self.streams, self.reasons, self.flags, self.tags, self.searches)
        return any(parts) or self.failing is not None

    def wants(self, lifecycle: Lifecycle[Any, Any], kind: Kind, entity: Entity) -> bool:
        detail = entity.detail
        return (
            (not self.ids or entity.id in self.ids)
            and (not self.streams or lifecycle.stream_of(entity.id) in self.streams)
            and (not self.reasons or (entity.reason or "") in self.reasons)
            and all(bool(detail.get(name)) == wanted for name, wanted in self.flags.items())
            and all(any(pair in detail.get(name, {}).items() for pair in pairs) for name, pairs in self.tags.items())
            and (self.failing is None or self.failing == bool(kind.ailment and kind.ailment(entity)))
            and (not self.searches or is_found(self.searches, searched_text(lifecycle, kind, entity, detail)))
        )


@dataclass(frozen=True)
class Selection:
    lifecycle: Lifecycle[Any, Any]
    kind: Kind
    fields: Mapping[str, str] = field(default_factory=dict)
    states: Sequence[str] = ()
    start: int | None = None  # the entity's life overlaps [start, end)
    end: int | None = None
    closed: bool | None = None
    also_open: bool = False  # open entities pass `states` and `closed` too, since a join may yet change theirs
    after: tuple[str, str] = ("", "")  # (stream, id), which is the usual order of a list
    narrowing: Narrowing = field(default_factory=Narrowing)

    @property
    def prefix(self) -> str:
        """What the key of every wanted stream starts with."""
        leading = [self.fields[name] for name in takewhile(self.fields.__contains__, self.lifecycle.names)]
        key = stream_key(self.lifecycle.name, *leading)
        return key if len(leading) == len(self.lifecycle.names) else f"{key}."

    @property
    def key_parts(self) -> dict[int, str]:
        """What every wanted stream has at these places in its key."""
        names = enumerate(self.lifecycle.names, start=1)
        return {place: escape(self.fields[name]) for place, name in names if name in self.fields}

    @property
    def named_streams(self) -> set[str]:
        """Those that it asks for, or else those of the ids that it asks for."""
        return set(self.narrowing.streams or map(self.lifecycle.stream_of, self.narrowing.ids))

    def among(self, streams: Sequence[str]) -> list[str]:
        prefix, parts, named = self.prefix, self.key_parts.items(), self.named_streams
        return [
            stream
            for stream in streams
            if stream >= self.after[0]
            and stream.startswith(prefix)
            and (not named or stream in named)
            and all(stream.split(".")[place] == part for place, part in parts)
        ]

    def wants(self, stream: str, entity: Entity) -> bool:
        is_wanted = (not self.states or entity.state in self.states) and self.closed in (None, entity.closed)
        return (
            entity.kind == self.kind.name
            and (stream, entity.id) > self.after
            and (is_wanted or (self.also_open and not entity.closed))
            and (self.start is None or not entity.closed or entity.since >= self.start)
            and (self.end is None or entity.opened < self.end)
            and all(as_text(entity.fields.get(name)) == value for name, value in self.fields.items())
            and (not self.narrowing or self.narrowing.wants(self.lifecycle, self.kind, entity))
        )
