"""Between history and a backup file."""

import os
import tempfile
import time
from pathlib import Path
from typing import IO

import httpx

from history.maintenance.backup import Holdings, back_up, holdings_of, restore
from history.maintenance.backup_file import BackupFile
from history.outages import record_outage
from phaseline.client import PROBLEM, Client, with_client
from phaseline.process.supervisor import Supervisor
from phaseline.runtime.data_folder import last_served, set_last_served
from phaseline.runtime.services import adopt_stored, open_history, without_server
from phaseline.settings.model import Settings
from processors.maintenance.after_migration import fold_migrated
from processors.maintenance.erasing import erase_now
from schemas.errors import Unavailable, UserError
from schemas.times import parse_time

_ROUTE = "/private/backup"


async def _download(client: Client, out: IO[bytes]) -> None:
    try:
        async with client.stream("POST", _ROUTE) as response:
            if response.headers.get("content-type") == PROBLEM:
                await response.aread()
                raise UserError(response.json()["detail"])
            if response.headers.get("content-type") != "application/gzip":
                raise UserError(client.stranger(response))
            async for chunk in response.aiter_bytes():
                out.write(chunk)
    except httpx.HTTPError as error:
        raise Unavailable(
            f"no whole answer from Phaseline at {client.place} ({type(error).__name__});"
            " correct --url, or give --data-dir"
        ) from error


def _copy(settings: Settings, out: IO[bytes]) -> None:
    async def directly(supervisor: Supervisor) -> None:  # A route in this process would gather its answer in memory.
        database = await open_history(supervisor, settings)
        if not database.is_shared and (stopped := last_served(settings.data_folder)):
            record_outage(database, stopped, time.time_ns())
        out.writelines(back_up(database))

    if settings.url or not (settings.data_dir or settings.clickhouse):
        with_client(settings, lambda client: _download(client, out))
    else:
        without_server(settings.model_copy(update={"kafka": None}), directly)


def _refuse_overwriting(path: Path, replace: bool) -> None:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file; choose another name")
    if path.exists() and not replace:
        raise UserError(f"{path} exists; choose another name, or give --replace")


def save_backup(settings: Settings, path: Path, replace: bool) -> str:
    """The file appears whole or not at all, and only its owner can read it. Returns when it was begun."""
    try:
        _refuse_overwriting(path, replace)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".phaseline-partial-") as scratch:
            partial = Path(scratch) / path.name
            partial.touch(0o600)
            with partial.open("wb") as out:
                _copy(settings, out)
                out.flush()
                os.fsync(out.fileno())
            try:
                BackupFile(partial).check_whole()
            except UserError:
                raise Unavailable("the backup broke off, so no file was written; the server's log says why") from None
            created = BackupFile(partial).header().created
            _refuse_overwriting(path, replace)
            partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    return created


def restore_backup(settings: Settings, path: Path, replace: bool) -> tuple[str, Holdings, list[str]]:
    """Gives when the backup was begun, what history now holds, and the streams that had to be erased again."""
    backup = BackupFile(path)
    created = backup.header().created
    backup.check_whole()  # before even a data folder is made

    async def work(supervisor: Supervisor) -> tuple[Holdings, list[str]]:
        database = await open_history(supervisor, settings, "restore")
        restore(database, backup, replace)
        if created and not database.is_shared:  # Later heartbeats are gone, which is no fault of their sources.
            set_last_served(settings.data_folder, parse_time(created))
        adopt_stored(database, settings)
        fold_migrated(database)
        erased = erase_now(database)
        return holdings_of(database), erased

    return created, *without_server(settings, work)
