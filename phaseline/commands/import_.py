"""`phaseline import`."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ingest.declared.files import LifecycleFiles
from ingest.declared.mapper import Mapper
from ingest.files.detection import Names
from ingest.files.importer import Outcome, import_files
from ingest.files.reading import Rejected
from ingest.time_spellings import DateOrder
from lifecycles.declared.domain import declared
from lifecycles.declared.reading import read_declaration
from phaseline.client import Client, with_client
from phaseline.commands.shared.options import Config, IdleDataDir, Json, Url, client_settings
from schemas.errors import WrongCall
from schemas.masking import mask
from schemas.times import parse_query_time


def _moment(text: str | None) -> int | None:
    try:
        return None if text is None else parse_query_time(text, time.time_ns())
    except ValueError as error:
        raise WrongCall(f"--at: {error}; an age such as -15m also works") from None


def _report(rejected: Rejected) -> None:
    print(f"{rejected.file}: {rejected.position}: {rejected.cause}", file=sys.stderr)


async def _import_declared(client: Client, files: list[Path], name: str, date_order: DateOrder | None) -> Outcome:
    answer = await client.call(f"/api/v1/events/{name}/declaration", "GET")
    declaration = read_declaration(answer.json())
    reader = LifecycleFiles(Mapper(declaration, declared([declaration]).schema), date_order)
    outcome = await import_files(client.post_patiently, files, _report, reader.read)
    if unknown := ", ".join(f"{event_type!r} ({count:,})" for event_type, count in reader.unknown_types.items()):
        note = f"{name} has no state for these types, so their events are stored and flagged, and move nothing"
        print(f"{note}: {mask(unknown)}", file=sys.stderr)
    return outcome


def import_(
    files: Annotated[list[Path], typer.Argument(exists=True, allow_dash=True, metavar="FILE...")],
    lifecycle: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read CSV or JSON as events of this declared lifecycle.")
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(help="With --lifecycle, how to read a date such as 01/02/2026.", show_default="as the file shows"),
    ] = None,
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
        str | None,
        typer.Option(
            metavar="TIME", help="When a listing or a dump was taken.", show_default="for avdctl, the file's time"
        ),
    ] = None,
    url: Url = None,
    data_dir: IdleDataDir = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Import exports of Waggle, kubectl, dataflow engines, Temporal and avdctl, and Phaseline's JSON or Avro events.

    With --lifecycle, import any event log by that lifecycle's declaration.

    The format is detected. A FILE may be gzipped, a folder, a tar archive, or `-` for standard input.
    """
    names = Names(cluster, engine, namespace, emulator_host, _moment(at))
    if lifecycle is not None and names != Names():
        raise WrongCall("--lifecycle does not go with --cluster, --engine, --namespace, --emulator-host or --at")
    if lifecycle is not None and not lifecycle.isidentifier():
        raise WrongCall("--lifecycle takes the `name` of a lifecycle in the config file, such as ci_job")
    if date_order and not lifecycle:
        raise WrongCall("--date-order needs --lifecycle")
    settings = client_settings(url, data_dir, creates=True, config=config)
    if lifecycle:
        outcome = with_client(settings, lambda client: _import_declared(client, files, lifecycle, date_order))
    else:
        outcome = with_client(settings, lambda client: import_files(client.post_patiently, files, _report, names))
    counts = f"{outcome.accepted} accepted, {outcome.ignored} ignored, {outcome.rejected} rejected"
    print(json.dumps(asdict(outcome)) if as_json else counts)
    raise typer.Exit(1 if outcome.rejected else 0)
