"""A list route for every kind of entity, and one for dead letters."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from history.dead_letters import select_dead_letters
from history.read.alternatives import selection_of
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Kind, Lifecycle
from query_api.event_loop import from_history
from query_api.http.parameters import (
    DEFAULT_LIMIT,
    NAMING_FIELD,
    TIME_HELP,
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
from query_api.http.responses import page, show_with_retirement
from query_api.state.reader import Reader


def _add_list(router: APIRouter, present: Reader, lifecycle: Lifecycle[Any, Any], kind: Kind) -> None:
    verdicts = ["live", "ready"] if kind.name in present.view.catalog.judges else []
    filters = [*lifecycle.names, *kind.fields, *verdicts]

    async def list_entities(
        request: Request,
        state: Several = None,
        closed: Annotated[list[bool] | None, Query(description="Whether its life has ended")] = None,
        start: Annotated[str | None, Query(alias="from", description=f"Not closed before. {TIME_HELP}")] = None,
        end: Annotated[str | None, Query(alias="to", description=f"Opened before. {TIME_HELP}")] = None,
        at: At = None,
        limit: Limit = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Response:
        check_parameters(request, {*filters, "state", "closed", "from", "to", "at", "limit", "cursor"})
        selection = replace(
            selection_of(lifecycle, kind, given(request, filters)),
            states=choose("state", state or [], kind.states),
            start=read_time("from", start),
            end=read_time("to", end),
            closed=closed[0] if closed and len(set(closed)) == 1 else None,
            after=read_cursor(cursor, tuple[str, str]) if cursor else ("", ""),
        )
        reader = await present.as_at(read_time("at", at))
        found, freshness = await reader.select(selection, limit + 1)
        items = [show_with_retirement(entity, reader.view) for _, entity in found[:limit]]
        return page(items, (found[limit - 1][0], items[-1]["id"]) if len(found) > limit else None, freshness)

    name, documented = f"list_{kind.route.replace('-', '_')}", described(dict.fromkeys(filters, NAMING_FIELD))
    router.add_api_route(f"/{kind.route}", list_entities, name=name, openapi_extra=documented)


def list_routes(reader: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["lists"])
    for lifecycle, kind in reader.view.catalog.kinds.values():
        _add_list(router, reader, lifecycle, kind)

    @router.get("/dead-letters")
    async def list_dead_letters(request: Request, limit: Limit = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
        """Records that were acknowledged and could not be folded, newest first."""
        check_parameters(request, {"limit", "cursor"})
        before = read_cursor(cursor, tuple[int, str]) if cursor else (END_OF_TIME, "")
        freshness = reader.view.freshness()
        letters = await from_history(select_dead_letters, reader.database, before, limit + 1)
        items = [letter.show() for letter in letters[:limit]]
        return page(items, (letters[limit - 1].time, items[-1]["id"]) if len(letters) > limit else None, freshness)

    return router
