"""The findings that stand, each with its names and its silence, as the route, the feed and the metrics share them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypedDict

from msgspec import Meta, Struct

from lifecycles.builtin.silences import Silence, Silenced, Silencer
from lifecycles.catalog import Catalog
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import as_text
from lifecycles.findings.evaluation import Explanation, assess
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled, Finding, Key
from query_api.event_loop import from_history
from query_api.http.responses import with_fields
from query_api.state.evidence import gather
from query_api.state.freshness import Freshness
from query_api.state.reader import Reader
from schemas.bodies import Id, Time
from schemas.keys import escape
from schemas.records.base import SILENCE_STREAM
from schemas.times import format_time

_MAX_CITED = 100


class CausedBy(TypedDict):
    key: str
    rule: str
    kind: str
    id: Id
    message: Annotated[str | None, Meta(description="Null if that finding is not due yet, or has just cleared")]


class EffectBody(TypedDict):
    kind: str
    id: Id
    caused_by: CausedBy


class FindingBody(TypedDict):
    key: Annotated[str, Meta(description="Tells it from every other finding, and stays the same while it stands")]
    rule: str
    kind: str
    id: Id
    since: Time
    raised: Annotated[Time, Meta(description="When its grace ended")]
    message: str
    silenced: Silenced | None
    caused_by: Annotated[CausedBy | None, Meta(description="The finding that explains it, and that nothing explains")]
    explains: Annotated[dict[str, int], Meta(description="By kind, how many other entities' trouble it explains")]
    evidence: Annotated[dict[str, Any], Meta(description="`entities`, `judged_at`, and what the rule adds")]


def _cite(entity: Entity) -> dict[str, Any]:
    since = format_time(entity.since)
    return {"kind": entity.kind, "id": entity.id, **entity.fields, "state": entity.state, "since": since}


def _as_text(key: Key) -> str:
    rule, entity_id, part = key
    return ":".join(filter(None, [rule, entity_id, escape(part)]))


def _caused_by(key: Key, entity: Entity, finding: Finding | None) -> CausedBy:
    message = finding.message if finding else None
    return CausedBy(key=_as_text(key), rule=key[0], kind=entity.kind, id=entity.id, message=message)


def show_effect(entity: Entity, explanation: Explanation) -> dict[str, Any]:
    cause, finding = explanation
    body = EffectBody(kind=entity.kind, id=entity.id, caused_by=_caused_by(cause.key, cause.entity, finding))
    return with_fields(body, entity.fields)


class Found(Struct, frozen=True, gc=False):
    finding: Finding
    names: dict[str, Any]  # with `kind`, `id` and `rule`
    silence: Silence | None

    @property
    def key(self) -> str:
        return _as_text(self.finding.key)

    def fits(self, wanted: Mapping[str, Collection[str]]) -> bool:
        """Whether it has each of these names, with one of the values."""
        return all(name in self.names and as_text(self.names[name]) in values for name, values in wanted.items())

    def show(self) -> dict[str, Any]:
        finding, suspicion, cause = self.finding, self.finding.suspicion, self.finding.caused_by
        body = FindingBody(
            key=self.key,
            rule=finding.rule,
            kind=suspicion.entity.kind,
            id=suspicion.entity.id,
            since=format_time(suspicion.since),
            raised=format_time(finding.raised),
            message=finding.message,
            silenced=self.silence.in_brief() if self.silence else None,
            caused_by=_caused_by(cause.key, cause.suspicion.entity, cause) if cause else None,
            explains=dict(finding.explains),
            evidence={
                **suspicion.detail,
                "entities": list(map(_cite, finding.evidence[:_MAX_CITED])),
                "judged_at": format_time(finding.judged_at),
            },
        )
        return with_fields(body, self.names)


async def silences(reader: Reader, at: int | None) -> list[Silence]:
    """Those in force now, or at a time, in the order of their ids."""
    now = reader.view.freshness().as_of
    if SILENCE_STREAM not in reader.view.heads:
        return []
    state = await replace(reader, at=at).state(SILENCE_STREAM)
    return state.in_force(now if at is None else min(at, now)) if state else []


def judged(
    catalog: Catalog, facts: Facts, enabled: Enabled, silencer: Silencer, only: Collection[str] | None = None
) -> list[Found]:
    """In the order of their keys. A silence of a finding also covers those that it explains."""

    def names_of(finding: Finding) -> dict[str, Any]:
        return {**catalog.naming.names(finding.suspicion.entity), "rule": finding.rule}

    found = []
    for finding in assess(catalog, facts, enabled, only).findings:
        silence = silencer.covering(names := names_of(finding))
        if silencer and finding.caused_by and not silence:
            silence = silencer.covering(names_of(finding.caused_by))
        found.append(Found(finding, names, silence))
    return found


def as_far_as_seen(reader: Reader, facts: Facts, freshness: Freshness) -> Freshness:
    freshness = reader.view.refolds.applied_to(freshness)
    return replace(freshness, stale_because=freshness.stale_because or facts.blind_spot())


async def findings(
    reader: Reader, enabled: Enabled, at: int | None, only: Collection[str] | None = None
) -> tuple[list[Found], Freshness]:
    """Those that stand now, or stood at a time. Raises Unavailable only for `at`."""
    facts, freshness = await gather(reader, enabled, at)
    found = await from_history(judged, reader.view.catalog, facts, enabled, Silencer(await silences(reader, at)), only)
    return found, as_far_as_seen(reader, facts, freshness)


async def effects(
    reader: Reader, enabled: Enabled, at: int | None
) -> tuple[list[tuple[Entity, Explanation]], Freshness]:
    """The entities whose trouble has a known cause, in the order of their ids."""
    facts, freshness = await gather(reader, enabled, at)
    explained = (await from_history(assess, reader.view.catalog, facts, enabled, ())).explained
    found = [(entity, explained[each]) for each in sorted(explained) if (entity := facts.get(each))]
    return found, as_far_as_seen(reader, facts, freshness)
