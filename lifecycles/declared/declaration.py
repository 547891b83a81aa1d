"""What a user says of a lifecycle. `reading` makes one from the config's plain data, and `to_plain` turns it back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lifecycles.engine.tones import Tone
from schemas.records.declared import Shape
from schemas.times import format_duration

MAX_LIFECYCLES = 32
MAX_STATES = 256
MAX_TYPES = 1024  # with the states' own names
MAX_NAMES = 8
MAX_FIELDS = 32
MAX_MEMBERS = 1024  # that are open in one stream
MAX_ATTRIBUTES = 64  # that one entity shows


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class State:
    name: str
    next: tuple[str, ...] | None = None  # None lets any state follow, unless it is an end
    on: tuple[str, ...] = ()  # the types that lead to it, beside its own name
    end: bool = False
    tone: Tone = "none"
    stuck: int | None = None  # nanoseconds

    def to_plain(self) -> dict[str, Any]:
        return _given(
            next=None if self.next is None else list(self.next),
            on=list(self.on) or None,
            end=self.end or None,
            tone=None if self.tone == "none" else self.tone,
            stuck=format_duration(self.stuck) if self.stuck else None,
        )


@dataclass(frozen=True)
class Declaration:
    name: str
    names: tuple[str, ...]
    fields: tuple[str, ...] = ()
    member: str | None = None
    states: Mapping[str, State] = field(default_factory=dict)  # in their order. With none, any type is a state
    read: Mapping[str, str] | None = None  # for each value, a JMESPath expression that is known to compile
    time_zone: str | None = None  # a key of `zoneinfo`
    probes: tuple[Mapping[str, Any], ...] | None = None  # the settings of each policy. With None it has no verdicts

    @property
    def shape(self) -> Shape:
        return Shape(self.names, self.member)

    @property
    def naming_fields(self) -> tuple[str, ...]:
        """The keys of a record's `names`."""
        return (*self.names, self.member) if self.member else self.names

    @property
    def member_kind(self) -> str:
        """The kind of the entities that events move. Without `member`, that is the lifecycle's only kind."""
        return f"{self.name}_{self.member}" if self.member else self.name

    @property
    def kinds(self) -> tuple[str, ...]:
        return (self.name, self.member_kind) if self.member else (self.name,)

    def to_plain(self) -> dict[str, Any]:
        """As the config file has it. The order of `states` matters, so keep it when this is stored."""
        policies = [dict(each) for each in self.probes or ()]
        return _given(
            name=self.name,
            names=list(self.names),
            fields=list(self.fields) or None,
            member=self.member,
            states={name: state.to_plain() for name, state in self.states.items()} or None,
            read=None if self.read is None else dict(self.read),
            time_zone=self.time_zone,
            probes=policies[0] if len(policies) == 1 else policies or None,
        )
