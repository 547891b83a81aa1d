"""Read the stays of entities in their states."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from history.database import Database
from history.read.filters import of_names
from history.read.stream_windows import in_stream_order
from lifecycles.engine.selection import Selection

Place = tuple[str, str, int, int]  # stream, id, start, and the number among those that start then


class Interval(NamedTuple):
    place: Place
    kind: str
    end: int | None
    state: str
    reason: str | None
    estimated: bool
    closed: bool
    fields: dict[str, Any]


def select_intervals(
    database: Database, selection: Selection, ids: Sequence[str], after: Place, limit: int
) -> list[Interval]:
    """Those that overlap the selection's range. The state that ended a life counts as an instant."""
    where = of_names(selection)
    where.add("(stream, id, start, tie) > {}", after)
    if ids:
        where.add("id IN {}", list(ids))
    if selection.states:
        where.add("state IN {}", list(selection.states))
    if selection.start is not None:
        where.add("(start >= {0} OR ifNull(end > {0}, NOT closed))", selection.start)
    if selection.end is not None:
        where.add("start < {}", selection.end)
    query = (
        "SELECT stream, id, start, tie, kind, end, state, reason, estimated, closed, fields"
        f" FROM phaseline.private_intervals WHERE {where.sql} AND {{window}} ORDER BY stream, id, start, tie"
    )
    return [
        Interval((stream, id_, start, tie), kind, end, state, reason, estimated, closed, msgspec.json.decode(fields))
        for stream, id_, start, tie, kind, end, state, reason, estimated, closed, fields in in_stream_order(
            database, selection, query, where.parameters, limit
        )
    ]
