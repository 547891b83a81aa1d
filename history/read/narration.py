"""Say in words what the events of a timeline changed. Nothing is stored for it: those events are folded again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from history.database import Database
from history.read.chunks import STORED_EVENT, StoredEvent
from history.read.streams import bases_of, in_groups, named_heads
from history.read.timeline import Step
from lifecycles.engine import fold
from lifecycles.engine.fold import Point
from schemas.keys import lifecycle_name

_LOOK_BACK = 3 * fold.SNAPSHOT_EVERY
_EVENTS = "FROM phaseline.private_history FINAL WHERE role = 'event' AND stream IN %(streams)s AND position > 0"
_ITS = "transform(stream, %(streams)s, CAST(%({})s, 'Array(Int64)'), toInt64(0))"


def _events(database: Database, spans: Mapping[str, tuple[int, int]]) -> dict[str, list[StoredEvent]]:
    """Each stream's events from one time to another, and enough before them to have a snapshot."""
    found = defaultdict(list)
    for streams in in_groups(spans):
        firsts, lasts = zip(*map(spans.__getitem__, streams), strict=True)
        earlier = dict[str, int](
            database.rows(  # type: ignore[arg-type]
                f"SELECT stream, min(time) FROM (SELECT stream, time {_EVENTS} AND time < {_ITS.format('firsts')}"
                f" ORDER BY stream, time DESC LIMIT {_LOOK_BACK} BY stream) GROUP BY stream",
                {"streams": streams, "firsts": list(firsts)},
            )
        )
        starts = [earlier.get(stream, spans[stream][0]) for stream in streams]
        for row in database.rows(
            f"SELECT {STORED_EVENT} {_EVENTS} AND time BETWEEN {min(starts)} AND {max(lasts)}"
            f" AND time BETWEEN {_ITS.format('starts')} AND {_ITS.format('lasts')} ORDER BY time, position",
            {"streams": streams, "starts": starts, "lasts": list(lasts)},
        ):
            found[row[0]].append(StoredEvent(*row))
    return found


def _start(database: Database, rows: Sequence[StoredEvent], time: int, base: Point | None) -> tuple[Point, int]:
    """The last stored state before a time, and how many of the rows it includes."""
    catalog, stream = database.catalog, rows[0].stream
    for count, row in reversed(list(enumerate(rows, 1))):
        if row.time < time and row.snapshot and (point := catalog.readable_point(stream, row.snapshot)):
            return point, count
    return base or fold.start(catalog.lifecycle_of(stream)), 0


def narrate(database: Database, steps: Sequence[Step]) -> dict[tuple[int, str, str], list[str]]:
    """By each event's time, stream and id. Only lifecycles that have a narrator are in it."""
    catalog, times, told = database.catalog, defaultdict(list), {}
    for time, stream, _ in (step.place for step in steps):
        if lifecycle_name(stream) in catalog.narrators:
            times[stream].append(time)
    if not times:
        return {}
    spans = {stream: (min(each), max(each)) for stream, each in times.items()}
    bases, (heads, _) = bases_of(database, spans), named_heads(database, spans)
    for stream, rows in _events(database, spans).items():
        lifecycle, first = catalog.lifecycle_of(stream), spans[stream][0]
        point, done = _start(database, rows, first, bases.get(stream))
        last = catalog.readable_point(stream, heads[stream].point) if stream in heads else None
        for row in rows[done:]:
            event = catalog.stored_event(row.topic, row.schema_version, row.record, row.received)
            before, point = point, fold.advance(lifecycle, point, event).point
            if row.time >= first:
                words = catalog.narrators[lifecycle.name](
                    before.state, point.state, event.record, (last or point).state
                )
                told[row.time, stream, row.event_id] = list(words)
    return told
