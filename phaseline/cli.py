"""The `phaseline` command."""

import re
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from phaseline.commands.backup import backup, restore
from phaseline.commands.collect.group import collect
from phaseline.commands.dead_letters import dead_letters
from phaseline.commands.import_ import import_
from phaseline.commands.rebuild import rebuild
from phaseline.commands.retire import retire
from phaseline.commands.schemas import schemas
from phaseline.commands.servers import in_role, up
from phaseline.commands.simulate import simulate
from phaseline.commands.sql import sql
from phaseline.commands.status.command import status
from phaseline.commands.timeline import timeline
from phaseline.commands.topics import topics
from phaseline.commands.verify import verify
from schemas.errors import UserError, WrongCall

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(up)
app.command("worker", help="Fold events from Kafka into ClickHouse.")(in_role("worker"))
app.command("api", help="Serve the API from Kafka and ClickHouse.")(in_role("api"))
app.command("import")(import_)
app.command()(status)
app.command()(timeline)
app.command()(retire)
app.command()(sql)
app.command()(verify)
app.command()(rebuild)
app.command()(backup)
app.command()(restore)
app.command()(simulate)
app.command()(schemas)
app.add_typer(collect, name="collect")
app.add_typer(dead_letters, name="dead-letters")
app.add_typer(topics, name="topics")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"phaseline {version('phaseline')}")
        raise typer.Exit


@app.callback()
def phaseline(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """What state is it in, how did it get there, and is that healthy?"""


def main() -> None:
    try:
        if any(re.search("[\udc80-\udcff]", argument) and not Path(argument).exists() for argument in sys.argv):
            raise WrongCall("an argument is not valid UTF-8")
        app(prog_name="phaseline")
    except UserError as error:
        print(f"phaseline: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, WrongCall) else 1)
