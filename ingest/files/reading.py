"""From a file's bytes to its events: decompress, tell the syntax, cut out the records, translate each."""

import io
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from ingest.files import avdctl_text, avro_container, csv_text, json_text, yaml_text
from ingest.files.detection import Names, translate
from ingest.files.documents import is_list, of_list
from ingest.files.gunzip import gunzip
from ingest.files.lines import READ_ERRORS, Found, Lines, Source
from schemas.errors import BadRecord
from schemas.events import Event, from_json_object
from schemas.masking import mask

# The first that matches the start of the text stands.
_SYNTAXES: list[tuple[Callable[[str], bool], Callable[[Lines], Iterator[Found]]]] = [
    (json_text.starts_as_json, json_text.read_json),
    (csv_text.is_csv, csv_text.read_csv),
    (yaml_text.is_yaml, yaml_text.read_yaml),
    (json_text.holds_json, json_text.read_json),
]
_UNKNOWN = (
    "not JSON, YAML of Kubernetes objects, an Avro container, or CSV with the columns"
    " `timestamp`, `name` and `value` (or `timestamp`, `event` and `plugin_name`)"
)
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"PAR1": "a Parquet file; save it as CSV or JSON",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; decompress it first",
    b"\xfd7zXZ": "compressed with xz; decompress it first",
    b"BZh": "compressed with bzip2; decompress it first",
}


@dataclass(frozen=True)
class Rejected:
    file: str
    position: str
    cause: str


def _values_of_text(lines: Lines, names: Names) -> Iterator[Found]:
    head = lines.head()
    if avdctl_text.is_bare_listing(head, bool(names.emulator_host)):
        yield from avdctl_text.read_bare_listing(lines)
    elif read := next((read for matches, read in _SYNTAXES if matches(head)), None):
        yield from read(lines)
    elif head.strip():
        yield "line 1", BadRecord(_UNKNOWN)
    elif not lines.fault:
        yield "the file", BadRecord("is empty; did the export fail, or match nothing?")
    if lines.fault:
        yield f"line {lines.number + 1}", BadRecord(f"cannot read further: {lines.fault}")


def _values(file: BinaryIO, names: Names) -> Iterator[Found]:
    source: Source = io.BufferedReader(file)  # type: ignore[arg-type]
    try:
        if source.peek(2).startswith(b"\x1f\x8b"):
            source = gunzip(source)
        start = source.peek(512)
    except READ_ERRORS as error:
        yield "the file", BadRecord(f"cannot read further: {error}")
        return
    if start.startswith(avro_container.MAGIC):
        yield from avro_container.read_avro(source)
    elif start.startswith(b"ustar", 257):
        yield "the file", BadRecord("a tar archive; unpack it and import the folder")
    elif cause := next((cause for magic, cause in _UNSUPPORTED.items() if start.startswith(magic)), None):
        yield "the file", BadRecord(cause)
    else:
        yield from _values_of_text(Lines(source), names)


def _results(position: str, value: Any, names: Names, now: int) -> Iterator[tuple[str, Event | BadRecord | None]]:
    if isinstance(value, dict) and is_list(value):
        value = [of_list(item, value.get("kind")) for item in value["items"] or ()]
    if isinstance(value, list):
        for number, item in enumerate(value, start=1):
            yield from _results(f"{position}, item {number}", item, names, now)
        return
    try:
        if isinstance(value, BadRecord):
            raise value
        translated = translate(value, names)
    except BadRecord as bad:
        yield position, bad
        return
    if not translated:
        yield position, None
    for topic, fields in translated:
        try:
            yield position, from_json_object(fields, topic, now)
        except BadRecord as bad:
            yield position, bad


def read_records(name: str, file: BinaryIO, names: Names) -> Iterator[tuple[str, Event | Rejected | None]]:
    """Yield each record's position with its event, its rejection, or None if it is of no concern."""
    for place, value in _values(file, names):
        # The clock is read each time, since standard input may be a stream that has run for hours.
        for position, result in _results(place, value, names, time.time_ns()):
            if isinstance(result, BadRecord):
                yield position, Rejected(name, position, mask(result.cause[:1000]))  # It may quote a key.
            else:
                yield position, result
