"""What a rule is, and what it gives back."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts

Limits = Mapping[str, int]  # one rule's, by name. Durations are in nanoseconds
Enabled = Mapping[str, Limits]  # the rules that are on, each with its limits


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


class Finding(Struct, frozen=True, gc=False):
    rule: str
    suspicion: Suspicion
    evidence: Sequence[Entity]
    raised: int  # when its grace ended
    judged_at: int

    @property
    def key(self) -> tuple[str, str, str]:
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
