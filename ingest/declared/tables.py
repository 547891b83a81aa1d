"""Read any table of CSV as records: find its header and its separator, and key each row by its columns."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from statistics import median_high
from typing import Any, NamedTuple

from ingest.files.csv_text import DELIMITERS, MAX_COLUMNS, MAX_TITLE_LINES, is_remark, next_row, row_fault
from ingest.files.lines import BAD_BYTE, Found, Lines
from ingest.json_values import NOT_UTF8
from schemas.errors import BadRecord

KeyPath = tuple[str, ...]  # the keys that lead to a value in a nested record
_MAX_HEADER_LINES = 10  # A spreadsheet's heading may have line breaks.
_ATTRIBUTES = "attributes"


class Wanted(NamedTuple):
    """What the reader of a table's records will look for."""

    paths: Collection[KeyPath] = ()
    required: Mapping[str, Collection[KeyPath]] = {}  # for each value that every row needs, where it may be


class Header(NamedTuple):
    line: int  # counted from 0
    delimiter: str


def plain_name(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation: `Order ID` is `order_id`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


def _rows(head: list[str], delimiter: str) -> dict[int, list[str]]:
    rows = {}
    for number in range(len(head)):
        reader = csv.reader(head[number : number + _MAX_HEADER_LINES], delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            if any(cells := [cell.strip() for cell in next(reader)]):
                rows[number] = cells
    return rows


def _filled(cells: list[str]) -> int:
    return 1 + sum(map(bool, cells[1:]))  # pandas gives its first column no name


def find_header(head: str, wanted: Wanted) -> Header | None:
    """The line that names the most wanted columns or, failing that, the first that is as full as a usual row."""
    lines = [line[: 1 << 16] for line in head.split("\n")[: 2 * MAX_TITLE_LINES]]
    names = {plain_name(".".join(path)) for path in wanted.paths}
    scores = {}
    for delimiter in DELIMITERS:
        rows = _rows(lines, delimiter)
        usual = median_high([_filled(cells) for cells in rows.values() if not is_remark(cells)] or [0])
        for number, cells in rows.items():
            if number < MAX_TITLE_LINES and _filled(cells) > 1:
                known = len(names.intersection(map(plain_name, cells)))
                named = sum(any(map(str.isalpha, cell)) for cell in cells)
                is_other = is_remark(cells) or "{" in lines[number] or "}" in lines[number]  # which would be JSON
                if known > 1 or (_filled(cells) >= usual > 1 and named > 1 and not is_other):
                    scores[Header(number, delimiter)] = (known if known > 1 else 0, usual, -number)
    return max(scores, key=scores.__getitem__, default=None)


def _places(columns: list[str], wanted: Wanted) -> dict[KeyPath, list[int]]:
    """The columns of each key. A column with the very name of a wanted key stands before those that resemble it."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for index, column in enumerate(columns):
        if column:
            exact.setdefault(column, []).append(index)
            alike.setdefault(plain_name(column), []).append(index)
    whole = not wanted.paths or () in wanted.paths
    places: dict[KeyPath, list[int]] = {(column,): indexes for column, indexes in exact.items() if whole}
    for path in filter(None, wanted.paths):
        name = ".".join(path)
        if own := exact.get(name) or alike.get(plain_name(name)):
            places[path] = own
        if not own or name == _ATTRIBUTES:  # A table that was made of nested records has a column for each key.
            for column, indexes in exact.items():
                if column.lower().startswith(f"{name.lower()}."):
                    places[*path, column[len(name) + 1 :]] = indexes
    return places


def _lack(columns: list[str], places: Collection[KeyPath], wanted: Wanted) -> BadRecord | None:
    for value, paths in wanted.required.items():
        if paths and not any(place[: len(path)] == path for path in paths for place in places):
            sought = " or ".join(f"`{'.'.join(path)}`" for path in paths)
            found = ", ".join(f"`{column[:40]}`" for column in columns[:20] if column)
            return BadRecord(f"no column is named {sought}; the header has {found}. Set `{value}` under `read`")
    return None


def _record(cells: list[str], places: Mapping[KeyPath, list[int]], columns: list[str]) -> dict[str, Any] | BadRecord:
    record: dict[str, Any] = {}
    for path, indexes in places.items():
        cell = cells[indexes[0]]
        if len(indexes) > 1:
            values = {cells[index] for index in indexes} - {""}
            if len(values) > 1:
                return BadRecord(f"two columns are named `{columns[indexes[0]][:40]}` and they differ; remove one")
            cell = next(iter(values), "")
        if cell:
            within = record
            for key in path[:-1]:
                if not isinstance(within := within.setdefault(key, {}), dict):
                    return BadRecord(f"`{key}` has a column, and so has `{'.'.join(path)[:80]}`; remove one")
            within[path[-1]] = cell
    return record


def read_table(lines: Lines, header: Header, wanted: Wanted) -> Iterator[Found]:
    """Yield each row as a record, without its empty cells."""
    for _ in range(header.line):
        lines.take()
        lines.finish_line()
    columns, names, places = list[str](), set[str](), dict[KeyPath, list[int]]()
    while lines.peek():
        position, row = f"line {lines.number + 1}", next_row(lines, header.delimiter, padded=True)
        if not isinstance(row, BadRecord) and len(row) > MAX_COLUMNS:
            row = BadRecord(f"the row has over {MAX_COLUMNS:,} cells")
        if isinstance(row, BadRecord):
            yield position, row
            if not columns:
                return
            continue
        cells = [cell.strip() for cell in row]
        # Joined files have a header each.
        if not columns or (cells and cells[-1].lower() in names and {"", *map(str.lower, cells)} == names):
            columns, names, places = cells, {"", *map(str.lower, cells)}, _places(cells, wanted)
            if lack := _lack(columns, places, wanted):
                yield position, BadRecord(NOT_UTF8) if BAD_BYTE in "".join(columns) else lack
                return
        elif any(cells) and (any(cells[1:]) or not is_remark(cells)):
            fault = row_fault(columns, cells, lines.last.endswith("\n"))
            yield position, fault or _record(cells + [""] * (len(columns) - len(cells)), places, columns)
