"""The app behind the HTTP port. Its routes come from a catalog, so new declarations need a new app."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from phaseline.process.supervisor import Supervisor

_GRACE_SECONDS = 30  # for the requests that the former app is still answering
_POLL_SECONDS = 0.1

# Takes what is to hold the app's parts, and an event that is set when its long answers must end.
Build = Callable[[Supervisor, asyncio.Event], Awaitable[FastAPI]]


@dataclass(eq=False)
class _Edition:
    parts: Supervisor
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    open_requests: int = 0


class RenewableApp:
    """Create it in the task that starts the server's parts, and call `renew` before the first request."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._editions: list[_Edition] = []
        self._serving: tuple[FastAPI, _Edition]
        self._additions: list[Callable[[FastAPI], None]] = []
        supervisor.push_async_callback(self._close)
        # The supervisor ends that task before it stops any part. HTTP then waits for open requests.
        starter = asyncio.current_task()
        assert starter
        starter.add_done_callback(self._stop_long_answers)

    @property
    def present(self) -> FastAPI:
        return self._serving[0]

    def add(self, addition: Callable[[FastAPI], None]) -> None:
        """Apply it to the present app, and to each later one."""
        self._additions.append(addition)
        addition(self.present)

    async def renew(self, build: Build) -> None:
        """The former app answers until the new one has caught up, so no request is refused."""
        self._editions.append(edition := _Edition(Supervisor(self._supervisor)))
        try:
            app = await build(edition.parts, edition.stopping)
        except Exception:
            await self._end(edition)
            raise
        for addition in self._additions:
            addition(app)
        self._serving = app, edition
        for former in self._editions[:-1]:
            await self._end(former)

    async def _end(self, edition: _Edition) -> None:
        edition.stopping.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                while edition.open_requests:  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
        await edition.parts.aclose()
        self._editions.remove(edition)

    def _stop_long_answers(self, _: object) -> None:
        for edition in self._editions:
            edition.stopping.set()

    async def _close(self) -> None:
        for edition in self._editions:
            await edition.parts.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, edition = self._serving
        edition.open_requests += 1
        try:
            await app(scope, receive, send)
        finally:
            edition.open_requests -= 1
