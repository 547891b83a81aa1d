"""The notifier's loop: one task looks, and each receiver has a task of its own, so that none waits for another."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from phaseline.client import Client
from phaseline.notify.asking import take_look
from phaseline.notify.ledger import News, advanced, delivered, owed
from phaseline.notify.message import compose
from phaseline.notify.receiver import Receiver
from phaseline.notify.store import Store
from phaseline.notify.troubles import Look
from phaseline.process.supervisor import Supervisor
from schemas.errors import Unavailable
from schemas.times import SECOND

_log = logging.getLogger(__name__)
_LOOK_SECONDS = (1, 10)  # the least and the most between two looks
_RETRY_SECONDS = (1, 300)
_LAST_SEND_SECONDS = 10  # at a stop


@dataclass
class _Courier:
    """Keeps one receiver's ledger, and sends what that owes."""

    receiver: Receiver
    store: Store
    place: int
    public_url: str
    _looks: asyncio.Queue[Look] = field(default_factory=asyncio.Queue)
    _thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))

    def offer(self, look: Look) -> None:
        """It replaces a look that is still waiting."""
        with suppress(asyncio.QueueEmpty):
            self._looks.get_nowait()
        self._looks.put_nowait(look)

    def _send(self, news: News) -> None:
        self.receiver.send(compose(news, self.receiver.markup, self.public_url, self.receiver.fits))

    async def _deliver(self, news: News) -> None:
        """Send, and only then record. A crash between the two repeats this message, and loses nothing."""
        sending = asyncio.wrap_future(self._thread.submit(self._send, news))
        try:
            await asyncio.shield(sending)
        finally:
            await asyncio.wait([sending], timeout=_LAST_SEND_SECONDS)
            if sending.done() and not sending.exception():
                self.store.record(self.place, delivered(self.store.ledgers[self.place], news))

    async def run(self) -> None:
        routes, catalog = self.receiver.routes, None
        (pause, longest_pause), retry_at = _RETRY_SECONDS, 0.0
        while True:
            look = await self._looks.get()
            if look.catalog and look.catalog is not catalog:
                catalog, routes = look.catalog, [route.under(look.catalog) for route in routes]
            ledger = advanced(self.store.ledgers[self.place], look, routes)
            self.store.record(self.place, ledger)
            if time.monotonic() < retry_at or not (news := owed(ledger, look.time, routes)):
                continue
            try:
                await self._deliver(news)
                pause = _RETRY_SECONDS[0]
            except Unavailable as error:
                _log.warning("%s; trying again in %d s", error, pause)
                retry_at, pause = time.monotonic() + pause, min(2 * pause, longest_pause)


async def keep_notifying(
    supervisor: Supervisor, client: Client, receivers: Sequence[Receiver], store: Store, public_url: str
) -> None:
    couriers = [_Courier(receiver, store, place, public_url) for place, receiver in enumerate(receivers)]
    for courier in couriers:
        supervisor.spawn(courier.run())
    shortest = min(route.after for receiver in receivers for route in receiver.routes)
    pause = min(max(shortest / SECOND / 6, _LOOK_SECONDS[0]), _LOOK_SECONDS[1])
    last: Look | None = None
    while True:
        looked = min(filter(None, (ledger.looked for ledger in store.ledgers)), default=None)
        # In a shorter gap, nothing can have stood for `after` unseen.
        has_gap = looked and time.time_ns() - looked > max(shortest, 3 * pause * SECOND)
        look = await take_look(client, looked if has_gap or not last else None)
        if look.blind_because and not (last and last.blind_because):
            _log.warning("cannot see: %s", look.blind_because)
        for courier in couriers:
            courier.offer(look)
        last = look
        await asyncio.sleep(pause)
