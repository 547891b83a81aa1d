"""`phaseline collect otap`"""

from functools import partial
from typing import Annotated

import httpx
import typer

from ingest.sources.otap.collector import collect
from phaseline.commands.collect.arguments import check_interval, service_url
from phaseline.commands.collect.running import PositionDir, ToKafka, ToUrl, collector_settings, run_collectors
from phaseline.commands.shared.options import Prefix
from schemas.errors import WrongCall


def named_engines(arguments: list[str]) -> dict[str, httpx.URL]:
    engines: dict[str, httpx.URL] = {}
    for argument in arguments:
        name, text = argument.split("=", 1) if "=" in argument.partition("://")[0] else (None, argument)
        url = service_url(text, "/api/v1|(/api/v1)?(/groups|/pipeline-groups)?/status", "edge=http://127.0.0.1:8080")
        name = url.netloc.decode() if name is None else name
        if not (0 < len(name) <= 256 and name.isprintable()):
            raise WrongCall("an engine's name must have 1 to 256 printable characters")
        if name in engines:
            raise WrongCall(f"two engines are named {name}; tell them apart with NAME=URL")
        engines[name] = url
    return engines


def otap(
    engines: Annotated[
        list[str], typer.Argument(metavar="[NAME=]URL", help="Each engine's admin server. NAME defaults to host:port.")
    ],
    interval: Annotated[float, typer.Option(help="Seconds between polls.")] = 2,
    url: ToUrl = None,
    kafka: ToKafka = None,
    topic_prefix: Prefix = None,
    data_dir: PositionDir = None,
) -> None:
    """Poll OTAP dataflow engines for their pipelines."""
    check_interval(interval)
    named = named_engines(engines)
    settings = collector_settings(url, kafka, topic_prefix, data_dir)
    # Each engine has its own position, so that adding or removing one does not make the others start afresh.
    run_collectors(
        settings,
        [(["otap", name], partial(collect, name, admin, interval, len(named) == 1)) for name, admin in named.items()],
    )
