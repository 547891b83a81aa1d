"""Entities' stays in their states as SQL, for the views and the API.

`joined` names the kinds that `private_joined` has. Each other argument is a condition on stored rows.
What these need of other rows is joined by `stream` too, so that the engine applies a filter on it to both sides.
"""

from history.schema.views.joins import stands_alone

_COLUMNS = """
    stream, toString(stay.kind) AS kind, id, toString(stay.state) AS state, nullIf(stay.reason, '') AS reason,
    estimated, closed
"""
# Of a transition's row, called `stay`, beside `renamings`.
LAST_KNOWN_FIELDS = "multiIf(role = 'slot', later_fields, renamed_at >= time, new_fields, stay.fields)"


def renamings(where: str) -> str:
    """A join for the latest change of each entity's fields."""
    return f"""
        ANY LEFT JOIN
        (
            SELECT stream, id_hash, max(time) AS renamed_at, argMax(fields, (time, position)) AS new_fields
            FROM phaseline.private_history FINAL WHERE role = 'renamed' AND {where} GROUP BY stream, id_hash
        ) AS renamed USING (stream, id_hash)
    """


def ended_stays(where: str = "true", renamed_where: str = "true") -> str:
    """Those that a transition has ended. `tie` orders an entity's stays that start together."""
    return f"""
        SELECT {_COLUMNS}, start, end, if(end > start, 4611686018427387904, if(role = 'slot', nth, position)) AS tie,
            {LAST_KNOWN_FIELDS} AS fields
        FROM phaseline.private_history AS stay FINAL {renamings(renamed_where)}
        WHERE role IN ('move', 'slot') AND stay.state != '' AND {where}
    """


def last_stays(joined: list[str], where: str = "true") -> str:
    """The stay that each entity is still in, or in which its life ended. `JOINED_STAYS` has the joined ones."""
    return f"""
        SELECT {_COLUMNS}, since AS start, fields, role, time, id_hash FROM phaseline.private_history AS stay FINAL
        WHERE role IN ('last_slot', 'form', 'forgotten') AND NOT flagged AND {stands_alone(joined)} AND {where}
    """


# The last stay of each entity in `private_joined`, which has no `end`, and the one before it if the join ended that.
# Both come of one read, since the engine takes longer to plan that view than to read it.
JOINED_STAYS = """
    SELECT stream, toString(form.kind) AS kind, id, if(is_last, form.state, toString(stored_state)) AS state,
        nullIf(if(is_last, form.reason, stored_reason), '') AS reason, estimated,
        toBool(is_last AND form.closed) AS closed, if(is_last, since, stored_since) AS start,
        if(is_last, NULL, since) AS end, fields
    FROM phaseline.private_joined AS form ARRAY JOIN if(form.state = stored_state, [1], [0, 1]) AS is_last
"""


def last_lives(where: str = "true") -> str:
    """A join for the ids that came back after their stream had forgotten them.

    `last_left` is when the latest of their lives left the stream's state, and 0 for any other id. It is a join rather
    than an IN, which the engine would work out even for a query that wants no forgotten entity.
    """
    return f"""
        ANY LEFT JOIN
        (
            SELECT stream, id_hash, max(if(role = 'form', 9223372036854775807, time)) AS last_left
            FROM phaseline.private_history FINAL WHERE role IN ('form', 'forgotten') AND {where}
            GROUP BY stream, id_hash HAVING count() > 1
        ) AS lives USING (stream, id_hash)
    """
