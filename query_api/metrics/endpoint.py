"""/metrics, and the timing of requests."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from http import HTTPMethod
from typing import NamedTuple

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from query_api.event_loop import without_blocking


class Rendered(NamedTuple):
    """A gauge with a sample for each stream, whose lines come from `sample_line`."""

    family: Metric  # without samples
    lines: list[bytes]


Measure = Callable[[], Awaitable[list[Metric | Rendered]]]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_METHODS = frozenset(HTTPMethod)


@dataclass
class _Timed:
    app: ASGIApp
    durations: Callable[[str, str, int], Histogram]  # by route, method and status

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, root, has_answered = time.perf_counter(), scope.get("root_path", ""), False

        def observe(status: int) -> None:
            # A caller chooses the path and the method, so only what the routes know becomes a label.
            mount = scope.get("root_path", "").removeprefix(root)
            route = mount or getattr(scope.get("route"), "path_format", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self.durations(route, method, status).observe(time.perf_counter() - started)

        async def send_timed(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered = True
                observe(message["status"])
            await send(message)

        try:
            await self.app(scope, receive, send_timed)
        except Exception:
            if not has_answered and scope["type"] == "http":
                observe(500)
            raise


@dataclass
class _Part:
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


@lru_cache(maxsize=1 << 16)
def sample_line(name: str, labels: tuple[tuple[str, str], ...], value: float) -> bytes:
    family = Metric(name, "", "gauge")
    family.add_sample(name, dict(labels), value)
    return generate_latest(_Part(family)).split(b"\n", 2)[2]  # less HELP and TYPE


def _text(family: Metric | Rendered) -> bytes:
    if isinstance(family, Rendered):
        return b"".join([_text(family.family), *family.lines])
    return generate_latest(_Part(family))


def serve_metrics(app: FastAPI, registry: CollectorRegistry, measure: Measure | None = None) -> None:
    """Serves what is in the registry, and what `measure` gives at each scrape."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=registry)
    durations = Histogram(
        "phaseline_http_request_duration_seconds",
        "From a request until its answer began.",
        ["route", "method", "status"],
        buckets=_SECONDS,
        registry=registry,
    )
    app.add_middleware(_Timed, cache(durations.labels))

    @app.get("/metrics", tags=["service"], response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """In the text format of Prometheus."""
        families: list[Metric | Rendered] = [*registry.collect(), *(await measure() if measure else ())]
        parts = [_text(family) async for family in without_blocking(families)]
        return Response(b"".join(parts), media_type=CONTENT_TYPE_PLAIN_0_0_4)
