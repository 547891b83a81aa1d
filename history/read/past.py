"""Streams as they stood at a past time: the last snapshot before it, and the events from there on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import median_low
from typing import Any

import msgspec
from msgspec import Struct

from history.database import Database
from history.read.filters import instant
from history.read.streams import Damaged, bases_of, heads_of
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from lifecycles.engine.fold import Point
from lifecycles.engine.head import Head
from schemas.errors import UserError
from schemas.events import Event
from schemas.times import HOUR, format_time

# Most streams have a snapshot shortly before any time, so older rows are read only for those that do not.
_LOOK_BACK = (12 * HOUR, 7 * 24 * HOUR, 2**63)
_LIKELY_EVENTS = 2 * fold.SNAPSHOT_EVERY
# No FINAL, which would merge all the rows around the wanted ones. An event's row is replaced, and never retracted.
_LAST_ROWS = """
    WITH arraySort(groupArray(((time, position), stored, toString(topic), schema_version, event_id, record))) AS last,
        arrayLastIndex(row -> row.2 != '', last) AS start
    SELECT stream, last[1].1.2, last[start].2 AS snapshot,
        arrayMap(row -> (row.1.1, row.3, row.4, row.5, row.6), arraySlice(last, start + 1))
    FROM
    (
        SELECT * FROM
        (
            SELECT stream, time, event_id, position, snapshot AS stored, topic, schema_version, record
            FROM phaseline.private_history
            WHERE role = 'event' AND stream IN %(streams)s AND time > %(after)s AND time <= %(until)s
                AND fromUnixTimestamp64Nano(time + lead, 'UTC') BETWEEN {after} AND {until}
            ORDER BY stream, time DESC, event_id, version DESC LIMIT 1 BY stream, time, event_id
        )
        WHERE position > 0 ORDER BY stream, time DESC, position DESC LIMIT %(rows)s BY stream
    )
    GROUP BY stream
"""


class _Course(Struct, array_like=True, gc=False):
    """The first fields of a Point, which are read at a small part of its cost."""

    position: int
    time: int
    marks: tuple[tuple[int, int], ...]


_course_of = msgspec.msgpack.Decoder(_Course).decode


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
    for time, topic, schema_version, event_id, stored in records:
        if time > after:
            record = msgspec.json.decode(stored, type=catalog.stored_types[topic])
            # The digest only settles which of two bodies is stored, so it is not worked out again.
            point = fold.advance(lifecycle, point, Event(stream, time, event_id, "", schema_version, record)).point
    return point


def _from_bases(database: Database, since_base: Mapping[str, Sequence[Any]], time: int) -> dict[str, Point]:
    bases = bases_of(database, since_base) if since_base else {}
    if (horizon := max((base.time for base in bases.values() if base), default=0)) > time:
        raise _forgotten(horizon)
    return {
        stream: _point(database.catalog, stream, base, since_base[stream], base.time if base else 0)
        for stream, base in bases.items()
    }


def _spans(courses: Iterable[_Course]) -> list[int]:
    """How far to look back, in turn. The first is enough at the pace of most of these streams."""
    paces = [
        (course.time - time) // (course.position - position)
        for course in courses
        for position, time in course.marks[:1]
        if course.position > position
    ]
    likely = _LIKELY_EVENTS * median_low(paces) if paces else 0
    return [likely, *_LOOK_BACK] if 0 < likely < _LOOK_BACK[0] else [*_LOOK_BACK]


def _folded_up_to(database: Database, courses: Mapping[str, _Course], time: int) -> dict[str, Point]:
    """The fold of each stream's events up to and including `time`. A stream that had none is left out."""
    catalog, points = database.catalog, dict[str, Point]()
    unresolved: dict[str, Sequence[Any]] = dict.fromkeys(courses, ())
    for span in _spans(courses.values()):
        if not unresolved:
            break
        after = max(0, time - span)
        query = _LAST_ROWS.format(after=instant(after), until=instant(time + HOUR))  # the greatest lead
        parameters = {"streams": list(unresolved), "after": after, "until": time, "rows": fold.SNAPSHOT_EVERY}
        for stream, first, snapshot, records in database.rows(query, parameters):
            if snapshot or first == 1:
                start = (
                    catalog.readable_point(stream, snapshot) if snapshot else fold.start(catalog.lifecycle_of(stream))
                )
                points[stream] = _point(catalog, stream, start, records)
                del unresolved[stream]
            else:
                unresolved[stream] = records
    return points | _from_bases(database, unresolved, time)


def points_at(database: Database, heads: Mapping[str, Head], time: int) -> dict[str, Point]:
    """Each stream as its events up to a time left it, if it had any by then."""
    catalog = database.catalog
    since_changed = {stream: course for stream, head in heads.items() if (course := _course_of(head.point)).time > time}
    then, points = _folded_up_to(database, since_changed, time), {}
    for stream, head in heads.items():
        if stream not in since_changed:
            points[stream] = catalog.decode_point(stream, head.point)
        elif stream in then and head.shifts:  # A refold has stopped early, and left the later snapshots as they were.
            last = catalog.decode_point(stream, head.point)
            points[stream] = fold.with_beginnings(catalog.lifecycle_of(stream), then[stream], last)
        elif stream in then:
            points[stream] = then[stream]
    return points


def with_hindsight(catalog: Catalog, point: Point, stream: str, head: Head, time: int) -> Point:
    """A point from `points_at`, with what the stream's later events tell of that time."""
    revised = catalog.lifecycle_of(stream).in_hindsight
    if not revised or _course_of(head.point).time <= time:
        return point
    state = revised(catalog.decode_point(stream, head.point).state, point.state, time)
    return point if state is None else msgspec.structs.replace(point, state=state)


def named_points_at(database: Database, streams: Collection[str], time: int) -> dict[str, Point]:
    """Those of these streams that had an event by then."""
    return points_at(database, heads_of(database, streams), time)
