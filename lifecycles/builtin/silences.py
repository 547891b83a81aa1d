"""An operator's word that nobody need hear of some trouble for a while.

All silences share one stream, whose every event drops those that have ended. So memory holds only the recent ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta, Struct

from lifecycles.builtin.retirement import lineage
from lifecycles.engine.model import Effects, Lifecycle, clipped, ranked
from lifecycles.engine.selection import as_text
from schemas.bodies import Time
from schemas.records.base import SILENCE_LIFECYCLE, SILENCE_LIFTED, SILENCE_SET, Record
from schemas.times import SECOND, format_time

Match = Mapping[str, str]  # by `id`, `rule` or a naming field


class Silenced(TypedDict):
    id: Annotated[str, Meta(description="The silence's own id", examples=["silence.4f2a9c1e0b7d"])]
    reason: str
    end: Time


class SilenceBody(Silenced):
    start: Time
    match: Annotated[dict[str, str], Meta(description="The `id`, `rule` and naming fields that must all fit")]


def silence_id(match: Match) -> str:
    """One match has one silence, so setting it again replaces it."""
    return f"{SILENCE_LIFECYCLE}.{blake2b(msgspec.json.encode(sorted(match.items())), digest_size=6).hexdigest()}"


class Silence(Struct, frozen=True, array_like=True, gc=False):
    id: str
    match: dict[str, str]
    reason: str
    start: int
    end: int

    def in_brief(self) -> Silenced:
        return Silenced(id=self.id, reason=self.reason, end=format_time(self.end))

    def show(self) -> SilenceBody:
        return SilenceBody(**self.in_brief(), start=format_time(self.start), match=self.match)


class Silences(Struct, frozen=True, array_like=True, gc=False):
    standing: tuple[Silence, ...] = ()  # by id

    def in_force(self, now: int) -> list[Silence]:
        return [each for each in self.standing if now < each.end]


def covers(match: Match, trouble: Mapping[str, Any]) -> bool:
    """Whether a silence's match fits a finding or a verdict, given as its `id`, its naming fields and any `rule`.

    An id also covers all that is under it. A verdict has no rule, so no match that names one covers it.
    """
    return all(
        name in trouble and (value in lineage(trouble[name]) if name == "id" else value == as_text(trouble[name]))
        for name, value in match.items()
    )


class Silencer:
    """Finds the silence that covers some trouble, without trying every one."""

    def __init__(self, silences: Iterable[Silence]) -> None:
        self._by_term: dict[tuple[str, str], list[Silence]] = defaultdict(list)
        for silence in silences:
            terms = silence.match.items()
            self._by_term[min(terms, key=lambda term: len(self._by_term.get(term, ())))].append(silence)

    def __bool__(self) -> bool:
        return bool(self._by_term)

    def covering(self, trouble: Mapping[str, Any]) -> Silence | None:
        """Of several, the one that ends last."""
        if not self:
            return None
        terms = {(name, as_text(value)) for name, value in trouble.items()}
        terms |= {("id", each) for each in lineage(trouble["id"])}
        fitting = [each for term in terms for each in self._by_term.get(term, ()) if covers(each.match, trouble)]
        return max(fitting, key=lambda each: (each.end, each.id), default=None)


def _apply(_: str, before: Silences, record: Record) -> tuple[Silences, Effects]:
    own = silence_id(record.attributes)
    standing = [each for each in before.in_force(record.time) if each.id != own]
    if record.type == SILENCE_SET:
        match, end = dict(sorted(record.attributes.items())), record.time + record.ttl * SECOND
        standing.append(Silence(own, match, clipped(record.message), record.time, end))
    return Silences(tuple(sorted(standing, key=lambda each: each.id))), Effects()


SILENCES = Lifecycle(
    name=SILENCE_LIFECYCLE,
    names=("scope",),
    topic=None,
    kinds=[],
    initial=Silences(),
    ranks=ranked([SILENCE_SET, SILENCE_LIFTED]),
    apply=_apply,
    entities=lambda *_: (),
    closed=lambda _: False,
    in_background=True,
)
