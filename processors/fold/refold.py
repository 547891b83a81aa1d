"""Fold stored events afresh, trusting nothing that was derived from them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from history.read.chunks import StoredEvent
from lifecycles.catalog import lifecycle_of
from lifecycles.engine import fold
from schemas.events import Event, from_stored
from schemas.versions import NEWEST


def event_in(row: StoredEvent, topic: str) -> Event | None:
    """None if the row holds no record of that topic."""
    with suppress(ValueError, KeyError):
        return from_stored(topic, row.schema_version, row.record)
    return None


def _filed_event(row: StoredEvent) -> Event | None:
    for topic in (row.topic, *NEWEST):  # Its topic is derived too.
        event = event_in(row, topic)
        if event and (event.stream, event.time, event.event_id) == row[:3]:
            return event
    return None


def refold(
    rows: Iterable[StoredEvent], starts: Mapping[str, fold.Point | None]
) -> tuple[dict[str, list[fold.Folded]], list[StoredEvent]]:
    """What follows each stream's start, and the strays: rows whose record is unreadable or belongs elsewhere."""
    events, strays = defaultdict(list), []
    for row in rows:
        start = starts.get(row.stream)
        if start and row.time <= start.time:
            continue  # expired, and not yet deleted
        if event := _filed_event(row):
            events[row.stream].append(event)
        else:
            strays.append(row)
    folded = {}
    for stream, found in events.items():
        lifecycle = lifecycle_of(stream)
        folded[stream] = list(fold.replay(lifecycle, starts.get(stream) or fold.start(lifecycle), found))
    return folded, strays
