"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from phaseline.client import DEFAULT_URL
from phaseline.settings.loading import load_settings
from phaseline.settings.model import Settings
from schemas.errors import UserError, WrongCall

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option(help="The HTTP port.", show_default="8700")]
SqlPort = Annotated[int | None, typer.Option(help="Also answer ClickHouse clients on this port, read-only.")]
AllowUnauthenticated = Annotated[
    bool | None, typer.Option("--allow-unauthenticated", help="Listen beyond loopback with no tokens.")
]
DataDir = Annotated[Path | None, typer.Option(help="The folder that holds history.", show_default="per user")]
Config = Annotated[Path | None, typer.Option(help="A YAML or TOML file of settings and probe policies.")]
Kafka = Annotated[str | None, typer.Option(help="Brokers, as HOST:PORT with commas between.")]
ClickHouse = Annotated[str | None, typer.Option(help="A server, as http://USER:PASSWORD@HOST:8123.")]
Registry = Annotated[str | None, typer.Option(help="Your own schema registry, as http://HOST:8081.")]
KafkaPort = Annotated[int | None, typer.Option(help="The local broker's port.", show_default="9092")]
Prefix = Annotated[str | None, typer.Option(help="What topic names start with.", show_default="phaseline")]
Seed = Annotated[int | None, typer.Option(help="The simulator's seed.", show_default="1")]
Url = Annotated[str | None, typer.Option(help="A running Phaseline.", show_default=DEFAULT_URL)]
IdleDataDir = Annotated[Path | None, typer.Option(help="Work on this data folder, with no server running.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def client_settings(
    url: str | None, data_dir: Path | None, creates: bool = False, config: Path | None = None
) -> Settings:
    if url and data_dir:
        raise WrongCall("give --url or --data-dir, not both")
    settings = load_settings(config, url=url, data_dir=data_dir)
    if data_dir:
        settings.url = None
    if settings.data_dir and not settings.url and not creates:
        require_history(settings.model_copy(update={"clickhouse": None}))
    return settings


def history_settings(data_dir: Path | None, clickhouse: str | None, creates: bool = False) -> Settings:
    """For a command that opens history itself. A flag decides between a folder and a server."""
    if data_dir and clickhouse:
        raise WrongCall("give --data-dir or --clickhouse, not both")
    settings = load_settings(data_dir=data_dir, clickhouse=clickhouse)
    settings.kafka = None
    if data_dir:
        settings.clickhouse = None
    if not creates:
        require_history(settings)
    return settings


def require_history(settings: Settings) -> None:
    if not settings.clickhouse and not (settings.data_folder / "clickhouse").is_dir():
        raise UserError(f"{settings.data_folder} holds no Phaseline data; check --data-dir")
