"""Which streams are being folded again, so that answers about them can say that they are stale."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace

from history.database import Database
from history.read.streams import count_outdated
from lifecycles.catalog import Catalog
from lifecycles.engine.head import Head
from query_api.state.freshness import Freshness
from schemas.errors import Unavailable
from schemas.keys import lifecycle_name

_POLL_SECONDS = 1.0
_PATIENCE_SECONDS = 60.0


class Refolds:
    def __init__(self, catalog: Catalog) -> None:
        self._rules = {name: lifecycle.rules for name, lifecycle in catalog.lifecycles.items()}
        # For a stream with events that were never folded, the time up to which the view was whole. For others, None.
        self.pending: dict[str, int | None] = {}
        self.outdated: dict[str, tuple[int, int]] = {}  # by lifecycle: the streams that other rules made, and all
        self._with_outdated_states = set[str]()  # In the others, only the history of verdicts is outdated.
        self._may_be_outdated = False
        self._progress: asyncio.Event | None = None

    def note(self, stream: str, head: Head, freshness: Callable[[], Freshness]) -> None:
        """Take a stream's newest head."""
        if head.rules != self._rules.get(lifecycle_name(stream)):
            self._may_be_outdated = True
        if head.pending or stream in self.pending:
            as_of = self.pending.pop(stream, None)
            if head.pending:
                self.pending[stream] = (as_of or freshness().as_of or 1) if head.pending.has_new_events else None
            if self._progress:
                self._progress.set()

    async def count(self, database: Database) -> None:
        """Ask history how many streams are outdated, since most may be evicted."""
        self._may_be_outdated = False
        counts = await asyncio.to_thread(count_outdated, database)
        self.outdated = {name: (outdated, streams) for name, (outdated, streams, _) in counts.items()}
        self._with_outdated_states = {name for name, (_, _, in_state) in counts.items() if in_state}

    async def keep_counting(self, database: Database) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self.outdated or self._may_be_outdated:
                try:
                    await self.count(database)
                except Unavailable:
                    self._may_be_outdated = True

    def _covered(self, prefix: str) -> list[str]:
        if not prefix or prefix.endswith("."):
            return [stream for stream in self.pending if stream.startswith(prefix)]
        return [prefix] if prefix in self.pending else []

    def why_stale(self, prefix: str = "", of_verdicts: bool = False) -> str | None:
        """For an answer about one stream, or about those whose keys have a prefix that ends in a dot.

        New policies outdate only an answer that is `of_verdicts`, which means of their history.
        """
        for name, (outdated, streams) in self.outdated.items():
            what = "rules" if name in self._with_outdated_states else "policies" if of_verdicts else None
            if what and (not prefix or lifecycle_name(prefix) == name):
                return (
                    f"the {name} {what} have changed, and {outdated} of {streams} streams have yet to be folded again"
                )
        return next((f"{stream} is being folded again" for stream in self._covered(prefix)), None)

    def applied_to(self, freshness: Freshness, prefix: str = "", of_verdicts: bool = False) -> Freshness:
        if not (self.pending or self.outdated) or not (why := self.why_stale(prefix, of_verdicts)):
            return freshness
        as_of = min([freshness.as_of, *filter(None, map(self.pending.get, self._covered(prefix)))])
        return replace(freshness, as_of=as_of, stale_because=freshness.stale_because or why)

    async def until_folded(self, streams: Collection[str]) -> None:
        """Wait for the events of these streams that were stored unfolded. Raises Unavailable if no refold moves."""
        while any(map(self.pending.get, streams)):
            if not self._progress or self._progress.is_set():
                self._progress = asyncio.Event()
            try:
                await asyncio.wait_for(self._progress.wait(), _PATIENCE_SECONDS)
            except TimeoutError:
                raise Unavailable(
                    f"the events are stored, but no refold has moved in {_PATIENCE_SECONDS:.0f} s; check the workers"
                ) from None
