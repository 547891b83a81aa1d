"""The declared topic's record: an event of any lifecycle that a user has declared."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import ClassVar, NamedTuple, Self

from msgspec import defstruct
from msgspec.structs import replace

from schemas.keys import lifecycle_name, stream_key
from schemas.records.base import HEARTBEAT, SOURCE_LIFECYCLE, WATCH_GAP, Name, Record, RequiredName

_JOINED_FIELDS, _JOINED_LENGTH = 64, 2048


class Shape(NamedTuple):
    """What a record's `names` must hold. A map has no order, so only this can tell its stream."""

    names: tuple[str, ...]
    member: str | None = None


def subject_prefix(lifecycle: str) -> str:
    """Goes before an owner's name in heartbeats, since all declared lifecycles share one topic."""
    return f"{lifecycle}:"


class DeclaredRecord(Record, kw_only=True):
    """An event of a declared lifecycle."""

    topic: ClassVar[str] = "declared"
    free_text = (*Record.free_text, "fields", "reason")
    # By lifecycle. A program that only passes records on has none, and leaves the checks to the server.
    shapes: ClassVar[Mapping[str, Shape] | None] = None

    lifecycle: RequiredName
    names: dict[Name, Name] = {}  # noqa: RUF012 (msgspec copies these)
    fields: dict[Name, str] = {}  # noqa: RUF012
    reason: str = ""

    def __post_init__(self) -> None:
        if self.shapes is None:
            return
        if not (shape := self.shapes.get(self.lifecycle)):
            raise ValueError(_not_declared(self.lifecycle, list(self.shapes)))
        wanted = (*shape.names, shape.member) if shape.member else shape.names
        if len(self.names) != len(wanted) or not all(map(self.names.get, wanted)):
            self._check_names(wanted)

    def _check_names(self, wanted: tuple[str, ...]) -> None:
        if others := sorted(self.names.keys() - wanted):
            raise ValueError(f"`{others[0]}` is not one of the `names` of {self.lifecycle}: {', '.join(wanted)}")
        missing = next(name for name in wanted if not self.names.get(name))
        if missing == wanted[0] and not self.retires():
            raise ValueError(f"`{missing}` is missing or empty")
        self._require(missing)

    def lifecycle_name(self) -> str:
        return self.lifecycle

    def stream_names(self) -> tuple[str, ...]:
        if self.shapes is None:
            return tuple([self.names[name] for name in sorted(self.names)]) or ("",)
        return tuple(map(self.names.__getitem__, self.shapes[self.lifecycle].names))

    def heartbeat_subject(self) -> str:
        return self.names[self.shapes[self.lifecycle].names[0]] if self.shapes else self.stream_names()[0]

    def stream(self) -> str:
        if self.type in (HEARTBEAT, WATCH_GAP):
            return stream_key(
                SOURCE_LIFECYCLE, self.topic, subject_prefix(self.lifecycle) + self.heartbeat_subject(), self.source
            )
        return Record.stream(self)

    def retires(self) -> bool:
        """`Retired` may be one of the user's states, and `id` one of their attributes."""
        about = lifecycle_name(self.attributes.get("id", ""))
        return about in (self.lifecycle, SOURCE_LIFECYCLE) and Record.retires(self)

    def content(self) -> tuple[object, ...]:
        """Without `fields`: which of them are read from a record changes with the declaration, and its id must not."""
        return (Record.content(self), self.lifecycle, self.names, self.reason)

    def joined(self, copy: Self) -> Self:
        """It has the fields of both, and of two values the greater. Large copies are not joined, or it could grow."""
        ours, theirs = self.fields, copy.fields
        if ours == theirs:
            return self
        if _is_large(ours) or _is_large(theirs):
            return max(self, copy, key=lambda it: (_is_large(it.fields), len(it.fields), sorted(it.fields.items())))
        names = sorted(ours | theirs)[:_JOINED_FIELDS]
        fields = {name: max(ours.get(name, ""), theirs.get(name, "")) for name in names}
        return self if fields == ours else copy if fields == theirs else replace(self, fields=fields)


def _is_large(fields: Mapping[str, str]) -> bool:
    return len(fields) > _JOINED_FIELDS or any(len(value) > _JOINED_LENGTH for value in fields.values())


def _not_declared(name: str, declared: list[str]) -> str:
    nearest = get_close_matches(name, declared, 1)
    hint = f"did you mean `{nearest[0]}`? If not, " if nearest else ""
    return f"the lifecycle `{name}` is not declared; {hint}add it to `lifecycles` in the config file"


def record_type_for(shapes: Mapping[str, Shape]) -> type[DeclaredRecord]:
    """The record of a Phaseline that has these lifecycles. It refuses the events of any other."""
    namespace = {"shapes": dict(shapes), "__doc__": DeclaredRecord.__doc__}
    return defstruct(DeclaredRecord.__name__, [], bases=(DeclaredRecord,), namespace=namespace)  # type: ignore[return-value]
