"""Put the routes together."""

import asyncio
from collections.abc import Callable, Sequence
from importlib.metadata import version

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse

from lifecycles.findings.rules import Enabled
from lifecycles.pipeline.policy import Policy
from query_api.change_routes import change_routes
from query_api.feeds import Feeds
from query_api.finding_routes import finding_routes
from query_api.interval_routes import interval_routes
from query_api.list_routes import list_routes
from query_api.page import page_routes
from query_api.pipeline_routes import pipeline_routes
from query_api.pod_routes import pod_routes
from query_api.reader import Reader
from query_api.responses import answer_errors_as_problems
from query_api.timeline_routes import timeline_routes
from query_api.verdicts import Verdicts

Check = Callable[[], str | None]  # says what is wrong


def bare_app() -> FastAPI:
    # No documentation pages: they load their scripts from a CDN.
    app = FastAPI(title="Phaseline", version=version("phaseline"), docs_url=None, redoc_url=None)
    answer_errors_as_problems(app)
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


def query_app(
    reader: Reader, policies: Sequence[Policy], findings: Enabled, stopping: asyncio.Event | None = None
) -> FastAPI:
    """Change feeds end once `stopping` is set."""
    app = bare_app()
    app.include_router(pipeline_routes(reader, policies))
    app.include_router(pod_routes(reader))
    app.include_router(timeline_routes(reader))
    app.include_router(interval_routes(reader))
    app.include_router(finding_routes(reader, findings))
    app.include_router(list_routes(reader, {"pipeline": lambda view: Verdicts(view, policies).listed}))
    app.include_router(change_routes(Feeds(reader, Verdicts(reader.view, policies)), stopping or asyncio.Event()))
    app.include_router(page_routes())
    return app
