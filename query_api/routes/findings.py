"""What looks wrong, and what has been silenced, now or at a time in the past."""

from collections import Counter
from typing import Annotated, TypedDict

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from history.read.past import refuse_forgotten
from lifecycles.findings.model import Enabled
from query_api.event_loop import from_history
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    NAMING_FIELD,
    At,
    Limit,
    Several,
    check_parameters,
    choose,
    described,
    given,
    read_cursor,
    read_time,
)
from query_api.http.responses import page
from query_api.state.findings import effects, findings, show_effect, silences
from query_api.state.reader import Reader
from schemas.records.base import SILENCE_STREAM


class FindingTotals(TypedDict, total=False):
    total: Annotated[int, Meta(description="With `total=true`, how many items all pages have")]
    totals: Annotated[dict[str, int], Meta(description="The same, for each rule that has any")]


def finding_routes(reader: Reader, enabled: Enabled) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["findings"])
    catalog = reader.view.catalog
    names = sorted(catalog.naming.every_name)

    @router.get("/findings", openapi_extra=described(dict.fromkeys(names, NAMING_FIELD)))
    async def list_findings(
        request: Request,
        rule: Several = None,
        kind: Several = None,
        ids: Annotated[list[str] | None, Query(alias="id")] = None,
        silenced: Annotated[list[bool] | None, Query(description="Whether a silence covers it")] = None,
        explained: Annotated[list[bool] | None, Query(description="Whether it has `caused_by`")] = None,
        q: Annotated[str, Query(description="Words that its message must all have, in any case")] = "",
        total: Annotated[bool, Query(description="Count the items of all pages")] = False,
        at: At = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Each with its names and its evidence, in the order of rule and id."""
        own = ("rule", "kind", "id", "silenced", "explained", "q", "total", "at", "limit", "cursor")
        check_parameters(request, {*names, *own})
        wanted = given(request, names) | ({"id": ids} if ids else {})
        wanted |= {"kind": choose("kind", kind, catalog.finding_kinds)} if kind else {}
        after = read_cursor(cursor, tuple[str, str, str]) if cursor else ("", "", "")
        chosen = choose("rule", rule or [], catalog.rules)
        standing, freshness = await findings(reader, enabled, read_time("at", at), chosen or None)
        words = q.lower().split()
        fitting = [
            each
            for each in standing
            if each.fits(wanted)
            and (not silenced or bool(each.silence) in silenced)
            and (not explained or bool(each.finding.caused_by) in explained)
            and all(word in each.finding.message.lower() for word in words)
        ]
        found = [each for each in fitting if each.finding.key > after]
        by_rule = Counter(each.finding.rule for each in fitting)
        counted = FindingTotals(total=len(fitting), totals=dict(by_rule)) if total else FindingTotals()
        resume_after = found[limit - 1].finding.key if len(found) > limit else None
        return page([each.show() for each in found[:limit]], resume_after, freshness, **counted)

    @router.get("/causes")
    async def list_causes(
        request: Request, kind: Several = None, at: At = None, limit: Limit = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Response:
        """Each entity whose trouble a finding explains, with or without a finding of its own, in the order of ids."""
        check_parameters(request, {"kind", "at", "limit", "cursor"})
        kinds = choose("kind", kind or [], catalog.kinds)
        (after,) = read_cursor(cursor, tuple[str]) if cursor else ("",)
        every, freshness = await effects(reader, enabled, read_time("at", at))
        found = [(entity, why) for entity, why in every if entity.id > after and (not kinds or entity.kind in kinds)]
        resume_after = (found[limit - 1][0].id,) if len(found) > limit else None
        return page([show_effect(*each) for each in found[:limit]], resume_after, freshness)

    @router.get("/silences")
    async def list_silences(
        request: Request, at: At = None, limit: Limit = DEFAULT_LIMIT, cursor: str | None = None
    ) -> Response:
        """The silences that are in force, in the order of their ids."""
        check_parameters(request, {"at", "limit", "cursor"})
        (after,) = read_cursor(cursor, tuple[str]) if cursor else ("",)
        freshness = reader.view.refolds.applied_to(reader.view.freshness(), SILENCE_STREAM)
        if (time := read_time("at", at)) is not None:
            await from_history(refuse_forgotten, reader.database, time)
            freshness = freshness.at(time)
        found = [each for each in await silences(reader, time) if each.id > after]
        resume_after = (found[limit - 1].id,) if len(found) > limit else None
        return page([each.show() for each in found[:limit]], resume_after, freshness)

    return router
