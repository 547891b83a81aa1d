"""Which folded events must have their transitions sent, so that each is sent at least once."""

from collections.abc import Iterable

from lifecycles.engine.fold import Folded


class DueTransitions:
    """An event that history already has may come from a worker that died before it could send anything.

    So a repeat sends its transitions and the later ones that it may have changed, unless this worker has sent those.
    """

    def __init__(self) -> None:
        self.folded: list[Folded] = []
        self._sent_from: dict[str, int] = {}  # by stream, the event time from which nothing is owed

    def owes(self, stream: str, earliest: int) -> bool:
        """Whether the events from this time on may never have been sent. The caller must then fold them again."""
        if stream in self._sent_from and earliest >= self._sent_from[stream]:
            return False
        self._sent_from[stream] = earliest
        return True

    def forget(self, streams: Iterable[str] | None = None) -> None:
        """History may have more of these streams, or of all, than has been sent."""
        for stream in list(self._sent_from) if streams is None else streams:
            self._sent_from.pop(stream, None)

    def take(self) -> list[Folded]:
        """Call it once the events are in history."""
        folded, self.folded = self.folded, []
        return folded
