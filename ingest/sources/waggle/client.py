"""Read the scheduler's records from the Sage data API: stored ones by query, and live ones from its stream."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

import httpx

from ingest.json_values import parse_json
from ingest.sources.errors import NoAnswer, Refused
from schemas.errors import BadRecord
from schemas.times import format_time

QUERY_ROUTE, STREAM_ROUTE = "/api/v1/query", "/api/v0/stream"
# A regular expression to the query API, and a RabbitMQ topic to the stream API. It takes in plugins and goals.
_NAMES = "sys.scheduler.status.*.*"
_MAX_LINE_BYTES = 4 << 20
# An old window may be scanned for long before its first byte. An idle stream has a comment every 15 seconds.
_QUERY_TIMEOUT, _STREAM_TIMEOUT = httpx.Timeout(300, connect=10), httpx.Timeout(60, connect=10)


class DataApi:
    def __init__(self, http: httpx.AsyncClient, vsns: Sequence[str]) -> None:
        self._http = http
        self._vsns = "|".join(vsns)

    async def _lines(self, method: str, route: str, **options: Any) -> AsyncGenerator[list[bytes], None]:
        """Whole lines, as many as have arrived."""
        rest = b""
        try:
            async with self._http.stream(method, route, **options) as response:
                if (code := response.status_code) != 200:
                    raise (NoAnswer if code >= 500 or code in (408, 429) else Refused)(f"{route} answered {code}")
                if response.headers.get("content-type", "").startswith("text/html"):
                    raise Refused(f"{route} answered with a web page")
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    rest = rest[:_MAX_LINE_BYTES]  # A longer line is rejected, whatever is left of it.
                    yield [line for line in lines if line.strip()]
        except httpx.HTTPError as error:
            raise NoAnswer(f"no answer from {route} ({type(error).__name__})") from None
        if rest.strip():
            try:
                parse_json(rest)
            except BadRecord:
                raise NoAnswer(f"the answer from {route} was cut short") from None
            yield [rest]

    def query(self, start: int, end: int, node: str | None = None) -> AsyncGenerator[list[bytes], None]:
        """The records from `start` to just before `end`, in no useful order. `node` narrows them to one node's."""
        selection = {"name": _NAMES, **({"vsn": vsns} if (vsns := node or self._vsns) else {})}
        query = {"start": format_time(start), "end": format_time(end), "filter": selection}
        return self._lines("POST", QUERY_ROUTE, json=query, timeout=_QUERY_TIMEOUT)

    async def stream(self) -> AsyncGenerator[list[bytes], None]:
        """Records as they reach the service, and an empty list for a sign of life. Always ends in NoAnswer."""
        # Unlike a query, the stream does not anchor a pattern.
        selection = {"name": _NAMES, **({"vsn": f"^({self._vsns})$"} if self._vsns else {})}
        async with aclosing(self._lines("GET", STREAM_ROUTE, params=selection, timeout=_STREAM_TIMEOUT)) as batches:
            async for lines in batches:
                yield [line.removeprefix(b"data:").strip() for line in lines if line.startswith(b"data:")]
        raise NoAnswer("the stream ended")
