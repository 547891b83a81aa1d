"""Read what history says about some streams, for comparison with a fresh fold."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from history.database import Database
from history.read import chunks
from history.read.chunks import Extent, grouped, stream_sizes
from history.rows import COLUMNS, EVENT, KEY_COLUMNS, OF_EVENTS, Key, key_of

_TIMES = ("end", "start", "since")
_STORED = ", ".join(
    {"role": "toInt8(row.role)", **{name: f"toUnixTimestamp64Nano(row.{name})" for name in _TIMES}}.get(name, name)
    + f" AS stored_{name}"
    for name in COLUMNS
)
# The open rows of a view, and those that only a join has closed, which the fold knows nothing of.
_OPEN = (
    "SELECT stream, count(), 0 FROM"
    " (SELECT stream FROM phaseline.{} UNION ALL SELECT stream FROM phaseline.private_joined WHERE closed) WHERE"
)
_VIEWS = {
    "events": "SELECT stream, count(), sum(position) FROM phaseline.events WHERE {after_base} AND",
    "transitions": "SELECT stream, count(), sum(position) FROM phaseline.transitions WHERE {after_base} AND"
    " event_type != '' AND",
    "entities": _OPEN.format("entities WHERE NOT closed"),
    "intervals": _OPEN.format("intervals WHERE end IS NULL AND NOT closed"),
}
_AFTER_BASE = "position > transform(stream, %(streams)s, CAST(%(expired)s, 'Array(UInt64)'), toUInt64(0))"


def stream_groups(database: Database) -> Iterator[list[str]]:
    """Every stream that has a row and whose lifecycle has not been removed, in groups of about a chunk."""
    after = ""
    while sizes := stream_sizes(database, after):
        yield from grouped(
            (each for each in sizes if not database.catalog.is_removed(each[0])), 2 * chunks.CHUNK_EVENTS
        )
        after = sizes[-1][0]


def view_totals(database: Database, view: str, expired: dict[str, int]) -> dict[str, tuple[int, int]]:
    """For each stream, how many rows a view has after so many expired events, and the sum of their positions."""
    query = f"{_VIEWS[view].format(after_base=_AFTER_BASE)} stream IN %(streams)s GROUP BY stream"
    rows = database.rows(query, {"streams": list(expired), "expired": list(expired.values())})
    return {stream: (count, positions) for stream, count, positions in rows}


def as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [as_text(each) for each in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def stored_rows(database: Database, extent: Extent) -> pa.Table:
    """The rows of the extent's events and states, read at one instant. Text comes as bytes, and times as numbers."""
    where, parameters = extent.as_sql((EVENT, *OF_EVENTS))
    table = database.table(f"SELECT {_STORED} FROM phaseline.private_history AS row FINAL WHERE {where}", parameters)
    return table.rename_columns(list(COLUMNS))


def keys_in(rows: pa.Table | pa.RecordBatch) -> list[Key]:
    columns = [rows[name].cast(pa.int64()) if name in _TIMES else rows[name] for name in KEY_COLUMNS]
    values = [each.to_pylist() for each in columns]
    for place, column in enumerate(columns):
        if column.type == pa.binary():
            values[place] = list(map(as_text, values[place]))
    return list(map(key_of, zip(*values, strict=True)))


def versions(database: Database, streams: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Of each stream's head and base. Whatever changes a stream raises one of them."""
    rows = database.rows(
        "SELECT stream, maxIf(version, role = 'head'), maxIf(version, role = 'base') FROM phaseline.private_history"
        " WHERE role IN ('head', 'base') AND stream IN %(streams)s GROUP BY stream",
        {"streams": list(streams)},
    )
    return {stream: (head, base) for stream, head, base in rows}


def with_rows(database: Database, streams: Sequence[str]) -> set[str]:
    """Those of the streams that have a row that stands."""
    query = "SELECT DISTINCT stream FROM phaseline.private_history FINAL WHERE stream IN %(streams)s"
    return {stream for (stream,) in database.rows(query, {"streams": list(streams)})} if streams else set()
