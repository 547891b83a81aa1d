"""Say which parts of a cluster the collector can see: to Phaseline in heartbeats, and to its operator in the log."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from ingest.sources.kubernetes.event_follower import NodeEventFollower
from ingest.sources.kubernetes.follower import STARTING, TOPIC, Follower, Scope
from ingest.sources.kubernetes.resources import PODS
from ingest.sources.outbox import HEARTBEAT_SECONDS, Outbox, heartbeat

_log = logging.getLogger(__name__)
_DENIED_SECONDS = 600  # between the heartbeats of a part that may not be watched, which only repeat that


def _troubles(followers: Sequence[Follower]) -> dict[str, str | None]:
    """Of each part, or None if all is well. A part that is still being listed has nothing to tell."""
    parts: dict[str, list[str]] = {}
    for each in followers:
        if not isinstance(each, NodeEventFollower):  # Events only add facts, so the nodes are known without them.
            parts.setdefault(each.resource.part, []).extend(filter(None, [each.trouble]))
    return {
        part: next((each for each in troubles if each != STARTING), None)
        for part, troubles in parts.items()
        if set(troubles) != {STARTING}
    }


def _log_denials(followers: Sequence[Follower], told: set[Follower]) -> set[Follower]:
    """Log what is denied, unless all of that has been told. Gives what has been told."""
    if any(each.is_optional and each.trouble == STARTING for each in followers):
        return told
    denied = [each for each in followers if each.is_denied]
    if told and not denied:
        _log.warning("now allowed to watch all workloads and nodes")
        return set()
    if not told.issuperset(denied):
        places: dict[str, list[str]] = {}
        for each in denied:
            places.setdefault(f" in {each.namespace}" if each.namespace else "", []).append(each.what)
        _log.warning(
            "cannot watch %s; the collector goes on with the rest, and adds these once it may `list` and `watch` them",
            "; ".join(", ".join(names) + place for place, names in places.items()),
        )
    return told.union(denied)


async def beat(scope: Scope, outbox: Outbox, followers: Sequence[Follower], changed: asyncio.Event) -> None:
    """Send a heartbeat for each part at intervals, and at once when its trouble changes."""
    said: dict[str, str | None] = {}
    told: set[Follower] = set()
    sent: dict[str, float] = {}
    due = time.monotonic() + HEARTBEAT_SECONDS
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(due - time.monotonic()):  # `wait_for` can swallow a cancellation.
                await changed.wait()
        changed.clear()
        now = time.monotonic()
        denied = {each.resource.part for each in followers if each.is_denied} - {PODS.part}
        if now >= due:
            said = {part: said[part] for part in denied & said.keys() if now < sent[part] + _DENIED_SECONDS}
            due = now + HEARTBEAT_SECONDS
        told = _log_denials(followers, told)
        fresh = dict(_troubles(followers).items() - said.items())
        said |= fresh
        sent |= dict.fromkeys(fresh, now)
        ttls = {part: 4 * (_DENIED_SECONDS if part in denied else HEARTBEAT_SECONDS) for part in fresh}
        beats = [
            heartbeat(ttls[part], not trouble, message=trouble or "", **scope.names_for(part))
            for part, trouble in fresh.items()
        ]
        await outbox.deliver(TOPIC, beats)
