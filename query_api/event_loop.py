"""Share the event loop with probes."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.002


async def without_blocking(values: Iterable[T]) -> AsyncIterator[T]:
    """Lets other requests run while the caller works through many values. The live view may change meanwhile."""
    until = time.perf_counter() + _TURN_SECONDS
    for value in values:
        yield value
        if time.perf_counter() > until:
            await asyncio.sleep(0)
            until = time.perf_counter() + _TURN_SECONDS
