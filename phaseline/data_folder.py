"""The data folder, which one process at a time may use."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from schemas.errors import UserError


@contextmanager
def locked_data_folder(folder: Path) -> Iterator[None]:
    lock, scratch = FileLock(folder / "phaseline.lock", thread_local=False), folder / "phaseline-scratch"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock.acquire(blocking=False)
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
