"""A Server-Sent Events response that gives up on a reader who has stopped reading."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from fastapi import Response
from starlette.types import Receive, Scope, Send

from query_api.http.stopping import disconnection

PATIENCE_SECONDS = 10.0
_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}  # or nginx would hold events back


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(self, chunks: AsyncGenerator[bytes, None], stopping: asyncio.Event, status_code: int = 200) -> None:
        self._chunks, self._stopping = chunks, stopping
        self.status_code, self.background = status_code, None
        self.init_headers(_HEADERS)

    async def _pump(self, send: Send) -> None:
        with suppress(TimeoutError):
            async with aclosing(self._chunks) as chunks:
                async for chunk in chunks:
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        async with asyncio.TaskGroup() as group:
            ends = [group.create_task(end) for end in (self._pump(send), disconnection(receive), self._stopping.wait())]
            for task in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[1]:
                task.cancel()
        # ASGI cannot hang up, and uvicorn keeps a connection until all is sent, through a shutdown too.
        transport = getattr(getattr(receive, "__self__", None), "transport", None)
        if transport and transport.get_write_buffer_size():
            transport.abort()
            await disconnection(receive)
        else:
            await send({"type": "http.response.body"})
