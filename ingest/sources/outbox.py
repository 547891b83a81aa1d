"""The way out of every collector: publish, wait for the acknowledgement, and only then save the position."""

import asyncio
import logging
import random
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ingest.publisher import Sink
from ingest.sources.position import Position
from schemas.errors import BadRecord, Unavailable
from schemas.events import Event, from_json_object
from schemas.records.base import HEARTBEAT
from schemas.times import format_time

_log = logging.getLogger(__name__)
_EVENTS_PER_SEND = 1_000
HEARTBEAT_SECONDS = 15
_FIRST_DELAY, _LONGEST_DELAY = 0.2, 30.0


class Refused(Exception):
    """From a sink that has taken all of the events but some, which it never will."""

    def __init__(self, causes: Sequence[tuple[Event, str]]) -> None:
        self.causes = causes


class Backoff:
    """Waits longer after each failure, and logs only the first of a series and its end."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._delay = 0.0

    async def failed(self, cause: object) -> None:
        """Wait before the next try. `cause` is logged, so it must hold no secret."""
        if not self._delay:
            _log.warning("%s: %s; trying again until it works", self._what, cause)
        await self.wait()

    async def wait(self) -> None:
        """Wait before the next try, and log nothing."""
        self._delay = min(_LONGEST_DELAY, self._delay * 2 or _FIRST_DELAY)
        await asyncio.sleep(self._delay * random.uniform(0.5, 1))

    def succeeded(self) -> None:
        if self._delay:
            _log.warning("%s: working again", self._what)
        self._delay = 0.0


def heartbeat(ttl: int, reachable: bool, **fields: str) -> dict[str, Any]:
    """Make a heartbeat as a JSON event. `fields` name the source and what it watches."""
    return {"time": format_time(time.time_ns()), "type": HEARTBEAT, "ttl": ttl, "reachable": reachable, **fields}


class Pulse:
    """Spaces out a poller's heartbeats, except that a change in whether it reaches its system is told at once."""

    def __init__(self) -> None:
        self.reachable: bool | None = None  # as the last heartbeat said
        self._due = 0.0

    def beats(self, reachable: bool, regardless: bool = False) -> bool:
        """Say whether to send a heartbeat now, and if so count it as sent."""
        if reachable == self.reachable and not regardless and time.monotonic() < self._due:
            return False
        self.reachable, self._due = reachable, time.monotonic() + HEARTBEAT_SECONDS
        return True


class Outbox:
    def __init__(self, sink: Sink, position: Position) -> None:
        self._sink = sink
        self.position = position
        self.accepted = self.rejected = 0

    def reject(self, place: str, cause: str) -> None:
        self.rejected += 1
        _log.error("rejected %s: %s", place, cause)

    async def _send(self, events: list[Event]) -> None:
        try:
            await self._sink.send(events, wait=False)
        except Refused as refusal:
            self.accepted -= len(refusal.causes)
            for event, cause in refusal.causes:
                record = event.record
                self.reject(f"a {record.topic} event of type {record.type!r} at {format_time(record.time)!r}", cause)
        self.accepted += len(events)

    async def deliver(
        self, topic: str, json_events: Iterable[dict[str, Any]], then_save: Mapping[str, Any] | None = None
    ) -> None:
        """Publish the events, then save the changes to the position.

        It waits out any outage, so a collector that awaits it reads no further and its memory stays bounded.
        """
        events: list[Event] = []
        for fields in json_events:
            try:
                events.append(from_json_object(fields, topic, time.time_ns()))
            except BadRecord as bad:
                self.reject(f"a {topic} event of type {fields.get('type')!r} at {fields.get('time')!r}", bad.cause)
        backoff = Backoff("publishing")
        while events:
            try:
                await self._send(events[:_EVENTS_PER_SEND])
            except Unavailable as error:
                await backoff.failed(error)
            else:
                backoff.succeeded()
                del events[:_EVENTS_PER_SEND]
        if then_save:
            self.position.save(then_save)
