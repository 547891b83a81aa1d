"""Carry out the requests for erasures. Every step can run twice, so a request is simply begun again after a failure."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

from history.database import Database
from history.erasure.letters import purge_letters
from history.erasure.marks import mark_of
from history.erasure.records import Request, close_request, open_requests, stored_erasures
from history.erasure.removal import check_deleting, discard_replaced_parts, purge_rows
from processors.commit import Committer, ShareEnded
from processors.fold.batch import BatchFold
from schemas.errors import Unavailable

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0


def _finish(database: Database, request: Request) -> None:
    purge_letters(database)
    purge_rows(database, request.stream, stored_erasures(database)[mark_of(request.stream)])
    close_request(database, request.number)


def erase_now(database: Database) -> list[str]:
    """Carry out every request, in a history that no worker is using. Gives the streams."""
    requests, batch_fold = open_requests(database), BatchFold(database, {}, 0)
    for request in requests:
        batch_fold.erase(request, 0)
        _finish(database, request)
    purge_letters(database)
    discard_replaced_parts(database)
    return sorted({request.stream for request in requests})


class Eraser:
    """It has a task of its own, so that no secret waits for a long rebuild."""

    def __init__(self, database: Database, committer: Committer[Any]) -> None:
        self._database, self._committer = database, committer
        self._reported: set[int] = set()

    async def run(self) -> None:
        while True:
            with suppress(Unavailable, ShareEnded):
                await self.catch_up()
            await asyncio.sleep(_POLL_SECONDS)

    async def catch_up(self) -> None:
        """Carry out the requests for this worker's streams. Raises Unavailable or ShareEnded."""
        database, committer, share = self._database, self._committer, self._committer.share
        for request in await asyncio.to_thread(open_requests, database) if share else ():
            if not (share and share.owns(request.stream)):
                continue
            try:
                await asyncio.to_thread(check_deleting, database)  # Commits wait from the next step until it works.
                await committer.between_commits(share, partial(committer.fold.erase, request, time.monotonic()))
                await asyncio.to_thread(_finish, database, request)
            except Unavailable as error:
                if request.number not in self._reported:
                    self._reported.add(request.number)
                    _log.warning("an erasure waits for history: %s", error)
                raise
