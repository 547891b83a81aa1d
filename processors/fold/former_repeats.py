"""Leave out of a batch the events that history holds as format 1 masked them."""

from collections.abc import Mapping

from history.database import Database
from history.read.former_copies import former_copies
from lifecycles.engine.head import END_OF_TIME, Head
from schemas.events import Event


def _last_time(database: Database, stream: str, head: Head | None) -> int:
    end = database.catalog.readable_point(stream, head.point) if head and not head.pending else None
    return max(end.time, end.dated_until) if end else END_OF_TIME


def drop_former_repeats(database: Database, heads: Mapping[str, Head], by_stream: dict[str, list[Event]]) -> None:
    """Only an event with former digests that is not past the end of its stream costs a query."""
    suspects = []
    for stream, events in by_stream.items():
        if remasked := [event for event in events if event.former_digests]:
            last = _last_time(database, stream, heads.get(stream))
            suspects += [event for event in remasked if event.record.time <= last]
    repeats = {id(suspects[index]): suspects[index].stream for index in former_copies(database, suspects)}
    for stream in set(repeats.values()):
        by_stream[stream] = [event for event in by_stream[stream] if id(event) not in repeats]
        if not by_stream[stream]:
            del by_stream[stream]
