"""Read the public routes."""

from typing import Any

from lifecycles.catalog import Catalog
from phaseline.client import Client, NotFound
from phaseline.served_catalog import served_catalog
from schemas.times import format_time, parse_time

Item = dict[str, Any]


class Fetcher:
    def __init__(self, client: Client, at: str | None = None) -> None:
        self._client, self.at = client, at
        self.freshness: Item = {}  # of the first answer, or else of the first stale one
        self._catalog: Catalog | None = None

    async def catalog(self) -> Catalog:
        """With the lifecycles that the server has declared."""
        if not self._catalog:
            self._catalog = await served_catalog(self._client)
        return self._catalog

    async def _get(self, route: str, parameters: Item) -> Item:
        body = await self._client.page(route, parameters)
        if not self.freshness or (body["freshness"]["stale"] and not self.freshness["stale"]):
            self.freshness = body["freshness"]
        return body

    async def items(self, route: str, /, **filters: str) -> list[Item]:
        """Of every page."""
        return await self._all(route, {**filters, **({"at": self.at} if self.at else {})})

    async def stats(self, parameters: Item) -> list[Item]:
        """The route takes a range, and no `at`."""
        return await self._all("stats/states", parameters)

    async def _all(self, route: str, filters: Item) -> list[Item]:
        items: list[Item] = []
        parameters = {**filters, "limit": 10_000}
        while True:
            page = await self._get(route, parameters)
            items += page["items"]
            if not page["next"]:
                return items
            parameters["cursor"] = page["next"]

    async def page(self, route: str, parameters: Item) -> Item:
        return await self._get(route, {**parameters, **({"at": self.at} if self.at else {})})

    async def verdict(self, probe: str, /, **names: str) -> Item:
        return await self.page(probe, names)

    async def last_events(self, entity_id: str, limit: int, **filters: str) -> Item:
        """A page of a timeline, newest first."""
        until = {"to": format_time(parse_time(self.at) + 1)} if self.at else {}
        return await self._get("timeline", {"id": entity_id, "order": "desc", "limit": limit, **until, **filters})

    async def entity(self, entity_id: str) -> Item | None:
        """As its list shows it, which can be with a verdict or as it was."""
        try:
            [entity, *_] = (await self._client.page("timeline", {"id": entity_id, "limit": 1}))["entities"]
        except NotFound:
            return None
        names = (await self.catalog()).lifecycle_of(entity_id).names
        listed = await self.items("entities", kind=entity["kind"], **{name: entity[name] for name in names})
        return next((each for each in listed if each["id"] == entity_id), None)
