"""`phaseline import`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ingest.files import Names, Rejected
from phaseline.client import with_client
from phaseline.commands.options import IdleDataDir, Json, Url, client_settings
from phaseline.importing import import_files


def import_(
    files: Annotated[list[Path], typer.Argument(exists=True, allow_dash=True, metavar="FILE...")],
    cluster: Annotated[
        str | None,
        typer.Option(help="The cluster that Pods and Events are from.", show_default="`clusterName`, else default"),
    ] = None,
    engine: Annotated[str | None, typer.Option(help="The engine that status snapshots are from.")] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    as_json: Json = False,
) -> None:
    """Import Waggle's exports, kubectl's output, engine status snapshots, and Phaseline's JSON or Avro events.

    The format is detected. A FILE may be gzipped, a folder, or `-` for standard input.
    """

    def report(rejected: Rejected) -> None:
        print(f"{rejected.file}: {rejected.position}: {rejected.cause}", file=sys.stderr)

    settings = client_settings(url, data_dir, creates=True)
    outcome = with_client(settings, lambda client: import_files(client, files, report, Names(cluster, engine)))
    counts = f"{outcome.accepted} accepted, {outcome.ignored} ignored, {outcome.rejected} rejected"
    print(json.dumps(asdict(outcome)) if as_json else counts)
    raise typer.Exit(1 if outcome.rejected else 0)
