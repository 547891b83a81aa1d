"""Let streams leave memory that have long been closed, or of which nothing is left that is not retired or vanished."""

from collections.abc import Iterator
from itertools import islice, takewhile

from msgspec.structs import replace

from history.database import Database
from history.read.streams import resident_heads
from history.rows import Rows
from history.writer import Writer
from lifecycles.builtin.retirement import RETIREMENT, Retirement, lineage, retirement_of
from lifecycles.engine.head import Head
from lifecycles.engine.model import Entity
from processors.fold.memory import Memory
from schemas.keys import lifecycle_name, stream_names

_MAX_EVICTIONS = 5_000


class _Background:
    """What joins and retirements need of other streams. Those may be another worker's, so it comes from history."""

    def __init__(self, database: Database) -> None:
        catalog, self._entities, self.retirements = database.catalog, dict[str, Entity](), dict[str, Retirement]()
        for lifecycle in catalog.lifecycles.values():
            # Heartbeats only limit how long something is known to have been as it is.
            if lifecycle.in_background and (lifecycle.topic or lifecycle is RETIREMENT):
                for stream, head in resident_heads(database, f"{lifecycle.name}.").items():
                    state = catalog.decode_point(stream, head.point).state
                    self._entities |= {entity.id: entity for entity in lifecycle.entities(stream, state)}
                    if lifecycle is RETIREMENT:
                        self.retirements[stream_names(stream)[0]] = state

    def get(self, entity_id: str) -> Entity | None:
        return self._entities.get(entity_id)

    def seen_until(self, entity: Entity) -> int:
        return 0  # so nothing counts as ended only because time has passed


def dormant_streams(database: Database, memory: Memory) -> Iterator[str]:
    """The open streams in memory whose every open entity has been retired, or is ended by its kind's join."""
    catalog, background = database.catalog, _Background(database)
    above_retired = {each for retired in background.retirements for each in lineage(retired)}
    joining = {lifecycle.name for lifecycle, kind in catalog.kinds.values() if kind.join}
    for stream, head in memory.table.items():
        if head.closed or head.pending or (lifecycle := catalog.lifecycle_of(stream)).in_background:
            continue
        has_retired = stream in above_retired or not background.retirements.keys().isdisjoint(lineage(stream))
        if has_retired or lifecycle_name(stream) in joining:
            for entity in lifecycle.entities(stream, catalog.decode_point(stream, head.point).state):
                kind = lifecycle.kind(entity.kind)
                if entity.closed and entity.state not in kind.unsettled_states:
                    continue
                has_ended = not entity.closed and kind.join and kind.join(entity, background).closed
                if not (has_ended or retirement_of(background.retirements, entity)):
                    break
            else:
                yield stream


def evict(writer: Writer, memory: Memory, closed_by: float) -> dict[str, Head]:
    """Mark in history, and forget, streams that have been closed since a time. Returns their last heads."""
    due = takewhile(lambda stream: memory.closed_at[stream] <= closed_by, memory.closed_at)
    evicted = {stream: replace(memory.table[stream], evicted=True) for stream in islice(due, _MAX_EVICTIONS)}
    rows = Rows()
    for stream, head in evicted.items():
        rows.add_head(stream, head)
    writer.write(rows)
    memory.forget(evicted)
    return evicted
