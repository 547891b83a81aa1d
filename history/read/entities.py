"""Read entities for lists."""

from collections.abc import Sequence
from typing import Any

import msgspec

from history.database import Database
from history.read.filters import of_names
from history.read.stream_windows import in_stream_order
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection

_COLUMNS = "stream, fields, detail, kind, id, state, reason, since, opened, closed"
# As the index `by_run` has it. Without FINAL it may name a stream too many, which the other terms leave out.
_WITH_RUN = """stream IN (
    SELECT stream FROM phaseline.private_log WHERE role IN ('kept', 'event') AND startsWith(stream, {})
        AND has(arrayMap(each -> JSONExtractString(each, 'run'), entity_fields), {})
)"""


def _entity(row: Sequence[Any]) -> tuple[str, Entity]:
    stream, fields, detail, kind, id_, state, reason, since, opened, closed = row
    return stream, Entity(kind, id_, state, reason, since, opened, closed, *map(msgspec.json.decode, (fields, detail)))


def select_entities(
    database: Database, selection: Selection, limit: int, at: int | None = None
) -> list[tuple[str, Entity]]:
    """The first entities of a selection, each with its stream. With `at`, as the events up to then left them."""
    where = of_names(selection)
    where.add("(stream, id) > {}", selection.after)
    if selection.states:
        where.add("(state IN {} OR ({} AND NOT closed))", list(selection.states), selection.also_open)
    if selection.closed is not None:
        where.add("(closed = {} OR ({} AND NOT closed))", selection.closed, selection.also_open)
    if selection.start is not None:
        where.add("(NOT closed OR since >= {})", selection.start)
    if selection.end is not None:
        where.add("opened < {}", selection.end)
    if run := selection.fields.get("run"):
        where.add(_WITH_RUN, selection.prefix, run)
    view = "private_entities" if at is None else f"private_entities_at(until = {at})"
    query = f"SELECT {_COLUMNS} FROM phaseline.{view} WHERE {where.sql} AND {{window}} ORDER BY stream, id"
    if run:  # It has few streams, so windows would only repeat the search.
        rows = database.rows(f"{query.format(window='true')} LIMIT {limit}", where.parameters)
    else:
        rows = in_stream_order(database, selection, query, where.parameters, limit)
    return list(map(_entity, rows))


def entity_by_id(database: Database, stream: str, entity_id: str) -> Entity | None:
    query = f"SELECT {_COLUMNS} FROM phaseline.private_entities WHERE stream = %(stream)s AND id = %(id)s"
    return next((_entity(row)[1] for row in database.rows(query, {"stream": stream, "id": entity_id})), None)
