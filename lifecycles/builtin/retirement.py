"""An operator's word that an entity is gone for good. It is joined when read, so no other lifecycle knows of it."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import TypedDict

from msgspec import Struct

from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, Transition, clipped, ranked
from schemas.bodies import Time
from schemas.keys import stream_names
from schemas.records.base import RETIRED, RETIREMENT_LIFECYCLE, RETIREMENT_LIFTED, Record
from schemas.times import format_time, parse_time

IN_FORCE, LIFTED = "retired", "lifted"


class Retired(TypedDict):
    time: Time
    reason: str


class Retirement(Struct, frozen=True, array_like=True, gc=False):
    time: int = 0
    reason: str = ""
    opened: int = 0
    lifted: bool = False  # Then the time and the reason are those of the lifting

    @property
    def state(self) -> str:
        return LIFTED if self.lifted else IN_FORCE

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
    above = filter(None, map(retirements.get, lineage(entity_id)))
    standing = [each for each in above if each.time >= last_alive and not each.lifted]
    return max(standing, key=lambda each: each.time, default=None)


def retirement_of(retirements: Retirements, entity: Entity) -> Retirement | None:
    """The retirement that covers it. What has a `last_heard` shows life by that, and all else by changing state."""
    if not retirements:
        return None
    heard = entity.detail.get("last_heard")
    return covering(retirements, entity.id, parse_time(heard) if heard else entity.since)


def _entities(stream: str, state: Retirement) -> Iterator[Entity]:
    fields, reason = {"entity": stream_names(stream)[0]}, state.reason or None
    yield Entity("retirement", stream, state.state, reason, state.time, state.opened, state.lifted, fields, {})


def _apply(stream: str, before: Retirement, record: Record) -> tuple[Retirement, Effects]:
    after = Retirement(record.time, clipped(record.message), before.opened or record.time, record.type != RETIRED)
    left = (before.state, before.reason or None, before.time, before.lifted) if before.opened else None
    move = Transition(stream, record.time, left and before.state, after.state, after.reason or None, left=left)
    return after, Effects(list(_entities(stream, after)), [move])


RETIREMENT = Lifecycle(
    name=RETIREMENT_LIFECYCLE,
    names=("entity",),
    topic=None,
    kinds=[Kind("retirement", "retirements", [IN_FORCE, LIFTED], ends=[LIFTED])],
    initial=Retirement(),
    ranks=ranked([RETIRED, RETIREMENT_LIFTED]),
    apply=_apply,
    entities=_entities,
    closed=lambda _: False,
    in_background=True,
)
