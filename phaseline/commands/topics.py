"""`phaseline topics`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from phaseline.commands.shared.options import ClickHouse, Config, DataDir, Json, KafkaPort, Prefix, require_history
from phaseline.process.supervisor import Supervisor
from phaseline.settings.loading import load_settings
from schemas.errors import WrongCall
from schemas.topics import Topics

Brokers = Annotated[str | None, typer.Option(help="`local`, or your brokers.")]

topics = typer.Typer(no_args_is_help=True, help="Make Kafka's topics fit history again, with every server stopped.")


def _rebind(rewind: bool, config: Path | None, as_json: bool, partitions: int | None = None, **flags: Any) -> None:
    from phaseline.kafka.binding import rebind  # slow to import
    from phaseline.runtime.services import find_brokers, open_history, without_server

    settings = load_settings(config, partitions=partitions, **flags)
    if not settings.kafka:
        raise WrongCall("give --kafka, and --clickhouse or --data-dir, as the servers have them")
    require_history(settings)

    async def work(supervisor: Supervisor) -> Topics:
        database, wanted = await open_history(supervisor, settings), Topics(settings.topic_prefix, settings.partitions)
        return await rebind(await find_brokers(supervisor, settings), wanted, database, rewind, partitions)

    found = without_server(settings, work)
    if as_json:
        print(json.dumps({"topic_prefix": found.prefix, "partitions": found.partitions, "rewound": rewind}))
    else:
        how = "will be read again from the start" if rewind else f"have {found.partitions} partitions"
        print(f"{found.prefix}.* {how}; start the servers")


@topics.command()
def rewind(
    kafka: Brokers = None,
    kafka_port: KafkaPort = None,
    clickhouse: ClickHouse = None,
    topic_prefix: Prefix = None,
    data_dir: DataDir = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Have the workers fold again all that Kafka still has, as after restoring an older backup."""
    _rebind(True, **locals())


@topics.command()
def repartition(
    partitions: Annotated[
        int | None, typer.Option(help="How many each topic shall have.", show_default="the most that one has")
    ] = None,
    kafka: Brokers = None,
    kafka_port: KafkaPort = None,
    clickhouse: ClickHouse = None,
    topic_prefix: Prefix = None,
    data_dir: DataDir = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Give all topics one partition count, and accept it."""
    _rebind(False, **locals())
