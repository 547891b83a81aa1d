"""Fold a page of stored events afresh, trusting nothing that was derived from them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from history.database import Database
from history.read.chunks import Extent, StoredEvent, read_chunk
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from lifecycles.engine.fold import Folded, Point
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Lifecycle
from schemas.events import Event
from schemas.keys import lifecycle_name

PAGE_BYTES = 32 << 20  # as rows weigh


class Start(NamedTuple):
    """Where in a stream a page begins: after an event, or with no id after all events up to the point's time."""

    point: Point
    event_id: str = ""

    @property
    def time(self) -> int:
        """From which stored events are needed."""
        return self.point.time + 1 if self.point.position and not self.event_id else self.point.time


class Step(NamedTuple):
    lifecycle: Lifecycle[Any, Any]
    stored: StoredEvent
    folded: Folded
    ends_instant: bool  # no later event has its time
    left: int | None  # how many of the stream's events follow, or None if that is not known and the chunk ends here


class Reached(NamedTuple):
    end: Start
    is_whole: bool  # the stream has no later event


@dataclass
class Page:
    reached: dict[str, Reached]  # in order. Only the last can be cut short
    extent: Extent
    strays: list[StoredEvent]  # rows whose record is unreadable or belongs elsewhere


def event_in(catalog: Catalog, row: StoredEvent, topic: str) -> Event | None:
    """The event in a stored row, or None if the row holds no record of that topic."""
    with suppress(ValueError, KeyError):
        return catalog.stored_event(topic, row.schema_version, row.record, row.received)
    return None


def _filed_event(catalog: Catalog, row: StoredEvent) -> Event | None:
    for topic in (row.topic, *catalog.schemas):  # Its topic is derived too.
        event = event_in(catalog, row, topic)
        if event and (event.stream, event.time, event.event_id) == row[:3]:
            return event
    return None


def fold_page(
    database: Database,
    streams: Sequence[str],
    starts: Mapping[str, Start],
    visit: Callable[[Step], bool],
    until: int = END_OF_TIME,
    most: int | None = None,
) -> Page:
    """Fold sorted streams from their `starts`, or from nothing, until `visit` returns true or the chunk ends.

    Only the first stream may start after an event. A stream of no known lifecycle has only strays, and no point.
    """
    catalog, first = database.catalog, starts.get(streams[0])
    chunk = read_chunk(database, streams, first.time if first else 0, until, most)
    by_stream = defaultdict(list)
    for row in chunk.events:
        by_stream[row.stream].append(row)
    page = Page({}, Extent([], first.time if first else 0, END_OF_TIME, [], []), [])
    for stream in streams:
        lifecycle = catalog.lifecycles.get(lifecycle_name(stream))
        start = starts.get(stream) or Start(fold.start(lifecycle) if lifecycle else Point(0, 0, (), None))
        # Events before a base have expired, and may not have been deleted yet.
        filed = [(_filed_event(catalog, row), row) for row in by_stream.pop(stream, ()) if row.time >= start.time]
        page.strays += [row for event, row in filed if not event]
        rows = {row[1:3]: row for event, row in filed if event}
        is_cut, is_stopped = stream == chunk.unfinished, False
        if lifecycle:
            distinct = {row[1:3]: event for event, row in filed if event}  # Damage to a key can double a row.
            events = sorted(distinct.values(), key=partial(fold.order, lifecycle))
            first_time, done = start.time, start.point.tied if start.event_id else 0
            for number, folded in enumerate(fold.replay(lifecycle, start.point, events, done), done + 1):
                event, left = folded.event, len(events) - number
                row, start = rows.pop((event.time, event.event_id)), Start(folded.point, event.event_id)
                ends_instant = not left or events[number].time != event.time
                if is_stopped := visit(
                    Step(lifecycle, row, folded, ends_instant, None if is_cut and not left else left)
                ):
                    is_cut = is_cut or left > 0
                    break
            edges = (first_time, start.point.time)
            page.extent.left_out += [f"{stream} {time} {event_id}" for time, event_id in rows if time in edges]
        page.reached[stream] = Reached(start, not is_cut)
        page.extent.streams.append(stream)
        if is_cut:
            page.extent.end = start.point.time
        if is_cut or is_stopped:
            break
    return page
