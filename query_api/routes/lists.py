"""A list route for every kind of entity."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from lifecycles.engine.order import BY_STREAM, ORDERS, OrderName, Place
from query_api.http.entity_filters import EntityFilters
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    TIME_HELP,
    At,
    Limit,
    check_parameters,
    choose,
    described,
    read_cursor,
    read_range,
    read_time,
)
from query_api.http.responses import page, show_with_retirement
from query_api.state.listing import Asked, list_of
from query_api.state.reader import Reader


class Totals(TypedDict, total=False):
    total: Annotated[int, Meta(description="With `total=true`, how many items all pages have")]
    totals: Annotated[dict[str, int], Meta(description="The same, for each state that has any")]


def _read_place(cursor: str, order: str | None) -> Place:
    if not order:
        return 0, *read_cursor(cursor, tuple[str, str])
    made_for, time, stream, entity_id = read_cursor(cursor, tuple[str, int, str, str])
    if made_for != order:
        raise HTTPException(400, "`cursor` is from a page that had another `order`")
    return time, stream, entity_id


def _lister(present: Reader, filters_for: Callable[[Request], EntityFilters], *own: str) -> Callable[..., Any]:
    """`own` are the parameters that `filters_for` reads."""

    async def list_entities(
        request: Request,
        start: Annotated[str | None, Query(alias="from", description=f"Not closed before. {TIME_HELP}")] = None,
        end: Annotated[str | None, Query(alias="to", description=f"Opened before. {TIME_HELP}")] = None,
        at: At = None,
        order: Annotated[OrderName | None, Query(description="A minus puts the newest first")] = None,
        total: Annotated[bool, Query(description="Count the items of all pages")] = False,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        filters = filters_for(request)
        check_parameters(request, {*filters.described, *own, "from", "to", "at", "order", "total", "limit", "cursor"})
        since, until = read_range(start, end)
        selection = replace(filters.selection(request), start=since, end=until)
        after = _read_place(cursor, order) if cursor else None
        asked = Asked(selection, limit + 1, ORDERS[order] if order else BY_STREAM, after, total)
        reader = await present.as_at(read_time("at", at))
        listing = await list_of(reader, asked)
        items = [show_with_retirement(entity, reader.view) for _, entity in listing.found[:limit]]
        last = asked.order.place(*listing.found[limit - 1]) if len(listing.found) > limit else None
        states = dict.fromkeys([*filters.kind.states, *sorted(listing.totals)])
        totals = {state: count for state in states if (count := listing.totals[state])}
        counted = Totals(total=sum(totals.values()), totals=totals) if total else Totals()
        return page(items, last and ((order, *last) if order else last[1:]), listing.freshness, **counted)

    return list_entities


def _add_list(router: APIRouter, present: Reader, filters: EntityFilters) -> None:
    route, documented = filters.kind.route, described(filters.described)
    name = f"list_{route.replace('-', '_')}"
    router.add_api_route(f"/{route}", _lister(present, lambda _: filters), name=name, openapi_extra=documented)


def _add_list_of_any_kind(router: APIRouter, present: Reader, by_kind: Mapping[str, EntityFilters]) -> None:
    def filters_for(request: Request) -> EntityFilters:
        if len(kinds := choose("kind", request.query_params.getlist("kind"), by_kind)) != 1:
            raise HTTPException(400, f"`kind` takes exactly one of {', '.join(by_kind)}")
        return by_kind[kinds[0]]

    documented = described({name: text for each in by_kind.values() for name, text in each.described.items()})
    kind = {"name": "kind", "in": "query", "required": True, "schema": {"type": "string", "enum": list(by_kind)}}
    documented["parameters"].insert(0, kind)
    meaning = "The list of any one kind. It takes the filters of that kind."
    lister = _lister(present, filters_for, "kind")
    router.add_api_route("/entities", lister, name="list_entities", description=meaning, openapi_extra=documented)


def list_routes(reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["lists"])
    by_kind = {kind: EntityFilters(reader.view.catalog, kind) for kind in reader.view.catalog.kinds}
    for filters in by_kind.values():
        if filters.kind.route:
            _add_list(router, reader, filters)
    _add_list_of_any_kind(router, reader, by_kind)
    return router
