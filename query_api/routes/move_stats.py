"""How often one kind's entities moved from each state to each other."""

import time
from typing import Annotated, TypedDict

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from history.read.move_counts import move_counts
from query_api.event_loop import from_history
from query_api.http.kind_filters import KindFilters
from query_api.http.parameters import check_parameters, given
from query_api.http.responses import page
from query_api.http.steps import read_steps
from query_api.routes.state_stats import DEFAULT_RANGE, From, OneKind, To, the_one_selection
from query_api.state.joined_moves import is_joined_in_views, joined_moves
from query_api.state.reader import Reader


class MoveStatsBody(TypedDict):
    kind: str
    previous: Annotated[str | None, Meta(description="Null for entities that began")]
    state: Annotated[str, Meta(description="For an illegal move of a core, the type of the event that asked for it")]
    illegal: Annotated[bool, Meta(description="Events asked for this move, and the rules refused it")]
    count: int


def move_stats_routes(reader: Reader, filters: KindFilters) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["history"])

    @router.get("/stats/moves", openapi_extra=filters.documented)
    async def get_move_stats(request: Request, kind: OneKind, start: From = None, end: To = None) -> Response:
        """How often each move was made, or refused as illegal, on one page."""
        check_parameters(request, {*filters.every_field, "kind", "from", "to"})
        selection = the_one_selection(request, reader, filters, kind, given(request, filters.every_field))
        first, last, _ = read_steps(start, end, None, time.time_ns(), DEFAULT_RANGE)
        freshness = reader.view.refolds.applied_to(reader.view.freshness(), selection.prefix)
        joined = is_joined_in_views(reader.view, selection), await joined_moves(reader, selection)
        counts = await from_history(move_counts, reader.database, selection, first, last, *joined)
        items = [
            MoveStatsBody(
                kind=selection.kind.name, previous=previous or None, state=state, illegal=illegal, count=count
            )
            for (previous, state, illegal), count in sorted(counts.items())
        ]
        return page(items, None, freshness)

    return router
