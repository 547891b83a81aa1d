"""Keep glibc's allocator from hoarding the memory that inserts and merges have freed.

Each thread that stores a batch would keep that much for itself, a third of all that a busy worker holds.
"""

import asyncio
import ctypes
import os
import platform

_M_ARENA_MAX = -8  # from malloc.h
_TRIM_SECONDS = 2.0


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_arenas() -> None:
    """One pool of memory for each core, instead of eight. Call it before there are threads."""
    if (glibc := _glibc()) and "MALLOC_ARENA_MAX" not in os.environ:
        glibc.mallopt(_M_ARENA_MAX, len(os.sched_getaffinity(0)))


async def keep_trimming() -> None:
    """Give free pages back to the system. On its own, glibc does that only at the end of a pool."""
    glibc = _glibc()
    while glibc:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(glibc.malloc_trim, ctypes.c_size_t(0))
