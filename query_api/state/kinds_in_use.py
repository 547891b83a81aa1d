"""Which kinds have any entity."""

import asyncio
import time
from contextlib import suppress

from history.read.kinds import stored_kinds
from query_api.event_loop import from_history
from query_api.state.reader import Reader
from schemas.errors import Unavailable
from schemas.keys import lifecycle_name

_SHORTEST_REST_SECONDS = 1.0
_LONGEST_REST_SECONDS = 30.0
_REST_PER_WORK = 50
_PATIENCE_SECONDS = 1.0


class KindsInUse:
    """However many ask, history is read for a small share of the time, and nobody waits long for it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._stored: set[str] | None = None
        self._reading: asyncio.Task[None] | None = None
        self._due = 0.0

    async def _read(self) -> None:
        started = time.monotonic()
        with suppress(Unavailable):
            self._stored = await from_history(stored_kinds, self._reader.database)
        took = time.monotonic() - started
        self._due = time.monotonic() + min(max(_SHORTEST_REST_SECONDS, _REST_PER_WORK * took), _LONGEST_REST_SECONDS)

    async def names(self) -> set[str]:
        """Until history has answered, they are all kinds of the lifecycles that memory has."""
        if time.monotonic() >= self._due and (not self._reading or self._reading.done()):
            self._reading = asyncio.create_task(self._read())
            await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        if self._stored is not None:
            return self._stored
        view = self._reader.view
        in_memory = set(map(lifecycle_name, view.heads))
        return {name for name, (lifecycle, _) in view.catalog.kinds.items() if lifecycle.name in in_memory}
