"""Read what history says about whole streams, for comparison with a fresh fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from history.database import Database
from history.pages import grouped, stream_sizes
from history.writer import log_rows

Row = dict[str, Any]

_EVENTS_PER_GROUP = 20_000
_LOG_COLUMNS = log_rows([], {}).schema.names
_QUERIES = {
    "log": f"SELECT stream AS owner, {', '.join(_LOG_COLUMNS)} FROM phaseline.private_log FINAL",
    "events": "SELECT stream, position, toUnixTimestamp64Nano(time), type, event_id, anomalies FROM phaseline.events",
    "transitions": (
        "SELECT stream, position, id, toUnixTimestamp64Nano(time), previous, state, reason, estimated"
        " FROM phaseline.transitions"
    ),
    "entities": (
        "SELECT stream, kind, id, state, reason, toUnixTimestamp64Nano(since), toUnixTimestamp64Nano(opened),"
        " closed, fields, detail FROM phaseline.entities"
    ),
}


def stream_groups(database: Database) -> Iterator[list[str]]:
    """Every stream that has a row, in groups of a size that fits in memory."""
    after = ""
    while sizes := stream_sizes(database, after):
        yield from grouped(sizes, _EVENTS_PER_GROUP)
        after = sizes[-1][0]


def view_rows(database: Database, view: str, streams: Sequence[str]) -> dict[str, list[tuple[Any, ...]]]:
    by_stream = defaultdict(list)
    for stream, *values in database.rows(f"{_QUERIES[view]} WHERE stream IN %(streams)s", {"streams": list(streams)}):
        by_stream[stream].append(tuple(values))
    return by_stream


def stored_rows(database: Database, streams: Sequence[str]) -> dict[str, list[Row]]:
    """All rows of each stream, read at one instant."""
    found = view_rows(database, "log", streams)
    return {stream: [dict(zip(_LOG_COLUMNS, row, strict=True)) for row in found[stream]] for stream in streams}


def versions(database: Database, streams: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Of each stream's head and base. Whatever changes a stream raises one of them."""
    rows = database.rows(
        "SELECT stream, maxIf(version, role = 'head'), maxIf(version, role = 'base') FROM phaseline.private_log"
        " WHERE role IN ('head', 'base') AND stream IN %(streams)s GROUP BY stream",
        {"streams": list(streams)},
    )
    return {stream: (head, base) for stream, head, base in rows}
