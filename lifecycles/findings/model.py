"""What a rule is, and what it gives back."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts

Limits = Mapping[str, int]  # one rule's, by name. Durations are in nanoseconds
Enabled = Mapping[str, Limits]  # the rules that are on, each with its limits
Key = tuple[str, str, str]  # a finding's rule, entity id and part


class Suspicion(Struct, frozen=True, gc=False):
    """A rule's condition holds. It is a finding once its evidence has been seen to outlast the grace."""

    entity: Entity
    since: int
    message: str | Callable[[], str]  # A rule that may suspect a whole fleet words only what is shown
    others: Sequence[Entity | None] = ()  # the rest of the evidence
    detail: Mapping[str, Any] = {}
    due: int | None = None  # when the grace ends, if that is not the rule's grace after `since`
    seen_until: int | None = None  # a bound beyond those that the evidence's own sources set
    is_about_sight: bool = False  # it says that the evidence is old, so the evidence's age does not hold it back
    part: str = ""  # tells apart one rule's findings on one entity


Suspects = Callable[[Facts, Limits], Iterable[Suspicion]]


@dataclass(frozen=True)
class Rule:
    name: str
    suspects: Suspects
    defaults: Limits
    may_be_effect: bool = False  # whatever explains an entity's trouble explains this rule's finding on it
    is_about_events: bool = False  # it doubts what was reported, and says nothing of the entity's health


class Cause(Struct, frozen=True, gc=False):
    """A rule's finding on an entity, as what would explain some trouble."""

    rule: str
    entity: Entity
    holds_back: bool = False  # while that finding is not due yet, or has just cleared, the trouble is not reported

    @property
    def key(self) -> Key:
        return (self.rule, self.entity.id, "")


Causes = Mapping[str, Sequence[Cause]]  # by the id of the entity in trouble, the likeliest first


class Finding(Struct, frozen=True, gc=False):
    rule: str
    suspicion: Suspicion
    evidence: Sequence[Entity]
    raised: int  # when its grace ended
    judged_at: int
    caused_by: "Finding | None" = None  # the one at the root, which nothing else explains
    explains: Mapping[str, int] = {}  # by kind, how many other entities' trouble

    @property
    def key(self) -> Key:
        return (self.rule, self.suspicion.entity.id, self.suspicion.part)

    @property
    def message(self) -> str:
        message = self.suspicion.message
        return " ".join((message if isinstance(message, str) else message()).split())


@dataclass(frozen=True)
class Lookup:
    """Closed entities of one kind that some rules need, asked of history at once."""

    lifecycle: str
    kind: str
    any_of: Mapping[str, Collection[str]]  # by field, or by `stream`. One match is enough
    start: int | Mapping[str, int] = 0  # they closed at this time or later; or a time for each stream
    first: int = 0  # if not 0, only so many of each stream's oldest


@dataclass(frozen=True)
class Ended:
    """The entities of one kind that have closed lately, whatever their names. Older ones cost nothing."""

    lifecycle: str
    kind: str
    start: int  # they closed at this time or later
    states: Sequence[str] = ()  # with none, in any
    having: Mapping[str, Collection[str]] = field(default_factory=dict)  # by field. Each must match
    newest_by: Sequence[str] = ()  # of those that share these fields, only the one that opened last
    then: "Callable[[list[Entity]], Iterable[Ended]] | None" = None  # from those found, what else is needed
