"""Read the stays of entities in their states."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from history.database import Database
from history.read.filters import Filter, add_fields, instant, of_streams
from history.read.stream_windows import in_stream_order
from history.schema.views.joins import joined_kinds
from history.schema.views.stays import JOINED_STAYS, ended_stays, last_stays
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.selection import Selection

Place = tuple[str, str, int, int]  # stream, id, start, and what orders those that start then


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
    stored = of_streams(selection)
    stored.add("stay.kind = {} AND {{window}}", selection.kind.name)
    if ids:
        stored.add("id IN {}", list(ids))
    if selection.states:
        stored.add("stay.state IN {}", list(selection.states))
    end = instant(END_OF_TIME if selection.end is None else selection.end)
    shown = Filter([], stored.parameters)
    shown.add("(stream, id, began, tie) > {}", after)
    add_fields(shown, selection)
    start = instant(selection.start or 0)
    joined = [kind for kind in joined_kinds(database.catalog) if kind == selection.kind.name]
    overlaps = f"end >= {start} AND (end > {start} OR start >= {start})"
    ended = ended_stays(
        f"{stored.sql} AND start < {end} AND {overlaps}", f"{stored.terms[0]} AND {{window}} AND end >= {start}"
    )
    last = last_stays(joined, f"{stored.sql} AND since < {end} AND (NOT closed OR since >= {start})")
    columns = (
        "stream, id, toUnixTimestamp64Nano(start) AS began, {} AS tie, kind, {}, state, reason, estimated, {}, fields"
    )
    tie = f"toInt64(if(end IS NULL, {END_OF_TIME}, {END_OF_TIME - 1}))"
    by_joins = f"""
        UNION ALL
        SELECT {columns.format(tie, "toUnixTimestamp64Nano(end)", "closed")} FROM ({JOINED_STAYS}) AS stay
        WHERE {stored.sql} AND start < {end} AND if(end IS NULL, NOT closed OR start >= {start}, {overlaps})
    """
    query = f"""
        SELECT * FROM
        (
            SELECT {columns.format("toInt64(stay.tie)", "toUnixTimestamp64Nano(end)", "false")} FROM ({ended}) AS stay
            UNION ALL
            SELECT {columns.format(f"toInt64({END_OF_TIME})", "NULL", "closed")} FROM ({last})
            {by_joins if joined else ""}
        )
        WHERE {shown.sql} ORDER BY stream, id, began, tie
    """
    return [
        Interval((stream, id_, start, tie), kind, end, state, reason, estimated, closed, msgspec.json.decode(fields))
        for stream, id_, start, tie, kind, end, state, reason, estimated, closed, fields in in_stream_order(
            database, selection, query, stored.parameters, limit
        )
    ]
