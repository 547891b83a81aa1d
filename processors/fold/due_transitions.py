"""Which folded events must have their transitions sent, so that each is sent at least once."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain

from lifecycles.engine.fold import Folded, replay
from processors.fold.tail import Tail


class DueTransitions:
    """An event that history already has may come from a worker that died before it could send anything.

    So a repeat sends its transitions and the later ones that it may have changed, unless this worker has sent those.
    """

    def __init__(self) -> None:
        self._due: dict[str, Sequence[Folded]] = {}
        self._sent_from: dict[str, int] = {}  # by stream, the event time from which nothing is owed

    def add(self, stream: str, earliest: int, tail: Tail, changed: Sequence[Folded]) -> None:
        """For a tail that has just merged events from `earliest` on, which added or rewrote `changed`."""
        self._due[stream] = changed
        if stream not in self._sent_from or earliest < self._sent_from[stream]:
            self._sent_from[stream] = earliest
            first = bisect_left(tail.events, earliest, key=lambda event: event.time)
            if len(tail.events) - first > len(changed):
                before = tail.points[first - 1] if first else tail.base
                self._due[stream] = list(replay(tail.lifecycle, before, tail.events[first:]))

    def forget(self, streams: Iterable[str] | None = None) -> None:
        """History may have more of these streams, or of all, than has been sent."""
        for stream in list(self._sent_from) if streams is None else streams:
            self._sent_from.pop(stream, None)

    def take(self) -> list[Folded]:
        """Call it once the batch is in history."""
        due, self._due = self._due, {}
        return list(chain.from_iterable(due.values()))
