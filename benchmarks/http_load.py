"""HTTP load over bare sockets. A full client would cost more than the server that it measures."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager, closing
from itertools import count, cycle, takewhile
from typing import Any

from benchmarks.figures import Failed

CONNECTIONS = 16
_LENGTH = re.compile(rb"content-length: (\d+)")


def probe_path(pipeline: dict[str, Any]) -> str:
    return "/api/v1/pipelines/{engine}/{group}/{pipeline}/readyz".format(**pipeline)


class Load:
    """Asks for the paths in turn, over connections that stay open."""

    def __init__(self, port: int, paths: Iterable[str], statuses: Collection[int]) -> None:
        self._port, self._statuses = port, statuses
        self._requests = cycle([f"GET {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\n\r\n".encode() for path in paths])

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)

        async def ask() -> None:
            writer.write(next(self._requests))
            head = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(head)
            if not length or int(head[9:12]) not in self._statuses:
                raise Failed(f"an unexpected answer: {head!r}")
            await reader.readexactly(int(length[1]))

        with closing(writer):
            yield ask

    async def flat_out(self, seconds: float) -> int:
        """Returns the number of answers."""
        deadline = time.monotonic() + seconds

        async def client() -> int:
            answers = 0
            async with self._connection() as ask:
                while time.monotonic() < deadline:
                    await ask()
                    answers += 1
            return answers

        return sum(await asyncio.gather(*(client() for _ in range(CONNECTIONS))))

    async def paced(self, rate: float, seconds: float) -> list[float]:
        """Milliseconds from when each request was due, so a stall also counts against those that it holds up."""
        started, waits = time.monotonic() + 0.05, list[float]()

        async def client(first: int) -> None:
            async with self._connection() as ask:
                for turn in takewhile(lambda turn: turn < rate * seconds, count(first, CONNECTIONS)):
                    due = started + turn / rate
                    await asyncio.sleep(due - time.monotonic())
                    await ask()
                    waits.append(1000 * (time.monotonic() - due))

        await asyncio.gather(*map(client, range(CONNECTIONS)))
        return waits
