"""/metrics, and the timing of requests."""

import time
from collections.abc import Awaitable, Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache
from http import HTTPMethod

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from query_api.event_loop import without_blocking

Measure = Callable[[], Awaitable[list[Metric]]]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SAMPLES_PER_TURN = 200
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
def _line(name: str, labels: tuple[tuple[str, str], ...], value: float) -> bytes:
    family = Metric(name, "", "gauge")
    family.add_sample(name, dict(labels), value)
    return generate_latest(_Part(family)).split(b"\n", 2)[2]  # less HELP and TYPE


def _text(family: Metric) -> Iterator[bytes]:
    """The family's text in pieces. A gauge may have a sample for every stream, and most were in the last scrape."""
    first = copy(family)
    first.samples = family.samples[: _SAMPLES_PER_TURN if family.type == "gauge" else None]
    yield generate_latest(_Part(first))
    for start in range(len(first.samples), len(family.samples), _SAMPLES_PER_TURN):
        samples = family.samples[start : start + _SAMPLES_PER_TURN]
        yield b"".join([_line(each.name, tuple(each.labels.items()), each.value) for each in samples])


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
        families = [*registry.collect(), *(await measure() if measure else ())]
        parts = [part async for part in without_blocking(part for family in families for part in _text(family))]
        return Response(b"".join(parts), media_type=CONTENT_TYPE_PLAIN_0_0_4)
