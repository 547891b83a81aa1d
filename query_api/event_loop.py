"""Share the event loop with probes, and the process's threads with commits."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.002
_READERS = ThreadPoolExecutor(4, "read")


async def without_blocking(values: Iterable[T]) -> AsyncIterator[T]:
    """Lets other requests run while the caller works through many values. The live view may change meanwhile."""
    until = time.perf_counter() + _TURN_SECONDS
    for value in values:
        yield value
        if time.perf_counter() > until:
            await asyncio.sleep(0)
            until = time.perf_counter() + _TURN_SECONDS


async def from_history(read: Callable[..., T], *arguments: Any) -> T:
    """Run a read on threads that only reads use, so that however many wait, no commit and no intake waits for them."""
    return await asyncio.get_running_loop().run_in_executor(_READERS, partial(read, *arguments))
