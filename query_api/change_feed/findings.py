"""Findings in the change feed. Time alone raises and clears them, so they are worked out anew, once for all feeds."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec

from lifecycles.findings.model import Enabled
from query_api.change_feed.feeds import Difference
from query_api.event_loop import without_blocking
from query_api.state.findings import Found, findings
from query_api.state.freshness import Freshness
from query_api.state.reader import Reader

FINDING = "finding"  # as the feed's `kind`
_REST_SECONDS = 0.5


class _Round(NamedTuple):
    began: float
    next_due: float
    found: list[Found]
    freshness: Freshness


class Rounds:
    """The findings that were last worked out."""

    def __init__(self, reader: Reader, enabled: Enabled) -> None:
        self.catalog, self._reader, self._enabled = reader.view.catalog, reader, enabled
        self._last: _Round | None = None
        self._working = asyncio.Lock()

    async def latest(self, not_before: float) -> _Round:
        async with self._working:
            began = time.monotonic()
            if not self._last or self._last.began < not_before or self._last.next_due <= began:
                found, freshness = await findings(self._reader, self._enabled, None)
                ended = time.monotonic()
                self._last = _Round(began, ended + max(_REST_SECONDS, 3 * (ended - began)), found, freshness)
            return self._last


class FindingFeed:
    """What one reader has been told of the findings that have these names."""

    def __init__(self, rounds: Rounds, wanted: Mapping[str, Collection[str]]) -> None:
        self._rounds, self._wanted = rounds, wanted
        self._opened, self._compared = time.monotonic(), 0.0
        self._told: dict[str, int] = {}  # by key, a hash of the finding

    async def add_to(self, difference: Difference) -> None:
        latest = await self._rounds.latest(self._opened)
        why = difference.freshness.stale_because or latest.freshness.stale_because
        older = min(difference.freshness, latest.freshness, key=lambda each: each.as_of)
        difference.freshness = replace(older, stale_because=why)
        if latest.began == self._compared:
            return
        before, self._told, self._compared = self._told, {}, latest.began
        async for found in without_blocking(latest.found):
            if found.fits(self._wanted):
                body = found.show()
                # `judged_at` moves with the clock, which is no news.
                digest = hash(msgspec.json.encode({**body, "evidence": {**body["evidence"], "judged_at": None}}))
                self._told[found.key] = digest
                if before.pop(found.key, None) != digest:
                    difference.items.append(msgspec.json.encode(body))
        difference.removed += before
