"""Follow Waggle's plugin runs. Queries see to it that nothing is missed; the stream only brings records sooner."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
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
from ingest.sources.waggle.nodes import Nodes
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
        self._nodes = Nodes(outbox.position, self._since, scope.vsns)
        self._has_answered = False
        self._backoff = Backoff("querying the data API")
        self._seen: OrderedDict[int, None] = OrderedDict()  # only saves sending again what history would drop
        self._reconnected = asyncio.Event()
        self._pulse = Pulse()

    def _remember(self, fingerprint: int) -> None:
        self._seen[fingerprint] = None
        if len(self._seen) > _MAX_SEEN:
            self._seen.popitem(last=False)

    def _take(self, lines: list[bytes], batch: _Batch, newest: dict[str, int]) -> int:
        """Add the records that are news, and give their size. `newest` gets each node's latest time."""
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
            if not self._since <= moment < self._until:
                continue
            newest[event["node"]] = max(moment, newest.get(event["node"], 0))
            if (fingerprint := hash(msgspec.json.encode(event))) not in self._seen and fingerprint not in batch:
                batch[fingerprint] = (moment, event)
                size += len(line)
        return size

    async def _publish(self, batch: _Batch) -> None:
        # In time order, because an event that comes after a later one makes Phaseline refold its stream.
        events = [event for _, event in sorted(batch.values(), key=lambda each: each[0])]
        await self._outbox.deliver(TOPIC, events)
        for fingerprint in batch:
            self._remember(fingerprint)

    async def _read_window(self, start: int, end: int, node: str | None, newest: dict[str, int]) -> int | None:
        """Publish a window's records, and give their size, or None if they are too many to sort. Raises NoAnswer."""
        batch: _Batch = {}
        size = 0
        # A failure of its database ends the API's answer with no error. Following reads the recent past again anyway.
        is_recent = self._follows and start > time.time_ns() - 2 * _SHORT_OVERLAP
        for _ in range(1 if is_recent else 2):
            async with aclosing(self._api.query(start, end, node)) as answer:
                async for lines in answer:
                    size += self._take(lines, batch, newest)
                    if size > MAX_WINDOW_BYTES:
                        if end - start > _SHORTEST_WINDOW:
                            return None
                        await self._publish(batch)
                        batch, size = {}, 0
        await self._publish(batch)
        return size

    async def _windows(
        self, start: int, goal: int, node: str | None = None
    ) -> AsyncIterator[tuple[int, dict[str, int]]]:
        """Publish a range, of one node or of all. Gives each window's end, and its nodes' latest times."""
        longest = goal - start if node else _LONGEST_WINDOW  # A silent node's range is long, and mostly empty.
        window = longest if node else self._window
        while start < goal:
            end, newest = min(start + window, goal), dict[str, int]()
            try:
                size = await self._read_window(start, end, node, newest)
            except NoAnswer as error:
                if isinstance(error, Refused) and not (self._follows and self._has_answered):
                    raise UserError(f"{error}; check the data API's URL and --vsn") from None
                window = min(window, max(_SHORT_OVERLAP, window // 2))  # Its size may be the cause.
                await self._beat(str(error))
                await self._backoff.failed(error)
                continue
            if size is None:
                window = max(_SHORTEST_WINDOW, (end - start) // 2)
                continue
            if size < MAX_WINDOW_BYTES // 4:
                window = min(longest, 2 * window)
            start, self._has_answered = end, True
            self._backoff.succeeded()
            yield end, newest
        if not node:
            self._window = window

    async def _catch_up(self, in_full: bool = True) -> None:
        overlap = self._scope.overlap if in_full else min(self._scope.overlap, _SHORT_OVERLAP)
        start, goal = max(self._since, self._read_to - overlap), min(self._until, time.time_ns())
        async for end, newest in self._windows(start, goal):
            self._read_to = max(self._read_to, end)
            heard = self._nodes.hear(newest, start) if in_full else {}
            self._outbox.position.save({"read": (self._since, self._read_to), **heard})
        for node, silent_from in self._nodes.to_read_again(start, goal) if in_full else ():
            async for _, newest in self._windows(silent_from, goal, node):
                self._outbox.position.save(self._nodes.hear(newest, silent_from))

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
                        self._take(lines, batch, {})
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
            await self._catch_up(in_full)

    async def run(self) -> None:
        self._outbox.position.save({"read": (self._since, self._read_to)})
        await self._catch_up()
        if not self._follows:
            return
        # The stream starts only now: after a live record, the whole backlog would be late.
        async with asyncio.TaskGroup() as tasks:
            stream = tasks.create_task(self._stream())
            await self._query_in_rounds()
            stream.cancel()
        await self._catch_up()


async def collect(url: httpx.URL, scope: Scope, outbox: Outbox) -> None:
    """Publish the scope's records, to its end if it has one. Raises UserError for what no retry can mend."""
    try:
        async with httpx.AsyncClient(base_url=url) as http:
            await _Collector(DataApi(http, scope.vsns), scope, outbox).run()
    except* UserError as errors:
        raise errors.exceptions[0] from None
