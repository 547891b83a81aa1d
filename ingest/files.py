"""Read files of records as events."""

import codecs
import gzip
import io
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, TextIO

from ingest import waggle
from ingest.json_events import parse_json
from schemas.errors import BadRecord
from schemas.events import Event, from_json_object


@dataclass(frozen=True)
class Rejected:
    file: str
    position: str
    cause: str


def _text(file: BinaryIO) -> TextIO:
    source: io.BufferedReader | gzip.GzipFile = io.BufferedReader(file)  # type: ignore[arg-type]
    if source.peek(2).startswith(b"\x1f\x8b"):
        source = gzip.GzipFile(fileobj=source)
    utf16 = source.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A bad byte becomes a lone surrogate, which fails its own record and no other.
    return io.TextIOWrapper(source, "utf-16") if utf16 else io.TextIOWrapper(source, "utf-8-sig", "surrogateescape")


def read_file(name: str, file: BinaryIO) -> Iterator[Event | Rejected | None]:
    """One result for each record of Waggle's JSON Lines. None stands for a record that is of no concern."""
    number, now = 0, time.time_ns()
    try:
        for number, line in enumerate(_text(file), start=1):
            if not line.strip():
                continue
            if number == 1 and not line.lstrip().startswith('{"') and not line.rstrip().endswith("}"):
                yield Rejected(name, "line 1", "not JSON Lines from Waggle's query API, which has one object a line")
                return
            try:
                fields = waggle.translate(parse_json(line))
                yield fields and from_json_object(fields, "plugin", now)  # type: ignore[misc]
            except BadRecord as bad:
                yield Rejected(name, f"line {number}", bad.cause)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        yield Rejected(name, f"line {number + 1}", f"cannot read further: {error}")
