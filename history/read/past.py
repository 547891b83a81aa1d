"""Streams as they stood at a past time: the last snapshot before it, and the events from there on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from history.database import Database
from history.read.streams import Damaged, bases_of, heads_of
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from lifecycles.engine.fold import Point
from lifecycles.engine.head import Head
from schemas.errors import UserError
from schemas.times import HOUR, format_time

# Most streams have a snapshot shortly before any time, so older rows are read only for those that do not.
_LOOK_BACK = (12 * HOUR, 7 * 24 * HOUR, 2**63)
_LAST_ROWS = """
    WITH arraySort(groupArray(((time, position), stored, toString(topic), schema_version, record))) AS last,
        arrayLastIndex(row -> row.2 != '', last) AS start
    SELECT stream, last[1].1.2, last[start].2 AS snapshot,
        arrayMap(row -> (row.3, row.4, row.5), arraySlice(last, start + 1))
    FROM
    (
        SELECT stream, time, position, snapshot AS stored, topic, schema_version, record
        FROM phaseline.private_history FINAL
        WHERE role = 'event' AND stream IN %(streams)s AND time > %(after)s AND time <= %(until)s AND position > 0
        ORDER BY stream, time DESC, position DESC LIMIT %(rows)s BY stream
    )
    GROUP BY stream
"""


def _forgotten(time: int) -> UserError:
    return UserError(f"`at`: retention has deleted events up to {format_time(time)}, so ask for a later time")


def refuse_forgotten(database: Database, time: int) -> None:
    [(horizon,)] = database.rows("SELECT max(touched) FROM phaseline.private_history WHERE role = 'base'")
    if time < horizon:
        raise _forgotten(horizon)


def _point(catalog: Catalog, stream: str, start: Point | None, records: Sequence[Any], after: int = 0) -> Point:
    if start is None:
        raise Damaged([stream])
    lifecycle, point = catalog.lifecycle_of(stream), start
    for event in (catalog.stored_event(*stored) for stored in records):
        point = fold.advance(lifecycle, point, event).point if event.time > after else point
    return point


def _from_bases(database: Database, since_base: Mapping[str, Sequence[Any]], time: int) -> dict[str, Point]:
    bases = bases_of(database, since_base) if since_base else {}
    if (horizon := max((base.time for base in bases.values() if base), default=0)) > time:
        raise _forgotten(horizon)
    return {
        stream: _point(database.catalog, stream, base, since_base[stream], base.time if base else 0)
        for stream, base in bases.items()
    }


def _folded_up_to(database: Database, streams: Collection[str], time: int) -> dict[str, Point]:
    """The fold of each stream's events up to and including `time`. A stream that had none is left out."""
    catalog, points = database.catalog, dict[str, Point]()
    unresolved: dict[str, Sequence[Any]] = dict.fromkeys(streams, ())
    for span in _LOOK_BACK:
        if not unresolved:
            break
        parameters = {"streams": list(unresolved), "after": max(0, time - span), "until": time}
        for stream, first, snapshot, records in database.rows(_LAST_ROWS, {**parameters, "rows": fold.SNAPSHOT_EVERY}):
            if snapshot or first == 1:
                start = (
                    catalog.readable_point(stream, snapshot) if snapshot else fold.start(catalog.lifecycle_of(stream))
                )
                points[stream] = _point(catalog, stream, start, records)
                del unresolved[stream]
            else:
                unresolved[stream] = records
    return points | _from_bases(database, unresolved, time)


def points_at(database: Database, heads: Mapping[str, Head], time: int) -> dict[str, tuple[Point | None, Point]]:
    """Each stream as its events up to a time left it, if it had any by then, and as it is now."""
    catalog = database.catalog
    last = {stream: catalog.decode_point(stream, head.point) for stream, head in heads.items()}
    then = _folded_up_to(database, [stream for stream, point in last.items() if point.time > time], time)
    for stream, point in then.items():
        if heads[stream].shifts:  # A refold has stopped early, and left the snapshots after it as they were.
            then[stream] = fold.with_beginnings(catalog.lifecycle_of(stream), point, last[stream])
    return {stream: (then.get(stream) if point.time > time else point, point) for stream, point in last.items()}


def named_points_at(database: Database, streams: Collection[str], time: int) -> dict[str, Point]:
    """Those of these streams that had an event by then."""
    found = points_at(database, heads_of(database, streams), time) if streams else {}
    return {stream: then for stream, (then, _) in found.items() if then}
