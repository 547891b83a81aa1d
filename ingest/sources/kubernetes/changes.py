"""Tell whether a snapshot of a workload or a node says anything new, and when that happened."""

from hashlib import blake2b

import msgspec

from ingest.json_values import Json
from ingest.sources.kubernetes.resources import NODES
from schemas.times import SECOND, format_time, parse_time

_JUST_NOW = 3 * SECOND  # Kubernetes rounds its times down to a second, and the change still has to reach us.


def _digest(snapshot: Json) -> str:
    telling = {name: value for name, value in snapshot.items() if name not in ("time", "sequence")}
    return blake2b(msgspec.json.encode(telling, order="sorted"), digest_size=12).hexdigest()


def observed(now: int, known: Json | None) -> Json:
    """The time of a change that carries none."""
    return {"time": format_time(max(now - now % SECOND, known["sent"] if known else 0)), "estimated": True}


def news(snapshot: Json, known: Json | None, now: int) -> tuple[Json | None, Json]:
    """Give the event to publish, if any, and what to remember of the object in place of `known`."""
    own, digest = parse_time(snapshot["time"]), _digest(snapshot)
    if known and known["digest"] == digest:
        return None, {**known, "own": max(own, known["own"])}
    event = snapshot
    # Every write dates a workload, if only to the same second as the last. A node's time may be another change's.
    is_of_just_now = snapshot["kind"] != NODES.kind and own > now - _JUST_NOW
    if known and not (own >= known["sent"] and (own > known["own"] or is_of_just_now)):
        event = snapshot | observed(now, known)
    # `own` is the latest time that the object has ever held, and `sent` is the time of its last event.
    times = {"own": max(own, known["own"] if known else 0), "sent": parse_time(event["time"])}
    return event, {"namespace": snapshot["namespace"], "name": snapshot["name"], "digest": digest, **times}
