"""Read what findings rest on, as it stood after the events up to a time."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from history.database import Database
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import IllegalEvent
from lifecycles.findings.model import Lookup

# `where` applies to each form of an entity, so that only the wanted ones are grouped.
_NEWEST_FORMS = """
    SELECT kind, id, newest.1 AS state, newest.2, newest.3, newest.4 AS opened, newest.5 AS closed, newest.6, newest.7
    FROM
    (
        SELECT stream, toString(entity_kind) AS kind, entity_id AS id, argMax(
            (toString(entity_state), entity_reason, entity_since, entity_opened, entity_closed, entity_fields,
            entity_detail), position
        ) AS newest
        FROM phaseline.private_log FINAL
        ARRAY JOIN entity_kind, entity_id, entity_state, entity_reason, entity_since,
            entity_opened, entity_closed, entity_fields, entity_detail
        WHERE role IN ('kept', 'event') AND time <= %(until)s AND {where}
        GROUP BY stream, kind, id
    )
    {rest}
"""


def _newest_forms(database: Database, where: str, rest: str, parameters: Mapping[str, Any]) -> list[Entity]:
    rows = database.rows(_NEWEST_FORMS.format(where=where, rest=rest), parameters)
    return [
        Entity(kind, id_, state, reason or None, since, opened, closed, *map(msgspec.json.decode, (fields, detail)))
        for kind, id_, state, reason, since, opened, closed, fields, detail in rows
    ]


def open_entities(database: Database, until: int) -> list[Entity]:
    """Those that were open at a time, or closed in one of their kind's `unsettled_states`."""
    unsettled = [
        f"{name}.{state}" for name, (_, kind) in database.catalog.kinds.items() for state in kind.unsettled_states
    ]
    rest = "WHERE NOT closed OR has(%(unsettled)s, concat(kind, '.', state))"
    return _newest_forms(database, "true", rest, {"until": until, "unsettled": unsettled})


def look_up(database: Database, lookup: Lookup, until: int) -> list[Entity]:
    parameters: dict[str, Any] = {"until": until, "prefix": f"{lookup.lifecycle}.", "kind": lookup.kind}
    matches = []
    for name, values in lookup.any_of.items():
        if values:
            column = name if name == "stream" else f"JSONExtractString(entity_fields, '{name}')"
            matches.append(f"{column} IN %(any_{name})s")
            parameters[f"any_{name}"] = list(values)
    if isinstance(lookup.start, Mapping):
        start = "transform(stream, %(streams)s, CAST(%(starts)s, 'Array(Int64)'), toInt64(0))"
        parameters |= {"streams": list(lookup.start), "starts": list(lookup.start.values())}
    else:
        start = str(lookup.start)
    where = (
        f"startsWith(stream, %(prefix)s) AND entity_kind = %(kind)s AND time >= {start} AND ({' OR '.join(matches)})"
    )
    rest = f"ORDER BY opened, id LIMIT {lookup.first} BY stream" if lookup.first else ""
    return _newest_forms(database, where, rest, parameters)


def illegal_events(database: Database, streams: Collection[str], until: int) -> list[IllegalEvent]:
    """The first in each stay of an entity in a state."""
    if not streams:
        return []
    # An event for several entities may have moved some. It is held against the first that it did not move.
    rows = database.rows(
        """
        WITH
            arrayFirst(each -> startsWith(each, 'illegal_transition'), anomalies) AS anomaly,
            arrayFilter((id, previous) -> previous != '', transition_id, transition_previous) AS moved,
            arrayFirstIndex(id -> NOT has(moved, id), entity_id) AS place
        SELECT entity_id[place] AS entity, toString(entity_state[place]) AS state, entity_since[place] AS since,
            time, event_id, anomaly
        FROM phaseline.private_log FINAL
        WHERE role = 'event' AND stream IN %(streams)s AND time <= %(until)s AND anomaly != '' AND place > 0
            AND NOT entity_closed[place]
        ORDER BY stream, position LIMIT 1 BY entity, state, since
        """,
        {"streams": list(streams), "until": until},
    )
    return [IllegalEvent(*row) for row in rows]
