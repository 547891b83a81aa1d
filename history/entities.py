"""Read entities and dead letters for lists."""

from typing import Any

import msgspec

from history.database import Database
from lifecycles.model import Entity
from lifecycles.selection import Selection
from schemas.dead_letters import DeadLetter


def _entities(database: Database, where: str, parameters: dict[str, Any], limit: int) -> list[tuple[str, Entity]]:
    rows = database.rows(
        f"""
        SELECT stream, fields, detail, kind, id, state, reason, since, opened, closed
        FROM phaseline.private_entities WHERE {where} ORDER BY stream, id LIMIT {limit}
        """,
        parameters,
    )
    return [
        (stream, Entity(kind, id_, state, reason, since, opened, closed, *map(msgspec.json.decode, (fields, detail))))
        for stream, fields, detail, kind, id_, state, reason, since, opened, closed in rows
    ]


def select_entities(database: Database, selection: Selection, limit: int) -> list[tuple[str, Entity]]:
    """The first entities of a selection, each with its stream."""
    parameters: dict[str, Any] = {}

    def bind(value: object) -> str:
        name = f"p{len(parameters)}"
        parameters[name] = value
        return f"%({name})s"

    after_stream, after_id = map(bind, selection.after)
    terms = [
        f"kind = {bind(selection.kind.name)}",
        f"startsWith(stream, {bind(selection.prefix)})",
        f"stream >= {after_stream}",
        f"(stream > {after_stream} OR id > {after_id})",
    ]
    for place, part in selection.key_parts.items():
        terms.append(f"splitByChar('.', stream)[{place + 1}] = {bind(part)}")
    for name, value in selection.fields.items():
        terms.append(f"JSONExtractString(fields, {bind(name)}) = {bind(value)}")
    if selection.states:
        terms.append(f"(state IN {bind(list(selection.states))} OR ({bind(selection.also_open)} AND NOT closed))")
    if selection.start is not None:
        terms.append(f"(NOT closed OR since >= {bind(selection.start)})")
    if selection.end is not None:
        terms.append(f"opened < {bind(selection.end)}")
    return _entities(database, " AND ".join(terms), parameters, limit)


def entity_by_id(database: Database, stream: str, entity_id: str) -> Entity | None:
    found = _entities(database, "stream = %(stream)s AND id = %(id)s", {"stream": stream, "id": entity_id}, 1)
    return found[0][1] if found else None


def select_dead_letters(database: Database, before: tuple[int, str], limit: int, cause: str = "") -> list[DeadLetter]:
    """Newest first, from just before a (time, id). Raw bytes may hold secrets, and are left out."""
    rows = database.rows(
        f"""
        SELECT id, time, topic, origin, cause, content FROM phaseline.private_dead_letters FINAL
        WHERE fate = 0 AND (time, id) < (%(time)s, %(id)s) AND position(cause, %(cause)s) > 0
        ORDER BY time DESC, id DESC LIMIT {limit}
        """,
        {"time": before[0], "id": before[1], "cause": cause},
    )
    return [DeadLetter(*row) for row in rows]
