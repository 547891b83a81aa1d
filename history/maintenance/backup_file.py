"""A backup is gzipped lines: a header, then for each section a title, TabSeparated rows and a blank line.

gzip's checksum and length cover all of it, and come last, so a file that was cut short is known too.
"""

import gzip
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from history.schema.migrate import FORMAT_VERSION, refuse_newer
from schemas.errors import Unavailable, UserError
from schemas.times import check_times, format_time

ROW_FORMAT = "TabSeparated"
_GZIP = 16 + zlib.MAX_WBITS
_BATCH_BYTES = 16 << 20
_MAX_LINE_BYTES = 256 << 20
_MAX_HEADER_BYTES = 1 << 16
_END = b"end\n"
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[a-z][a-z0-9_]{0,99}\Z")]


class Header(msgspec.Struct):
    phaseline_backup: Annotated[int, msgspec.Meta(ge=1)]  # the format of the history that it came from
    created: str = ""

    def __post_init__(self) -> None:
        check_times(created=self.created)


class Title(msgspec.Struct):
    table: _Name  # less `private_`
    columns: Annotated[list[_Name], msgspec.Meta(min_length=2)]  # or a row could be a blank line


def _lines(sections: Iterable[tuple[Title, Iterable[bytes]]]) -> Iterator[bytes]:
    yield msgspec.json.encode(Header(FORMAT_VERSION, format_time(time.time_ns()))) + b"\n"
    for title, chunks in sections:
        yield msgspec.json.encode(title) + b"\n"
        rows, tabs, last = 0, 0, b"\n"
        for last in chunks:
            rows, tabs = rows + last.count(b"\n"), tabs + last.count(b"\t")
            yield last
        # A server that fails midway has already said 200, and can only add the error to its answer.
        if tabs != rows * (len(title.columns) - 1) or not last.endswith(b"\n"):
            raise Unavailable(f"ClickHouse broke off while it was reading private_{title.table}")
        yield b"\n"
    yield _END


def encode_backup(sections: Iterable[tuple[Title, Iterable[bytes]]]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=3, wbits=_GZIP)
    yield from filter(None, map(compressor.compress, _lines(sections)))
    yield compressor.flush()


@dataclass(frozen=True)
class BackupFile:
    """Its methods raise UserError for a file that is foreign, newer or damaged."""

    path: Path

    def header(self) -> Header:
        try:
            with gzip.open(self.path) as lines:
                header = msgspec.json.decode(lines.readline(_MAX_HEADER_BYTES), type=Header)
        except (gzip.BadGzipFile, ValueError, RecursionError):
            raise UserError(f"{self.path} is not a Phaseline backup, or its start is damaged") from None
        except (OSError, EOFError, zlib.error) as error:
            raise self._unreadable(error) from None
        refuse_newer(f"the backup {self.path}", header.phaseline_backup)
        return header

    def check_whole(self) -> None:
        for _ in self.batches():
            pass

    def batches(self) -> Iterator[tuple[Title, bytes]]:
        try:
            with gzip.open(self.path) as lines:
                lines.readline(_MAX_HEADER_BYTES)
                while (line := lines.readline(_MAX_HEADER_BYTES)) != _END:
                    title = msgspec.json.decode(line, type=Title)
                    for rows in _section(lines, len(title.columns)):
                        yield title, rows
                if lines.read(1):
                    raise ValueError("it goes on after its end")
        except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> UserError:
        if isinstance(error, OSError) and error.strerror:
            return UserError(f"cannot read {self.path}: {error.strerror}")
        return UserError(f"the backup {self.path} is damaged ({error}); use another copy")


def _section(lines: gzip.GzipFile, columns: int) -> Iterator[bytes]:
    batch = bytearray()
    while (row := lines.readline(_MAX_LINE_BYTES)) != b"\n":
        if row.count(b"\t") != columns - 1 or not row.endswith(b"\n"):
            raise ValueError("a row is not whole")
        batch += row
        if len(batch) >= _BATCH_BYTES:
            yield bytes(batch)
            batch.clear()
    if batch:
        yield bytes(batch)
