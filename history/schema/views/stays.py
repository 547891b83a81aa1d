"""Entities' stays in their states as SQL, for the views and the API. Each argument is a condition on stored rows."""

_COLUMNS = """
    stream, toString(stay.kind) AS kind, id, toString(stay.state) AS state, nullIf(stay.reason, '') AS reason,
    start, estimated, closed
"""


def ended_stays(where: str = "true", renamed_where: str = "true") -> str:
    """Those that a transition has ended. `tie` orders an entity's stays that start together."""
    return f"""
        SELECT {_COLUMNS}, end, if(end > start, 4611686018427387904, if(role = 'slot', nth, position)) AS tie,
            multiIf(role = 'slot', later_fields, renamed_at >= time, new_fields, stay.fields) AS fields
        FROM phaseline.private_history AS stay FINAL
        ANY LEFT JOIN
        (
            SELECT id_hash, max(time) AS renamed_at, argMax(fields, (time, position)) AS new_fields
            FROM phaseline.private_history FINAL WHERE role = 'renamed' AND {renamed_where} GROUP BY id_hash
        ) AS renamed USING (id_hash)
        WHERE role IN ('move', 'slot') AND stay.state != '' AND {where}
    """


def last_stays(where: str = "true") -> str:
    """The stay that each entity is still in, or in which its life ended."""
    return f"""
        SELECT {_COLUMNS}, fields, role, time, id_hash FROM phaseline.private_history AS stay FINAL
        WHERE role IN ('last_slot', 'form', 'forgotten') AND NOT flagged AND {where}
    """
