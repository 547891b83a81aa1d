"""The entities in memory as lists show them, encoded once for all feeds."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct

from lifecycles.builtin.heartbeats import Standing
from lifecycles.builtin.retirement import RETIREMENT
from lifecycles.engine.model import Entity
from query_api.event_loop import without_blocking
from query_api.http.responses import show_with_retirement
from query_api.state.freshness import Freshness
from query_api.state.joins import joined
from query_api.state.live_view import LiveView
from schemas.keys import lifecycle_name, owner_of


class Item(Struct, frozen=True, gc=False):
    entity: Entity
    json: bytes


class EncodedItems:
    """Calls `outdated` with each stream whose items may have changed."""

    def __init__(self, view: LiveView, outdated: Callable[[str], None]) -> None:
        self._view, self._outdated = view, outdated
        self._items: dict[str, list[Item]] = {}
        # What the items rest on, beside their own streams.
        self._standings: dict[str, Standing] = {}  # by owner
        self._joins: dict[str, list[tuple[Entity, Entity]]] = {}  # each open entity, alone and joined
        self._retirements_changed = False
        self._reviewing = asyncio.Lock()

    def stream_changed(self, stream: str) -> None:
        self._retirements_changed |= lifecycle_name(stream) == RETIREMENT.name
        self._drop(stream)

    def items(self, stream: str, freshness: Freshness) -> list[Item]:
        """By id, and none if the stream is not in memory."""
        if stream not in self._items:
            if (state := self._view.state(stream)) is None:
                return []
            self._items[stream] = [
                Item(entity, msgspec.json.encode(show_with_retirement(entity, self._view)))
                for entity in sorted(self._entities(stream, state, freshness), key=lambda entity: entity.id)
            ]
        return self._items[stream]

    async def review(self) -> None:
        """Find what the clock or another stream has changed."""
        async with self._reviewing:
            await self._review()

    async def _review(self) -> None:
        if self._retirements_changed:
            self._retirements_changed = False
            for stream in list(self._items):
                self._drop(stream)
        freshness = self._view.freshness()
        standings = {
            owner: self._view.standing(owner, freshness) async for owner in without_blocking(list(self._standings))
        }
        if moved := {owner for owner, standing in standings.items() if standing != self._standings[owner]}:
            self._standings |= standings
            for stream in [stream for stream in self._items if owner_of(stream) in moved]:
                self._drop(stream)
        async for stream, pairs in without_blocking(list(self._joins.items())):
            if any(joined(alone, self._view, freshness.as_of) != shown for alone, shown in pairs):
                self._drop(stream)

    def _entities(self, stream: str, state: Any, freshness: Freshness) -> Iterable[Entity]:
        view = self._view
        for entity in view.catalog.lifecycle_of(stream).entities(stream, state):
            if judge := view.catalog.judges.get(entity.kind):
                if (owner := owner_of(stream)) not in self._standings:
                    self._standings[owner] = view.standing(owner, freshness)
                yield judge.judged(stream, state, self._standings[owner], view.retirements) or entity
                continue
            shown = joined(entity, view, freshness.as_of)
            if view.catalog.kinds[entity.kind][1].join and not entity.closed:
                self._joins.setdefault(stream, []).append((entity, shown))
            yield shown

    def _drop(self, stream: str) -> None:
        self._items.pop(stream, None)
        self._joins.pop(stream, None)
        self._outdated(stream)
