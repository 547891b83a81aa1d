"""Read the stored events that newly arrived ones may repeat or precede."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from history.database import Database
from history.read.chunks import IN_ORDER, STORED_EVENT, StoredEvent
from history.read.streams import in_groups
from lifecycles.engine import fold
from schemas.events import Event
from schemas.times import HOUR

_MAX_TERMS = 16
_TWINS_PER_QUERY = 5_000

Identity = tuple[str, int, str]  # an event's stream, the time that it reports, and its id


def identity_of(event: Event) -> Identity:
    return event.stream, event.record.time, event.event_id


def stored_twins(database: Database, events: Sequence[Event]) -> dict[Identity, StoredEvent]:
    """The rows that have these events' identities, and any others that have their places."""
    twins: dict[Identity, StoredEvent] = {}
    for first in range(0, len(events), _TWINS_PER_QUERY):
        some = events[first : first + _TWINS_PER_QUERY]
        reported = [event.record.time for event in some]
        places = f" OR time IN {ahead}" if (ahead := list({e.time for e in some if e.time != e.record.time})) else ""
        rows = database.rows(
            f"SELECT time + lead, {STORED_EVENT} FROM phaseline.private_history FINAL"
            f" WHERE role = 'event' AND stream IN %(streams)s AND event_id IN %(ids)s"
            f" AND time BETWEEN {min(reported) - HOUR} AND {max(reported)}"
            f" AND (time + lead IN {list(set(reported))}{places})",
            {"streams": list({event.stream for event in some}), "ids": list({event.event_id for event in some})},
        )
        twins |= {(row[0], time, row[2]): StoredEvent(*row) for time, *row in rows}
    return twins


def events_from(database: Database, starts: Mapping[str, int]) -> dict[str, list[StoredEvent]]:
    """Each stream's events from a time on, in the order in which they were folded."""
    found = defaultdict(list)
    for group in in_groups(starts):
        # Streams that start about together share a term: a long chain of ORs is slow.
        by_time, newest = defaultdict(list), max(starts[stream] for stream in group)
        for stream in group:
            rounded = max(0, newest - (1 << (newest - starts[stream]).bit_length()))  # at most twice as far back
            by_time[rounded if len(group) > _MAX_TERMS else starts[stream]].append(stream)
        parameters = {f"from{number}": streams for number, streams in enumerate(by_time.values())}
        terms = [f"(stream IN %({name})s AND time >= {time})" for name, time in zip(parameters, by_time, strict=True)]
        for row in database.rows(
            f"SELECT {STORED_EVENT} FROM phaseline.private_history FINAL"
            f" WHERE role = 'event' AND ({' OR '.join(terms)})"
            " AND time >= transform(stream, %(streams)s, CAST(%(starts)s, 'Array(Int64)'), toInt64(0))",
            {**parameters, "streams": group, "starts": [starts[stream] for stream in group]},
        ):
            found[row[0]].append(StoredEvent(*row))
    return {stream: sorted(found[stream], key=lambda row: row.position) for stream in starts}


def snapshot_at(database: Database, stream: str, time: int, event_id: str) -> StoredEvent | None:
    """That event, if it has a snapshot."""
    rows = database.rows(
        f"SELECT {STORED_EVENT} FROM phaseline.private_history FINAL WHERE role = 'event' AND stream = %(stream)s"
        f" AND time = {time} AND event_id = %(event_id)s AND snapshot != ''",
        {"stream": stream, "event_id": event_id},
    )
    return StoredEvent(*rows[0]) if rows else None


def snapshot_before(database: Database, stream: str, time: int) -> StoredEvent | None:
    """The last event before a time that has a snapshot."""
    where, back = f"role = 'event' AND stream = %(stream)s AND time < {time}", 4 * fold.SNAPSHOT_EVERY
    while True:
        # Without FINAL this counts replaced rows too, so it may not reach far enough.
        first = database.rows(
            f"SELECT time FROM phaseline.private_history WHERE {where}"
            f" ORDER BY {IN_ORDER.format(' DESC')} LIMIT 1 OFFSET {back}",
            {"stream": stream},
        )
        rows = database.rows(
            f"SELECT {STORED_EVENT} FROM phaseline.private_history FINAL WHERE {where}"
            f" AND time >= {first[0][0] if first else 0} AND snapshot != '' ORDER BY time DESC, position DESC LIMIT 1",
            {"stream": stream},
        )
        if rows or not first:
            return StoredEvent(*rows[0]) if rows else None
        back *= 8
