"""Find the events that history holds as format 1 masked them, and so under another digest than they have today."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from history.database import Database
from schemas.dead_letters import CONFLICT, origin_of
from schemas.events import Event, remasked_digest
from schemas.times import HOUR

_EVENTS_PER_QUERY = 1_000

_Likeness = tuple[str, int, str, str]  # a stream, a reported time, the id that a producer gave, and a remasked digest


def _with_copies(database: Database, events: Mapping[int, Event], rows: Iterable[Sequence[str]]) -> list[int]:
    """The indexes of the events that have a copy among these rows, each of which is a topic and a record."""
    versions = {event.record.topic: event.schema_version for event in events.values()}
    digests: defaultdict[_Likeness, set[str]] = defaultdict(set)
    for topic, text in rows:
        with suppress(ValueError, KeyError):  # A row that cannot be read is no copy.
            row = database.catalog.stored_event(topic, versions[topic], text)
            digests[row.stream, row.record.time, row.record.event_id, remasked_digest(row.record)].add(row.digest)
    return [
        index
        for index, event in events.items()
        for former in event.former_digests
        if digests[event.stream, event.record.time, event.record.event_id, former] - {event.digest}
    ]


def _standing(database: Database, events: Mapping[int, Event]) -> list[int]:
    times = list({event.record.time for event in events.values()})
    rows = database.rows(
        "SELECT topic, record FROM phaseline.private_history FINAL WHERE role = 'event' AND stream IN %(streams)s"
        f" AND time BETWEEN {min(times) - HOUR} AND {max(times)} AND time + lead IN {times}",
        {"streams": list({event.stream for event in events.values()})},
    )
    return _with_copies(database, events, rows)


def _lost(database: Database, events: Mapping[int, Event]) -> list[int]:
    rows = database.rows(
        "SELECT topic, content FROM phaseline.private_dead_letters FINAL"
        " WHERE fate = 0 AND cause = %(cause)s AND origin IN %(origins)s",
        {"cause": CONFLICT, "origins": [origin_of(event) for event in events.values()]},
    )
    return _with_copies(database, events, rows)


def former_copies(database: Database, events: Sequence[Event]) -> dict[int, bool]:
    """By the index of each event that has such a copy: True if the copy stands, and False if it lost a conflict."""
    found: dict[int, bool] = {}
    suspects = ((index, event) for index, event in enumerate(events) if event.former_digests)
    while some := dict(islice(suspects, _EVENTS_PER_QUERY)):
        found |= dict.fromkeys(_standing(database, some), True)
        # Only an id that a producer gave can be in conflict.
        if rivals := {index: event for index, event in some.items() if event.record.event_id and index not in found}:
            found |= dict.fromkeys(_lost(database, rivals), False)
    return found
