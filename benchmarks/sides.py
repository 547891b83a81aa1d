"""Take one measurement of the present code and of the release, and keep the release's."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from benchmarks.bench import RELEASE, Bench
from benchmarks.figures import Figure, Line, progress, ratio

T = TypeVar("T")
_STARTED = time.time()


async def taken(
    bench: Bench, worker: str, name: str, shape: type[T], take: Callable[[], Awaitable[T]]
) -> tuple[T, list[str]]:
    """The result, and a note if it is an old one. `name` must hold every option that the result depends on."""
    if worker != RELEASE:
        progress(f"{worker}: {name}")
        return await take(), []
    file = bench.path("runs", f"{name}-{bench.label(worker)}.json")
    if file.exists() and (bench.options.reuse != "never" or file.stat().st_mtime > _STARTED):
        return msgspec.json.decode(file.read_bytes(), type=shape), [f"{worker}: reused {file.name}"]
    progress(f"{worker}: {name}")
    result = await take()
    file.write_bytes(msgspec.json.encode(result))
    return result, []


def at_most(worker: str, found: Figure, bar: float) -> Figure:
    """The release is there for comparison, and no bar applies to it."""
    return found if worker == RELEASE else found.at_most(bar)


def against_release(name: str, figures: dict[str, Figure], bar: float) -> list[Line]:
    """`figures` is by worker, with the present code first."""
    return [ratio(f"{name} against the release", *figures.values()).at_most(bar)] if RELEASE in figures else []
