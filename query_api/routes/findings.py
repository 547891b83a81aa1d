"""What looks wrong, now or at a time in the past."""

from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from lifecycles.engine.model import Entity
from lifecycles.findings.evaluation import evaluate
from lifecycles.findings.model import Enabled, Finding
from query_api.event_loop import from_history
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    At,
    Limit,
    Several,
    check_parameters,
    choose,
    read_cursor,
    read_time,
)
from query_api.http.responses import page
from query_api.state.evidence import gather
from query_api.state.reader import Reader
from schemas.bodies import Id, Time
from schemas.times import format_time

_MAX_CITED = 100


class FindingBody(TypedDict):
    rule: str
    kind: str
    id: Id
    since: Time
    message: str
    evidence: Annotated[dict[str, Any], Meta(description="`entities`, `judged_at`, and what the rule adds")]


def _cite(entity: Entity) -> dict[str, Any]:
    since = format_time(entity.since)
    return {"kind": entity.kind, "id": entity.id, **entity.fields, "state": entity.state, "since": since}


def _show(finding: Finding) -> FindingBody:
    suspicion = finding.suspicion
    return FindingBody(
        rule=finding.rule,
        kind=suspicion.entity.kind,
        id=suspicion.entity.id,
        since=format_time(suspicion.since),
        message=finding.message,
        evidence={
            **suspicion.detail,
            "entities": list(map(_cite, finding.evidence[:_MAX_CITED])),
            "judged_at": format_time(finding.judged_at),
        },
    )


def finding_routes(reader: Reader, enabled: Enabled) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["findings"])
    catalog = reader.view.catalog
    kinds = [*catalog.kinds, *(kind for domain in catalog.domains for kind in domain.finding_kinds)]

    @router.get("/findings")
    async def list_findings(
        request: Request,
        rule: Several = None,
        kind: Several = None,
        ids: Annotated[list[str] | None, Query(alias="id")] = None,
        at: At = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Each with its evidence, in the order of rule and id."""
        check_parameters(request, {"rule", "kind", "id", "at", "limit", "cursor"})
        wanted = choose("kind", kind or [], kinds)
        after = read_cursor(cursor, tuple[str, str, str]) if cursor else ("", "", "")
        names = choose("rule", rule or [], catalog.rules)
        rules = {name: limits for name, limits in enabled.items() if name in names or not names}
        facts, freshness = await gather(reader, rules, read_time("at", at))
        found = [
            each
            for each in await from_history(evaluate, catalog, facts, rules)
            if each.key > after
            and (not wanted or each.suspicion.entity.kind in wanted)
            and (not ids or each.key[1] in ids)
        ]
        freshness = reader.view.refolds.applied_to(freshness)
        freshness = replace(freshness, stale_because=freshness.stale_because or facts.blind_spot())
        return page(list(map(_show, found[:limit])), found[limit - 1].key if len(found) > limit else None, freshness)

    return router
