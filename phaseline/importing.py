"""`phaseline import`: read files, sort their events on disk, and send them."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from ingest.disk_sort import SortedEvents
from ingest.files import Rejected, read_file
from phaseline.client import Client
from schemas.events import Event

_BATCH_BYTES = 2 << 20
_KEPT_REJECTIONS = 1_000


@dataclass
class Outcome:
    accepted: int = 0
    ignored: int = 0
    rejected: int = 0
    rejections: list[Rejected] = field(default_factory=list)  # the first of them


def _results(path: Path) -> Iterator[Event | Rejected | None]:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            yield from read_file(str(path), file)
    except OSError as error:
        yield Rejected(str(path), "the file", f"cannot be read: {error.strerror}")


def _batches(events: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, list[bytes]]]:
    topic, lines, size = "", list[bytes](), 0
    for next_topic, line in events:
        if lines and (next_topic != topic or size > _BATCH_BYTES):
            yield topic, lines
            lines, size = [], 0
        topic, size = next_topic, size + len(line)
        lines.append(line)
    if lines:
        yield topic, lines


async def import_files(client: Client, paths: Sequence[Path], report: Callable[[Rejected], None]) -> Outcome:
    """Returns once the accepted events are visible."""
    outcome, console = Outcome(), Console(stderr=True)

    def reject(rejected: Rejected) -> None:
        report(rejected)
        outcome.rejected += 1
        if outcome.rejected <= _KEPT_REJECTIONS:
            outcome.rejections.append(rejected)

    with (
        SortedEvents() as events,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        total = 0
        for path in progress.track(paths, description="Reading"):
            for result in _results(path):
                if isinstance(result, Event):
                    events.add(result)
                    total += 1
                elif result:
                    reject(result)
                else:
                    outcome.ignored += 1
        sending = progress.add_task("Sending", total=total)
        for topic, lines in _batches(events):
            answer = await client.post_events(topic, b"\n".join(lines))
            outcome.accepted += answer["accepted"]
            for refusal in answer["rejected"]:  # The server's clock or version differs from ours.
                reject(Rejected("the server", lines[refusal["index"]][:200].decode(errors="replace"), refusal["cause"]))
            progress.advance(sending, len(lines))
    return outcome
