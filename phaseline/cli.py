"""The `phaseline` command."""

import json
import re
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer

from ingest.files import Names, Rejected
from phaseline.client import DEFAULT_URL, simulate_at, with_client
from phaseline.collect.commands import collect
from phaseline.importing import import_files
from phaseline.settings import LOCAL, Settings, WrongCall, load_settings
from schemas.errors import UserError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option(help="The HTTP port.", show_default="8700")]
DataDir = Annotated[Path | None, typer.Option(help="The folder that holds history.", show_default="per user")]
Config = Annotated[Path | None, typer.Option(help="A YAML or TOML file of settings and probe policies.")]
Kafka = Annotated[str | None, typer.Option(help="Brokers, as HOST:PORT with commas between.")]
ClickHouse = Annotated[str | None, typer.Option(help="A server, as http://USER:PASSWORD@HOST:8123.")]
Prefix = Annotated[str | None, typer.Option(help="What topic names start with.", show_default="phaseline")]
Seed = Annotated[int | None, typer.Option(help="The simulator's seed.", show_default="1")]
Url = Annotated[str | None, typer.Option(help="A running Phaseline.", show_default=DEFAULT_URL)]
IdleDataDir = Annotated[Path | None, typer.Option(help="Work on this data folder, with no server running.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"phaseline {version('phaseline')}")
        raise typer.Exit


@app.callback()
def phaseline(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """What state is it in, how did it get there, and is that healthy?"""


def _serve(settings: Settings, role: Literal["up", "worker", "api"]) -> None:
    if role != "up" and (settings.kafka in (None, LOCAL) or not settings.clickhouse or settings.demo):
        raise WrongCall(f"`{role}` needs --kafka HOST:PORT and --clickhouse URL; on one machine, use `phaseline up`")
    if settings.clickhouse and not settings.kafka:
        raise WrongCall("--clickhouse needs --kafka, which is what keeps two processes from folding one stream")
    from phaseline.server import serve  # slow to import, and client commands do without it

    serve(settings, role)


@app.command()
def up(
    kafka: Annotated[str | None, typer.Option(help="`local` to start Apache Kafka, or your brokers.")] = None,
    kafka_port: Annotated[int | None, typer.Option(help="The local broker's port.", show_default="9092")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Feed it a simulated fleet.")] = False,
    seed: Seed = None,
    clickhouse: ClickHouse = None,
    topic_prefix: Prefix = None,
    host: Host = None,
    port: Port = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run everything in one process."""
    _serve(load_settings(**{**locals(), "demo": demo or None}), "up")


def _add_role(role: Literal["worker", "api"], description: str) -> None:
    @app.command(role, help=description)
    def command(
        kafka: Kafka = None,
        clickhouse: ClickHouse = None,
        topic_prefix: Prefix = None,
        host: Host = None,
        port: Port = None,
        data_dir: Annotated[Path | None, typer.Option(help="Not used: all state is in Kafka and ClickHouse.")] = None,
        config: Config = None,
    ) -> None:
        flags = {"kafka": kafka, "clickhouse": clickhouse, "topic_prefix": topic_prefix, "host": host, "port": port}
        _serve(load_settings(config, data_dir=data_dir, **flags), role)


_add_role("worker", "Fold events from Kafka into ClickHouse.")
_add_role("api", "Serve the API from Kafka and ClickHouse.")


def _client_settings(url: str | None, data_dir: Path | None, creates: bool = False) -> Settings:
    if url and data_dir:
        raise WrongCall("give --url or --data-dir, not both")
    settings = load_settings(url=url, data_dir=data_dir)
    if data_dir:
        settings.url = None
    if settings.data_dir and not settings.url and not creates and not (settings.data_folder / "clickhouse").is_dir():
        raise UserError(f"{settings.data_folder} holds no Phaseline data; check --data-dir")
    return settings


@app.command("import")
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

    settings = _client_settings(url, data_dir, creates=True)
    outcome = with_client(settings, lambda client: import_files(client, files, report, Names(cluster, engine)))
    counts = f"{outcome.accepted} accepted, {outcome.ignored} ignored, {outcome.rejected} rejected"
    print(json.dumps(asdict(outcome)) if as_json else counts)
    raise typer.Exit(1 if outcome.rejected else 0)


@app.command()
def sql(query: str, url: Url = None, data_dir: IdleDataDir = None, as_json: Json = False) -> None:
    """Query the views events, transitions, entities and dead_letters. --json prints JSON Lines."""
    request = {"query": query, "format": "JSONEachRow" if as_json else "PrettyCompact"}
    response = with_client(_client_settings(url, data_dir), lambda client: client.call("/private/sql", json=request))
    sys.stdout.buffer.write(response.content)


@app.command()
def verify(url: Url = None, data_dir: IdleDataDir = None, as_json: Json = False) -> None:
    """Fold the stored events afresh, and compare the result with SQL and the API."""
    report = with_client(_client_settings(url, data_dir), lambda client: client.call("/private/verify")).json()
    if as_json:
        print(json.dumps(report))
    else:
        for each in report["differences"]:
            print("{stream}: {where}: {difference}".format(**each))
        if report["busy_streams"]:
            print("{busy_streams} streams kept changing, so only their stored rows were checked".format(**report))
        print(
            "{events} events, {transitions} transitions and {entities} entities in {streams} streams:"
            " {different_streams} streams differ".format(**report)
        )
    raise typer.Exit(1 if report["different_streams"] else 0)


@app.command()
def simulate(seed: Seed = None, url: Url = None) -> None:
    """Send a simulated fleet's events to a running Phaseline until Ctrl-C."""
    settings = load_settings(url=url, seed=seed)
    print("Sending simulated events. Ctrl-C stops it.", flush=True)
    simulate_at(settings.url, settings.seed)


app.add_typer(collect, name="collect")


def main() -> None:
    try:
        if any(re.search("[\udc80-\udcff]", argument) and not Path(argument).exists() for argument in sys.argv):
            raise WrongCall("an argument is not valid UTF-8")
        app(prog_name="phaseline")
    except UserError as error:
        print(f"phaseline: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, WrongCall) else 1)
