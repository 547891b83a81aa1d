"""`phaseline lifecycles suggest`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml
from rich.console import Console

from ingest.files.reading import Rejected
from ingest.suggestion.columns import Given
from ingest.suggestion.draft import Wishes, draft
from ingest.suggestion.tally import Seen, Tally
from ingest.time_spellings import DateOrder
from lifecycles.declared.declaration import Declaration, State
from lifecycles.declared.faults import BadDeclaration
from phaseline.commands.shared.plain_text import counted, printable, span
from schemas.errors import UserError, WrongCall
from schemas.times import SECOND, format_time

_MOST_REPORTED = 10


def _flow(value: Any) -> str:
    """On one line, and in quotes where YAML needs them."""
    text: str = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=sys.maxsize)
    return text.strip()[1:-1]


def _evidence(state: State, seen: Seen, tally: Tally) -> Iterator[str]:
    if seen.moves:
        moves = sorted((-count, tally.states[number].name) for number, count in seen.moves.items())
        yield "moves: " + ", ".join(f"{-count:,} to {name}" for count, name in moves)
        median, p95 = (span(seen.stays.percentile(percent) / SECOND) for percent in (50, 95))
        yield f"time before a move: median about {median}, p95 about {p95}"
    if resting := seen.rests.total():
        doubt = "" if state.end or seen.moves else "; none has left, so add `end: true` if none will"
        yield f"{resting:,} {'ended here' if state.end else 'still here when the log ends'}{doubt}"


def _lines(declaration: Declaration, tally: Tally, title: str, is_zone_assumed: bool) -> Iterator[str]:
    end = format_time(-(-tally.end // SECOND) * SECOND)[:19]
    yield f"# Suggested from {printable(title)}: {counted(tally.events, 'event')} of {counted(tally.cases, 'case')}."
    yield f"# The log ends at {end}Z."
    yield "lifecycles:"
    yield f"  - name: {_flow(declaration.name)}"
    yield f"    names: {_flow(list(declaration.names))}"
    if declaration.fields:
        yield f"    fields: {_flow(list(declaration.fields))}"
    if declaration.read:
        yield "    read:"
        yield from (f"      {name}: {_flow(expression)}" for name, expression in declaration.read.items())
    if declaration.time_zone:
        yield (
            f"    time_zone: {_flow(declaration.time_zone)}" + "  # assumed for times with no offset" * is_zone_assumed
        )
    yield "    states:"
    for state, seen in zip(declaration.states.values(), tally.states.values(), strict=True):
        yield f"      {_flow(state.name)}: {_flow(state.to_plain())}"
        yield from (f"        # {line}" for line in _evidence(state, seen, tally))


@contextmanager
def _rereadable(file: Path) -> Iterator[Path]:
    """A pipe is copied to disk."""
    if file.is_file():
        yield file
        return
    with tempfile.NamedTemporaryFile() as copy:
        with nullcontext(sys.stdin.buffer) if file == Path("-") else file.open("rb") as source:
            shutil.copyfileobj(source, copy)
        copy.flush()
        yield Path(copy.name)


def suggest(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, allow_dash=True, metavar="FILE")],
    lifecycle: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to call it.", show_default="after its column or file")
    ] = None,
    name: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Says which thing a record is about. May be repeated.")
    ] = None,
    time: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Has the time. Give two for a date and a time of day.")
    ] = None,
    state: Annotated[str | None, typer.Option(metavar="COLUMN", help="Has the state that is entered.")] = None,
    time_zone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of times that have no offset.", show_default="UTC")
    ] = None,
    date_order: Annotated[
        DateOrder | None, typer.Option(help="How to read a date such as 01/02/2026.", show_default="as the file shows")
    ] = None,
) -> None:
    """Print a declaration that fits an event log in CSV, JSON or JSON Lines. It finds the usual columns by itself."""
    wishes, rejected = Wishes(Given(name or (), time or (), state), lifecycle, time_zone, date_order), 0
    console = Console(stderr=True, soft_wrap=True)

    def report(bad: Rejected) -> None:
        nonlocal rejected
        if (rejected := rejected + 1) <= _MOST_REPORTED:
            print(printable(f"{bad.file}: {bad.position}: {bad.cause}"), file=sys.stderr)

    try:
        with _rereadable(file) as path, console.status("Reading") if console.is_terminal else nullcontext():
            declaration, tally = draft(path, str(file), wishes, report)
    except BadDeclaration as bad:
        raise WrongCall(printable(bad.faults[0].text)) from None
    except UserError as error:
        raise (WrongCall if isinstance(error, WrongCall) else UserError)(printable(f"{file}: {error}")) from None
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
    sys.stdout.buffer.write(
        "".join(f"{line}\n" for line in _lines(declaration, tally, file.name, not time_zone)).encode()
    )
    if rejected:
        raise UserError(f"{rejected:,} rejected, as an import would; the declaration fits the other records")
