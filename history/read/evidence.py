"""Read what findings rest on, as it stood after the events up to a time."""

from collections import Counter
from collections.abc import Collection, Mapping

import msgspec

from history.database import Database
from history.read.entities import FORMS, LAST_LIVES, forms_at, linked_to
from history.read.filters import Filter, instant
from history.read.past import points_at, with_hindsight
from history.read.periods import within_periods
from history.read.streams import heads_of
from lifecycles.engine.fold import Point
from lifecycles.engine.head import Head
from lifecycles.engine.model import Entity
from lifecycles.findings.model import Ended, Lookup


def unsettled_at(
    database: Database, time: int, known: Mapping[str, Head], also: Collection[str] = ()
) -> dict[str, Point]:
    """The streams that had an entity that was open at a time, or in one of its kind's `unsettled_states`, and `also`.

    The heads that are `known` are not read again.
    """
    unsettled = [
        f"(startsWith(stream, '{lifecycle.name}.') AND kind = '{kind.name}' AND state IN {list(kind.unsettled_states)})"
        for lifecycle, kind in database.catalog.kinds.values()
        if kind.unsettled_states
    ]
    then = instant(time)
    # Without FINAL these may name a stream too many, which does no harm. The last finds an end that was reported late.
    conditions = [
        f"role IN ('move', 'slot') AND end > {then} AND start <= {then}",
        f"role = 'form' AND NOT deleted AND (NOT closed OR {' OR '.join(unsettled) or 'false'}) AND since <= {then}",
        f"role = 'form' AND closed AND touched > {time} AND since <= {then}",
    ]
    query = " UNION DISTINCT ".join(f"SELECT stream FROM phaseline.private_history WHERE {each}" for each in conditions)
    streams = {stream for (stream,) in database.rows(query)}.union(also)
    heads = {stream: known[stream] for stream in streams & known.keys()} | heads_of(database, streams - known.keys())
    points = points_at(database, heads, time)
    points = {key: with_hindsight(database.catalog, point, key, heads[key], time) for key, point in points.items()}
    states = within_periods(database, {key: point.state for key, point in points.items()}, time)
    return {key: msgspec.structs.replace(point, state=states[key]) for key, point in points.items()}


def _start(lookup: Lookup, stream: str) -> int:
    return lookup.start.get(stream, 0) if isinstance(lookup.start, Mapping) else lookup.start


def _is_named(lookup: Lookup, stream: str, entity: Entity) -> bool:
    return any(
        (stream if name == "stream" else entity.fields[name]) in values for name, values in lookup.any_of.items()
    )


def look_up(database: Database, lookup: Lookup, until: int | None) -> list[Entity]:
    """The closed entities that a lookup asks for, now or as they were at a time."""
    where, matches = Filter(), Filter()
    where.add("startsWith(stream, {}) AND kind = {}", f"{lookup.lifecycle}.", lookup.kind)
    matches.parameters = where.parameters
    for name, values in lookup.any_of.items():
        if values and name == "stream":
            matches.add("stream IN {}", list(values))
        elif values:
            matches.add("JSONExtractString(fields, {}) IN {}", name, list(values))
    where.terms.append(f"({' OR '.join(matches.terms)})")
    if not lookup.any_of.get("stream"):
        linked = linked_to(database, f"{lookup.lifecycle}.", {each for some in lookup.any_of.values() for each in some})
        if not linked:
            return []
        where = Filter(where.terms + linked.terms, where.parameters | linked.parameters)
    ended = Filter([], where.parameters)
    if isinstance(starts := lookup.start, Mapping):
        own = "toUnixTimestamp64Nano(since) >= transform(stream, {}, CAST({}, 'Array(Int64)'), toInt64(0))"
        ended.add(own, list(starts), list(starts.values()))
    ended.add(f"closed AND since >= {instant(min(starts.values()) if isinstance(starts, Mapping) else starts)}")
    wanted = ended.sql if until is None else f"if(touched > {until}, opened <= {until}, {ended.sql})"
    query = f"{FORMS} AND {where.sql} AND {wanted}"
    if lookup.first and until is None:
        query += f" ORDER BY stream, opened, id LIMIT {lookup.first} BY stream"
    else:
        query += f" {LAST_LIVES}"
    found, counts = [], Counter[str]()
    forms = forms_at(database, database.rows(query, where.parameters), until)
    for stream, entity in sorted(forms, key=lambda pair: (pair[1].opened, pair[1].id)):
        if entity.closed and entity.since >= _start(lookup, stream) and _is_named(lookup, stream, entity):
            counts[stream] += 1
            found += [entity] if not lookup.first or counts[stream] <= lookup.first else []
    return found


def ended_lately(database: Database, wanted: Ended, until: int | None) -> list[Entity]:
    """The wanted entities that had closed by `until`, and the further ones that `wanted.then` asks for.

    The table orders closed entities by the day on which they closed, so older ones are not read.
    """
    where = Filter()
    where.add("startsWith(stream, {}) AND kind = {}", f"{wanted.lifecycle}.", wanted.kind)
    where.add(
        f"closed AND since >= {instant(wanted.start)}" + ("" if until is None else f" AND since <= {instant(until)}")
    )
    if wanted.states:
        where.add("state IN {}", list(wanted.states))
    for name, values in wanted.having.items():
        where.add("JSONExtractString(fields, {}) IN {}", name, list(values))
    query = f"{FORMS} AND {where.sql}"
    if wanted.newest_by:
        shared = ", ".join(f"JSONExtractString(fields, '{name}')" for name in wanted.newest_by)
        query += f" ORDER BY opened DESC, id LIMIT 1 BY {shared}"
    found = [entity for _, entity in forms_at(database, database.rows(query, where.parameters), until) if entity.closed]
    further = wanted.then(found) if wanted.then and found else ()
    return found + [each for more in further for each in ended_lately(database, more, until)]


def open_streams(database: Database, lifecycles: Collection[str]) -> set[str]:
    """The streams of these lifecycles that have an open entity."""
    prefixes = " OR ".join(f"startsWith(stream, '{name}.')" for name in lifecycles) or "false"
    query = "SELECT DISTINCT stream FROM phaseline.private_history FINAL"
    query += f" WHERE role = 'form' AND NOT closed AND ({prefixes})"
    return {stream for (stream,) in database.rows(query)}
