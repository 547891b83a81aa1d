"""`phaseline sql`."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from phaseline.client import with_client
from phaseline.commands.shared.options import IdleDataDir, Url, client_settings
from phaseline.process.supervisor import Supervisor
from phaseline.settings.model import Settings
from schemas.errors import UserError, WrongCall


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    parquet = "parquet"


_ENGINE_FORMATS = {
    Format.table: "PrettyCompactMonoBlock",
    Format.csv: "CSVWithNames",
    Format.jsonl: "JSONEachRow",
    Format.parquet: "Parquet",
}
# All but the line feed, and the marks that reorder a line.
_CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _inert(text: str) -> str:
    """The escapes are JSON's, so JSON keeps its meaning."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def _chosen_format(given: Format | None, as_json: bool, output: Path | None) -> Format:
    if as_json and given not in (None, Format.jsonl):
        raise WrongCall("give --json or --format, not both")
    by_suffix = Format.__members__.get(output.suffix[1:].lower()) if output else None
    chosen = Format.jsonl if as_json else given or by_suffix or Format.table
    if chosen is Format.parquet and not output and sys.stdout.isatty():
        raise WrongCall("Parquet is not for a terminal; give --output FILE")
    return chosen


def _fetch(settings: Settings, query: str, engine_format: str) -> bytes:
    if settings.url or not settings.data_dir:
        request = {"query": query, "format": engine_format}
        return with_client(settings, lambda client: client.call("/private/sql", json=request)).content
    # Slow to import, and not needed over HTTP.
    from history.user_sql.runner import Query
    from phaseline.runtime.services import open_history, open_query_runner, without_server

    embedded = settings.model_copy(update={"kafka": None, "clickhouse": None})

    async def ask(supervisor: Supervisor) -> bytes:
        runner = open_query_runner(supervisor, embedded, await open_history(supervisor, embedded, "client"))
        return (await runner.run(Query(query, engine_format, from_command_line=True, may_read_private=True))).content

    return without_server(embedded, ask)


def sql(
    query: str,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="How to write it.", show_default="table, or by --output's suffix")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    url: Url = None,
    data_dir: IdleDataDir = None,
) -> None:
    """Query history. `SHOW TABLES` lists the views, and `DESCRIBE` explains one."""
    chosen, settings = _chosen_format(output_format, as_json, output), client_settings(url, data_dir)
    try:
        content = _fetch(settings, query, _ENGINE_FORMATS[chosen])
    except UserError as error:  # It may quote a stored value.
        raise UserError(_inert(" ".join(str(error).split()))) from None
    if chosen in (Format.table, Format.jsonl) or (not output and sys.stdout.isatty()):
        content = _inert(content.decode(errors="replace")).encode()
    if not output:
        sys.stdout.buffer.write(content)
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise UserError(f"the result is not in {output}, or not all of it: {error.strerror}") from None
