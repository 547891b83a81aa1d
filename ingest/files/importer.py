"""`phaseline import`: read files, sort their events on disk, and send them."""

import asyncio
import os
import sqlite3
import stat
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from rich.console import Console
from rich.progress import Progress, TextColumn

from ingest.files.bundles import Bundles, is_hidden
from ingest.files.detection import Names
from ingest.files.disk_sort import Sorted, SortedEvents
from ingest.files.reading import Read, Rejected, read_records
from schemas.errors import UserError
from schemas.events import Event

_BATCH_BYTES = 2 << 20
_KEPT_REJECTIONS = 1_000
_RECORDS_A_STEP = 500
_STANDARD_INPUT = Path("-")

PostEvents = Callable[[str, bytes], Awaitable[dict[str, Any]]]  # a topic and JSON Lines, to intake's answer
ReadFile = Callable[[str, BinaryIO], Iterator[Read]]  # given the file's name too


@dataclass
class Outcome:
    accepted: int = 0
    ignored: int = 0
    rejected: int = 0
    rejections: list[Rejected] = field(default_factory=list)  # the first of them


def _unreadable(path: object, error: OSError) -> Rejected:
    return Rejected(str(path), "the file", f"cannot be read: {error.strerror}")


def _files_in(folder: Path, reject: Callable[[Rejected], None]) -> list[Path]:
    """List a folder's files at any depth, without hidden ones."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: reject(_unreadable(error.filename, error))):
        folders[:] = [name for name in folders if not is_hidden(name)]
        found += [Path(parent, name) for name in names if not is_hidden(name)]
    if not (files := sorted(filter(Path.is_file, found))):
        reject(Rejected(str(folder), "the folder", "holds no files"))
    return files


def _read_detected(names: Names, name: str, file: BinaryIO) -> Iterator[Read]:
    """Date a listing, which has no time of its own, by its file. What comes through a pipe is of now."""
    status = os.fstat(file.fileno())
    return read_records(name, file, replace(names, saved=status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else names)


def _batches(events: Iterable[Sorted]) -> Iterator[list[Sorted]]:
    batch, size = list[Sorted](), 0
    for event in events:
        if batch and (event.topic != batch[0].topic or size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        size += len(event.json)
        batch.append(event)
    if batch:
        yield batch


class _Import:
    def __init__(self, paths: Sequence[Path], report: Callable[[Rejected], None], progress: Progress) -> None:
        self.outcome = Outcome()
        self._report = report
        self._progress = progress
        self._events = 0
        self._sizes: dict[Path, int | None] = {}  # of each file to read; a pipe has none
        for path in paths:
            if path == _STANDARD_INPUT:
                self._sizes[path] = None
            elif path.is_dir():
                self._add_folder(path)
            else:
                self._sizes[path] = path.stat().st_size if path.is_file() else None

    def _add_folder(self, folder: Path) -> None:
        files, bundles = _files_in(folder, self._reject), Bundles()
        for file in files:
            bundles.note(file.absolute())
        for file in files:
            if bundles.is_clutter(file.absolute(), size := file.stat().st_size):
                self.outcome.ignored += 1
            else:
                self._sizes[file] = size

    def _reject(self, rejected: Rejected) -> None:
        self._report(rejected)
        self.outcome.rejected += 1
        if self.outcome.rejected <= _KEPT_REJECTIONS:
            self.outcome.rejections.append(rejected)

    def _sort_file(self, number: int, path: Path, read_file: ReadFile, events: SortedEvents) -> Iterator[int]:
        """Add a file's events to `events`, and now and then yield how many bytes have been read."""
        try:
            with nullcontext(sys.stdin.buffer) if path == _STANDARD_INPUT else path.open("rb") as file:
                for count, (position, result) in enumerate(read_file(str(path), file)):
                    if isinstance(result, Event):
                        events.add(result, number, position)
                        self._events += 1
                    elif isinstance(result, Rejected):
                        self._reject(result)
                    elif result is None:
                        self.outcome.ignored += 1
                    if count % _RECORDS_A_STEP == 0:
                        size = self._sizes[path] or 0
                        yield file.tell() if size and not file.closed else size
        except OSError as error:
            self._reject(_unreadable(path, error))

    async def read(self, read_file: ReadFile, events: SortedEvents) -> None:
        sizes, done = self._sizes.values(), 0
        task = self._progress.add_task("Reading", total=None if None in sizes else sum(filter(None, sizes)), events=0)
        for number, (path, size) in enumerate(self._sizes.items()):
            for read in self._sort_file(number, path, read_file, events):
                self._progress.update(task, completed=done + read, events=self._events)
                await asyncio.sleep(0)  # Ctrl-C takes effect only here.
            done += size or 0
        self._progress.update(task, total=done, completed=done, events=self._events)

    async def send(self, post: PostEvents, events: SortedEvents) -> None:
        task, paths = self._progress.add_task("Sending", total=self._events, events=0), list(self._sizes)
        for batch in _batches(events):
            answer = await post(batch[0].topic, b"\n".join(event.json for event in batch))
            self.outcome.accepted += answer["accepted"]
            for refusal in answer["rejected"]:  # The server's clock or version differs from ours.
                event = batch[refusal["index"]]
                self._reject(Rejected(str(paths[event.file]), event.position, f"the server says: {refusal['cause']}"))
            self._progress.update(task, advance=len(batch), events=self.outcome.accepted)


async def import_files(
    post: PostEvents, paths: Sequence[Path], report: Callable[[Rejected], None], reading: Names | ReadFile
) -> Outcome:
    """Read the files, send their events in order, and return once the accepted ones are visible.

    With Names, each record's format is detected.
    """
    read_file = partial(_read_detected, reading) if isinstance(reading, Names) else reading
    console = Console(stderr=True, soft_wrap=True)
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[events]:,} events"))
    try:
        with (
            closing(SortedEvents()) as events,
            Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
        ):
            work = _Import(paths, report, progress)
            await work.read(read_file, events)
            await work.send(post, events)
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot sort on disk ({error}); set TMPDIR to a folder with more room") from error
    return work.outcome
