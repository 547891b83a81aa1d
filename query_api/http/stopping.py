"""What becomes of the requests that are still open when a server stops."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from query_api.http.responses import problem
from schemas.errors import Unavailable

T = TypeVar("T")

_STOPPING = "the server is stopping; try again once it is back"


async def disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def while_wanted(work: Coroutine[Any, Any, T], request: Request, stopping: asyncio.Event) -> T:
    """Do long work for a request. If its client leaves or the server stops, cancel that and raise Unavailable."""
    working = asyncio.create_task(work)
    tasks = [working, asyncio.create_task(disconnection(request.receive)), asyncio.create_task(stopping.wait())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    if not working.done():
        raise Unavailable(_STOPPING)
    return working.result()


@dataclass
class AnswerWhenCancelled:
    """uvicorn cancels the requests that outlast its patience, and would log each as a fault, with a traceback."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def noting(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            await self.app(scope, receive, noting)
        except asyncio.CancelledError:
            if not has_begun:
                await problem(503, _STOPPING, {"retry-after": "1"})(scope, receive, send)
