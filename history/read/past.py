"""Streams as they stood at a past time: the last snapshot before it, and the events from there on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from history.database import Database
from history.read.streams import Damaged, bases_of
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from schemas.errors import UserError
from schemas.times import HOUR, format_time

# Most streams have a snapshot shortly before any time, so older rows are read only for those that do not.
_LOOK_BACK = (12 * HOUR, 7 * 24 * HOUR, 2**63)
_LAST_ROWS = """
    WITH arraySort(groupArray((position, stored, toString(topic), schema_version, record))) AS last,
        arrayLastIndex(row -> row.2 != '', last) AS start
    SELECT stream, last[1].1, last[start].2 AS snapshot,
        arrayMap(row -> (row.3, row.4, row.5), arraySlice(last, start + 1))
    FROM
    (
        SELECT stream, position, snapshot AS stored, topic, schema_version, record FROM phaseline.private_log FINAL
        WHERE role = 'event' AND stream IN %(streams)s AND time > %(after)s AND time <= %(until)s
        ORDER BY stream, position DESC LIMIT %(rows)s BY stream
    )
    GROUP BY stream
"""


def _forgotten(time: int) -> UserError:
    return UserError(f"`at`: retention has deleted events up to {format_time(time)}, so ask for a later time")


def refuse_forgotten(database: Database, time: int) -> None:
    [(horizon,)] = database.rows("SELECT max(time) FROM phaseline.private_log WHERE role = 'kept'")
    if time < horizon:
        raise _forgotten(horizon)


def _state(catalog: Catalog, stream: str, start: fold.Point | None, records: Sequence[Any], after: int = 0) -> Any:
    if start is None:
        raise Damaged([stream])
    lifecycle, point = catalog.lifecycle_of(stream), start
    for event in (catalog.stored_event(*stored) for stored in records):
        point = fold.advance(lifecycle, point, event).point if event.time > after else point
    return point.state


def _from_bases(database: Database, since_base: Mapping[str, Sequence[Any]], time: int) -> dict[str, Any]:
    bases = bases_of(database, since_base) if since_base else {}
    if (horizon := max((base.time for base in bases.values() if base), default=0)) > time:
        raise _forgotten(horizon)
    return {
        stream: _state(database.catalog, stream, base, since_base[stream], base.time if base else 0)
        for stream, base in bases.items()
    }


def states_at(database: Database, streams: Collection[str], time: int) -> dict[str, Any]:
    """The fold of each stream's events up to and including `time`. A stream that had none is left out."""
    catalog, states = database.catalog, dict[str, Any]()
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
                states[stream] = _state(catalog, stream, start, records)
                del unresolved[stream]
            else:
                unresolved[stream] = records
    return states | _from_bases(database, unresolved, time)
