"""The data folder, which one process at a time may use."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from history.schema.migrate import FORMAT_VERSION, refuse_newer
from schemas.errors import UserError

_STAMP = "phaseline.served"
_MARKER = "phaseline.format"


def _marked_format(folder: Path) -> int:
    """Opening the engine changes files, so the format is also kept where it can be read without it."""
    marker = folder / _MARKER
    text = marker.read_bytes().strip() if marker.exists() else b"0"
    if not text.isdigit() or len(text) > 9:
        raise UserError(f"{marker} does not hold a format number; it is damaged, or from a newer Phaseline")
    refuse_newer(f"the data folder {folder}", int(text))
    return int(text)


def mark_format(folder: Path) -> None:
    if _marked_format(folder) != FORMAT_VERSION:
        with (folder / f"{_MARKER}.new").open("w") as marker:
            print(FORMAT_VERSION, file=marker, flush=True)
            os.fsync(marker.fileno())
        Path(marker.name).replace(folder / _MARKER)


@contextmanager
def locked_data_folder(folder: Path) -> Iterator[None]:
    if "?" in str(folder.resolve()):  # The embedded engine would read the rest as options.
        raise UserError(f"the data folder's path, {folder}, must not hold a question mark; choose another --data-dir")
    lock, scratch = FileLock(folder / "phaseline.lock", thread_local=False), folder / "phaseline-scratch"
    try:
        _marked_format(folder)  # Even the lock would be a change.
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock.acquire(blocking=False)
        if not _marked_format(folder):  # An older folder is marked once it has been migrated.
            mark_format(folder)
    except Timeout:
        raise UserError(
            f"another Phaseline is using the data folder {folder}; stop it, reach it with --url,"
            " or choose another --data-dir"
        ) from None
    except OSError as error:
        raise UserError(
            f"cannot use {folder} as the data folder ({error.strerror}); choose another --data-dir"
        ) from None
    # Inserts pass through temporary files, which a kill leaves behind.
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    system_scratch, tempfile.tempdir = tempfile.tempdir, str(scratch)
    try:
        yield
    finally:
        tempfile.tempdir = system_scratch
        lock.release()


def last_served(folder: Path) -> int | None:
    """When a server last ran on this folder, to the second."""
    stamp = folder / _STAMP
    return stamp.stat().st_mtime_ns if stamp.exists() else None


def set_last_served(folder: Path, time: int) -> None:
    """The next server takes the time since then for an outage of its own."""
    (folder / _STAMP).touch()
    os.utime(folder / _STAMP, ns=(time, time))


def forget_last_served(folder: Path) -> None:
    (folder / _STAMP).unlink(missing_ok=True)


async def keep_stamping(folder: Path) -> None:
    while True:
        with suppress(OSError):  # A full disk is reported by the write that matters.
            (folder / _STAMP).touch()
        await asyncio.sleep(1)
