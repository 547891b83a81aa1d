"""`phaseline up`, `worker` and `api`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from phaseline.commands.shared.options import (
    AllowUnauthenticated,
    ClickHouse,
    Config,
    DataDir,
    Host,
    Kafka,
    KafkaPort,
    Port,
    Prefix,
    Registry,
    Seed,
    SqlPort,
)
from phaseline.settings.loading import load_settings
from phaseline.settings.model import LOCAL, Settings
from schemas.errors import WrongCall


def _serve(settings: Settings, role: Literal["up", "worker", "api"]) -> None:
    if role != "up" and (settings.kafka in (None, LOCAL) or not settings.clickhouse or settings.demo):
        raise WrongCall(f"`{role}` needs --kafka HOST:PORT and --clickhouse URL; on one machine, use `phaseline up`")
    if settings.clickhouse and not settings.kafka:
        raise WrongCall("--clickhouse needs --kafka, which is what keeps two processes from folding one stream")
    if settings.clickhouse and settings.sql_port is not None:
        raise WrongCall(
            "--sql-port is for the embedded database, which has no port of its own;"
            " with --clickhouse, point your SQL client at that server"
        )
    shuts_out_sql = (settings.read_token or settings.write_token) and not (
        settings.sql_token or settings.operator_token
    )
    if settings.sql_port is not None and shuts_out_sql:
        raise WrongCall("with other tokens set, nobody could use --sql-port; set PHASELINE_SQL_TOKEN too")
    from phaseline.runtime.server import serve  # slow to import, and client commands do without it

    serve(settings, role)


def up(
    kafka: Annotated[str | None, typer.Option(help="`local` to start Apache Kafka, or your brokers.")] = None,
    kafka_port: KafkaPort = None,
    demo: Annotated[bool, typer.Option("--demo", help="Feed it a simulated fleet.")] = False,
    seed: Seed = None,
    clickhouse: ClickHouse = None,
    schema_registry: Registry = None,
    topic_prefix: Prefix = None,
    host: Host = None,
    port: Port = None,
    sql_port: SqlPort = None,
    allow_unauthenticated: AllowUnauthenticated = None,
    data_dir: DataDir = None,
    config: Config = None,
) -> None:
    """Run everything in one process."""
    _serve(load_settings(**{**locals(), "demo": demo or None}), "up")


def _in_role(role: Literal["worker", "api"], summary: str) -> Callable[..., None]:
    def command(
        kafka: Kafka = None,
        clickhouse: ClickHouse = None,
        schema_registry: Registry = None,
        topic_prefix: Prefix = None,
        host: Host = None,
        port: Port = None,
        sql_port: Annotated[int | None, typer.Option(hidden=True)] = None,  # so that the refusal gives its reason
        allow_unauthenticated: AllowUnauthenticated = None,
        data_dir: Annotated[Path | None, typer.Option(help="Not used: all state is in Kafka and ClickHouse.")] = None,
        config: Config = None,
    ) -> None:
        flags = {"kafka": kafka, "clickhouse": clickhouse, "topic_prefix": topic_prefix, "host": host, "port": port}
        flags |= {"sql_port": sql_port, "schema_registry": schema_registry}
        _serve(load_settings(config, data_dir=data_dir, allow_unauthenticated=allow_unauthenticated, **flags), role)

    command.__doc__ = summary
    return command


worker = _in_role("worker", "Fold events from Kafka into ClickHouse.")
api = _in_role("api", "Serve the API from Kafka and ClickHouse.")
