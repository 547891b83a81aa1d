"""A source's heartbeats. Whether it has fallen silent depends on the time of asking, so that is never stored."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from lifecycles.model import Effects, Entity, Kind, Lifecycle
from schemas.keys import stream_names
from schemas.records import SOURCE_LIFECYCLE, Record
from schemas.times import SECOND, format_time

DEFAULT_TTL = 60
_NAMES = ("topic", "subject", "source")

Contact = Literal["good", "unreachable", "silent", "observer_silent"]


class Source(Struct, frozen=True, array_like=True, gc=False):
    state: str = ""
    since: int = 0
    opened: int = 0
    last_heard: int = 0
    ttl: int = 0
    last_reached: int | None = None
    speaks_for_itself: bool = False

    def contact(self, now: int) -> Contact:
        if now > self.last_heard + self.ttl * SECOND:
            return "silent" if self.speaks_for_itself else "observer_silent"
        return "good" if self.state == "reachable" else "unreachable"


def _entities(stream: str, source: Source) -> Iterator[Entity]:
    detail = {
        "last_heard": format_time(source.last_heard),
        "last_reached": source.last_reached and format_time(source.last_reached),
        "ttl": source.ttl,
    }
    fields = dict(zip(_NAMES, stream_names(stream), strict=True))
    yield Entity("source", stream, source.state, None, source.since, source.opened, False, fields, detail)


def _apply(stream: str, before: Source, record: Record) -> tuple[Source, Effects]:
    state = "reachable" if record.reachable else "unreachable"
    after = Source(
        state,
        since=before.since if state == before.state else record.time,
        opened=before.opened or record.time,
        last_heard=record.time,
        ttl=record.ttl or DEFAULT_TTL,
        last_reached=record.time if record.reachable else before.last_reached,
        speaks_for_itself=record.source in ("", record.names()[0]),
    )
    effects = Effects()
    effects.changed(next(_entities(stream, after)), (before.state, None) if before.opened else None)
    return after, effects


SOURCE = Lifecycle(
    name=SOURCE_LIFECYCLE,
    names=_NAMES,
    kinds=[Kind("source", "sources", ["reachable", "unreachable"])],
    initial=Source(),
    ranks={},
    apply=_apply,
    entities=_entities,
    closed=lambda _: False,
)
