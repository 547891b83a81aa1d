"""Small answers from history for callers that cannot wait for it, as probes cannot."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from query_api.event_loop import from_history
from schemas.errors import Unavailable

PATIENCE_SECONDS = 0.4
_MOST_KEPT = 50_000  # answers to one question

Stamps = Mapping[str, Hashable]  # by stream, what its answer depends on
Ask = Callable[[Collection[str]], Mapping[str, int]]


@dataclass
class _Question:
    known: dict[str, tuple[Hashable, int | None]] = field(default_factory=dict)
    waiting: dict[str, Hashable] = field(default_factory=dict)
    ask: Ask | None = None  # the latest caller's
    asking: asyncio.Task[None] | None = None
    asked_at: float = 0.0

    def lacks(self, stream: str, stamp: Hashable) -> bool:
        return stream not in self.known or self.known[stream][0] != stamp

    async def ask_for_all(self) -> None:
        with suppress(Unavailable):
            while self.ask and (batch := {key: each for key, each in self.waiting.items() if self.lacks(key, each)}):
                self.waiting, self.asked_at = {}, time.monotonic()
                answers = await from_history(self.ask, batch)
                if len(self.known) > _MOST_KEPT:
                    self.known.clear()
                self.known |= {stream: (stamp, answers.get(stream)) for stream, stamp in batch.items()}
        self.waiting = {}


class Recalled:
    """Each question has one query under way at most, for all the streams that callers are waiting for."""

    def __init__(self) -> None:
        self._questions = defaultdict[Hashable, _Question](_Question)

    async def get(self, name: Hashable, stamps: Stamps, ask: Ask) -> dict[str, int]:
        """Leaves out the streams for which history does not answer in time. Once it has, they are known."""
        question = self._questions[name]
        if missing := {stream: stamp for stream, stamp in stamps.items() if question.lacks(stream, stamp)}:
            question.waiting |= missing
            question.ask = ask
            if not question.asking or question.asking.done():
                question.asking, question.asked_at = asyncio.create_task(question.ask_for_all()), time.monotonic()
            await asyncio.wait([question.asking], timeout=question.asked_at + PATIENCE_SECONDS - time.monotonic())
        known = {stream: question.known[stream][1] for stream in stamps if not question.lacks(stream, stamps[stream])}
        return {stream: answer for stream, answer in known.items() if answer is not None}
