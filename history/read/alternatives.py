"""A selection in which a field may have any of several values, as a filter that is given twice asks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lifecycles.engine.model import Entity, Kind, Lifecycle
from lifecycles.engine.selection import Selection, as_text
from schemas.keys import escape

Values = Mapping[str, Collection[str]]  # by field


@dataclass(frozen=True)
class Alternatives(Selection):
    any_of: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def among(self, streams: Sequence[str]) -> list[str]:
        wanted = key_parts_of(self).items()
        return [each for each in super().among(streams) if all(each.split(".")[at] in parts for at, parts in wanted)]

    def wants(self, stream: str, entity: Entity) -> bool:
        return super().wants(stream, entity) and all(
            as_text(entity.fields.get(name)) in values for name, values in self.any_of.items()
        )


def selection_of(lifecycle: Lifecycle[Any, Any], kind: Kind, wanted: Values) -> Selection:
    """The entities of a kind that have, in each of these fields, one of its values."""
    distinct = {name: frozenset(values) for name, values in wanted.items()}
    fields = {name: min(values) for name, values in distinct.items() if len(values) == 1}
    any_of = {name: values for name, values in distinct.items() if name not in fields}
    return Alternatives(lifecycle, kind, fields, any_of=any_of) if any_of else Selection(lifecycle, kind, fields)


def values_of(selection: Selection) -> dict[str, list[str]]:
    """What each field that the selection names may be."""
    several = selection.any_of if isinstance(selection, Alternatives) else {}
    single = {name: [value] for name, value in selection.fields.items()}
    return {name: sorted(values) for name, values in several.items()} | single


def key_parts_of(selection: Selection) -> dict[int, set[str]]:
    """What a wanted stream may have at these places in its key."""
    values, names = values_of(selection), enumerate(selection.lifecycle.names, start=1)
    return {place: set(map(escape, values[name])) for place, name in names if name in values}
