"""Put the routes together."""

import asyncio
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry

from lifecycles.catalog import Catalog
from lifecycles.findings.model import Enabled
from query_api.change_feed.feeds import Feeds
from query_api.change_feed.findings import Rounds
from query_api.change_feed.routes import change_routes
from query_api.http.kind_filters import KindFilters
from query_api.http.path_names import KeepEscapedSlashes
from query_api.http.responses import answer_errors_as_problems
from query_api.metrics.endpoint import serve_metrics
from query_api.metrics.fleet import FleetMetrics
from query_api.openapi.document import with_types
from query_api.routes.dead_letters import dead_letter_routes
from query_api.routes.findings import finding_routes
from query_api.routes.intervals import interval_routes
from query_api.routes.latest import latest_routes
from query_api.routes.lifecycles import lifecycle_routes
from query_api.routes.lists import list_routes
from query_api.routes.move_stats import move_stats_routes
from query_api.routes.overview import overview_routes
from query_api.routes.pipelines import pipeline_routes
from query_api.routes.pods import pod_routes
from query_api.routes.refolds import refold_routes
from query_api.routes.search import search_routes
from query_api.routes.state_stats import state_stats_routes
from query_api.routes.timeline import timeline_routes
from query_api.state.reader import Reader
from query_api.verdicts.availability import availability_routes
from query_api.verdicts.intervals import verdict_routes
from query_api.verdicts.probes import serve_probes
from query_api.web.routes import web_page_routes

Check = Callable[[], str | None]  # says what is wrong


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            self.openapi_schema = with_types(super().openapi(), self.state.catalog)
        return self.openapi_schema


def bare_app(catalog: Catalog) -> FastAPI:
    # No documentation pages: they load their scripts from a CDN.
    app = _App(title="Phaseline", version=version("phaseline"), docs_url=None, redoc_url=None)
    app.state.catalog = catalog
    answer_errors_as_problems(app)
    app.add_middleware(KeepEscapedSlashes)
    return app


def _answer(fault: str | None) -> Response:
    return PlainTextResponse(fault or "ok", 503 if fault else 200)


def with_service_probes(app: FastAPI, not_live: Check = lambda: None, not_ready: Check = lambda: None) -> FastAPI:
    """About Phaseline itself, never about what it observes. No request is taken until it has caught up."""

    @app.get("/livez", tags=["service"], response_class=PlainTextResponse)
    async def service_livez() -> Response:
        return _answer(not_live())

    @app.get("/readyz", tags=["service"], response_class=PlainTextResponse)
    async def service_readyz() -> Response:
        return _answer(not_ready())

    return app


def query_app(reader: Reader, findings: Enabled, stopping: asyncio.Event, metrics: CollectorRegistry) -> FastAPI:
    """Every route that reads. Change feeds end once `stopping` is set. `metrics` has what is measured elsewhere."""
    catalog = reader.view.catalog
    app, feeds, filters = bare_app(catalog), Feeds(reader), KindFilters(catalog)
    serve_probes(app, reader, default_kind="pipeline")
    app.include_router(pipeline_routes(reader))
    app.include_router(verdict_routes(reader))
    app.include_router(availability_routes(reader))
    app.include_router(pod_routes(reader))
    app.include_router(timeline_routes(reader))
    app.include_router(interval_routes(reader, filters))
    app.include_router(latest_routes(reader, filters))
    app.include_router(state_stats_routes(reader, filters))
    app.include_router(move_stats_routes(reader, filters))
    app.include_router(finding_routes(reader, findings))
    app.include_router(overview_routes(reader, findings))
    app.include_router(refold_routes(reader.view))
    app.include_router(lifecycle_routes(reader, findings))
    app.include_router(search_routes(reader))
    app.include_router(list_routes(reader))
    app.include_router(dead_letter_routes(reader))
    app.include_router(change_routes(feeds, Rounds(reader, findings), stopping))
    app.include_router(web_page_routes())
    serve_metrics(app, metrics, FleetMetrics(reader, findings, feeds).measure)
    return app


def allow_origins(app: FastAPI, origins: Sequence[str]) -> None:
    """The header that the private routes need is not allowed, so no page can call them."""
    if origins:
        headers = ["authorization", "content-encoding"]
        app.add_middleware(CORSMiddleware, origins, ["GET", "HEAD", "POST"], headers, expose_headers=["retry-after"])
