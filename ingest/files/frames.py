"""Turn pandas' default JSON, an object of columns, into rows. No row is whole before the last column, so use disk."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from ingest.files.lines import Found
from schemas.errors import BadRecord


def is_column(name: Any, first_key: Any) -> bool:
    """Whether an object's first member, itself an object, is keyed by row."""
    return name == "timestamp" or (str(first_key).isdecimal() and name not in ("attributes", "labels"))


def rows(cells: Iterable[tuple[str, str, Any]]) -> Iterator[Found]:
    """Yield the rows of these cells. Each cell is a column, a row's index, and a value or a BadRecord."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE cells (name TEXT, row TEXT, json BLOB, fault TEXT)")
        database.executemany(
            "INSERT INTO cells VALUES (?, ?, ?, ?)",
            (
                (name, row, None, cell.cause)
                if isinstance(cell, BadRecord)
                else (name, row, msgspec.json.encode(cell), None)
                for name, row, cell in cells
                if cell is not None
            ),
        )
        ordered = database.execute("SELECT row, name, json, fault FROM cells ORDER BY length(row), row")
        for number, (row, group) in enumerate(groupby(ordered, itemgetter(0)), start=1):
            found = list(group)
            position = f"row {row[:20]}" if row.isdecimal() else f"row {number} in the order of the index"
            if fault := next((fault for *_, fault in found if fault), None):
                yield position, BadRecord(fault)
            else:
                yield position, {name: msgspec.json.decode(cell) for _, name, cell, _ in found}
