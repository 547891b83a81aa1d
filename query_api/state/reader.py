"""Answer from memory where it has the answer, and from history where it does not."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

from history.database import Database
from history.read import streams as stored
from history.read.alternatives import values_of
from history.read.entities import select_entities
from history.read.past import points_at, refuse_forgotten
from history.read.periods import within_periods
from history.schema.views.joins import joined_kinds
from lifecycles.builtin.heartbeats import EVERY_SUBJECT, is_overdue
from lifecycles.engine.head import Head
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection
from query_api.event_loop import from_history, without_blocking
from query_api.state.annexes import tenures
from query_api.state.evicted import Dormant, Page, Unended, evicted_pages
from query_api.state.freshness import Freshness
from query_api.state.joins import joined
from query_api.state.live_view import LiveView
from query_api.state.recalled import Recalled
from schemas.errors import Unavailable
from schemas.keys import owner_of, stream_names

ONLY_MEMORY = "history is not answering, so closed entities may be missing"
_JOINED_PER_QUERY = 1_000
_STREAMS_PER_TURN = 250


def _states_at(database: Database, heads: Mapping[str, Head], time: int) -> dict[str, Any]:
    catalog, points, states = database.catalog, points_at(database, heads, time), {}
    for stream, head in heads.items():
        state = points[stream].state if stream in points else None
        if in_hindsight := catalog.lifecycle_of(stream).in_hindsight:
            state = in_hindsight(catalog.decode_point(stream, head.point).state, state, time)
        if state is not None:
            states[stream] = state
    return within_periods(database, states, time)


async def _one_page(streams: Iterable[str]) -> AsyncGenerator[Page, None]:
    yield Page(dict.fromkeys(sorted(streams), 0), None)


@dataclass(frozen=True)
class Reader:
    view: LiveView
    database: Database
    at: int | None = None  # then `view` has the background as it was, and `present` has the heads
    present: LiveView | None = None
    dormant: Dormant = field(default_factory=Dormant)
    unended: Unended = field(default_factory=Unended)
    recalled: Recalled = field(default_factory=Recalled)

    @property
    def _heads(self) -> Mapping[str, Head]:
        return (self.present or self.view).heads

    async def as_at(self, time: int | None) -> "Reader":
        """A reader that answers for a past time."""
        if time is None:
            return self
        await from_history(refuse_forgotten, self.database, time)
        now, past = self.view.freshness(), LiveView(self.view.catalog)
        background = tuple(f"{name}." for name, each in self.view.catalog.lifecycles.items() if each.in_background)
        heads = {stream: head for stream, head in self._heads.items() if stream.startswith(background)}
        states = await from_history(_states_at, self.database, heads, time)
        past.apply({key: past.head_of(key, state) for key, state in states.items()})
        past.refolds = self.view.refolds
        past.outages, past.freshness = self.view.outages, lambda: now.at(time)
        return Reader(past, self.database, time, self.view)

    async def state(self, stream: str) -> Any:
        """None if the stream was never seen."""
        if self.at is None and (state := self.view.state(stream)) is not None:
            return state
        head = self._heads.get(stream)
        # A probe may be asking, so this does not queue behind other reads.
        heads = {stream: head} if head else await asyncio.to_thread(stored.heads_of, self.database, [stream])
        return dict(await self._decoded(heads)).get(stream)

    async def _decoded(self, heads: Mapping[str, Head]) -> Iterable[tuple[str, Any]]:
        if self.at is not None:
            return (await from_history(_states_at, self.database, heads, self.at)).items()
        view = self.view
        return (
            (key, view.state(key) or view.catalog.decode_point(key, head.point).state) for key, head in heads.items()
        )

    async def states_of(self, streams: Sequence[str]) -> Iterable[tuple[str, Any]]:
        """Those that were never seen are left out."""
        return await self._decoded(await self._heads_of(streams, self._heads))

    async def _heads_of(self, streams: Sequence[str], known: Mapping[str, Head]) -> dict[str, Head]:
        """In the order given."""
        missing = [stream for stream in streams if stream not in known]
        found = await from_history(stored.heads_of, self.database, missing) if missing else {}
        return {stream: head for stream in streams if (head := known.get(stream) or found.get(stream))}

    async def states(
        self, selection: Selection, with_evicted: bool, expected: int = _STREAMS_PER_TURN, also: Sequence[str] = ()
    ) -> AsyncGenerator[tuple[str, Any], None]:
        """The selection's streams in key order. They are read about `expected` at a time.

        Without the evicted ones, it has those in memory and those of `also`.
        """
        in_memory = {stream: self._heads[stream] for stream in selection.among(list(self._heads))}
        waiting, size = sorted(in_memory), expected
        pages = evicted_pages(self.database, selection.prefix, selection.after[0]) if with_evicted else _one_page(also)
        async for evicted, last in pages:
            due = [stream for stream in waiting if last is None or stream <= last]
            waiting = waiting[len(due) :]
            streams = heapq.merge(due, [each for each in selection.among(list(evicted)) if each not in in_memory])
            while batch := list(islice(streams, size)):
                heads = await self._heads_of(batch, in_memory)
                for number, pair in enumerate(await self._decoded(heads), 1):
                    yield pair
                    if not number % _STREAMS_PER_TURN:
                        await asyncio.sleep(0)  # Probes share this loop.
                size = max(size, _STREAMS_PER_TURN)

    async def _from_states(
        self, selection: Selection, limit: int, with_evicted: bool, also: Sequence[str] = ()
    ) -> list[tuple[str, Entity]]:
        found: list[tuple[str, Entity]] = []
        entities = self.entities_for(selection)
        async with aclosing(self.states(selection, with_evicted, limit, also)) as states:
            async for stream, state in states:
                wanted = [entity for entity in entities(stream, state) if selection.wants(stream, entity)]
                found += [(stream, entity) for entity in sorted(wanted, key=lambda entity: entity.id)]
                if len(found) >= limit:
                    break
        return found[:limit]

    def entities_for(self, selection: Selection) -> Callable[[str, Any], Iterable[Entity]]:
        """Gives those of a stream that the selection may want, with their verdicts if its kind has a judge."""
        view = self.view
        if not (judge := view.catalog.judges.get(selection.kind.name)):
            return selection.lifecycle.entities
        standing = cache(lambda owner: view.standing(owner, view.freshness()))

        def judged(stream: str, state: Any) -> Iterable[Entity]:
            memo, now = view.memo(stream, state), standing(owner_of(stream))
            if "judged" not in memo or memo["judged"][0] != now:
                memo["judged"] = now, judge.judged(stream, state, now, view.retirements)
            return filter(None, memo["judged"][1:])

        return judged

    async def select(self, selection: Selection, limit: int) -> tuple[list[tuple[str, Entity]], Freshness]:
        """The first entities of a selection, each with its stream."""
        select = self._select_joined if selection.kind.join else self._select_stored
        return await self.in_full(*await select(selection, limit))

    async def in_full(
        self, found: list[tuple[str, Entity]], freshness: Freshness
    ) -> tuple[list[tuple[str, Entity]], Freshness]:
        """With their verdicts and what their annexes add, as far as history answers."""
        try:
            found = await self._with_verdicts(found)
            entities, _ = await self.with_annexes([entity for _, entity in found])
        except Unavailable:
            if self.at is not None:
                raise
            why = freshness.stale_because or "history is not answering, so details may be missing"
            return found, replace(freshness, stale_because=why)
        return [(stream, entity) for (stream, _), entity in zip(found, entities, strict=True)], freshness

    async def _with_verdicts(self, found: list[tuple[str, Entity]]) -> list[tuple[str, Entity]]:
        """Those that were read from rows have none yet."""
        view = self.view
        bare = {key: each.kind for key, each in found if each.kind in view.catalog.judges and "live" not in each.fields}
        judged = {}
        async for stream, state in without_blocking(await self.states_of(sorted(bare)) if bare else ()):
            standing = view.standing(stream, view.freshness())
            judged[stream] = view.catalog.judges[bare[stream]].judged(stream, state, standing, view.retirements)
        return [(stream, judged.get(stream) or entity) for stream, entity in found]

    def needs_verdicts(self, selection: Selection) -> bool:
        """Whether it must be read from states. Rows have no verdicts, so they serve only what piles up."""
        if selection.kind.name not in self.view.catalog.judges:
            return False
        return not selection.kind.listed_from_history or not values_of(selection).keys().isdisjoint(("live", "ready"))

    async def with_annexes(self, entities: Sequence[Entity]) -> tuple[Sequence[Entity], list[tuple[str, range]]]:
        """The entities with what their annexes add, and those annexes with the times that were taken from them."""
        used = []
        for kind, annex in self.view.catalog.annexes.items():
            own = {entity.id: entity for entity in entities if entity.kind == kind}
            heads = await self._heads_of(list({annex.stream_of(each) for each in own.values()}), self._heads)
            if not heads:
                continue
            states = dict(await self._decoded(heads))
            for key, tenure in (await from_history(tenures, self.database, annex, [*own.values()], states)).items():
                stream = annex.stream_of(own[key])
                own[key] = annex.added(own[key], states[stream], tenure)
                used.append((stream, tenure))
            entities = [own.get(entity.id, entity) for entity in entities]
        return entities, used

    async def _select_joined(self, selection: Selection, limit: int) -> tuple[list[tuple[str, Entity]], Freshness]:
        found: list[tuple[str, Entity]] = []
        kind, states, size = selection.kind, set(selection.states), limit
        if states and states <= set(kind.open_states) and selection.closed is None:
            selection = replace(selection, closed=False)
        may_be_joined = not (states and kind.joined_states and states.isdisjoint(kind.joined_states))
        wider = replace(selection, also_open=may_be_joined)
        while True:
            part, freshness = await self._select_stored(wider, size)
            pairs = [(stream, joined(entity, self.view, freshness.as_of)) for stream, entity in part]
            found += [pair for pair in pairs if selection.wants(*pair)]
            if len(found) >= limit or len(part) < size:
                return found[:limit], freshness
            wider, size = replace(wider, after=(part[-1][0], part[-1][1].id)), max(limit, _JOINED_PER_QUERY)

    def _is_in_rows(self, selection: Selection) -> bool:
        """Whether the rows of history answer it. Memory may have all open entities, and hindsight needs the state."""
        may_be_dormant = self.view.retirements or any(kind.join for kind in selection.lifecycle.kinds)
        is_resident = selection.closed is False and not may_be_dormant
        needs_states = is_resident if self.at is None else bool(selection.lifecycle.in_hindsight)
        return selection.kind.listed_from_history and not (needs_states or self.needs_verdicts(selection))

    async def _select_stored(self, selection: Selection, limit: int) -> tuple[list[tuple[str, Entity]], Freshness]:
        freshness = self.view.freshness()
        is_resident = self.at is None and selection.closed is False and selection.kind.listed_from_history
        try:
            if is_resident and selection.kind.name in joined_kinds(self.view.catalog):
                unended = await self.unended.streams(self.database, self.view, selection)
                found = await self._from_states(selection, limit, with_evicted=False, also=unended)
            elif self._is_in_rows(selection):
                found = await from_history(select_entities, self.database, selection, limit, self.at)
            else:
                found = await self._from_states(selection, limit, with_evicted=not is_resident)
        except Unavailable:
            if self.at is not None:
                raise
            found = await self._from_states(selection, limit, with_evicted=False)
            freshness = replace(freshness, stale_because=ONLY_MEMORY)
        return found, self.freshness_of(selection, found, freshness)

    def freshness_of(self, selection: Selection, found: list[tuple[str, Entity]], freshness: Freshness) -> Freshness:
        """That of a list of these entities, from the view's."""
        freshness = self.view.refolds.applied_to(freshness, selection.prefix)
        why = freshness.stale_because or self.unwatched(selection, found, freshness.as_of)
        return replace(freshness, stale_because=why)

    def unwatched(self, selection: Selection, found: list[tuple[str, Entity]], now: int) -> str | None:
        """Why changes to these entities may be going unreported."""
        lifecycle = selection.lifecycle
        if (why := self.view.refolds.why_stale(selection.prefix)) or lifecycle.topic is None:
            return why
        owner = lifecycle.names[0]
        names = {stream_names(stream)[0] for stream, _ in found} | {*values_of(selection).get(owner, [EVERY_SUBJECT])}
        for name in sorted(names):
            if self.view.contact(lifecycle, name, now)[1] != "good":
                which = f"any {owner}" if name == EVERY_SUBJECT else f"{owner} {name}"
                return f"no source is in touch with {which}; see /api/v1/sources"
        for _, entity in found:
            if is_overdue(entity, now) and not self.view.retired(entity):
                return f"the last report of {owner} {entity.fields[owner]} is older than its ttl"
        return None
