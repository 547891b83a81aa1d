"""How each subject of heartbeats was heard of over time, as SQL. It follows `lifecycles.builtin.heartbeats`."""

from history.schema.views.spells import Scope, retirements_of, spells
from lifecycles.builtin.heartbeats import SOURCE, Standing
from lifecycles.engine.head import END_OF_TIME
from schemas.keys import stream_key
from schemas.records.base import HEARTBEAT

# In the last two, the observer is silent and its last word stands.
# Of silent sources that were last heard at the same time, the one with the higher code counts.
NO_SOURCE, GOOD, UNREACHABLE, SILENT, STALE, STALE_UNREACHABLE = range(6)
CONTACTS = (
    *(Standing(contact, False) for contact in ("good", "good", "unreachable", "silent")),
    *(Standing(contact, True) for contact in ("good", "unreachable")),
)
_OUTAGES = "(SELECT arraySort(each -> each.2, groupArray((start, end))) FROM phaseline.private_outages FINAL)"


def _retired_spans(where: str, scope: Scope) -> str:
    """For each source that was retired, from when to when. Its next heartbeat brings it back."""
    retired = f"""
        SELECT * FROM ({retirements_of([SOURCE], where, scope)})
        WHERE startsWith(concat(stream, '.'), concat(target, '.'))
    """
    return f"""
        SELECT stream, groupArray((retired_at, until)) AS spans
        FROM
        (
            SELECT stream, retired_at, min(if(heard > retired_at, least(heard, retired_until), retired_until)) AS until
            FROM
            (
                SELECT stream, if(role = 'base', touched, time) AS heard FROM phaseline.private_history
                WHERE (role = 'base' OR (role = 'event' AND type = '{HEARTBEAT}' AND time < {scope.end}))
                    AND stream IN (SELECT stream FROM ({retired}))
            ) AS heartbeats
            RIGHT JOIN ({retired}) AS retired USING (stream)
            GROUP BY stream, retired_at, retired_until
        )
        GROUP BY stream
    """


def _source_edges(where: str, scope: Scope) -> str:
    """Of a subject's sources, that with the highest `standing` speaks for it."""
    retired = f"ANY LEFT JOIN ({_retired_spans(where, scope)}) AS retired USING (stream)"
    spans = "spans" if scope.has_retired_sources else "CAST([], 'Array(Tuple(Int64, Int64))')"
    return f"""
        WITH
            due + 1 AS silent_from,
            {_OUTAGES} AS outages,
            arrayPushFront(outages.2, 0) AS restarts,
            indexOf(restarts, roundDown(heard, restarts)) AS first_outage,
            indexOf(restarts, roundDown(ended, restarts)) AS last_outage,
            -- As `excused_until`. With all outages for each spell, memory would grow as their product.
            arrayFold(
                (excused, outage) ->
                    if(outage.1 < excused AND outage.2 > heard, greatest(excused, outage.2 + due - heard), excused),
                arraySlice(outages, first_outage, last_outage - first_outage + 1), due
            ) + 1 AS blamed_from,
            arrayConcat([silent_from, blamed_from], {spans}.1, {spans}.2) AS turns,
            arrayPushBack(arrayFilter(turn -> turn > began AND turn < ended AND turn <= {scope.now}, turns), began)
                AS edges,
            state = 'reachable' AS is_reachable
        SELECT stream, edge,
            toUInt8(multiIf(
                arrayExists(span -> span.1 <= edge AND edge < span.2, {spans}), {NO_SOURCE},
                edge < silent_from, if(is_reachable, {GOOD}, {UNREACHABLE}),
                flagged AND edge >= blamed_from, {SILENT},
                if(is_reachable, {STALE}, {STALE_UNREACHABLE})
            )) AS code,
            multiIf(code = {NO_SOURCE}, 0, code <= {UNREACHABLE}, toInt64({END_OF_TIME}) - code, heard) AS standing
        FROM ({spells(where, scope)}) AS spell {retired if scope.has_retired_sources else ""}
        ARRAY JOIN edges AS edge
    """


def contact_edges(topic: str, scope: Scope) -> str:
    """For each `subject` on a topic, as it is in keys: from `edge` on, its contact has this `code`."""
    where = f"startsWith(stream, '{stream_key(SOURCE.name, topic)}.') AND {scope.sources}"
    return f"""
        SELECT subject, edge, arrayMax(arrayMap(each -> (each.2, each.3), latest.2)).2 AS code
        FROM
        (
            SELECT splitByChar('.', stream)[3] AS subject, edge,
                maxMap([stream], [(edge, standing, code)]) OVER (PARTITION BY subject ORDER BY edge) AS latest
            FROM ({_source_edges(where, scope)})
        )
    """
