"""Read entities' last forms, and the forms that they had at a past time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from history.database import Database
from history.read.alternatives import values_of
from history.read.filters import Filter, add_fields, add_narrowing, instant, of_streams
from history.read.past import named_points_at
from history.read.stream_windows import in_stream_order
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection

_FORM = """
    stream, touched, fields, detail, kind, id, state, nullIf(reason, ''), toUnixTimestamp64Nano(since), opened, closed,
    time
"""
FORMS = f"SELECT {_FORM} FROM phaseline.private_history FINAL WHERE role IN ('form', 'forgotten')"
_FORM_KEY = "role, closed, toDate32(since), stream, time, event_id, nth"
# Of an id that came back after its stream had forgotten it, the latest life stands.
LAST_LIVES = "ORDER BY stream, id, role, time DESC LIMIT 1 BY stream, id"
_MAX_INDEXED = 500

Days = Mapping[tuple[str, str], int]  # by stream and id, the day on which an entity's last stay is thought to begin


def stored_entity(row: Sequence[Any]) -> Entity:
    return Entity(*row[4:11], *map(msgspec.json.decode, row[2:4]))


def _outlived(database: Database, rows: Sequence[Sequence[Any]], time: int) -> set[tuple[str, int]]:
    """The ids, and times of leaving, of those forgotten entities that had come back by a time."""
    suspects = [(row[0], row[5], row[11]) for row in rows if 0 < row[11] <= time]
    for final in ("", "FINAL"):  # Without FINAL it names too many, but mostly none, and costs far less.
        if not suspects:
            break
        streams, ids, times = zip(*suspects, strict=True)
        last_left: dict[str, int] = dict(
            database.rows(  # type: ignore[arg-type]
                f"SELECT id, max(if(role = 'form', {END_OF_TIME}, time)) FROM phaseline.private_history {final}"
                f" WHERE role IN ('form', 'forgotten') AND since >= {instant(min(times))} AND opened <= {time}"
                " AND stream IN %(streams)s AND id IN %(ids)s GROUP BY id",
                {"streams": list(set(streams)), "ids": list(ids)},
            )
        )
        suspects = [(stream, each, left) for stream, each, left in suspects if last_left.get(each, 0) > left]
    return {(entity_id, left) for _, entity_id, left in suspects}


def forms_at(database: Database, rows: Sequence[Sequence[Any]], time: int | None) -> Iterator[tuple[str, Entity]]:
    """The entities in rows of FORMS, each with its stream. With a `time`, they are as they were then."""
    outlived = _outlived(database, rows, END_OF_TIME if time is None else time)
    rows = [row for row in rows if (row[5], row[11]) not in outlived]
    changed = {stream for stream, touched, *_ in rows if time is not None and touched > time}
    then = {
        entity.id: entity
        for stream, point in named_points_at(database, changed, time or 0).items()
        for entity in database.catalog.lifecycle_of(stream).entities(stream, point.state)
    }
    for row in rows:
        if entity := then.get(row[5]) if time is not None and row[1] > time else stored_entity(row):
            yield row[0], entity


def linked_to(database: Database, prefix: str, values: Collection[str]) -> Filter | None:
    """Where the forms lie that have one of these values in a field that they are `found_by`. None if there are none."""
    # Without FINAL the index is used. It may name too many, which other terms leave out.
    places = database.rows(
        "SELECT DISTINCT stream, toInt32(toDate32(since)) FROM phaseline.private_history"
        " WHERE role IN ('form', 'forgotten') AND startsWith(stream, %(prefix)s) AND notEmpty(links)"
        # With many values, each block passes the index for one of them by chance.
        f" AND arrayJoin(links) IN %(values)s SETTINGS use_skip_indexes = {int(len(values) < _MAX_INDEXED)}",
        {"prefix": prefix, "values": list(values)},
    )
    days = ", ".join({f"toDate32({day})" for _, day in places})
    term = f"stream IN %(linked)s AND toDate32(since) IN ({days})"
    return Filter([term], {"linked": list({stream for stream, _ in places})}) if places else None


def of_last_forms(selection: Selection, where: Filter) -> str:
    """The selection's terms that depend on the form. Their values join those of `where`."""
    form = Filter(["true"], where.parameters)
    add_fields(form, selection)
    add_narrowing(form, selection.narrowing)
    or_open = " OR NOT closed" if selection.also_open else ""
    if selection.states:
        form.add(f"(state IN {{}}{or_open})", list(selection.states))
    if selection.closed is not None:
        form.add(f"(closed = {{}}{or_open})", selection.closed)
    if selection.start is not None:
        form.add(f"(NOT closed OR since >= {instant(selection.start)})")
    return form.sql


