"""Read the public routes."""

from typing import Any

from phaseline.client import Client, NotFound

Item = dict[str, Any]


class Fetcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.freshness: Item = {}  # of the first answer, or else of the first stale one

    async def _get(self, route: str, parameters: Item) -> Item:
        body = await self._client.page(route, parameters)
        if not self.freshness or (body["freshness"]["stale"] and not self.freshness["stale"]):
            self.freshness = body["freshness"]
        return body

    async def items(self, route: str, **filters: str) -> list[Item]:
        """Of every page."""
        items: list[Item] = []
        parameters = {**filters, "limit": 10_000}
        while True:
            page = await self._get(route, parameters)
            items += page["items"]
            if not page["next"]:
                return items
            parameters["cursor"] = page["next"]

    async def entity(self, entity_id: str) -> Item | None:
        try:
            return dict((await self._get("timeline", {"id": entity_id, "limit": 1}))["entities"][0])
        except NotFound:
            return None
