"""Every stream that is in memory, as the API sees it. Use it from the event loop only."""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from history.erasure.marks import mark_of
from lifecycles.builtin.heartbeats import Contact, Outages, Source, Standing, last_word, speaker, subjects_for
from lifecycles.builtin.retirement import RETIREMENT, Retired, Retirement, covering, lineage, retirement_of
from lifecycles.catalog import Catalog
from lifecycles.engine.fold import Point
from lifecycles.engine.head import ERASED, Head
from lifecycles.engine.model import Entity, Lifecycle
from query_api.state.freshness import Freshness
from query_api.state.refolds import Refolds
from schemas.keys import lifecycle_name, stream_key, stream_names
from schemas.records.base import SOURCE_LIFECYCLE

MAX_DECODED_BYTES = 32 << 20  # as heads hold them. As objects they take some ten times that
_RETIREMENTS = f"{RETIREMENT.name}."


def _family(stream: str) -> str:
    return stream.rpartition(".")[0]


class LiveView:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.heads: dict[str, Head] = {}
        self.freshness: Callable[[], Freshness] = lambda: Freshness(time.time_ns())
        self.outages: Outages = ()  # when this server, and with it the only way in for events, was down
        self.retirements: dict[str, Retirement] = {}  # by the id that was retired. Some may be lifted
        self.retirement_changes = 0
        self.on_change: Callable[[str], None] | None = None  # is told of each stream that changes or leaves
        self.refolds = Refolds(catalog)
        self.erased: dict[int, int] = {}  # by the mark of a stream's key, the version up to which it was erased
        self._points: OrderedDict[str, Point] = OrderedDict()  # decoded, oldest first
        self._decoded_bytes = 0
        self._memos: dict[str, dict[Any, Any]] = defaultdict(dict)
        self._retired_under: dict[str, set[str]] = defaultdict(set)  # by their stream
        self._families: dict[str, set[str]] = defaultdict(set)

    def apply(self, heads: Mapping[str, Head]) -> None:
        for stream, head in heads.items():
            known = self.heads.get(stream)
            if not known and (lifecycle_name(stream) not in self.catalog.lifecycles or self.catalog.is_removed(stream)):
                continue  # Its declaration is newer than this view, or has been removed.
            if known and known.version >= head.version:
                continue  # a replay, or a former owner's late write
            if not known and self.erased and head.version <= self.erased.get(mark_of(stream), -1):
                continue
            if head.rules == ERASED:
                self.erased[mark_of(stream)] = head.version
            self._forget_decoded(stream)
            self.refolds.note(stream, head, self.freshness)
            if self.on_change:
                self.on_change(stream)
            if not head.evicted:
                self.heads[stream] = head
                if not known:
                    self._families[_family(stream)].add(stream)
                if stream.startswith(_RETIREMENTS):
                    self._note_retirement(stream_names(stream)[0], self.state(stream))
            elif known:
                del self.heads[stream]
                if stream.startswith(_RETIREMENTS):
                    self._note_retirement(stream_names(stream)[0], None)
                family = self._families[_family(stream)]
                family.remove(stream)
                if not family:
                    del self._families[_family(stream)]

    def _note_retirement(self, retired: str, retirement: Retirement | None) -> None:
        self.retirement_changes += 1
        self._memos.clear()
        if retirement:
            self.retirements[retired] = retirement
        else:
            del self.retirements[retired]
        if stream := self.catalog.stream_of(retired):
            (self._retired_under[stream].add if retirement else self._retired_under[stream].discard)(retired)
            if not self._retired_under[stream]:
                del self._retired_under[stream]

    def retirements_near(self, stream: str) -> dict[str, Retirement]:
        """Those of its entities, and of the ids above it."""
        near = {*lineage(stream), *self._retired_under.get(stream, ())} if self.retirements else ()
        return {each: self.retirements[each] for each in near if each in self.retirements}

    def _forget_decoded(self, stream: str) -> None:
        if self._points.pop(stream, None):
            self._decoded_bytes -= len(self.heads[stream].point)
            self._memos.pop(stream, None)

    def head_of(self, stream: str, state: Any) -> Head:
        """A head that holds only a state, for a view that follows no worker."""
        lifecycle = self.catalog.lifecycle_of(stream)
        return Head(0, 0, False, False, Point(0, 0, (), state, version=lifecycle.version).encode(), lifecycle.rules)

    def point(self, stream: str) -> Point | None:
        """The stream's newest point, decoded when first asked for. None if it is not in memory."""
        if stream not in self._points:
            if not (head := self.heads.get(stream)):
                return None
            while self._points and self._decoded_bytes + len(head.point) > MAX_DECODED_BYTES:
                self._forget_decoded(next(iter(self._points)))
            self._points[stream] = self.catalog.decode_point(stream, head.point)
            self._decoded_bytes += len(head.point)
        return self._points[stream]

    def state(self, stream: str) -> Any:
        """None if the stream is not in memory."""
        point = self.point(stream)
        return point and point.state

    def entities(self, stream: str) -> list[Entity]:
        """Those of a stream, if it is in memory."""
        if (state := self.state(stream)) is None:
            return []
        memo = self._memos[stream]
        if "entities" not in memo:
            memo["entities"] = list(self.catalog.lifecycle_of(stream).entities(stream, state))
        return memo["entities"]  # type: ignore[no-any-return]

    def entity(self, entity_id: str) -> Entity | None:
        """None if it is not in memory. Raises KeyError for an id of no lifecycle."""
        stream = self.catalog.lifecycle_of(entity_id).stream_of(entity_id)
        if not (entities := self.entities(stream)):
            return None
        memo = self._memos[stream]
        if "by_id" not in memo:  # A join asks once for each entity that it is given.
            memo["by_id"] = {entity.id: entity for entity in reversed(entities)}
        return memo["by_id"].get(entity_id)  # type: ignore[no-any-return]

    def memo(self, stream: str, state: Any) -> dict[Any, Any]:
        """A place for what follows from this state. It is emptied when the stream or any retirement changes."""
        return self._memos[stream] if stream in self._points and self._points[stream].state is state else {}

    def families(self, lifecycle: Lifecycle[Any, Any]) -> list[set[str]]:
        """Each group of two or more of its streams that differ only in their last name."""
        prefix = f"{lifecycle.name}."
        return [streams for family, streams in self._families.items() if len(streams) > 1 and family.startswith(prefix)]

    def sources(self, lifecycle: Lifecycle[Any, Any], owner: str) -> list[Collection[str]]:
        """The streams of each subject's sources that may speak for the owner of some streams, nearest first."""
        families = (
            stream_key(SOURCE_LIFECYCLE, lifecycle.topic or "", each) for each in subjects_for(lifecycle, owner)
        )
        return [self._families.get(family, ()) for family in families]

    def contact(self, lifecycle: Lifecycle[Any, Any], owner: str, as_of: int) -> tuple[Source | None, Contact]:
        """How the owner of some streams is heard of, and by which source.

        Silence counts only up to `as_of`, the time that the view has caught up to. Our own lag is no one's silence.
        """
        for streams in self.sources(lifecycle, owner):
            heard = [(stream, self.state(stream)) for stream in sorted(streams)]
            if sources := [each for stream, each in heard if not covering(self.retirements, stream, each.last_heard)]:
                return speaker(sources, as_of, self.outages)
        return None, "good"

    def contact_for_verdicts(self, stream: str, freshness: Freshness) -> tuple[Contact, Freshness]:
        """The contact with a stream's owner. If only its observer is silent, the last word stands, and is stale."""
        lifecycle, owner = self.catalog.lifecycle_of(stream), stream_names(stream)[0]
        source, contact = self.contact(lifecycle, owner, freshness.as_of)
        if source and contact == "observer_silent":
            contact = last_word(source, contact)
            because = f"no word of {lifecycle.names[0]} {owner} has been able to reach Phaseline"
            freshness = replace(freshness, stale_because=freshness.stale_because or because)
        return contact, freshness

    def standing(self, stream: str, freshness: Freshness) -> Standing:
        """What a judge needs of that contact. It is the same for all streams of one owner."""
        contact, freshness = self.contact_for_verdicts(stream, freshness)
        return Standing(contact, freshness.stale_because is not None)

    def retired(self, entity: Entity) -> Retired | None:
        """When and why, as it is shown."""
        retirement = retirement_of(self.retirements, entity)
        return retirement.show() if retirement else None
