"""Let streams leave memory that have long been closed, or of which nothing is left that is not retired or vanished."""

from collections.abc import Callable, Iterator
from itertools import islice, takewhile

from msgspec.structs import replace

from history.database import Database
from history.read.streams import evicted_under, resident_heads
from history.rows import Rows
from history.writer import Writer
from lifecycles.builtin.retirement import RETIREMENT, Retirement, lineage, retirement_of
from lifecycles.engine.head import Head
from lifecycles.engine.model import Entity
from processors.fold.memory import Memory
from schemas.keys import stream_names

_MAX_EVICTIONS = 5_000
STREAMS_PER_STEP = 250
_MOST_STEPS = 50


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


def _store_heads(writer: Writer, heads: dict[str, Head]) -> None:
    rows = Rows()
    for stream, head in heads.items():
        rows.add_head(stream, head)
    writer.write(rows)


class Review:
    """One search for dormant streams. It goes in steps, since commits wait for each."""

    def __init__(self, database: Database, memory: Memory) -> None:
        self._catalog, self._memory, self._background = database.catalog, memory, _Background(database)
        self._database = database
        self._above_retired = {each for retired in self._background.retirements for each in lineage(retired)}
        self._joining = {lifecycle.name for lifecycle, kind in self._catalog.kinds.values() if kind.join}
        self._left = {stream: head.version for stream, head in memory.table.items() if not head.closed}
        self._per_step = max(STREAMS_PER_STEP, len(self._left) // _MOST_STEPS)

    @property
    def is_done(self) -> bool:
        return not self._left

    def step(self) -> Iterator[str]:
        """The next open streams whose every open entity has been retired, or is ended by its kind's join."""
        for _ in range(min(self._per_step, len(self._left))):
            stream, version = self._left.popitem()
            head = self._memory.table.get(stream)
            # One that has changed is newer than the background, and so is left to the next review.
            if head and head.version == version and not head.pending and self._is_dormant(stream, head):
                yield stream

    def wake(self, writer: Writer, owns: Callable[[str], bool], now: float) -> dict[str, Head]:
        """Keep in memory, or bring back, the streams whose retirement has been lifted. Returns their new heads."""
        memory, retirements = self._memory, self._background.retirements
        lifts = {(retired, each.time) for retired, each in retirements.items() if each.lifted}
        keys = {self._catalog.stream_of(retired) or retired for retired, _ in lifts - memory.lifts}
        for stream in [each for each in memory.closed_at if not keys.isdisjoint(lineage(each))] if keys else ():
            if not memory.table[stream].closed:
                del memory.closed_at[stream]
        woken = {
            stream: replace(head, evicted=False, rewrites=head.rewrites + 1)
            for stream, head in evicted_under(self._database, sorted(keys)).items()
            if owns(stream) and not head.closed and not self._is_dormant(stream, head)
        }
        _store_heads(writer, woken)
        memory.keep(woken, now)
        memory.lifts = lifts
        return woken

    def _is_dormant(self, stream: str, head: Head) -> bool:
        lifecycle, retirements = self._catalog.lifecycle_of(stream), self._background.retirements
        has_retired = stream in self._above_retired or not retirements.keys().isdisjoint(lineage(stream))
        if lifecycle.in_background or not (has_retired or lifecycle.name in self._joining):
            return False
        for entity in lifecycle.entities(stream, self._catalog.decode_point(stream, head.point).state):
            kind = lifecycle.kind(entity.kind)
            if kind.open_while_evicted or kind.is_settled(entity):
                continue
            has_ended = not entity.closed and kind.join and kind.join(entity, self._background).closed
            if not (has_ended or retirement_of(retirements, entity)):
                return False
        return True


def evict(writer: Writer, memory: Memory, closed_by: float) -> dict[str, Head]:
    """Mark in history, and forget, streams that have been closed since a time. Returns their last heads."""
    due = takewhile(lambda stream: memory.closed_at[stream] <= closed_by, memory.closed_at)
    evicted = {stream: replace(memory.table[stream], evicted=True) for stream in islice(due, _MAX_EVICTIONS)}
    _store_heads(writer, evicted)
    memory.forget(evicted)
    return evicted
