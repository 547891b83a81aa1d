"""The records of a CSV, JSON or JSON Lines file, whatever their keys, each with its place."""

from collections.abc import Iterator
from typing import IO, Any

from ingest.declared.tables import Wanted, find_header, read_table
from ingest.files import archives, avro_container, json_text
from ingest.files.documents import WholeDocuments
from ingest.files.lines import Found, Lines, Source
from ingest.files.opening import EMPTY, opened
from schemas.errors import BadRecord

_UNKNOWN = "not JSON, JSON Lines, or CSV with a header and with commas, semicolons, tabs or bars between its columns"
_ALL = Wanted()

Part = tuple[str, Iterator[Found]]  # what goes before its positions, and its records


def is_frame(value: Any) -> bool:
    """Whether this is pandas' default JSON: an object of columns, each keyed by row."""
    return (
        isinstance(value, dict)
        and len(value) > 1
        and all(isinstance(column, dict) and column and all(map(str.isdecimal, column)) for column in value.values())
    )


def records_within(value: Any) -> list[Any] | None:
    """For a value that is no record itself: those that it holds as an API's page does, or as pandas' columns."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if is_frame(value):
        rows = dict.fromkeys(row for column in value.values() for row in column)
        records: dict[str, dict[str, Any]] = {row: {} for row in rows}
        for name, column in value.items():
            for row, cell in column.items():
                records[row][name] = cell
        return list(records.values())
    lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
    return lists[0] if len(lists) == 1 else None


def _of_text(lines: Lines, wanted: Wanted) -> Iterator[Found]:
    head = lines.head()
    if not json_text.starts_as_json(head) and (header := find_header(head, wanted)):
        yield from read_table(lines, header, wanted)
    elif json_text.starts_as_json(head) or json_text.holds_json(head):
        yield from json_text.read_json(lines, WholeDocuments)
    elif head.strip():
        yield "line 1", BadRecord(_UNKNOWN)
    elif not lines.fault:
        yield "the file", BadRecord(EMPTY)
    if lines.fault:
        yield f"line {lines.number + 1}", BadRecord(f"cannot read further: {lines.fault}")


def _refused(position: str, bad: BadRecord) -> Part:
    return "", iter([(position, bad)])


def _of_archive(source: Source, wanted: Wanted) -> Iterator[Part]:
    try:
        for name, _, file in archives.members(source):
            for _, found in read_parts(file, wanted, in_archive=True) if file else ():
                yield f"{archives.shown(name)}: ", found
    except BadRecord as bad:
        yield _refused("the archive", bad)


def read_parts(file: IO[bytes], wanted: Wanted, in_archive: bool = False) -> Iterator[Part]:
    """Yield the records of a file as one part, or those of a tar archive as a part for each file in it."""
    try:
        source, start = opened(file, in_archive)
    except BadRecord as bad:
        yield _refused("the file", bad)
        return
    if start.startswith(avro_container.MAGIC):
        yield _refused(
            "the file", BadRecord("an Avro container; if it holds Phaseline's events, leave out --lifecycle")
        )
    elif archives.is_tar(start):
        yield from _of_archive(source, wanted)
    else:
        yield "", _of_text(Lines(source), wanted)


def read_file(file: IO[bytes], wanted: Wanted = _ALL) -> Iterator[Found]:
    """Yield each record's position, such as `line 7`, with the record or a BadRecord. The file may be gzipped.

    A row of CSV is keyed by its header's names, or by the paths in `wanted`. Other values come as they are.
    """
    for prefix, found in read_parts(file, wanted):
        for position, value in found:
            yield prefix + position, value
