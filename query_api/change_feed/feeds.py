"""What each reader of the change feed has been told, and what it must be told next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from lifecycles.engine.selection import Selection
from query_api.change_feed.encoded_items import EncodedItems, Item
from query_api.event_loop import without_blocking
from query_api.state.freshness import Freshness
from query_api.state.reader import Reader
from schemas.keys import lifecycle_name, owner_of

_OWNERS_PER_TURN = 100


@dataclass
class Difference:
    freshness: Freshness
    items: list[bytes] = field(default_factory=list)  # JSON
    removed: list[str] = field(default_factory=list)


class Feed:
    """It holds the names of changed streams and no queue of changes, so a reader that lags costs no more memory."""

    def __init__(self, reader: Reader, encoded: EncodedItems, selections: Sequence[Selection]) -> None:
        self._reader, self._encoded = reader, encoded
        self._selections = {selection.kind.name: selection for selection in selections}
        self._by_lifecycle = {selection.lifecycle.name: selection for selection in selections}
        self._told: dict[str, dict[str, list[Item]]] = defaultdict(dict)  # by owner, then by stream
        self.outdated = set(reader.view.heads)

    async def difference(self) -> Difference:
        """What has changed since the last call. The first gives everything."""
        difference = Difference(self._reader.view.freshness())
        await self._encoded.review()
        outdated, self.outdated = list(self.outdated), set()
        streams = [
            stream async for each in without_blocking(self._by_lifecycle.values()) for stream in each.among(outdated)
        ]
        async for stream in without_blocking(sorted(streams)):
            self._compare(stream, difference)
        why = difference.freshness.stale_because or await self.unwatched(difference.freshness.as_of)
        difference.freshness = replace(difference.freshness, stale_because=why)
        return difference

    def _wants(self, stream: str, item: Item) -> bool:
        selection = self._selections.get(item.entity.kind)
        return selection is not None and selection.wants(stream, item.entity)

    def _compare(self, stream: str, difference: Difference) -> None:
        owner = owner_of(stream)
        before = {item.entity.id: item.json for item in self._told[owner].pop(stream, ())}
        items = [item for item in self._encoded.items(stream, difference.freshness) if self._wants(stream, item)]
        difference.items += [item.json for item in items if before.pop(item.entity.id, None) != item.json]
        difference.removed += before
        if items:
            self._told[owner][stream] = items
        elif not self._told[owner]:
            del self._told[owner]

    async def unwatched(self, now: int) -> str | None:
        """By the rule of the lists. One stream can stand for all that have its owner."""
        samples = defaultdict(list)
        async for streams in without_blocking(self._told.values()):
            stream, items = next(iter(streams.items()))
            samples[lifecycle_name(stream)].append((stream, items[0].entity))
        for name, selection in self._by_lifecycle.items():
            async for start in without_blocking(range(0, len(samples[name]) + 1, _OWNERS_PER_TURN)):
                if why := self._reader.unwatched(selection, samples[name][start : start + _OWNERS_PER_TURN], now):
                    return why
        return None


class Feeds:
    """With none open, it holds nothing and does not watch the live view."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._encoded: EncodedItems | None = None
        self._open: list[Feed] = []

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def open(self, selections: Sequence[Selection]) -> Iterator[Feed]:
        self._encoded = self._encoded or EncodedItems(self._reader.view, self._outdated)
        self._reader.view.on_change = self._encoded.stream_changed
        self._open.append(feed := Feed(self._reader, self._encoded, selections))
        try:
            yield feed
        finally:
            self._open.remove(feed)
            if not self._open:
                self._encoded = self._reader.view.on_change = None

    def _outdated(self, stream: str) -> None:
        for feed in self._open:
            feed.outdated.add(stream)
