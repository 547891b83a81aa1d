"""Answer from memory where it has the answer, and from history where it does not."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from history import streams as stored
from history.database import Database
from history.entities import select_entities
from lifecycles.fold import decode_point
from lifecycles.model import Entity
from lifecycles.selection import Selection
from lifecycles.source import EVERY_SUBJECT, is_overdue, subject_of
from query_api.joins import JOINS, joined
from query_api.live_view import Freshness, LiveView
from schemas.errors import Unavailable
from schemas.keys import stream_names

_EVICTED_PER_QUERY = 2_000
_JOINED_PER_QUERY = 1_000

EntitiesOf = Callable[[str, Any], Iterable[Entity]]


@dataclass(frozen=True)
class Reader:
    view: LiveView
    database: Database

    async def state(self, stream: str) -> Any:
        """None if the stream was never seen."""
        if (state := self.view.state(stream)) is not None:
            return state
        head = (await asyncio.to_thread(stored.heads_of, self.database, [stream])).get(stream)
        return head and decode_point(stream, head.point).state

    async def states(self, selection: Selection, with_evicted: bool) -> AsyncGenerator[tuple[str, Any], None]:
        """The selection's streams in key order."""
        in_memory = {stream: self.view.heads[stream] for stream in selection.among(list(self.view.heads))}
        waiting, start = sorted(in_memory), selection.after[0]
        while True:
            evicted = {}
            if with_evicted:
                arguments = (self.database, selection.prefix, start, _EVICTED_PER_QUERY)
                evicted = await asyncio.to_thread(stored.evicted_heads, *arguments)
            last = max(evicted) if len(evicted) == _EVICTED_PER_QUERY else None
            due = [stream for stream in waiting if last is None or stream <= last]
            waiting = waiting[len(due) :]
            for stream in heapq.merge(due, [each for each in selection.among(list(evicted)) if each not in in_memory]):
                state = self.view.state(stream)
                yield (stream, state or decode_point(stream, (in_memory.get(stream) or evicted[stream]).point).state)
            if last is None:
                return
            start = last + "\0"

    async def _from_states(
        self, selection: Selection, limit: int, entities_of: EntitiesOf, with_evicted: bool
    ) -> list[tuple[str, Entity]]:
        found: list[tuple[str, Entity]] = []
        async with aclosing(self.states(selection, with_evicted)) as states:
            async for stream, state in states:
                wanted = [entity for entity in entities_of(stream, state) if selection.wants(stream, entity)]
                found += [(stream, entity) for entity in sorted(wanted, key=lambda entity: entity.id)]
                if len(found) >= limit:
                    break
        return found[:limit]

    async def select(
        self, selection: Selection, limit: int, entities_of: EntitiesOf
    ) -> tuple[list[tuple[str, Entity]], Freshness]:
        """The first entities of a selection, each with its stream."""
        if selection.kind.name not in JOINS:
            return await self._select_stored(selection, limit, entities_of)
        found: list[tuple[str, Entity]] = []
        wider = replace(selection, also_open=True)
        while True:
            part, freshness = await self._select_stored(wider, max(limit, _JOINED_PER_QUERY), entities_of)
            pairs = [(stream, joined(entity, self.view, freshness.as_of)) for stream, entity in part]
            found += [pair for pair in pairs if selection.wants(*pair)]
            if len(found) >= limit or len(part) < max(limit, _JOINED_PER_QUERY):
                return found[:limit], freshness
            wider = replace(wider, after=(part[-1][0], part[-1][1].id))

    async def _select_stored(
        self, selection: Selection, limit: int, entities_of: EntitiesOf
    ) -> tuple[list[tuple[str, Entity]], Freshness]:
        freshness = self.view.freshness()
        try:
            if selection.kind.listed_from_history:
                found = await asyncio.to_thread(select_entities, self.database, selection, limit)
            else:
                found = await self._from_states(selection, limit, entities_of, with_evicted=True)
        except Unavailable:
            found = await self._from_states(selection, limit, entities_of, with_evicted=False)
            freshness = replace(freshness, stale_because="history is not answering, so closed entities may be missing")
        why = freshness.stale_because or self._unwatched(selection, found, freshness.as_of)
        return found, replace(freshness, stale_because=why)

    def _unwatched(self, selection: Selection, found: list[tuple[str, Entity]], now: int) -> str | None:
        """Why changes to these entities may be going unreported."""
        lifecycle = selection.lifecycle
        if lifecycle.topic is None:
            return None
        field = lifecycle.names[0]
        names = {stream_names(stream)[0] for stream, _ in found} | {selection.fields.get(field, EVERY_SUBJECT)}
        for name in sorted(names):
            if self.view.contact(lifecycle.topic, subject_of(lifecycle.name, name), now)[1] != "good":
                which = f"any {field}" if name == EVERY_SUBJECT else f"{field} {name}"
                return f"no source is in touch with {which}; see /api/v1/sources"
        for _, entity in found:
            if is_overdue(entity, now) and not self.view.retired(entity):
                return f"the last report of {field} {entity.fields[field]} is older than its ttl"
        return None
