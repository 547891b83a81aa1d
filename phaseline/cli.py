"""The `phaseline` command."""

import os
import re
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from phaseline.commands.shared.lazy import Listed, lazy_group
from phaseline.process.logs import mask_tracebacks
from phaseline.process.start_up import trim_process
from schemas.errors import UserError, WrongCall

_EXIT_SECONDS = 5.0

COMMANDS = {
    "up": Listed("servers:up", "Run everything in one process."),
    "worker": Listed("servers:worker", "Fold events from Kafka into ClickHouse."),
    "api": Listed("servers:api", "Serve the API from Kafka and ClickHouse."),
    "notify": Listed(
        "notify:notify",
        "Tell people when a finding or a failed verdict begins and ends, on the routes in the setting `notify`.",
    ),
    "import": Listed(
        "import_:import_",
        "Import exports of Waggle, kubectl, dataflow engines, Temporal and avdctl,"
        " and Phaseline's JSON or Avro events.",
    ),
    "status": Listed(
        "status.command:status",
        "Show findings, pipelines that are not ready, workloads, nodes, pools and runs; or all about one NAME.",
    ),
    "timeline": Listed("timeline:timeline", "Show the events about one thing, and what each did."),
    "retire": Listed(
        "retire:retire",
        "Record that entities are gone for good. They leave verdicts and findings, and keep their history.",
    ),
    "silence": Listed(
        "silence:silence", "Keep findings and failed verdicts out of alerts and notifications for a while."
    ),
    "sql": Listed("sql:sql", "Query history. `SHOW TABLES` lists the views, and `DESCRIBE` explains one."),
    "verify": Listed("verify:verify", "Fold the stored events afresh, and compare the result with SQL and the API."),
    "rebuild": Listed(
        "rebuild:rebuild",
        "Remake all derived state from the stored events. Once asked for, it finishes even if this command does not.",
    ),
    "erase": Listed(
        "erase:erase",
        "Remove all that one stream holds, for good. Once asked for, it finishes even if this command does not.",
    ),
    "backup": Listed("backup:backup", "Write all of history to one file. Events may go on arriving."),
    "restore": Listed(
        "backup:restore",
        "Make a data folder or a ClickHouse server hold what a backup does, with no Phaseline running on it.",
    ),
    "simulate": Listed("simulate:simulate", "Send a simulated fleet's events to a running Phaseline until Ctrl-C."),
    "schemas": Listed("schemas:schemas", "List, print or export the Avro schemas."),
    "lifecycles": Listed("lifecycles.group:lifecycles", "Check, draw or draft the lifecycles that you declare."),
    "collect": Listed("collect.group:collect", "Watch a running system, and publish its events."),
    "dead-letters": Listed("dead_letters:dead_letters", "Records that were acknowledged and could not be folded."),
    "topics": Listed("topics:topics", "Make Kafka's topics fit history again, with every server stopped."),
}

app = typer.Typer(cls=lazy_group(COMMANDS), no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"phaseline {version('phaseline')}")
        raise typer.Exit


@app.callback()
def phaseline(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """What state is it in, how did it get there, and is that healthy?"""
    mask_tracebacks()  # only now, since Typer sets a hook of its own when it starts


def run() -> None:
    """Do what `sys.argv` says, and raise SystemExit."""
    try:
        if any(re.search("[\udc80-\udcff]", argument) and not Path(argument).exists() for argument in sys.argv):
            raise WrongCall("an argument is not valid UTF-8")
        app(prog_name="phaseline")
    except UserError as error:
        print(f"phaseline: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, WrongCall) else 1)


def _limit_exit(status: object) -> None:
    """Python now waits for threads, which may be in a long read or be calling a broker that is gone.

    All that had to be stored has been, so they get only a moment. Ctrl-C meanwhile would print a traceback.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(OSError, ValueError):  # Python reports that itself.
        sys.stdout.flush()
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status if isinstance(status, int) else int(bool(status))])
    timer.daemon = True
    timer.start()


def main() -> None:
    trim_process()
    try:
        run()
    except SystemExit as ended:
        _limit_exit(ended.code)
        raise
