"""`phaseline import`."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ingest.files.detection import Names
from ingest.files.importer import import_files
from ingest.files.reading import Rejected
from phaseline.client import with_client
from phaseline.commands.shared.options import IdleDataDir, Json, Url, client_settings
from schemas.errors import WrongCall
from schemas.times import parse_query_time


def _moment(text: str | None) -> int | None:
    try:
        return None if text is None else parse_query_time(text, time.time_ns())
    except ValueError as error:
        raise WrongCall(f"--at: {error}; an age such as -15m also works") from None


def import_(
    files: Annotated[list[Path], typer.Argument(exists=True, allow_dash=True, metavar="FILE...")],
    cluster: Annotated[
        str | None,
        typer.Option(help="The cluster that Pods and Events are from.", show_default="`clusterName`, else default"),
    ] = None,
    engine: Annotated[str | None, typer.Option(help="The engine that status snapshots are from.")] = None,
    namespace: Annotated[str | None, typer.Option(help="The namespace of Temporal histories that show none.")] = None,
    emulator_host: Annotated[
        str | None,
        typer.Option(
            help="The host of the emulators in histories and avdctl's lists.", show_default="runner or default"
        ),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When avdctl's list was taken.", show_default="the file's time")
    ] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Import exports of Waggle, kubectl, dataflow engines, Temporal and avdctl, and Phaseline's JSON or Avro events.

    The format is detected. A FILE may be gzipped, a folder, a tar archive, or `-` for standard input.
    """

    def report(rejected: Rejected) -> None:
        print(f"{rejected.file}: {rejected.position}: {rejected.cause}", file=sys.stderr)

    names = Names(cluster, engine, namespace, emulator_host, _moment(at))
    settings = client_settings(url, data_dir, creates=True)
    outcome = with_client(settings, lambda client: import_files(client.post_patiently, files, report, names))
    counts = f"{outcome.accepted} accepted, {outcome.ignored} ignored, {outcome.rejected} rejected"
    print(json.dumps(asdict(outcome)) if as_json else counts)
    raise typer.Exit(1 if outcome.rejected else 0)
