"""Check again the events that were read by other declarations than the fold now has."""

from lifecycles.catalog import Catalog
from schemas.dead_letters import DeadLetter, refused
from schemas.events import Event, from_stored
from schemas.topics import DECLARED


def read_otherwise(catalog: Catalog, by_stream: dict[str, list[Event]]) -> list[str]:
    """The streams that have such an event."""
    present = catalog.schemas[DECLARED].record_type
    return [
        stream
        for stream, events in by_stream.items()
        if any(type(event.record) is not present and event.record.topic == DECLARED for event in events)
    ]


def _fault(catalog: Catalog, event: Event) -> str | None:
    try:
        again = from_stored(catalog.schemas[event.record.topic].record_type, event.schema_version, event.to_json())
    except ValueError as error:
        return f"not a valid {DECLARED} event: {error}"
    return None if again.stream == event.stream else "the order of its lifecycle's `names` has just changed"


def readmit(catalog: Catalog, by_stream: dict[str, list[Event]], streams: list[str]) -> list[DeadLetter]:
    """Take those that no longer fit out of the batch, and give their letters."""
    letters = []
    for stream in streams:
        judged = [(event, _fault(catalog, event)) for event in by_stream.pop(stream)]
        letters += [refused(event, fault) for event, fault in judged if fault]
        if fitting := [event for event, fault in judged if not fault]:
            by_stream[stream] = fitting
    return letters
