"""Read what history says about whole streams, for comparison with a fresh fold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from history.database import Database
from history.read.chunks import grouped, stream_sizes
from history.writer import log_rows
from lifecycles.engine.fold import Folded, comparable
from lifecycles.engine.head import UNSEEN
from lifecycles.engine.model import Entity

_EVENTS_PER_GROUP = 20_000
_LOG_COLUMNS = log_rows([], {}).schema.names
_DERIVED = [name for name in _LOG_COLUMNS if name not in ("role", "version")]
_QUERIES = {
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
    for row in database.rows(f"{_QUERIES[view]} WHERE stream IN %(streams)s", {"streams": list(streams)}):
        by_stream[row[0]].append((*row[1:-1], comparable(row[-1])) if view == "events" else tuple(row[1:]))
    return by_stream


class Row(NamedTuple):
    """What a refold needs of a stored row."""

    number: int
    role: str
    stream: str
    version: int
    position: int
    time: int
    event_id: str
    topic: str
    schema_version: int
    record: bytes
    snapshot: bytes


def _text(value: Any) -> Any:
    if isinstance(value, list):
        return [_text(each) for each in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class StoredRows:
    """All rows of some streams, read at one instant. They stay in columns, which are quick to compare."""

    def __init__(self, database: Database, streams: Sequence[str]) -> None:
        self._table = database.table(
            f"SELECT toString(log.role) AS role, version, {', '.join(_DERIVED)} FROM phaseline.private_log AS log FINAL"
            " WHERE stream IN %(streams)s",
            {"streams": list(streams)},
        )
        columns = [
            map(_text, self._table[name].to_pylist()) if kind is str else self._table[name].to_pylist()
            for name, kind in list(Row.__annotations__.items())[1:]
        ]
        self.by_stream: dict[str, list[Row]] = defaultdict(list)
        for row in map(Row, count(), *columns):
            self.by_stream[row.stream].append(row)

    def entities(self, row: Row) -> Iterator[Entity]:
        """Raises ValueError."""
        columns = (_text(self._table[f"entity_{name}"][row.number].as_py()) for name in Entity.__struct_fields__)
        for kind, id_, state, reason, since, opened, closed, *texts in zip(*columns, strict=True):
            yield Entity(kind, id_, state, reason or None, since, opened, closed, *map(msgspec.json.decode, texts))

    def differences(self, pairs: Sequence[tuple[Row, Folded]]) -> Iterator[tuple[Row, str, Any, Any]]:
        """Each stored value that is not what the fold would write: its row, its column, and both values."""
        written = log_rows([folded for _, folded in pairs], dict.fromkeys(self.by_stream, UNSEEN))[: len(pairs)]
        stored = self._table.take(pa.array([row.number for row, _ in pairs], pa.int64()))
        for name in _DERIVED:
            found = stored[name].combine_chunks()
            wanted = written[name].cast(found.type)
            if not found.equals(wanted):
                for (row, _), one, other in zip(pairs, found.to_pylist(), wanted.to_pylist(), strict=True):
                    if one != other and not (
                        name == "anomalies" and comparable(_text(one)) == comparable(_text(other))
                    ):
                        yield row, name, _text(one), _text(other)


def versions(database: Database, streams: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Of each stream's head and base. Whatever changes a stream raises one of them."""
    rows = database.rows(
        "SELECT stream, maxIf(version, role = 'head'), maxIf(version, role = 'base') FROM phaseline.private_log"
        " WHERE role IN ('head', 'base') AND stream IN %(streams)s GROUP BY stream",
        {"streams": list(streams)},
    )
    return {stream: (head, base) for stream, head, base in rows}
