"""Fold stored events afresh, trusting nothing that was derived from them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from history.read.chunks import StoredEvent
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from schemas.events import Event


def event_in(catalog: Catalog, row: StoredEvent, topic: str) -> Event | None:
    """The event in a stored row, or None if the row holds no record of that topic."""
    with suppress(ValueError, KeyError):
        return catalog.stored_event(topic, row.schema_version, row.record)
    return None


def _filed_event(catalog: Catalog, row: StoredEvent) -> Event | None:
    for topic in (row.topic, *catalog.schemas):  # Its topic is derived too.
        event = event_in(catalog, row, topic)
        if event and (event.stream, event.time, event.event_id) == row[:3]:
            return event
    return None


def refold(
    catalog: Catalog, rows: Iterable[StoredEvent], starts: Mapping[str, fold.Point | None]
) -> tuple[dict[str, list[fold.Folded]], list[StoredEvent]]:
    """What follows each stream's start, and the strays: rows whose record is unreadable or belongs elsewhere."""
    events, strays = defaultdict(list), []
    for row in rows:
        start = starts.get(row.stream)
        if start and row.time <= start.time:
            continue  # expired, and not yet deleted
        if event := _filed_event(catalog, row):
            events[row.stream].append(event)
        else:
            strays.append(row)
    folded = {}
    for stream, found in events.items():
        lifecycle = catalog.lifecycle_of(stream)
        folded[stream] = list(fold.replay(lifecycle, starts.get(stream) or fold.start(lifecycle), found))
    return folded, strays
