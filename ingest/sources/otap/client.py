"""Read an engine's admin API. It also takes writes, with no authentication, so only GET is ever sent."""

import asyncio
from typing import Any

import httpx

from ingest.json_values import parse_json
from ingest.sources.errors import NoAnswer, Refused
from ingest.sources.otap.status import Snapshot, read_status
from schemas.errors import BadRecord

REQUEST_SECONDS = 5
STATUS_ROUTES = ("/api/v1/status", "/status", "/pipeline-groups/status")  # from the newest build to the oldest
_CONFIG_ROUTE = "/api/v1/config"
_MAX_BYTES = 64 << 20


class _NoRoute(Refused):
    pass


class Admin:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http
        self._route = STATUS_ROUTES[0]

    async def _get(self, route: str) -> Any:
        body = bytearray()
        try:
            async with asyncio.timeout(REQUEST_SECONDS), self._http.stream("GET", route) as response:
                if (code := response.status_code) != 200:
                    failure = _NoRoute if code == 404 else NoAnswer if code >= 500 or code == 429 else Refused
                    raise failure(f"{route} answered {code}")
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > _MAX_BYTES:
                        raise NoAnswer(f"the answer to {route} is over 64 MiB")
            return parse_json(bytes(body))
        except (httpx.HTTPError, TimeoutError) as error:
            raise NoAnswer(f"no answer ({type(error).__name__})") from None
        except BadRecord:
            raise Refused(f"the answer to {route} is not JSON") from None

    async def status(self) -> Snapshot:
        # The route that worked comes first, and the others stay: an engine may be upgraded between two polls.
        for route in dict.fromkeys([self._route, *STATUS_ROUTES]):
            try:
                snapshot = read_status(await self._get(route))
            except _NoRoute:
                continue
            except BadRecord as bad:
                raise Refused(bad.cause) from None
            self._route = route
            return snapshot
        raise Refused("every status route answered 404")

    async def config(self) -> Any:
        """Fetch the engine's configuration, which is empty for a build that does not serve it."""
        try:
            return await self._get(_CONFIG_ROUTE) if self._route == STATUS_ROUTES[0] else {}
        except _NoRoute:
            return {}
