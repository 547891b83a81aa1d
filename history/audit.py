"""Read what history says about whole streams, for comparison with a fresh fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from history.database import Database
from history.writer import log_rows

Row = dict[str, Any]

_EVENTS_PER_GROUP = 20_000
_STREAMS_PER_GROUP = 2_000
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
    after, group, events = "", list[str](), 0
    while rows := database.rows(
        "SELECT stream, count() FROM phaseline.private_log WHERE stream > %(after)s"
        " GROUP BY stream ORDER BY stream LIMIT 100000",
        {"after": after},
    ):
        for after, count in rows:
            group.append(after)
            events += count
            if events >= _EVENTS_PER_GROUP or len(group) >= _STREAMS_PER_GROUP:
                yield group
                group, events = [], 0
    if group:
        yield group


def view_rows(database: Database, view: str, streams: Sequence[str]) -> dict[str, list[tuple[Any, ...]]]:
    by_stream = defaultdict(list)
    for stream, *values in database.rows(f"{_QUERIES[view]} WHERE stream IN %(streams)s", {"streams": list(streams)}):
        by_stream[stream].append(tuple(values))
    return by_stream


def stored_rows(database: Database, streams: Sequence[str]) -> dict[str, list[Row]]:
    """Each stream's events and head, read at one instant."""
    found = view_rows(database, "log", streams)
    return {stream: [dict(zip(_LOG_COLUMNS, row, strict=True)) for row in found[stream]] for stream in streams}
