"""A source's heartbeats. Whether it has fallen silent depends on the time of asking, so that is never stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, clipped
from lifecycles.engine.spells import Spell, Spells
from schemas.keys import stream_names
from schemas.records.base import SOURCE_LIFECYCLE, WATCH_GAP, Record
from schemas.times import MINUTE, SECOND, format_time, parse_time

DEFAULT_TTL = 60
EVERY_SUBJECT = "*"  # what a source that watches a whole fleet gives as its subject
# Format 1 stored this whenever a watch on Events expired, as it does every few minutes in a quiet cluster.
_ROUTINE_EXPIRY = "the event watch expired; changes since its last may be missing"
_NAMES = ("topic", "subject", "source")
CONTACT = "contact"  # the aspect of a source's spells
KEPT_SPELLS = 4

Contact = Literal["good", "unreachable", "silent", "observer_silent"]
Outages = Sequence[tuple[int, int]]  # from when to when Phaseline itself took no events, in order


def excused_until(heard: int, due: int, outages: Outages) -> int:
    """Each outage that begins before the next heartbeat is due puts that off, until one `ttl` after its end."""
    until = due
    for start, end in outages:
        if start < until and end > heard:
            until = max(until, end + due - heard)
    return until


class Source(Struct, frozen=True, array_like=True, gc=False):
    state: str = ""
    since: int = 0
    opened: int = 0
    last_heard: int = 0
    ttl: int = 0
    last_reached: int | None = None
    speaks_for_itself: bool = False
    message: str = ""
    gaps: int = 0
    last_gap: int | None = None
    in_touch_since: int = 0  # without a silence or a failure to reach the system

    def contact(self, now: int, outages: Outages = ()) -> Contact:
        """A silence that an outage explains is no fault of the source."""
        due = self.last_heard + self.ttl * SECOND
        if now > due:
            is_blamed = self.speaks_for_itself and now > excused_until(self.last_heard, due, outages)
            return "silent" if is_blamed else "observer_silent"
        return "good" if self.state == "reachable" else "unreachable"


class Standing(NamedTuple):
    """All that the clock and the heartbeats add to the verdicts of one owner's streams."""

    contact: Contact
    stale: bool


def speaker(sources: Iterable[Source], now: int, outages: Outages) -> tuple[Source, Contact]:
    """Which of a subject's sources counts: one that reaches it, or else one that is in touch, or else the latest."""

    def standing(heard: tuple[Source, Contact]) -> tuple[int, ...]:
        source, contact = heard
        if_tied = (contact == "observer_silent", source.state != "reachable")
        return (contact == "good", contact == "unreachable", source.last_heard, *if_tied)

    return max(((source, source.contact(now, outages)) for source in sources), key=standing)


def last_word(source: Source, contact: Contact) -> Contact:
    """The contact that verdicts go by. If only the observer is silent, what it last said stands."""
    if contact == "observer_silent":
        return "good" if source.state == "reachable" else "unreachable"
    return contact


def subjects_for(lifecycle: Lifecycle[Any, Any], owner: str) -> tuple[str, ...]:
    """The subjects whose sources speak for the owner of some streams, nearest first."""
    return (lifecycle.subject_prefix + owner, lifecycle.subject_prefix + EVERY_SUBJECT)


def is_left_out(lifecycles: Iterable[Lifecycle[Any, Any]], source: Mapping[str, Any], last_reached: str | None) -> bool:
    """Whether a source speaks for an optional part of a system and has never seen it, so that no sight was lost."""
    return not last_reached and any(
        each.may_go_unseen and each.topic == source["topic"] and source["subject"].startswith(each.subject_prefix)
        for each in lifecycles
    )


def next_word_due(entity: Entity) -> int | None:
    """Of a source, or of another entity whose last report gave a `ttl`."""
    ttl = entity.detail.get("ttl")
    return parse_time(entity.detail["last_heard"]) + ttl * SECOND if ttl else None


def is_overdue(entity: Entity, now: int) -> bool:
    return (next_word_due(entity) or now) < now


def _entities(stream: str, source: Source) -> Iterator[Entity]:
    detail = {
        "last_heard": format_time(source.last_heard),
        "last_reached": source.last_reached and format_time(source.last_reached),
        "ttl": source.ttl,
        "message": source.message or None,
        "gaps": source.gaps,
        "last_gap": source.last_gap and format_time(source.last_gap),
    }
    fields = dict(zip(_NAMES, stream_names(stream), strict=True))
    yield Entity("source", stream, source.state, None, source.since, source.opened, False, fields, detail)


def _heard(before: Source, record: Record) -> Source:
    state = "reachable" if record.reachable else "unreachable"
    return replace(
        before,
        state=state,
        since=before.since if state == before.state else record.time,
        opened=before.opened or record.time,
        last_heard=record.time,
        ttl=record.ttl or DEFAULT_TTL,
        last_reached=record.time if record.reachable else before.last_reached,
        speaks_for_itself=record.source in ("", record.heartbeat_subject()),
        message=clipped(record.message),
        in_touch_since=before.in_touch_since if before.contact(record.time) == "good" else record.time,
    )


def _missed_nothing(source: Source, gap: Record) -> bool:
    """A collector that has just come back finds its version expired at once, and that gap is real."""
    was_watching = source.contact(gap.time) == "good" and gap.time - source.in_touch_since > MINUTE
    return was_watching and gap.message == _ROUTINE_EXPIRY


def _apply(stream: str, before: Source, record: Record) -> tuple[Source, Effects]:
    if record.type != WATCH_GAP:
        after = _heard(before, record)
    elif _missed_nothing(before, record):
        after = before
    else:
        after = replace(before if before.opened else _heard(before, record), gaps=before.gaps + 1, last_gap=record.time)
    effects = Effects()
    effects.changed(
        next(_entities(stream, after)), (before.state, None, before.since, False) if before.opened else None
    )
    return after, effects


def _spells(_stream: str, before: Spells, source: Source, _time: int) -> Spells:
    """A spell is a run of heartbeats that say the same, and the silence after them if they ran out.

    It is `flagged` if the system speaks for itself. `earlier` has the last few before it, and `since` is the end of the
    latest one before those in which the system may have been lost.
    """
    heard, due = source.last_heard, source.last_heard + source.ttl * SECOND
    new = Spell(CONTACT, heard, source.state, "", source.speaks_for_itself, "", heard, due)
    if not before:
        return (new,)
    [last] = before
    if last.start == heard or (last.state == source.state and heard <= last.due + 1):
        return (replace(last, state=source.state, heard=heard, due=due),)
    earlier, since = (*last.earlier, replace(last, since=0, earlier=())), last.since
    if len(earlier) > KEPT_SPELLS:
        oldest, earlier = earlier[0], earlier[1:]
        since = earlier[0].start if oldest.flagged or oldest.state != "reachable" else since
    return (replace(new, since=since, earlier=earlier),)


SOURCE = Lifecycle(
    name=SOURCE_LIFECYCLE,
    names=_NAMES,
    topic=None,
    kinds=[Kind("source", "sources", ["reachable", "unreachable"])],
    initial=Source(),
    ranks={},
    apply=_apply,
    entities=_entities,
    closed=lambda _: False,
    in_background=True,
    version=3,
    spells=_spells,
    with_beginnings=lambda source, known: replace(source, opened=source.opened and (known.opened or source.opened)),
)
