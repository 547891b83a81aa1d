"""The commands of `phaseline lifecycles`."""

import typer

from phaseline.commands.lifecycles.check import check
from phaseline.commands.lifecycles.show import show
from phaseline.commands.lifecycles.suggest import suggest

lifecycles = typer.Typer(no_args_is_help=True, help="Check, draw or draft the lifecycles that you declare.")
lifecycles.command()(check)
lifecycles.command()(show)
lifecycles.command()(suggest)
