"""What a stream's owner does between commits: refolds for new rules, rebuilds on request, and retention."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from history.database import Database
from history.maintenance.deletes import delete_expired, delete_retractions, reclaim_disk
from history.maintenance.rebuild_requests import latest_rebuild, report_rebuilt
from history.read import chunks
from history.read.streams import outdated_streams
from lifecycles.catalog import Catalog
from lifecycles.engine.head import UNSEEN
from processors.commit import Committer, ShareEnded
from processors.fold.share import Share
from processors.maintenance.retention import Expiring
from schemas.errors import Unavailable
from schemas.times import SECOND

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0
_SWEEPS_PER_RETENTION = 10
_MAX_SWEEP_INTERVAL = _TIDY_INTERVAL = 3600.0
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
                _log.warning("a refold or retention waits for history: %s", error)
            has_failed = True
            await asyncio.sleep(_POLL_SECONDS)


class Scheduler:
    def __init__(self, database: Database, committer: Committer[Any], retention: float | None) -> None:
        self._database, self._committer, self._retention = database, committer, retention
        self._fold = committer.fold
        self._share: Share | None = None
        self._rebuilt = 0
        self._up_to_date_with: Catalog | None = None  # No stream of the share has other rules than this one's.
        self._sweep_at = self._reclaim_at = self._tidy_at = 0.0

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
            self._up_to_date_with = None
        number = (await asyncio.to_thread(latest_rebuild, self._database)).number
        if number > self._rebuilt:
            await self._rebuild(share, number)
            self._rebuilt = number
        if (catalog := self._database.catalog) is not self._up_to_date_with:
            async for group in self._groups(share, outdated_streams):
                await self._fold_afresh(share, group, 0)
            self._up_to_date_with = catalog
        if self._retention and time.monotonic() >= self._sweep_at:
            await self._sweep(share, self._retention)
        if 0 in share.owned and time.monotonic() >= self._tidy_at:  # One worker does the whole table.
            self._tidy_at = time.monotonic() + _TIDY_INTERVAL
            await asyncio.to_thread(delete_retractions, self._database)

    async def _in_history(self, work: Callable[..., T], *arguments: object) -> T:
        return await _patiently(partial(asyncio.to_thread, work, self._database, *arguments))

    async def _between_commits(self, share: Share, work: Callable[..., Any], *arguments: object) -> None:
        await _patiently(partial(self._committer.between_commits, share, partial(work, *arguments)))

    async def _groups(
        self, share: Share, sizes_after: Callable[[Database, str], list[tuple[str, int]]]
    ) -> AsyncIterator[list[str]]:
        after = ""
        while sizes := await self._in_history(sizes_after, after):
            is_removed = self._database.catalog.is_removed
            own = ((each, size) for each, size in sizes if share.owns(each) and not is_removed(each))
            for group in chunks.grouped(own, chunks.CHUNK_EVENTS):
                yield group
            after = sizes[-1][0]

    async def _fold_afresh(self, share: Share, streams: list[str], rebuilds: int) -> None:
        waiting = list(streams)
        while waiting:
            await self._between_commits(share, self._fold.restart, waiting, rebuilds, time.monotonic())
        while any(stream in self._fold.memory.pending for stream in streams):
            if share is not self._committer.share or not share.is_current():
                raise ShareEnded
            if not await _patiently(self._committer.refold):
                await asyncio.sleep(_POLL_SECONDS / 10)

    async def _rebuild(self, share: Share, number: int) -> None:
        in_memory = set[str]()  # which history may lack

        def begin() -> None:
            self._fold.memory.unseen = replace(UNSEEN, rebuilds=number)
            in_memory.update(self._fold.memory.known)

        await self._between_commits(share, begin)
        async for group in self._groups(share, chunks.stream_sizes):
            await self._fold_afresh(share, group, number)
            in_memory.difference_update(group)
        for group in chunks.grouped(((stream, 1) for stream in sorted(in_memory)), chunks.CHUNK_EVENTS):
            await self._fold_afresh(share, group, number)
        await self._in_history(report_rebuilt, number, share.owned, share.partitions)

    async def _sweep(self, share: Share, retention: float) -> None:
        until = time.time_ns() - int(retention * SECOND)
        due, expired = dict[str, int](), 0
        async for group in self._groups(share, partial(chunks.stream_sizes, until=until)):
            job = Expiring(self._database, group, until)
            while job.waiting:
                await self._between_commits(share, job.step, self._fold, time.monotonic())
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
