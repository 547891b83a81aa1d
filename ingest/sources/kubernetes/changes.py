"""Tell whether a snapshot of a workload or a node says anything new, and when that happened."""

from hashlib import blake2b

import msgspec

from ingest.json_values import Json
from ingest.sources.kubernetes.resources import NODES
from schemas.records.kubernetes import BY_LIST, BY_WATCH
from schemas.times import SECOND, format_time, parse_time

_JUST_NOW = 3 * SECOND  # Kubernetes rounds its times down to a second, and the change still has to reach us.


def _digest(snapshot: Json) -> str:
    telling = {name: value for name, value in snapshot.items() if name not in ("time", "sequence")}
    return blake2b(msgspec.json.encode(telling, order="sorted"), digest_size=12).hexdigest()


def observed(now: int, known: Json | None) -> Json:
    """The time of a change that carries none."""
    time = max(now - now % SECOND, known["sent"] if known else 0)
    return {"time": format_time(time), "estimated": True, "seen_by": BY_WATCH}


def news(snapshot: Json, known: Json | None, now: int) -> tuple[list[Json], Json]:
    """Give the events to publish, and what to remember of the object in place of `known`."""
    own, digest = parse_time(snapshot["time"]), _digest(snapshot)
    if known and known["digest"] == digest:
        return [], {**known, "own": max(own, known["own"])}
    event = snapshot | {"seen_by": BY_WATCH if known else BY_LIST}
    # Every write dates a workload, if only to the same second as the last. A node's time may be another change's.
    is_of_just_now = snapshot["kind"] != NODES.kind and own > now - _JUST_NOW
    if known and not (own >= known["sent"] and (own > known["own"] or is_of_just_now)):
        event |= observed(now, known)
    events = [event]
    if not known and snapshot["kind"] == NODES.kind and own <= now - _JUST_NOW:
        # Its last change may have left no time, and a cordon may be on record from before the position was lost.
        events.append(snapshot | observed(now, known))
    # `own` is the latest time that the object has ever held, and `sent` is the time of its last event.
    times = {"own": max(own, known["own"] if known else 0), "sent": parse_time(event["time"])}
    return events, {"namespace": snapshot["namespace"], "name": snapshot["name"], "digest": digest, **times}
