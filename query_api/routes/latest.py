"""What happened last, anywhere in the fleet."""

import asyncio
import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from history.read.latest import Place, Reach
from history.read.latest_events import event_names, latest_events
from history.read.latest_transitions import Move, Wanted, moves_among, moves_in_views, stored_moves
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.selection import Narrowing, Selection
from query_api.event_loop import from_history
from query_api.http.kind_filters import KindFilters
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    NAMING_FIELD,
    SEVERAL_HELP,
    TIME_HELP,
    Limit,
    Several,
    check_parameters,
    choose,
    choose_states,
    described,
    given,
    read_cursor,
    read_range,
    split,
)
from query_api.http.responses import page, with_fields
from query_api.routes.timeline import show_step
from query_api.state.freshness import Freshness
from query_api.state.joined_moves import is_joined_in_views, joined_moves
from query_api.state.reader import Reader
from schemas.bodies import Id, Time
from schemas.times import format_time

From = Annotated[str | None, Query(alias="from", description=f"At or after this time. {TIME_HELP}")]
To = Annotated[str | None, Query(alias="to", description=f"Before this time. {TIME_HELP}")]
_SHARED = ("from", "to", "limit", "cursor")


class LatestTransition(TypedDict):
    kind: str
    id: Id
    time: Time
    previous: Annotated[str | None, Meta(description="Null when the entity began")]
    state: str
    reason: str | None
    estimated: bool
    event_type: Annotated[
        str | None, Meta(description="Of the event that caused it. Null if that is in another stream")
    ]
    event_id: str | None


def _reach(start: str | None, end: str | None, cursor: str | None) -> Reach:
    first, last = read_range(start, end)
    before = Place(*read_cursor(cursor, tuple[int, str, int, int, int, int])) if cursor else None
    return Reach(first or 0, END_OF_TIME if last is None else last, before)


def _freshness(reader: Reader, prefixes: Sequence[str]) -> Freshness:
    freshness = reader.view.freshness()
    for prefix in prefixes:
        freshness = reader.view.refolds.applied_to(freshness, prefix)
    return freshness


async def _moves(reader: Reader, selections: list[Selection], values: Wanted, reach: Reach, limit: int) -> list[Move]:
    reads = [from_history(stored_moves, reader.database, selections, values, reach, limit)]
    if in_views := [each for each in selections if is_joined_in_views(reader.view, each)]:
        reads.append(from_history(moves_in_views, reader.database, in_views, values, reach, limit))
    found = [move for moves in await asyncio.gather(*reads) for move in moves]
    for selection in selections:
        found += moves_among(await joined_moves(reader, selection), values, reach)
    return heapq.nlargest(limit, found, key=lambda move: move.place)


def _show(move: Move) -> dict[str, Any]:
    body = LatestTransition(
        kind=move.kind,
        id=move.id,
        time=format_time(move.place.time),
        previous=move.previous or None,
        state=move.state,
        reason=move.reason or None,
        estimated=move.estimated,
        event_type=move.event_type or None,
        event_id=move.event_id or None,
    )
    return with_fields(body, move.fields)


def latest_routes(reader: Reader, filters: KindFilters) -> APIRouter:
    router, catalog = APIRouter(prefix="/api/v1", tags=["history"]), reader.view.catalog
    names_by_topic = {topic: event_names(catalog, topic) for topic in catalog.schemas}
    of_events = sorted(set[str]().union(*names_by_topic.values()))

    @router.get("/transitions", openapi_extra=filters.documented)
    async def list_transitions(
        request: Request,
        ids: Annotated[list[str] | None, Query(alias="id")] = None,
        kind: Several = None,
        state: Several = None,
        previous: Several = None,
        reason: Annotated[list[str] | None, Query()] = None,
        start: From = None,
        end: To = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """The changes of state of all entities, newest first."""
        check_parameters(request, {*filters.every_field, "id", "kind", "state", "previous", "reason", *_SHARED})
        selected = filters.selections(kind or [], given(request, filters.every_field))
        selections = [replace(each, narrowing=Narrowing(ids or ())) for each in selected]
        kinds = [each.kind for each in selections]
        values = {
            "id": ids or [],
            "previous": choose_states("previous", previous or [], kinds),
            "state": choose_states("state", state or [], kinds),
            "reason": reason or [],
        }
        reach, freshness = _reach(start, end, cursor), _freshness(reader, [each.prefix for each in selections])
        found = await _moves(reader, selections, values, reach, limit + 1)
        return page(list(map(_show, found[:limit])), found[limit - 1].place if len(found) > limit else None, freshness)

    @router.get("/events", openapi_extra=described(dict.fromkeys(of_events, NAMING_FIELD)))
    async def list_events(
        request: Request,
        topic: Several = None,
        event_types: Annotated[list[str] | None, Query(alias="type", description=SEVERAL_HELP)] = None,
        start: From = None,
        end: To = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        """The events of all streams, newest first, each with its effects."""
        check_parameters(request, {*of_events, "topic", "type", *_SHARED})
        names = given(request, of_events)
        asked = choose("topic", topic or [], catalog.schemas) or catalog.schemas
        if not (topics := [each for each in asked if names.keys() <= names_by_topic[each]]):
            raise HTTPException(400, f"no topic that was asked for has all of the fields {', '.join(names)}")
        prefixes = [f"{name}." for name, each in catalog.lifecycles.items() if each.topic in (*topics, None)]
        reach, freshness = _reach(start, end, cursor), _freshness(reader, prefixes)
        found = await from_history(latest_events, reader.database, topics, names, split(event_types), reach, limit + 1)
        items = [show_step(step) for _, step in found[:limit]]
        return page(items, found[limit - 1][0] if len(found) > limit else None, freshness)

    return router
