"""The Events about a pod, a workload or a node. A repeat is the same Event with a higher, cumulative count."""

from typing import Any, NamedTuple
from zlib import crc32

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from lifecycles.engine.model import clipped
from lifecycles.kubernetes.pulls import MAX_DURATION, Pull, read_pull
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import format_time

KEPT_EVENTS = 24
KEPT_COUNTS = 512
_COMBINED = "(combined from similar events): "


class PodEvent(Struct, frozen=True, array_like=True, gc=False):
    uid: str
    reason: str
    severity: str
    container: str
    message: str
    count: int
    first_seen: int
    last_seen: int

    def show(self) -> dict[str, Any]:
        return {
            "reason": self.reason,
            "severity": self.severity,
            "container": self.container,
            "message": self.message,
            "count": self.count,
            "first_seen": format_time(self.first_seen),
            "last_seen": format_time(self.last_seen),
        }


class Likeness(NamedTuple):
    """Digests of what an Event keeps when it expires and is made again under a new uid."""

    name: int  # with its first time. 0 if the record has no name
    text: int  # with its first time, reason and container


class PodEvents(Struct, frozen=True, array_like=True, gc=False):
    recent: tuple[PodEvent, ...] = ()  # oldest first, here and below
    pulls: tuple[PodEvent, ...] = ()
    counts: dict[str, int] = {}
    totals: dict[str, int] = {}
    earlier_pull_ns: int = 0  # of those that have left `pulls`
    likenesses: dict[str, Likeness] = {}  # by uid, as `counts` is


def _with(events: tuple[PodEvent, ...], latest: PodEvent, former: str) -> tuple[PodEvent, ...]:
    return (*(each for each in events if each.uid != former), latest)[-KEPT_EVENTS:]


def _likeness(event: KubernetesRecord) -> Likeness:
    text = _COMBINED if event.message.startswith(_COMBINED) else event.message
    name = crc32(f"{event.first_seen} {event.event_name}".encode()) if event.event_name else 0
    return Likeness(name, crc32(f"{event.first_seen} {event.reason} {event.container} {text}".encode()))


def _former_uid(events: PodEvents, uid: str, likeness: Likeness, count: int) -> str:
    """The uid under which this Event has been counted so far. Where a name is missing, the text must do."""
    if uid in events.counts:
        return uid
    for other, known in events.likenesses.items():
        if likeness.name and known.name:
            if known.name == likeness.name:
                return other
        elif known.text == likeness.text and count > events.counts[other]:
            return other
    return uid


def with_event(events: PodEvents, event: KubernetesRecord) -> PodEvents:
    reason, count, likeness = event.reason[:128], event.count or 1, _likeness(event)
    uid = event.event_uid[-256:] or f"{reason} {event.container} {event.first_seen}"
    former = _former_uid(events, uid, likeness, count) if event.first_seen else uid
    counts, likenesses = dict(events.counts), dict(events.likenesses)
    if count < (counted := counts.pop(former, 0)):
        return events
    likenesses.pop(former, None)
    counts[uid], likenesses[uid] = count, likeness
    if len(counts) > KEPT_COUNTS:
        oldest = next(iter(counts))
        del counts[oldest]
        likenesses.pop(oldest, None)
    first_seen = min(moment(event.first_seen) or event.time, event.time)
    latest = PodEvent(
        uid, reason, event.severity, event.container, clipped(event.message), count, first_seen, event.time
    )
    total = reason if reason in events.totals or len(events.totals) < KEPT_COUNTS else "other"
    totals = {**events.totals, total: events.totals.get(total, 0) + count - counted}
    pulls = _with(events.pulls, latest, former) if reason in ("Pulling", "Pulled") else events.pulls
    dropped = [
        each for each in events.pulls[:1] if each.reason == "Pulled" and each not in pulls and each.uid != former
    ]
    earlier = events.earlier_pull_ns + sum(_pull(events, each).total_ns or 0 for each in dropped)
    return PodEvents(
        _with(events.recent, latest, former), pulls, counts, totals, min(earlier, MAX_DURATION), likenesses
    )


def _pull(events: PodEvents, pulled: PodEvent) -> Pull:
    pull = read_pull(pulled.container, pulled.message)
    if pull.image is None or pull.cached or pull.total_ns is not None or pulled.count != 1:
        return pull
    starts = [each for each in events.pulls if each.reason == "Pulling" and each.container == pulled.container]
    # With a higher count, it is not known which start belongs to this end.
    if len(starts) == 1 and starts[0].count == 1 and starts[0].last_seen <= pulled.last_seen:
        return replace(pull, total_ns=pulled.last_seen - starts[0].last_seen, estimated=True)
    return pull


def show(events: PodEvents) -> dict[str, Any]:
    pulls = [_pull(events, each) for each in events.pulls if each.reason == "Pulled"]
    total = events.earlier_pull_ns + sum(pull.total_ns or 0 for pull in pulls)
    return {
        "event_counts": events.totals,
        "events": [each.show() for each in events.recent],
        "image_pulls": to_builtins(pulls),
        "image_pull_ns": total if total or any(pull.total_ns == 0 for pull in pulls) else None,
    }
