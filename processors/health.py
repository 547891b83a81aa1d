"""Whether a worker is making progress, for its own probes."""

import logging
import time
from collections.abc import Callable

_log = logging.getLogger(__name__)


class Health:
    """Waiting for ClickHouse or Kafka makes a worker unready. Only a stall, which a restart can mend, makes it dead."""

    def __init__(self, stall_after: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._stall_after, self._clock = stall_after, clock
        self._troubles: dict[str, str] = {}
        self._progress_at = clock()

    def progressed(self) -> None:
        """It committed something, or found that there was nothing to do."""
        self._progress_at = self._clock()

    def waits_for(self, what: str, cause: object) -> None:
        if what not in self._troubles:
            _log.warning("waiting for %s: %s", what, cause)
        self._troubles[what] = str(cause)
        self.progressed()

    def no_longer_waits_for(self, what: str) -> None:
        if self._troubles.pop(what, None) is not None:
            _log.warning("%s is back", what)

    def not_live(self) -> str | None:
        stalled = self._clock() - self._progress_at
        return f"no progress for {stalled:.0f} s, although there is work to do" if stalled > self._stall_after else None

    def not_ready(self) -> str | None:
        return (
            self.not_live() or "; ".join(f"waiting for {what}: {why}" for what, why in self._troubles.items()) or None
        )
