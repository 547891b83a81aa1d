"""Every stream that is in memory, as the API sees it. Use it from the event loop only."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lifecycles.builtin.heartbeats import Contact, Source, standing_for
from lifecycles.builtin.retirement import RETIREMENT, Retirement, covering, retirement_of
from lifecycles.engine.fold import decode_point
from lifecycles.engine.head import Head
from lifecycles.engine.model import Entity
from schemas.keys import stream_key, stream_names
from schemas.records.base import SOURCE_LIFECYCLE
from schemas.times import format_time

_RETIREMENTS = f"{RETIREMENT.name}."


@dataclass(frozen=True)
class Freshness:
    as_of: int  # everything acknowledged before this time is in the answer
    lag: int = 0  # offsets not yet folded
    stale_because: str | None = None

    def at(self, time: int) -> "Freshness":
        """Of an answer for that time, which is complete once the view has passed it."""
        return Freshness(time) if time <= self.as_of else self

    def show(self) -> dict[str, Any]:
        stale = self.stale_because is not None
        return {"as_of": format_time(self.as_of), "lag": self.lag, "stale": stale, "reason": self.stale_because}


def _family(stream: str) -> str:
    return stream.rpartition(".")[0]


class LiveView:
    def __init__(self) -> None:
        self.heads: dict[str, Head] = {}
        self.freshness: Callable[[], Freshness] = lambda: Freshness(time.time_ns())
        self.outage = (0, 0)  # when this server, and with it the only way in for events, was last down
        self.retirements: dict[str, Retirement] = {}  # by the id that was retired
        self.on_change: Callable[[str], None] | None = None  # is told of each stream that changes or leaves
        self._states: dict[str, Any] = {}
        self._memos: dict[str, dict[Any, Any]] = defaultdict(dict)
        self._families: dict[str, set[str]] = defaultdict(set)

    def apply(self, heads: Mapping[str, Head]) -> None:
        for stream, head in heads.items():
            known = self.heads.get(stream)
            if known and known.version >= head.version:
                continue  # a replay, or a former owner's late write
            self._states.pop(stream, None)
            self._memos.pop(stream, None)
            if self.on_change:
                self.on_change(stream)
            if not head.evicted:
                self.heads[stream] = head
                if not known:
                    self._families[_family(stream)].add(stream)
                if stream.startswith(_RETIREMENTS):
                    self.retirements[stream_names(stream)[0]] = self.state(stream)
                    self._memos.clear()
            elif known:
                del self.heads[stream]
                family = self._families[_family(stream)]
                family.remove(stream)
                if not family:
                    del self._families[_family(stream)]

    def state(self, stream: str) -> Any:
        """The stream's state, decoded when first asked for. None if it is not in memory."""
        if stream not in self._states:
            if stream not in self.heads:
                return None
            self._states[stream] = decode_point(stream, self.heads[stream].point).state
        return self._states[stream]

    def memo(self, stream: str, state: Any) -> dict[Any, Any]:
        """A place for what follows from this state. It is emptied when the stream or any retirement changes."""
        return self._memos[stream] if self._states.get(stream) is state else {}

    def contact(self, topic: str, subject: str, as_of: int) -> tuple[Source | None, Contact]:
        """How an engine, a node or a cluster is heard of: by a source that is in touch, or else by the latest.

        Silence counts only up to `as_of`, the time that the view has caught up to. Our own lag is no one's silence.
        """
        streams = next(filter(None, (self._sources(topic, each) for each in standing_for(subject))), [])
        heard = [(source, source.contact(as_of, self.outage)) for source in map(self.state, sorted(streams))]
        return max(heard, key=lambda pair: (pair[1] == "good", pair[0].last_heard), default=(None, "good"))

    def retired(self, entity: Entity) -> dict[str, Any] | None:
        """When and why, as it is shown."""
        retirement = retirement_of(self.retirements, entity)
        return retirement.show() if retirement else None

    def _sources(self, topic: str, subject: str) -> list[str]:
        streams = self._families.get(stream_key(SOURCE_LIFECYCLE, topic, subject), ())
        return [stream for stream in streams if not covering(self.retirements, stream, self.state(stream).last_heard)]
