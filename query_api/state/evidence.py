"""Gather the facts for findings. Closed entities always come from history, so eviction and pruning change nothing."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from history.database import Database
from history.read import evidence as stored
from history.read.past import refuse_forgotten
from lifecycles.catalog import lifecycle_of, stream_of
from lifecycles.engine.model import Entity
from lifecycles.findings.evaluation import Enabled
from lifecycles.findings.facts import Facts
from lifecycles.findings.lookups import OPEN_WHILE_EVICTED, UNSETTLED_STATES, is_current, lookups
from query_api.event_loop import without_blocking
from query_api.http.parameters import LATEST
from query_api.state.live_view import Freshness, LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable


async def _in_memory(view: LiveView, with_closed: bool) -> list[Entity]:
    entities: list[Entity] = []
    async for stream in without_blocking(
        [stream for stream, head in view.heads.items() if with_closed or not head.closed]
    ):
        if (state := view.state(stream)) is not None:
            entities += lifecycle_of(stream).entities(stream, state)
    return entities


async def _current(reader: Reader) -> list[Entity]:
    entities = await _in_memory(reader.view, with_closed=False)
    for selection in OPEN_WHILE_EVICTED:
        async with aclosing(reader.states(selection, with_evicted=True)) as states:
            entities += [each async for stream, state in states for each in selection.lifecycle.entities(stream, state)]
    return list(filter(is_current, entities))


def _completed(
    database: Database, current: list[Entity], enabled: Enabled, now: int, until: int, outage: tuple[int, int]
) -> Facts:
    wanted = lookups(Facts(current, now), enabled)
    closed = [each for lookup in wanted for each in stored.look_up(database, lookup, until) if each.closed]
    # Only a lifecycle with types of its own refuses any, which spares reading every heartbeat.
    streams = {stream_of(each.id) or "" for each in current if lifecycle_of(each.id).ranks}
    illegal = stored.illegal_events(database, streams if "illegal_transition" in enabled else (), until)
    return Facts([*current, *closed], now, illegal, outage)


async def from_memory(view: LiveView) -> Facts:
    """What is known without history."""
    now = view.freshness().as_of
    return Facts(await _in_memory(view, with_closed=True), now, outage=view.outage)


async def gather(reader: Reader, enabled: Enabled, at: int | None) -> tuple[Facts, Freshness]:
    """Raises Unavailable only for `at`, which memory cannot answer."""
    view, database, freshness = reader.view, reader.database, reader.view.freshness()
    now = freshness.as_of
    if at is not None:
        await asyncio.to_thread(refuse_forgotten, database, at)
        current = await asyncio.to_thread(stored.open_entities, database, at, UNSETTLED_STATES)
        facts = await asyncio.to_thread(_completed, database, current, enabled, min(at, now), at, view.outage)
        return facts, freshness.at(at)
    try:
        facts = await asyncio.to_thread(_completed, database, await _current(reader), enabled, now, LATEST, view.outage)
    except Unavailable:
        facts = await from_memory(view)
        freshness = replace(freshness, stale_because="history is not answering, so findings may be missing")
    return facts, freshness
