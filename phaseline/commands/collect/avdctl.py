"""`phaseline collect avdctl`"""

import shlex
import shutil
from functools import partial
from typing import Annotated

import typer

from ingest.sources.avdctl.collector import collect
from phaseline.commands.collect.arguments import check_interval
from phaseline.commands.collect.running import PositionDir, ToKafka, ToUrl, collector_settings, run_collector
from phaseline.commands.shared.options import Prefix
from schemas.errors import WrongCall
from schemas.records.emulator import DEFAULT_HOST


def avdctl(
    command: Annotated[str, typer.Option(help="How to run avdctl. `ps --json` is added to it.")] = "avdctl",
    emulator_host: Annotated[str, typer.Option(help="The host's name, which is usually its runner's.")] = DEFAULT_HOST,
    interval: Annotated[float, typer.Option(help="Seconds between snapshots.")] = 15,
    url: ToUrl = None,
    kafka: ToKafka = None,
    topic_prefix: Prefix = None,
    data_dir: PositionDir = None,
) -> None:
    """Take snapshots of the emulators that run on a host."""
    check_interval(interval)
    if not 0 < len(emulator_host) <= 256:
        raise WrongCall("--emulator-host must have 1 to 256 characters")
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise WrongCall(f"--command: {str(error).lower()}") from None
    if words[-2:] == ["ps", "--json"]:
        del words[-2:]
    if not words or not shutil.which(words[0]):
        raise WrongCall("the program was not found; put avdctl on the PATH, or give --command PROGRAM")
    settings = collector_settings(url, kafka, topic_prefix, data_dir)
    run_collector(settings, ["avdctl", emulator_host], partial(collect, words, emulator_host, interval))
