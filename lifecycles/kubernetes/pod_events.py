"""The Kubernetes Events about one pod. A repeat is the same Event with a higher, cumulative count."""

from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from lifecycles.engine.model import clipped
from lifecycles.kubernetes.pulls import MAX_DURATION, Pull, read_pull
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import format_time

KEPT_EVENTS = 24
KEPT_COUNTS = 512


class PodEvent(Struct, frozen=True, array_like=True, gc=False):
    uid: str
    reason: str
    severity: str
    container: str
    message: str
    count: int
    first_seen: int
    last_seen: int


class PodEvents(Struct, frozen=True, array_like=True, gc=False):
    recent: tuple[PodEvent, ...] = ()  # oldest first, here and below
    pulls: tuple[PodEvent, ...] = ()
    counts: dict[str, int] = {}
    totals: dict[str, int] = {}
    earlier_pull_ns: int = 0  # of those that have left `pulls`


def _with(events: tuple[PodEvent, ...], latest: PodEvent) -> tuple[PodEvent, ...]:
    return (*(each for each in events if each.uid != latest.uid), latest)[-KEPT_EVENTS:]


def with_event(events: PodEvents, event: KubernetesRecord) -> PodEvents:
    reason = event.reason[:128]
    uid, counts = event.event_uid[-256:] or f"{reason} {event.container} {event.first_seen}", dict(events.counts)
    counted, count = counts.pop(uid, 0), event.count or 1
    if count < counted:
        return events
    counts[uid] = count
    if len(counts) > KEPT_COUNTS:
        del counts[next(iter(counts))]
    first_seen = moment(event.first_seen) or event.time
    latest = PodEvent(
        uid, reason, event.severity, event.container, clipped(event.message), count, first_seen, event.time
    )
    total = reason if reason in events.totals or len(events.totals) < KEPT_COUNTS else "other"
    totals = {**events.totals, total: events.totals.get(total, 0) + count - counted}
    pulls = _with(events.pulls, latest) if reason in ("Pulling", "Pulled") else events.pulls
    dropped = [each for each in events.pulls[:1] if each.reason == "Pulled" and each not in pulls and each.uid != uid]
    earlier = events.earlier_pull_ns + sum(_pull(events, each).total_ns or 0 for each in dropped)
    return PodEvents(_with(events.recent, latest), pulls, counts, totals, min(earlier, MAX_DURATION))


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
        "events": [
            {
                "reason": each.reason,
                "severity": each.severity,
                "container": each.container,
                "message": each.message,
                "count": each.count,
                "first_seen": format_time(each.first_seen),
                "last_seen": format_time(each.last_seen),
            }
            for each in events.recent
        ],
        "image_pulls": to_builtins(pulls),
        "image_pull_ns": total if total or any(pull.total_ns == 0 for pull in pulls) else None,
    }
