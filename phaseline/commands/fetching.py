"""Read the public routes."""

from typing import Any

import httpx

from phaseline.client import Client
from schemas.errors import Unavailable, UserError

Item = dict[str, Any]


class Fetcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.freshness: Item = {}  # of the first answer, or else of the first stale one

    async def _get(self, route: str, parameters: Item) -> Item | None:
        """None for a 404."""
        place = self._client.base_url.copy_with(userinfo=b"")
        try:
            response = await self._client.get(f"/api/v1/{route}", params=parameters)
        except httpx.InvalidURL:
            raise UserError("that name is too long") from None
        except httpx.HTTPError as error:
            raise Unavailable(
                f"no answer from Phaseline at {place} ({type(error).__name__});"
                " start it with `phaseline up`, correct --url, or give --data-dir"
            ) from error
        content_type = response.headers.get("content-type")
        if content_type == "application/problem+json":
            if response.status_code == 404 and route == "timeline":
                return None
            raise UserError(response.json()["detail"])
        if not response.is_success or content_type != "application/json" or b'"freshness"' not in response.content:
            raise UserError(f"{place} answered {response.status_code}, and not as Phaseline does; check --url")
        body: Item = response.json()
        if not self.freshness or (body["freshness"]["stale"] and not self.freshness["stale"]):
            self.freshness = body["freshness"]
        return body

    async def items(self, route: str, **filters: str) -> list[Item]:
        """Of every page."""
        items, parameters = [], {**filters, "limit": 10_000}
        while page := await self._get(route, parameters):
            items += page["items"]
            if not page["next"]:
                break
            parameters["cursor"] = page["next"]
        return items

    async def entity(self, entity_id: str) -> Item | None:
        page = await self._get("timeline", {"id": entity_id, "limit": 1})
        return page["entities"][0] if page else None
