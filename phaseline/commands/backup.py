"""`phaseline backup` and `restore`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from phaseline.commands.shared.options import ClickHouse, IdleDataDir, Json, Url, client_settings, history_settings
from schemas.errors import WrongCall

File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]


def backup(
    file: File,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite FILE if it exists.")] = False,
    url: Url = None,
    data_dir: IdleDataDir = None,
    clickhouse: ClickHouse = None,
    as_json: Json = False,
) -> None:
    """Write all of history to one file. Events may go on arriving."""
    from phaseline.operations.backup import save_backup  # slow to import

    if url and clickhouse:
        raise WrongCall("give --url or --clickhouse, not both")
    settings = history_settings(data_dir, clickhouse) if clickhouse else client_settings(url, data_dir)
    if clickhouse:
        settings.url = None
    elif settings.url or settings.data_dir:
        settings.clickhouse = None
    created, size = save_backup(settings, file, replace), file.stat().st_size
    print(json.dumps({"file": str(file), "bytes": size, "created": created}) if as_json else f"{file}: {size} bytes")


def restore(
    file: File,
    replace: Annotated[bool, typer.Option("--replace", help="Discard the history that is there.")] = False,
    url: Annotated[str | None, typer.Option(hidden=True)] = None,
    data_dir: IdleDataDir = None,
    clickhouse: ClickHouse = None,
    as_json: Json = False,
) -> None:
    """Make a data folder or a ClickHouse server hold what a backup does, with no Phaseline running on it."""
    from phaseline.operations.backup import restore_backup  # slow to import

    settings = history_settings(data_dir, clickhouse, creates=True)
    if url or not (settings.data_dir or settings.clickhouse):
        raise WrongCall("a restore needs Phaseline stopped; give --data-dir or --clickhouse, and no --url")
    created, held, erased = restore_backup(settings, file, replace)
    if as_json:
        print(json.dumps({"created": created, **asdict(held), "erased": erased}))
    else:
        print(f"{held.events} events in {held.streams} streams and {held.dead_letters} dead letters, as of {created}")
        if erased:
            print(f"{len(erased)} streams in the backup had been erased since, and have been erased again.")
        print("If workers have read your Kafka topics before, run `phaseline topics rewind` next.")
