"""Search the entities of every kind at once."""

import asyncio
from typing import Annotated, Any, TypedDict

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import Meta

from history.read.kinds import candidates, stored_kinds
from lifecycles.engine.model import Entity, Kind
from lifecycles.engine.order import ORDERS
from lifecycles.engine.search import Search
from lifecycles.engine.selection import Narrowing, Selection
from query_api.event_loop import from_history
from query_api.http.entity_filters import SEARCH_HELP, read_searches
from query_api.http.parameters import At, check_parameters, read_time
from query_api.http.responses import page, show_with_retirement
from query_api.state.listing import Asked, Listing, list_of
from query_api.state.reader import ONLY_MEMORY, Reader
from schemas.errors import Unavailable

_FEW = 200  # candidates of a kind, which are read by their ids. With more, the kind is searched as a whole


class Match(TypedDict):
    entity: Any
    error: Annotated[str | None, Meta(description="The line of its error text that has most of the words, if any does")]


class FoundOfKind(TypedDict):
    kind: str
    total: Annotated[int, Meta(description="How many its list has with the same `q`")]
    matches: Annotated[list[Match], Meta(description="Those that changed last")]


def _error_line(kind: Kind, entity: Entity, search: Search) -> str | None:
    def words_in(line: str) -> int:
        return sum(any(each in line.casefold() for each in spellings) for spellings in search)

    lines = [line for error in kind.errors(entity.fields, entity.detail) if error for line in error.splitlines()]
    return max(filter(words_in, lines), key=words_in, default=None)


async def _listings(reader: Reader, narrowing: Narrowing, limit: int) -> list[Listing]:
    """One for each kind that has data. A single pass through history spares most a search of their own."""
    kinds, database = reader.view.catalog.kinds, reader.database
    try:
        in_use, fitting = await asyncio.gather(
            from_history(stored_kinds, database), from_history(candidates, database, narrowing, _FEW)
        )
    except Unavailable:
        in_use, fitting = set(kinds), dict.fromkeys(kinds)  # Each list then gives what memory has.
    selections = [Selection(*kinds[name], narrowing=narrowing) for name in kinds if name in in_use]
    asked = [Asked(each, limit, ORDERS["-since"], None, True, fitting.get(each.kind.name, {})) for each in selections]
    return await asyncio.gather(*(list_of(reader, each) for each in asked))


def _show(reader: Reader, listing: Listing, search: Search) -> FoundOfKind:
    kind = listing.asked.selection.kind
    matches = [
        Match(entity=show_with_retirement(entity, reader.view), error=_error_line(kind, entity, search))
        for _, entity in listing.found
    ]
    return FoundOfKind(kind=kind.name, total=listing.totals.total(), matches=matches)


def search_routes(present: Reader) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["lists"])

    @router.get("/entities/search")
    async def search_entities(
        request: Request,
        q: Annotated[str, Query(description=SEARCH_HELP)],
        at: At = None,
        limit: Annotated[int, Query(ge=1, le=100, description="How many entities to give of each kind")] = 5,
    ) -> Response:
        """An item for each kind of which something is found, on one page."""
        check_parameters(request, {"q", "at", "limit"})
        if not (searches := read_searches({"q": [q]})):
            raise HTTPException(400, "`q` needs a word to search for")
        reader = await present.as_at(read_time("at", at))
        freshness = reader.view.freshness()
        listings = await _listings(reader, Narrowing(searches=searches), limit)
        found = [each for each in listings if each.found]
        # A kind that has no match, and perhaps no source at all, is no reason to doubt the answer.
        doubted = [each.freshness for each in listings if each.found or each.freshness.stale_because == ONLY_MEMORY]
        freshness = next((each for each in doubted if each.stale_because), freshness)
        return page([_show(reader, each, searches[0]) for each in found], None, freshness)

    return router
