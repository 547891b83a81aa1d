"""The sources that `phaseline collect` knows."""

import typer

from phaseline.collect.kubernetes import kubernetes
from phaseline.collect.otap import otap
from phaseline.collect.waggle import waggle

collect = typer.Typer(no_args_is_help=True, help="Watch a running system, and publish its events.")
collect.command()(kubernetes)
collect.command()(otap)
collect.command()(waggle)
