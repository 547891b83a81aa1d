"""An operator's word that an entity is gone for good. It is joined when read, so no other lifecycle knows of it."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import TypedDict

from msgspec import Struct

from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, Transition, clipped
from schemas.bodies import Time
from schemas.keys import stream_names
from schemas.records.base import RETIREMENT_LIFECYCLE, Record
from schemas.times import format_time, parse_time


class Retired(TypedDict):
    time: Time
    reason: str


class Retirement(Struct, frozen=True, array_like=True, gc=False):
    time: int = 0
    reason: str = ""
    opened: int = 0

    def show(self) -> Retired:
        return Retired(time=format_time(self.time), reason=self.reason)


Retirements = Mapping[str, Retirement]  # by the id that was retired


def lineage(entity_id: str) -> Iterator[str]:
    """The id, and every id that it is under."""
    return accumulate(entity_id.split("."), "{}.{}".format)


def covering(retirements: Retirements, entity_id: str, last_alive: int) -> Retirement | None:
    """The newest retirement of this entity or of one above it, unless the entity has shown life since."""
    if not retirements:
        return None
    standing = [each for each in map(retirements.get, lineage(entity_id)) if each and each.time >= last_alive]
    return max(standing, key=lambda each: each.time, default=None)


def retirement_of(retirements: Retirements, entity: Entity) -> Retirement | None:
    """The retirement that covers it. What has a `last_heard` shows life by that, and all else by changing state."""
    if not retirements:
        return None
    heard = entity.detail.get("last_heard")
    return covering(retirements, entity.id, parse_time(heard) if heard else entity.since)


def _entities(stream: str, state: Retirement) -> Iterator[Entity]:
    fields = {"entity": stream_names(stream)[0]}
    yield Entity("retirement", stream, "retired", state.reason or None, state.time, state.opened, False, fields, {})


def _apply(stream: str, before: Retirement, record: Record) -> tuple[Retirement, Effects]:
    after = Retirement(record.time, clipped(record.message), before.opened or record.time)
    left = ("retired", before.reason or None, before.time, False) if before.opened else None
    move = Transition(stream, record.time, left and "retired", "retired", after.reason or None, left=left)
    return after, Effects(list(_entities(stream, after)), [move])


RETIREMENT = Lifecycle(
    name=RETIREMENT_LIFECYCLE,
    names=("entity",),
    topic=None,
    kinds=[Kind("retirement", "retirements", ["retired"])],
    initial=Retirement(),
    ranks={},
    apply=_apply,
    entities=_entities,
    closed=lambda _: False,
    in_background=True,
)
