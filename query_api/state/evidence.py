"""Gather the facts for findings. Closed entities always come from history, so eviction and pruning change nothing."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from history.database import Database
from history.read import evidence as stored
from history.read.past import refuse_forgotten
from history.read.streams import evicted_versions
from lifecycles.builtin.heartbeats import Outages
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Point
from lifecycles.engine.model import AheadEvent, Entity, IllegalEvent
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled, Ended
from query_api.event_loop import from_history, without_blocking
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable


@dataclass
class _Present:
    """What streams' states hold."""

    entities: list[Entity] = field(default_factory=list)
    illegal: list[IllegalEvent] = field(default_factory=list)
    ahead: list[AheadEvent] = field(default_factory=list)

    def note(self, entities: Iterable[Entity], point: Point) -> None:
        self.entities += entities
        self.illegal += point.illegal
        if point.ahead:
            self.ahead.append(point.ahead)

    def facts(self, catalog: Catalog, entities: Iterable[Entity], now: int, outages: Outages) -> Facts:
        return Facts(catalog.lifecycles, entities, now, self.illegal, outages, self.ahead)

    def add(self, catalog: Catalog, points: Mapping[str, Point]) -> "_Present":
        for stream, point in points.items():
            self.note(catalog.lifecycle_of(stream).entities(stream, point.state), point)
        return self


async def _in_memory(view: LiveView) -> _Present:
    present = _Present()
    async for stream in without_blocking(list(view.heads)):
        if point := view.point(stream):
            present.note(view.entities(stream), point)
    return present


async def _lingering(view: LiveView) -> set[str]:
    """The streams that have a closed entity that can still be stuck."""
    kinds, unclosed = view.catalog.kinds, [stream for stream, head in view.heads.items() if not head.closed]
    return {
        stream
        async for stream in without_blocking(unclosed)
        for each in view.entities(stream)
        if each.closed and kinds[each.kind][1].lingers(each)
    }


async def _needed_evicted(database: Database, in_memory: set[str]) -> dict[str, int | None]:
    """The streams that have left memory and that findings may be about, with their versions where known."""
    kinds = database.catalog.kinds.values()
    # A stream is evicted once its joins say that all in it has ended, and they may come to say otherwise.
    all_needed = {lifecycle.name for lifecycle, kind in kinds if kind.open_while_evicted}
    with_joins = {lifecycle.name for lifecycle, kind in kinds if kind.join}
    joining = await from_history(stored.open_streams, database, with_joins - all_needed)
    needed: dict[str, int | None] = dict.fromkeys(joining - in_memory)
    for name in all_needed:
        # In one query, since each page would group all the rest again.
        needed |= await from_history(evicted_versions, database, f"{name}.", "", sys.maxsize)
    return needed


def _completed(
    database: Database, present: _Present, enabled: Enabled, now: int, at: int | None, outages: Outages
) -> Facts:
    catalog = database.catalog
    current = [each for each in present.entities if not catalog.kinds[each.kind][1].is_settled(each)]
    facts = present.facts(catalog, current, now, outages)
    lookups = [lookup for domain in catalog.domains if domain.lookups for lookup in domain.lookups(facts, enabled)]
    closed: list[Entity] = []
    for lookup in lookups:
        if isinstance(lookup, Ended):
            closed += stored.ended_lately(database, lookup, at)
        elif any(lookup.any_of.values()):
            closed += stored.look_up(database, lookup, at)
    return present.facts(catalog, [*current, *closed], now, outages) if closed else facts


async def from_memory(view: LiveView) -> Facts:
    """What is known without history."""
    now, present = view.freshness().as_of, await _in_memory(view)
    return present.facts(view.catalog, present.entities, now, view.outages)


async def gather(reader: Reader, enabled: Enabled, at: int | None) -> tuple[Facts, Freshness]:
    """The facts now, or at a time. Raises Unavailable only for `at`, which memory cannot answer."""
    view, database, freshness = reader.view, reader.database, reader.view.freshness()
    now = freshness.as_of
    if at is not None:
        await from_history(refuse_forgotten, database, at)
        points = await from_history(stored.unsettled_at, database, at, dict(view.heads), await _lingering(view))
        present = await from_history(_Present().add, view.catalog, points)
        facts = await from_history(_completed, database, present, enabled, min(at, now), at, view.outages)
        return facts, freshness.at(at)
    try:
        present = await _in_memory(view)
        needed = await _needed_evicted(database, set(view.heads))
        # Of two forms of an entity the first stands, and that is the one from memory.
        for each in await from_history(reader.dormant.read, database, needed):
            present.note(each.entities, each.point)
        facts = await from_history(_completed, database, present, enabled, now, None, view.outages)
    except Unavailable:
        facts = await from_memory(view)
        freshness = replace(freshness, stale_because="history is not answering, so findings may be missing")
    return facts, freshness
