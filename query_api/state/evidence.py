"""Gather the facts for findings. Closed entities always come from history, so eviction and pruning change nothing."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from history.database import Database
from history.read import evidence as stored
from history.read.past import refuse_forgotten
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled
from query_api.event_loop import without_blocking
from query_api.http.parameters import LATEST
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable


async def _in_memory(view: LiveView, with_closed: bool) -> list[Entity]:
    entities: list[Entity] = []
    async for stream in without_blocking(
        [stream for stream, head in view.heads.items() if with_closed or not head.closed]
    ):
        if (state := view.state(stream)) is not None:
            entities += view.catalog.lifecycle_of(stream).entities(stream, state)
    return entities


async def _current(reader: Reader) -> list[Entity]:
    entities = await _in_memory(reader.view, with_closed=False)
    kinds = reader.view.catalog.kinds
    for selection in [Selection(lifecycle, kind) for lifecycle, kind in kinds.values() if kind.open_while_evicted]:
        async with aclosing(reader.states(selection, with_evicted=True)) as states:
            entities += [each async for stream, state in states for each in selection.lifecycle.entities(stream, state)]
    return [each for each in entities if not each.closed or each.state in kinds[each.kind][1].unsettled_states]


def _completed(
    database: Database, current: list[Entity], enabled: Enabled, now: int, until: int, outage: tuple[int, int]
) -> Facts:
    catalog = database.catalog
    facts = Facts(catalog.lifecycles, current, now)
    lookups = [lookup for domain in catalog.domains if domain.lookups for lookup in domain.lookups(facts, enabled)]
    wanted = [lookup for lookup in lookups if any(lookup.any_of.values())]
    closed = [each for lookup in wanted for each in stored.look_up(database, lookup, until) if each.closed]
    # Only a lifecycle with types of its own refuses any, which spares reading every heartbeat.
    streams = {facts.stream_of(each) for each in current if catalog.lifecycle_of(each.id).ranks}
    illegal = stored.illegal_events(database, streams if "illegal_transition" in enabled else (), until)
    return Facts(catalog.lifecycles, [*current, *closed], now, illegal, outage)


async def from_memory(view: LiveView) -> Facts:
    """What is known without history."""
    now = view.freshness().as_of
    return Facts(view.catalog.lifecycles, await _in_memory(view, with_closed=True), now, outage=view.outage)


async def gather(reader: Reader, enabled: Enabled, at: int | None) -> tuple[Facts, Freshness]:
    """The facts now, or at a time. Raises Unavailable only for `at`, which memory cannot answer."""
    view, database, freshness = reader.view, reader.database, reader.view.freshness()
    now = freshness.as_of
    if at is not None:
        await asyncio.to_thread(refuse_forgotten, database, at)
        current = await asyncio.to_thread(stored.open_entities, database, at)
        facts = await asyncio.to_thread(_completed, database, current, enabled, min(at, now), at, view.outage)
        return facts, freshness.at(at)
    try:
        facts = await asyncio.to_thread(_completed, database, await _current(reader), enabled, now, LATEST, view.outage)
    except Unavailable:
        facts = await from_memory(view)
        freshness = replace(freshness, stale_because="history is not answering, so findings may be missing")
    return facts, freshness
