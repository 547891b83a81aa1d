"""How far the folding of streams under new rules, or for very late events, has come."""

from collections import Counter
from typing import Annotated, TypedDict

from fastapi import APIRouter, Request, Response
from msgspec import Meta

from query_api.http.parameters import check_parameters
from query_api.http.responses import page
from query_api.state.live_view import LiveView
from schemas.keys import lifecycle_name


class Refold(TypedDict):
    lifecycle: str
    version: Annotated[int, Meta(description="Of the rules that this server has")]
    outdated: Annotated[int, Meta(description="Streams that other rules folded, and that must be folded again")]
    streams: Annotated[int | None, Meta(description="All streams of the lifecycle. Null if none is outdated")]
    under_way: Annotated[int, Meta(description="Streams that are part way through a refold, or waiting for one")]


def refold_routes(view: LiveView) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["service"])

    @router.get("/refolds")
    async def list_refolds(request: Request) -> Response:
        """One item for each lifecycle that has streams to be folded again."""
        check_parameters(request, ())
        refolds, items = view.refolds, []
        under_way = Counter(map(lifecycle_name, refolds.pending))
        for name in sorted({*refolds.outdated, *under_way}):
            outdated, streams = refolds.outdated.get(name, (0, None))
            version = view.catalog.lifecycles[name].version
            items.append(
                Refold(lifecycle=name, version=version, outdated=outdated, streams=streams, under_way=under_way[name])
            )
        return page(items, None, refolds.applied_to(view.freshness()))

    return router
