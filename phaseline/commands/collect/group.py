"""The sources that `phaseline collect` knows."""

import typer

from phaseline.commands.collect.avdctl import avdctl
from phaseline.commands.collect.kubernetes import kubernetes
from phaseline.commands.collect.otap import otap
from phaseline.commands.collect.temporal import temporal
from phaseline.commands.collect.waggle import waggle

collect = typer.Typer(no_args_is_help=True, help="Watch a running system, and publish its events.")
collect.command()(avdctl)
collect.command()(kubernetes)
collect.command()(otap)
collect.command()(temporal)
collect.command()(waggle)
