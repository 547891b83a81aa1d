"""The Kubernetes Events about one pod. A repeat is the same Event with a higher, cumulative count."""

from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from lifecycles.model import clipped
from lifecycles.pod.pulls import MAX_DURATION, Pull, read_pull
from lifecycles.pod.snapshot import moment
from schemas.records.kubernetes import KubernetesRecord
from schemas.times import format_time

KEPT_NOTES = 24
KEPT_COUNTS = 512


class Note(Struct, frozen=True, array_like=True, gc=False):
    uid: str
    reason: str
    severity: str
    container: str
    message: str
    count: int
    first_seen: int
    last_seen: int


class Notes(Struct, frozen=True, array_like=True, gc=False):
    recent: tuple[Note, ...] = ()  # oldest first, here and below
    pulls: tuple[Note, ...] = ()
    counts: dict[str, int] = {}
    totals: dict[str, int] = {}
    earlier_pull_ns: int = 0  # of those that have left `pulls`


def _with(notes: tuple[Note, ...], note: Note) -> tuple[Note, ...]:
    return (*(each for each in notes if each.uid != note.uid), note)[-KEPT_NOTES:]


def with_event(notes: Notes, event: KubernetesRecord) -> Notes:
    reason = event.reason[:128]
    uid, counts = event.event_uid[-256:] or f"{reason} {event.container} {event.first_seen}", dict(notes.counts)
    counted, count = counts.pop(uid, 0), event.count or 1
    if count < counted:
        return notes
    counts[uid] = count
    if len(counts) > KEPT_COUNTS:
        del counts[next(iter(counts))]
    first_seen = moment(event.first_seen) or event.time
    note = Note(uid, reason, event.severity, event.container, clipped(event.message), count, first_seen, event.time)
    total = reason if reason in notes.totals or len(notes.totals) < KEPT_COUNTS else "other"
    totals = {**notes.totals, total: notes.totals.get(total, 0) + count - counted}
    pulls = _with(notes.pulls, note) if reason in ("Pulling", "Pulled") else notes.pulls
    dropped = [each for each in notes.pulls[:1] if each.reason == "Pulled" and each not in pulls and each.uid != uid]
    earlier = notes.earlier_pull_ns + sum(_pull(notes, each).total_ns or 0 for each in dropped)
    return Notes(_with(notes.recent, note), pulls, counts, totals, min(earlier, MAX_DURATION))


def _pull(notes: Notes, pulled: Note) -> Pull:
    pull = read_pull(pulled.container, pulled.message)
    if pull.image is None or pull.cached or pull.total_ns is not None or pulled.count != 1:
        return pull
    starts = [each for each in notes.pulls if each.reason == "Pulling" and each.container == pulled.container]
    # With a higher count, it is not known which start belongs to this end.
    if len(starts) == 1 and starts[0].count == 1 and starts[0].last_seen <= pulled.last_seen:
        return replace(pull, total_ns=pulled.last_seen - starts[0].last_seen, estimated=True)
    return pull


def show(notes: Notes) -> dict[str, Any]:
    pulls = [_pull(notes, note) for note in notes.pulls if note.reason == "Pulled"]
    total = notes.earlier_pull_ns + sum(pull.total_ns or 0 for pull in pulls)
    return {
        "event_counts": notes.totals,
        "events": [
            {
                "reason": note.reason,
                "severity": note.severity,
                "container": note.container,
                "message": note.message,
                "count": note.count,
                "first_seen": format_time(note.first_seen),
                "last_seen": format_time(note.last_seen),
            }
            for note in notes.recent
        ],
        "image_pulls": to_builtins(pulls),
        "image_pull_ns": total if total or any(pull.total_ns == 0 for pull in pulls) else None,
    }
