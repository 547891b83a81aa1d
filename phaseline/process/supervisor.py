"""Run a server's parts together: if one fails all stop, in the reverse of the order in which they started."""

import asyncio
import signal
import warnings
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

T = TypeVar("T")

_STRAY_ROUNDS = 20
_CANCEL_AGAIN_SECONDS = 30


class Supervisor(AsyncExitStack):
    def __init__(self, parent: "Supervisor | None" = None) -> None:
        """One with a `parent` holds parts that may be stopped earlier. If one of them fails, the parent stops."""
        super().__init__()
        self._parent = parent
        self._stopping = asyncio.Event()
        self._failure: BaseException | None = None

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        task.add_done_callback(self._note_failure)
        self.push_async_callback(_cancel, task)
        return task

    async def run(self, main: Callable[["Supervisor"], Coroutine[Any, Any, T]], catch_signals: bool) -> T | None:
        """Run `main`, which starts the parts, and then stop them. Gives None if Ctrl-C or SIGTERM came first."""
        for number in (signal.SIGINT, signal.SIGTERM) if catch_signals else ():
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        async with self:
            task = asyncio.create_task(main(self))
            task.add_done_callback(self._note_failure)
            task.add_done_callback(lambda _: self._stopping.set())
            try:
                await self._stopping.wait()
            finally:
                await _cancel(task)
        if self._failure:
            raise self._failure
        return None if task.cancelled() else task.result()

    def _note_failure(self, task: "asyncio.Task[Any]") -> None:
        if self._parent:
            self._parent._note_failure(task)
        elif not task.cancelled() and (error := task.exception()):
            self._failure = self._failure or error
            self._stopping.set()


async def cancel_strays() -> None:
    """Cancel what parts have left running that could not stop in time. Some of Faust's tasks ignore being told once."""
    for _ in range(_STRAY_ROUNDS):
        if strays := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in strays:
                task.cancel()
            with warnings.catch_warnings(action="ignore"):  # that their coroutines were never awaited
                await asyncio.wait(strays, timeout=0.1)


async def _cancel(task: "asyncio.Task[Any]") -> None:
    while not task.done():  # Before Python 3.12, `wait_for` can swallow a cancellation.
        task.cancel()
        await asyncio.wait([task], timeout=_CANCEL_AGAIN_SECONDS)
