"""Phaseline, whose `verify` makes the file `verifying` and then goes over the streams again and again."""

from itertools import cycle
from pathlib import Path

from history.read import audit
from phaseline import cli
from phaseline.kafka import topics
from phaseline.runtime import server

stream_groups = audit.stream_groups


def without_end(database):
    Path("verifying").touch()
    yield from cycle(stream_groups(database))


if __name__ == "__main__":
    audit.stream_groups = without_end
    topics._STOP_SECONDS = server._GRACE_SECONDS = cli._EXIT_SECONDS = 2  # A stop without a broker waits for each.
    cli.main()
