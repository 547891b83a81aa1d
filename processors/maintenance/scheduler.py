"""What a stream's owner does between commits: rebuilds when they are asked for, and retention."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from history.database import Database
from history.maintenance.deletes import delete_expired, reclaim_disk
from history.maintenance.rebuild_requests import latest_rebuild, report_rebuilt
from history.read import chunks
from processors.commit import Committer, Share, ShareEnded
from processors.fold.rebuilding import Rebuilding
from processors.maintenance.rebuild import RequestedRebuild
from processors.maintenance.retention import Expiring
from schemas.errors import Unavailable
from schemas.times import SECOND

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0
_SWEEPS_PER_RETENTION = 10
_MAX_SWEEP_INTERVAL = 3600.0
# Each deletion reads the keys of every part that it touches, so it takes many chunks at once.
_EVENTS_PER_DELETION = 1_000_000
_STREAMS_PER_DELETION = 10_000

T = TypeVar("T")


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    has_failed = False
    while True:
        try:
            return await attempt()
        except Unavailable as error:
            if not has_failed:
                _log.warning("a rebuild or retention waits for history: %s", error)
            has_failed = True
            await asyncio.sleep(_POLL_SECONDS)


class Scheduler:
    def __init__(self, database: Database, committer: Committer[Any], retention: float | None) -> None:
        self._database, self._committer, self._retention = database, committer, retention
        self._fold = committer.fold
        self._share: Share | None = None
        self._rebuilt = 0
        self._sweep_at = self._reclaim_at = 0.0

    async def run(self) -> None:
        while True:
            with suppress(Unavailable, ShareEnded):
                await self.catch_up()
            await asyncio.sleep(_POLL_SECONDS)

    async def catch_up(self) -> None:
        """Do what is due."""
        share = self._committer.share
        if not share or not share.owned:
            return
        if share is not self._share:
            # A former owner that reports later may have missed what this one has folded since, so that does not count.
            asked = self._fold.rebuild_at_takeover
            self._share, self._rebuilt = share, asked.number if asked.covers(share.owned, share.partitions) else 0
        number = (await asyncio.to_thread(latest_rebuild, self._database)).number
        if number > self._rebuilt:
            await self._rebuild(share, number)
            self._rebuilt = number
        if self._retention and time.monotonic() >= self._sweep_at:
            await self._sweep(share, self._retention)

    async def _in_history(self, work: Callable[..., T], *arguments: object) -> T:
        return await _patiently(partial(asyncio.to_thread, work, self._database, *arguments))

    async def _between_commits(self, share: Share, work: Callable[..., Any], *arguments: object) -> None:
        await _patiently(partial(self._committer.between_commits, share, partial(work, *arguments)))

    async def _groups(self, share: Share, until: int | None) -> AsyncIterator[list[str]]:
        after = ""
        while sizes := await self._in_history(chunks.stream_sizes, after, until):
            for group in chunks.grouped(
                ((each, size) for each, size in sizes if share.owns(each)), chunks.CHUNK_EVENTS
            ):
                yield group
            after = sizes[-1][0]

    async def _rebuild(self, share: Share, number: int) -> None:
        rebuild = RequestedRebuild(self._fold.memory, number)

        async def remake(streams: list[str]) -> None:
            job = Rebuilding(self._database, streams, number)
            while job.waiting:
                await self._between_commits(share, rebuild.step, job, time.monotonic())

        await self._between_commits(share, rebuild.begin)
        async for group in self._groups(share, None):
            await remake(group)
        for group in chunks.grouped(((stream, 1) for stream in sorted(rebuild.not_rebuilt)), chunks.CHUNK_EVENTS):
            await remake(group)
        await self._in_history(report_rebuilt, number, share.owned, share.partitions)

    async def _sweep(self, share: Share, retention: float) -> None:
        until = time.time_ns() - int(retention * SECOND)
        due, expired = dict[str, int](), 0
        async for group in self._groups(share, until):
            job = Expiring(self._database, group, until)
            while job.waiting:
                await self._between_commits(share, job.step, self._fold.memory)
                due |= job.base_times
                expired += job.expired
                if expired >= _EVENTS_PER_DELETION or len(due) >= _STREAMS_PER_DELETION:
                    await self._in_history(delete_expired, due)
                    due, expired = {}, 0
        if due:
            await self._in_history(delete_expired, due)
        interval = retention / _SWEEPS_PER_RETENTION
        if 0 in share.owned and time.monotonic() >= self._reclaim_at:  # One worker is enough for the whole table.
            await self._in_history(reclaim_disk)
            self._reclaim_at = time.monotonic() + interval
        self._sweep_at = time.monotonic() + min(interval, _MAX_SWEEP_INTERVAL)
