"""Follow Waggle's plugin runs. Queries see to it that nothing is missed; the stream only brings records sooner."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import httpx
import msgspec

from ingest.json_values import parse_json
from ingest.sources.errors import NoAnswer, Refused
from ingest.sources.outbox import HEARTBEAT_SECONDS, Backoff, Outbox, Pulse, heartbeat
from ingest.sources.waggle.client import DataApi
from ingest.sources.waggle.translate import SOURCE, translate
from lifecycles.builtin.heartbeats import EVERY_SUBJECT
from schemas.errors import BadRecord, UserError
from schemas.times import HOUR, SECOND, parse_time

TOPIC = "plugin"
MAX_WINDOW_BYTES = 16 << 20
_SHORTEST_WINDOW, _LONGEST_WINDOW = SECOND, 24 * HOUR
_SHORT_OVERLAP = 120 * SECOND
_ROUNDS_PER_FULL_OVERLAP = 20
_MAX_SEEN = 200_000

_Batch = dict[int, tuple[int, dict[str, Any]]]  # by fingerprint: an event and its time


@dataclass(frozen=True)
class Scope:
    since: int
    until: int | None = None
    vsns: Sequence[str] = ()  # none means all
    once: bool = False
    interval: float = 30
    overlap: int = HOUR


class _Collector:
    def __init__(self, api: DataApi, scope: Scope, outbox: Outbox) -> None:
        self._api, self._scope, self._outbox = api, scope, outbox
        # An age such as -1h counts from the first run, so that a restart leaves no gap.
        self._since, self._read_to = outbox.position.get("read", (scope.since, scope.since))
        self._until = scope.until or 2**63
        self._follows = not scope.once and self._until > time.time_ns()
        self._window = HOUR
        self._has_answered = False
        self._backoff = Backoff("querying the data API")
        self._seen: OrderedDict[int, None] = OrderedDict()  # only saves sending again what history would drop
        self._reconnected = asyncio.Event()
        self._pulse = Pulse()

    def _remember(self, fingerprint: int) -> None:
        self._seen[fingerprint] = None
        if len(self._seen) > _MAX_SEEN:
            self._seen.popitem(last=False)

    def _take(self, lines: list[bytes], batch: _Batch) -> int:
        """Add the records that are news, and give their size."""
        size = 0
        for line in lines:
            try:
                if (event := translate(parse_json(line))) is None:
                    continue
                moment = parse_time(str(event["time"]))
            except (BadRecord, ValueError) as error:
                if hash(line) not in self._seen:
                    self._remember(hash(line))
                    self._outbox.reject("a record of the data API", str(error))
                continue
            fingerprint = hash(msgspec.json.encode(event))
            if self._since <= moment < self._until and fingerprint not in self._seen:
                batch[fingerprint] = (moment, event)
                size += len(line)
        return size

    async def _publish(self, batch: _Batch, then_save: dict[str, Any] | None = None) -> None:
        # In time order, because an event that comes after a later one makes Phaseline refold its stream.
        events = [event for _, event in sorted(batch.values(), key=lambda each: each[0])]
        await self._outbox.deliver(TOPIC, events, then_save)
        for fingerprint in batch:
            self._remember(fingerprint)

    async def _read_window(self, start: int, end: int) -> bool:
        """Publish a window's records, or give False if they are too many to sort in memory. Raises NoAnswer."""
        batch: _Batch = {}
        size = 0
        async with aclosing(self._api.query(start, end)) as answer:
            async for lines in answer:
                size += self._take(lines, batch)
                if size > MAX_WINDOW_BYTES:
                    if end - start > _SHORTEST_WINDOW:
                        return False
                    await self._publish(batch)
                    batch, size = {}, 0
        read_to = max(self._read_to, end)
        await self._publish(batch, {"read": (self._since, read_to)})
        self._read_to = read_to
        if size < MAX_WINDOW_BYTES // 4:
            self._window = min(_LONGEST_WINDOW, 2 * self._window)
        return True

    async def _catch_up(self, overlap: int) -> None:
        start, goal = max(self._since, self._read_to - overlap), min(self._until, time.time_ns())
        while start < goal:
            end = min(start + self._window, goal)
            try:
                if await self._read_window(start, end):
                    start, self._has_answered = end, True
                    self._backoff.succeeded()
                else:
                    self._window = max(_SHORTEST_WINDOW, (end - start) // 2)
            except NoAnswer as error:
                if isinstance(error, Refused) and not (self._follows and self._has_answered):
                    raise UserError(f"{error}; check the data API's URL and --vsn") from None
                self._window = min(self._window, max(_SHORT_OVERLAP, self._window // 2))  # Its size may be the cause.
                await self._beat(str(error))
                await self._backoff.failed(error)

    async def _beat(self, trouble: str = "") -> None:
        if self._follows and self._pulse.beats(not trouble):
            ttl = 4 * HEARTBEAT_SECONDS + math.ceil(2 * self._scope.interval)
            nodes = self._scope.vsns or [EVERY_SUBJECT]
            beats = [heartbeat(ttl, not trouble, node=node, source=SOURCE, message=trouble) for node in nodes]
            await self._outbox.deliver(TOPIC, beats)

    async def _stream(self) -> None:
        backoff = Backoff("reading the live stream")
        while True:
            try:
                async with aclosing(self._api.stream()) as stream:
                    is_first = True
                    async for lines in stream:
                        if is_first:  # The stream has no cursor, so what it missed must be queried.
                            self._reconnected.set()
                            backoff.succeeded()
                        is_first = False
                        batch: _Batch = {}
                        self._take(lines, batch)
                        await self._publish(batch)
            except NoAnswer as error:
                await backoff.failed(error)

    async def _query_in_rounds(self) -> None:
        scope = self._scope
        for round_number in count(1):
            if (seconds_left := (self._until - time.time_ns()) / SECOND) <= 0:
                return
            await self._beat()
            # A stream that keeps breaking must not become a flood of queries.
            wait = min(scope.interval, seconds_left)
            await asyncio.sleep(min(wait, 5))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reconnected.wait(), wait - 5)
            in_full = self._reconnected.is_set() or round_number % _ROUNDS_PER_FULL_OVERLAP == 0
            self._reconnected.clear()
            await self._catch_up(scope.overlap if in_full else min(scope.overlap, _SHORT_OVERLAP))

    async def run(self) -> None:
        self._outbox.position.save({"read": (self._since, self._read_to)})
        await self._catch_up(self._scope.overlap)
        if not self._follows:
            return
        # The stream starts only now: after a live record, the whole backlog would be late.
        async with asyncio.TaskGroup() as tasks:
            stream = tasks.create_task(self._stream())
            await self._query_in_rounds()
            stream.cancel()
        await self._catch_up(self._scope.overlap)


async def collect(url: httpx.URL, scope: Scope, outbox: Outbox) -> None:
    """Publish the scope's records, to its end if it has one. Raises UserError for what no retry can mend."""
    try:
        async with httpx.AsyncClient(base_url=url) as http:
            await _Collector(DataApi(http, scope.vsns), scope, outbox).run()
    except* UserError as errors:
        raise errors.exceptions[0] from None
