"""Gather the facts for findings. Closed entities always come from history, so eviction and pruning change nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from history.database import Database
from history.read import evidence as stored
from history.read.past import refuse_forgotten
from history.read.streams import evicted_heads, heads_of
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Point
from lifecycles.engine.model import Entity, IllegalEvent
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled
from query_api.event_loop import from_history, without_blocking
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable

_EVICTED_PER_QUERY = 2_000


@dataclass
class _Present:
    """What streams' states hold."""

    entities: list[Entity] = field(default_factory=list)
    illegal: list[IllegalEvent] = field(default_factory=list)

    def add(self, catalog: Catalog, points: Mapping[str, Point]) -> "_Present":
        for stream, point in points.items():
            self.entities += catalog.lifecycle_of(stream).entities(stream, point.state)
            self.illegal += point.illegal
        return self


async def _in_memory(view: LiveView) -> _Present:
    present = _Present()
    async for stream in without_blocking(list(view.heads)):
        if point := view.point(stream):
            present.entities += view.entities(stream)
            present.illegal += point.illegal
    return present


def _with_evicted(database: Database, present: _Present, in_memory: set[str]) -> _Present:
    """Of two forms of an entity the first stands, and that is the one from memory."""
    catalog = database.catalog
    # A stream is evicted once its joins say that all in it has ended, and they may come to say otherwise.
    dormant = stored.open_streams(database, {lifecycle.name for lifecycle, kind in catalog.kinds.values() if kind.join})
    heads = heads_of(database, dormant - in_memory)
    present.add(catalog, {stream: catalog.decode_point(stream, head.point) for stream, head in heads.items()})
    for name in {lifecycle.name for lifecycle, kind in catalog.kinds.values() if kind.open_while_evicted}:
        start = ""
        while heads := evicted_heads(database, f"{name}.", start, _EVICTED_PER_QUERY):
            present.add(catalog, {stream: catalog.decode_point(stream, head.point) for stream, head in heads.items()})
            if len(heads) < _EVICTED_PER_QUERY:
                break
            start = max(heads) + "\0"
    return present


def _completed(
    database: Database, present: _Present, enabled: Enabled, now: int, at: int | None, outage: tuple[int, int]
) -> Facts:
    catalog = database.catalog
    current = [
        each
        for each in present.entities
        if not each.closed or each.state in catalog.kinds[each.kind][1].unsettled_states
    ]
    facts = Facts(catalog.lifecycles, current, now, present.illegal, outage)
    lookups = [lookup for domain in catalog.domains if domain.lookups for lookup in domain.lookups(facts, enabled)]
    closed = [
        each for lookup in lookups if any(lookup.any_of.values()) for each in stored.look_up(database, lookup, at)
    ]
    return Facts(catalog.lifecycles, [*current, *closed], now, present.illegal, outage) if closed else facts


async def from_memory(view: LiveView) -> Facts:
    """What is known without history."""
    now, present = view.freshness().as_of, await _in_memory(view)
    return Facts(view.catalog.lifecycles, present.entities, now, present.illegal, view.outage)


async def gather(reader: Reader, enabled: Enabled, at: int | None) -> tuple[Facts, Freshness]:
    """The facts now, or at a time. Raises Unavailable only for `at`, which memory cannot answer."""
    view, database, freshness = reader.view, reader.database, reader.view.freshness()
    now = freshness.as_of
    if at is not None:
        await from_history(refuse_forgotten, database, at)
        present = await from_history(lambda: _Present().add(view.catalog, stored.unsettled_at(database, at)))
        return await from_history(_completed, database, present, enabled, min(at, now), at, view.outage), freshness.at(
            at
        )
    try:
        present = await from_history(_with_evicted, database, await _in_memory(view), set(view.heads))
        facts = await from_history(_completed, database, present, enabled, now, None, view.outage)
    except Unavailable:
        facts = await from_memory(view)
        freshness = replace(freshness, stale_because="history is not answering, so findings may be missing")
    return facts, freshness
