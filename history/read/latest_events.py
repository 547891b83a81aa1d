"""Read the newest events of any streams."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from history.database import Database
from history.read.alternatives import Values, selection_of
from history.read.filters import Filter, either, instant, of_streams
from history.read.latest import Place, Reach, Timed, select_latest
from history.read.timeline import STEP, Step, step_of
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Kind, Lifecycle
from schemas.times import HOUR

_ANY_KIND = Kind("", "", ())  # Only the streams of a selection matter here, and some streams have no entities.
_REPORTED = "fromUnixTimestamp64Nano(time + lead, 'UTC')"  # as the index `by_time` has it


@cache
def _defaults(record_type: type[msgspec.Struct]) -> dict[str, str]:
    """Each field of a record, with the text of the value that a stored record leaves out."""
    fields = msgspec.structs.fields(record_type)
    return {each.name: str(each.default).lower() if isinstance(each.default, int) else "" for each in fields}


def _in_maps(lifecycle: Lifecycle[Any, Any]) -> dict[str, str]:
    return {field: holder for kind in lifecycle.kinds for field, holder in kind.in_maps.items()}


def event_names(catalog: Catalog, topic: str) -> set[str]:
    """What a topic's events can be filtered by: the names of their streams, and the naming fields that they have."""
    lifecycles = [each for each in catalog.lifecycles.values() if each.topic in (topic, None)]
    in_records = _defaults(catalog.schemas[topic].record_type).keys()
    fields = {"lifecycle", *(field for each in lifecycles for kind in each.kinds for field in kind.fields)} & in_records
    return fields.union(*(each.names for each in lifecycles), *map(_in_maps, lifecycles)) - {"topic", "type"}


def _named(catalog: Catalog, topic: str, names: Values) -> Iterator[Filter]:
    """For each sort of stream in which the topic's events can have these names, the events that do."""
    defaults = _defaults(catalog.schemas[topic].record_type)
    for lifecycle in catalog.lifecycles.values():
        in_key = {name: values for name, values in names.items() if name in lifecycle.names}
        others = {name: values for name, values in names.items() if name not in in_key}
        in_maps = _in_maps(lifecycle)
        if lifecycle.topic in (topic, None) and others.keys() <= defaults.keys() | in_maps.keys():
            where = of_streams(selection_of(lifecycle, _ANY_KIND, in_key))
            where.add("topic = {}", topic)
            for name, values in others.items():
                if name in in_maps:
                    where.add("JSONExtractString(record, {}, {}) IN {}", in_maps[name], name, list(values))
                else:
                    term = "if(JSONHas(record, {}), JSONExtractString(record, {}), {}) IN {}"
                    where.add(term, name, name, defaults[name], list(values))
            yield where


def _within(start: int, end: int) -> str:
    # An event reports a time that is no earlier than that from which it counts, and at most an hour later.
    reported = f"{_REPORTED} >= {instant(start)} AND {_REPORTED} < {instant(min(end + HOUR, END_OF_TIME))}"
    return f"time >= {start} AND time < {end} AND indexHint({reported})"


def latest_events(
    database: Database, topics: Collection[str], names: Values, types: Sequence[str], reach: Reach, limit: int
) -> list[tuple[Place, Step]]:
    """Newest first."""
    where = Filter()
    if names:
        where = either(each for topic in topics for each in _named(database.catalog, topic, names))
    elif len(topics) < len(database.catalog.schemas):
        where.add("topic IN {}", list(topics))
    where.add("role = 'event' AND position > 0")
    for start in database.catalog.removed_keys:
        where.add("NOT startsWith(stream, {})", start)
    if types:
        where.add("type IN {}", list(types))
    rows = Timed(where, time="time", within=_within, rank="time, position, 0", mark="event_id", columns=STEP)
    return [(place, step_of(row)) for place, row in select_latest(database, rows, reach, limit)]
