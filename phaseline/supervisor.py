"""Run a server's parts together: if one fails all stop, in the reverse of the order in which they started."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

Work = Coroutine[Any, Any, None]


class Supervisor(AsyncExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._stopping = asyncio.Event()
        self._failure: BaseException | None = None

    def spawn(self, work: Work) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        task.add_done_callback(self._note_failure)
        self.push_async_callback(_cancel, task)
        return task

    async def run(self, main: Callable[["Supervisor"], Work], then_wait: bool) -> None:
        """Run `main`, which starts the parts. With `then_wait`, keep them up until Ctrl-C or SIGTERM."""
        loop = asyncio.get_running_loop()
        if then_wait:
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, self._stopping.set)
        async with self:
            task = asyncio.create_task(main(self))
            task.add_done_callback(self._note_failure)
            if not then_wait:
                task.add_done_callback(lambda _: self._stopping.set())
            try:
                await self._stopping.wait()
            finally:
                await _cancel(task)
        if self._failure:
            raise self._failure

    def _note_failure(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._failure = self._failure or error
            self._stopping.set()


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.wait([task])