def _rows(database: Database, selection: Selection, limit: int, at: int | None) -> Sequence[Sequence[Any]]:
    where = of_streams(selection)
    where.add("kind = {} AND (stream, id) > {}", selection.kind.name, selection.after)
    if selection.end is not None:
        where.add("opened < {}", selection.end)
    wanted = of_last_forms(selection, where)
    where.add(wanted if at is None else f"if(touched > {at}, opened <= {at}, {wanted})")
    query = f"{FORMS} AND {where.sql} AND {{window}} {LAST_LIVES}"
    # An empty value is in no index.
    indexed = [
        values for name, values in values_of(selection).items() if name in selection.kind.found_by and all(values)
    ]
    if not indexed:
        return in_stream_order(database, selection, query, where.parameters, limit)
    if not (linked := linked_to(database, selection.prefix, indexed[0])):
        return []
    return database.rows(f"{query.replace('{window}', linked.sql)} LIMIT {limit}", where.parameters | linked.parameters)


def select_entities(
    database: Database, selection: Selection, limit: int, at: int | None = None
) -> list[tuple[str, Entity]]:
    """The first entities of a selection, each with its stream. With `at`, as the events up to then left them."""
    found: list[tuple[str, Entity]] = []
    while True:
        rows = _rows(database, selection, limit, at)
        found += [pair for pair in forms_at(database, rows, at) if at is None or selection.wants(*pair)]
        if len(found) >= limit or len(rows) < limit:
            return found[:limit]
        selection = replace(selection, after=(rows[-1][0], rows[-1][5]))


def last_forms(database: Database, days: Days, where: str = "true") -> list[Sequence[Any]]:
    """Rows of FORMS."""
    found: list[Sequence[Any]] = []
    forms = "phaseline.private_history WHERE role IN ('form', 'forgotten')"
    # All days are tried only for those that have moved on meanwhile.
    for then in (f"toDate32(since) IN ({', '.join({f'toDate32({day})' for day in days.values()})})", "true"):
        if missing := days.keys() - {(row[0], row[5]) for row in found}:
            streams, ids = map(sorted, map(set, zip(*missing, strict=True)))
            keys = f"SELECT {_FORM_KEY} FROM {forms} AND stream IN %(streams)s AND id IN %(ids)s AND {then}"
            # This costs half of what FINAL does.
            newest = f"SELECT * FROM {forms} AND ({_FORM_KEY}) IN ({keys}) ORDER BY version DESC LIMIT 1 BY {_FORM_KEY}"
            query = f"SELECT {_FORM} FROM ({newest}) WHERE NOT deleted AND id IN %(ids)s AND {where}"
            found += database.rows(query, {"streams": streams, "ids": ids})
    return found


def entity_by_id(database: Database, stream: str, entity_id: str) -> Entity | None:
    named = "stream = %(stream)s AND id = %(id)s"
    # FINAL costs much for each day that it looks in. All are tried only if the entity has moved on meanwhile.
    days = f"SELECT toDate32(since) FROM phaseline.private_history WHERE role IN ('form', 'forgotten') AND {named}"
    for where in (f"{named} AND toDate32(since) IN ({days})", named):
        if rows := database.rows(f"{FORMS} AND {where} {LAST_LIVES}", {"stream": stream, "id": entity_id}):
            return stored_entity(rows[0])
    return None
