"""The sources that `phaseline collect` knows."""

import typer

from phaseline.collect.avdctl import avdctl
from phaseline.collect.kubernetes import kubernetes
from phaseline.collect.otap import otap
from phaseline.collect.temporal import temporal
from phaseline.collect.waggle import waggle

collect = typer.Typer(no_args_is_help=True, help="Watch a running system, and publish its events.")
collect.command()(avdctl)
collect.command()(kubernetes)
collect.command()(otap)
collect.command()(temporal)
collect.command()(waggle)
