"""Ask one question of all kinds at once."""

from history.database import Database
from history.read.entities import Days
from history.read.filters import Filter, add_narrowing
from lifecycles.engine.selection import Narrowing

# Without FINAL this reads little, and may also meet rows that have been replaced.
_FORMS = "FROM phaseline.private_history WHERE role IN ('form', 'forgotten') AND NOT deleted"


def stored_kinds(database: Database) -> set[str]:
    """Those of which history has an entity."""
    return {kind for (kind,) in database.rows(f"SELECT DISTINCT kind {_FORMS}")}


def candidates(database: Database, narrowing: Narrowing, most: int) -> dict[str, Days | None]:
    """By kind, the entities whose stored form fits, or once did. None for a kind that has more than `most` of them."""
    where = Filter()
    add_narrowing(where, narrowing)
    places = f"groupArray({most + 1})((stream, id, toInt32(toDate32(since))))"
    rows = database.rows(f"SELECT kind, {places} {_FORMS} AND {where.sql} GROUP BY kind", where.parameters)
    return {
        kind: {(stream, entity_id): day for stream, entity_id, day in sorted(found)} if len(found) <= most else None
        for kind, found in rows
    }
