"""Rows of CSV, and Waggle's tables as pandas writes them and as spreadsheets save them again."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress

from ingest.files.lines import BAD_BYTE, FENCE, MAX_RECORD, TOO_LARGE, Found, Lines
from ingest.json_values import NOT_UTF8
from ingest.sources.waggle.table_rows import is_header
from schemas.errors import BadRecord

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_COLUMNS = 16_384  # as in Excel
_MAX_ROW_LINES = 1_100  # A row's `error_log` has at most 1,024 bytes.

csv.field_size_limit(MAX_RECORD)


def _column(cell: str) -> str:
    return re.sub(r"^meta_", "meta.", re.sub(r"[\s-]+", "_", cell.strip().lower()))


def _delimiter(line: str) -> str | None:
    """Find the delimiter that makes a header of this line."""
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            cells = next(csv.reader([line[: 1 << 16]], delimiter=delimiter, skipinitialspace=True))
            if is_header({_column(cell) for cell in cells}):
                return delimiter
    return None


def is_csv(head: str) -> bool:
    return any(map(_delimiter, head.split("\n")[:MAX_TITLE_LINES]))


def _row_lines(lines: Lines, taken: list[str]) -> Iterator[str]:
    """Yield as many whole lines as one row may have, and add each to `taken`."""
    began, line = lines.taken, ""
    while len(taken) < _MAX_ROW_LINES and (piece := lines.take()):
        if lines.taken - began > MAX_RECORD:
            lines.finish_line()
            raise BadRecord(TOO_LARGE)
        line += piece
        if line.endswith("\n") or not lines.peek():
            taken.append(line)
            yield line
            line = ""


def next_row(lines: Lines, delimiter: str, padded: bool) -> list[str] | BadRecord:
    taken: list[str] = []
    try:
        return next(csv.reader(_row_lines(lines, taken), delimiter=delimiter, skipinitialspace=padded, strict=True))
    except BadRecord as bad:
        return bad
    except csv.Error:
        lines.put_back(taken[1:])  # An open quote took them, and they may be good rows.
        return BadRecord("not valid CSV: a quote is unpaired")


def row_fault(columns: list[str], cells: list[str], ended: bool) -> BadRecord | None:
    # Spreadsheets add and drop empty cells at the end of a row, but they do end the row.
    if any(map(str.strip, cells[len(columns) :])) or (len(cells) < len(columns) and not ended):
        return BadRecord(f"the row has {len(cells)} cells and the header {len(columns)}; is it cut, or a quote lost?")
    return BadRecord(NOT_UTF8) if BAD_BYTE in "".join(cells) else None


def _record(columns: list[str], cells: list[str]) -> dict[str, str] | BadRecord:
    record = dict.fromkeys(columns, "")
    for column, cell in zip(columns, cells, strict=False):
        if column and cell:
            if record[column] not in ("", cell):
                return BadRecord(f"two columns are named `{column[:40]}` and they differ; remove one")
            record[column] = cell
    return record


def is_remark(cells: list[str]) -> bool:
    # A row may start with a spreadsheet's #N/A.
    return cells[0].startswith(("# ", FENCE)) or (cells[0].startswith("#") and not any(cells[1:]))


def read_csv(lines: Lines) -> Iterator[Found]:
    while not (delimiter := _delimiter(lines.peek())):
        if not lines.take():
            return
    columns, padded = list[str](), f"{delimiter} " in lines.peek()
    while lines.peek():
        number, cells = lines.number + 1, next_row(lines, delimiter, padded)
        if isinstance(cells, BadRecord):
            yield f"line {number}", cells
        elif len(cells) > MAX_COLUMNS:
            yield f"line {number}", BadRecord(f"the row has over {MAX_COLUMNS:,} cells")
            if not columns:
                return
        elif not columns or is_header({cell.strip().lower() for cell in cells}):  # Joined files have a header each.
            columns = [_column(cell) for cell in cells]
        elif any(map(str.strip, cells)) and not is_remark(cells):
            yield f"line {number}", row_fault(columns, cells, lines.last.endswith("\n")) or _record(columns, cells)
