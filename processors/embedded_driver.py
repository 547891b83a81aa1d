"""The driver without a broker: intake hands events straight to the fold."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence

from history.database import Database
from history.errors import Refused, RowRefused
from lifecycles.engine.head import Head
from processors.commit import Committer, Delivery
from processors.fold.batch import BatchFold
from processors.fold.share import EVERYTHING
from schemas.arrival import arrived
from schemas.errors import Unavailable
from schemas.events import Event
from schemas.times import SECOND

_log = logging.getLogger(__name__)
_Receipt = asyncio.Future[None]


class EmbeddedDriver:
    def __init__(self, database: Database, evict_after: float, show: Callable[[Mapping[str, Head]], None]) -> None:
        self._show = show
        self._has_started = False
        self.refusal: Refused | None = None  # why history takes no events, if that will not pass by itself
        self.committer: Committer[_Receipt] = Committer(BatchFold(database, {}, evict_after), self)

    async def start(self) -> None:
        await self.committer.take_over(EVERYTHING)
        self._has_started = True

    async def send(self, events: list[Event], wait: bool) -> None:
        """Returns once the events are durable and their heads are published. Raises Unavailable."""
        now = time.time_ns()
        events = [arrived(event, now) for event in events]
        await self.committer.wait_for_room()
        receipt: _Receipt = asyncio.get_running_loop().create_future()
        self.committer.submit(
            Delivery(receipt, events, arrival=now / SECOND, size=sum(len(event.to_json()) for event in events))
        )
        await receipt

    async def publish(self, heads: Mapping[str, Head]) -> None:
        self._show(heads)

    async def announce(self) -> None:
        """There is no topic."""

    async def checkpoint(self, receipts: Sequence[_Receipt]) -> None:
        """The reader is in this process, and has seen what was published."""

    def acknowledge(self, receipts: Sequence[_Receipt]) -> None:
        if self.refusal:
            self.refusal = None
            _log.warning("history is back")
        for receipt in receipts:
            if not receipt.done():
                receipt.set_result(None)

    def abandon(self, receipts: Sequence[_Receipt]) -> None:
        """Its one share never ends."""

    async def history_failed(self, receipts: Sequence[_Receipt], error: Unavailable) -> bool:
        if not self._has_started:
            raise error
        if not isinstance(error, Refused) or isinstance(error, RowRefused):
            _log.error("%s", error)
        else:
            if not self.refusal or self.refusal.fault is not error.fault:
                _log.error("%s", error)
            self.refusal = error
        for receipt in receipts:
            if not receipt.done():
                receipt.set_exception(error)
        return False
