"""How long entities stayed in each state."""

from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, Query, Request, Response
from msgspec import Meta

from history.database import Database
from history.read.entities import last_forms, stored_entity
from history.read.intervals import Interval, Place, select_intervals
from history.rows import DAY
from lifecycles.engine.model import INTERRUPTED
from lifecycles.engine.selection import Selection
from query_api.event_loop import from_history
from query_api.http.kind_filters import KindFilters
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    TIME_HELP,
    Limit,
    Several,
    check_parameters,
    choose_states,
    given,
    read_cursor,
    read_range,
)
from query_api.http.responses import page, with_fields
from query_api.state.joins import joined
from query_api.state.reader import Reader
from schemas.bodies import Id, Time
from schemas.keys import stream_names
from schemas.times import format_time


class IntervalBody(TypedDict):
    kind: str
    id: Id
    state: str
    reason: str | None
    start: Time
    end: Time | None
    duration_ns: int | None
    estimated: bool
    closed: bool
    interrupted: Annotated[bool, Meta(description="Whether its life ended here, cut short from outside")]


def _narrowed(selections: list[Selection], streams: set[str]) -> list[Selection]:
    """The selections for each of these streams, which spares reading the others."""
    return [
        replace(each, fields={**each.fields, **dict(zip(each.lifecycle.names, stream_names(stream), strict=False))})
        for each in selections
        for stream in each.among(sorted(streams))
    ]


def _select(
    database: Database, selections: list[Selection], ids: list[str], after: Place, limit: int
) -> list[Interval]:
    found: list[Interval] = []
    for selection in sorted(selections, key=lambda each: each.prefix):
        if len(found) >= limit and found[-1].place[0] < selection.prefix:
            break
        found = sorted(found + select_intervals(database, selection, ids, after, limit), key=lambda each: each.place)
        del found[limit:]
    return found


async def _interruptions(reader: Reader, intervals: list[Interval], now: int) -> set[tuple[str, int]]:
    """The ids and starts of the last stays of those among these entities that were interrupted."""
    kinds = reader.view.catalog.kinds
    ends = [each.place for each in intervals if each.closed and INTERRUPTED in kinds[each.kind][1].flags]
    days = {(stream, entity_id): start // DAY for stream, entity_id, start, _ in ends}
    rows = await from_history(last_forms, reader.database, days)
    entities = (joined(stored_entity(row), reader.view, now) for row in rows)
    return {(each.id, each.since) for each in entities if each.detail.get(INTERRUPTED)}


def _show(interval: Interval, interruptions: set[tuple[str, int]]) -> dict[str, Any]:
    _, entity_id, start, _ = interval.place
    body = IntervalBody(
        kind=interval.kind,
        id=entity_id,
        state=interval.state,
        reason=interval.reason,
        start=format_time(start),
        end=format_time(interval.end) if interval.end else None,
        duration_ns=interval.end and interval.end - start,
        estimated=interval.estimated,
        closed=interval.closed,
        interrupted=interval.closed and (entity_id, start) in interruptions,
    )
    return with_fields(body, interval.fields)


def interval_routes(reader: Reader, filters: KindFilters) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["history"])

    @router.get("/intervals", openapi_extra=filters.documented)
    async def list_intervals(
        request: Request,
        ids: Annotated[list[str] | None, Query(alias="id")] = None,
        kind: Several = None,
        state: Several = None,
        start: Annotated[str | None, Query(alias="from", description=TIME_HELP)] = None,
        end: Annotated[str | None, Query(alias="to", description=TIME_HELP)] = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """Each stay of an entity in a state that overlaps the range, by entity and then by time."""
        check_parameters(request, {*filters.every_field, "id", "kind", "state", "from", "to", "limit", "cursor"})
        kinds = filters.selections(kind or [], given(request, filters.every_field))
        states = choose_states("state", state or [], [each.kind for each in kinds])
        after = read_cursor(cursor, tuple[str, str, int, int]) if cursor else ("", "", 0, 0)
        since, until = read_range(start, end)
        selections = [replace(each, states=states, start=since, end=until, after=after[:2]) for each in kinds]
        if ids:
            selections = _narrowed(selections, set(filter(None, map(reader.view.catalog.stream_of, ids))))
        freshness = reader.view.freshness()
        for selection in selections:
            freshness = reader.view.refolds.applied_to(freshness, selection.prefix)
        found = await from_history(_select, reader.database, selections, ids or [], after, limit + 1)
        interruptions = await _interruptions(reader, found[:limit], freshness.as_of)
        items = [_show(each, interruptions) for each in found[:limit]]
        return page(items, found[limit - 1].place if len(found) > limit else None, freshness)

    return router
