"""The findings that stand, each with its names and its silence, as the route, the feed and the metrics share them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypedDict

from msgspec import Meta, Struct

from lifecycles.builtin.silences import Silence, Silenced, Silencer
from lifecycles.catalog import Catalog
from lifecycles.engine.model import Entity
from lifecycles.findings.evaluation import evaluate
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled, Finding
from lifecycles.findings.names import as_text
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


class FindingBody(TypedDict):
    key: Annotated[str, Meta(description="Tells it from every other finding, and stays the same while it stands")]
    rule: str
    kind: str
    id: Id
    since: Time
    raised: Annotated[Time, Meta(description="When its grace ended")]
    message: str
    silenced: Silenced | None
    evidence: Annotated[dict[str, Any], Meta(description="`entities`, `judged_at`, and what the rule adds")]


def _cite(entity: Entity) -> dict[str, Any]:
    since = format_time(entity.since)
    return {"kind": entity.kind, "id": entity.id, **entity.fields, "state": entity.state, "since": since}


class Found(Struct, frozen=True, gc=False):
    finding: Finding
    names: dict[str, Any]  # with `kind`, `id` and `rule`
    silence: Silence | None

    @property
    def key(self) -> str:
        rule, entity_id, part = self.finding.key
        return ":".join(filter(None, [rule, entity_id, escape(part)]))

    def fits(self, wanted: Mapping[str, Collection[str]]) -> bool:
        """Whether it has each of these names, with one of the values."""
        return all(name in self.names and as_text(self.names[name]) in values for name, values in wanted.items())

    def show(self) -> dict[str, Any]:
        finding, suspicion = self.finding, self.finding.suspicion
        body = FindingBody(
            key=self.key,
            rule=finding.rule,
            kind=suspicion.entity.kind,
            id=suspicion.entity.id,
            since=format_time(suspicion.since),
            raised=format_time(finding.raised),
            message=finding.message,
            silenced=self.silence.in_brief() if self.silence else None,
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


def judged(catalog: Catalog, facts: Facts, enabled: Enabled, silencer: Silencer) -> list[Found]:
    """In the order of their keys."""
    found = []
    for finding in evaluate(catalog, facts, enabled):
        names = {**catalog.naming.names(finding.suspicion.entity), "rule": finding.rule}
        found.append(Found(finding, names, silencer.covering(names)))
    return found


async def findings(reader: Reader, enabled: Enabled, at: int | None) -> tuple[list[Found], Freshness]:
    """Those that stand now, or stood at a time. Raises Unavailable only for `at`."""
    facts, freshness = await gather(reader, enabled, at)
    found = await from_history(judged, reader.view.catalog, facts, enabled, Silencer(await silences(reader, at)))
    freshness = reader.view.refolds.applied_to(freshness)
    return found, replace(freshness, stale_because=freshness.stale_because or facts.blind_spot())
