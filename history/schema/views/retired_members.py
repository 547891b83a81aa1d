"""The members of the streams that a retirement bears on, counted over time, as SQL."""

from typing import Any

from clickhouse_connect.driver.binding import format_str

from history.schema.views.spells import Scope, retirements_of, stays
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Lifecycle
from lifecycles.verdicts.policy import Terms


def _parts_of_stays(lifecycle: Lifecycle[Any, Any], scope: Scope) -> str:
    """Stays, cut where a retirement begins or ends. One covers only the stay in which it was made."""
    retirements = retirements_of(lifecycle.name, len(lifecycle.names), scope.streams, scope)
    return f"""
        WITH
            arrayFilter(
                each -> startsWith(concat(id, '.'), concat(each.3, '.')) AND each.1 >= began AND each.1 < ended, made
            ) AS spans,
            arraySort(arrayConcat([began, ended], spans.1, arrayMap(span -> least(span.2, ended), spans))) AS cuts
        SELECT stream, kind, id, state, closed, first, last,
            arrayExists(span -> span.1 <= first AND first < span.2, spans) AS is_retired
        FROM ({stays(f"stream IN (SELECT stream FROM ({retirements}))", scope)}) AS stay
        JOIN
        (
            SELECT stream, groupArray((retired_at, retired_until, target)) AS made FROM ({retirements}) GROUP BY stream
        ) AS retired USING (stream)
        ARRAY JOIN arrayPopBack(cuts) AS first, arrayPopFront(cuts) AS last
        WHERE first < last
    """


def member_edges(lifecycle: Lifecycle[Any, Any], terms: Terms, scope: Scope) -> str:
    """From `edge` on, `counts` says how many members are left, how many are retired, and whether the subject is.

    Then follows, for each of the terms' states, how many of those that are left and not gone are in it.
    """
    states = ", ".join(map(format_str, terms.states))
    return f"""
        WITH
            kind = {format_str(terms.member)} AS is_member,
            arrayConcat(
                [is_member AND NOT is_retired, is_member AND is_retired, id = stream AND is_retired],
                arrayMap(each -> is_member AND NOT is_retired AND NOT closed AND state = each, [{states}])
            ) AS shares
        SELECT stream, edge,
            sumForEach(arrayMap(share -> toInt64(share) * sign, shares))
                OVER (PARTITION BY stream ORDER BY edge) AS counts
        FROM ({_parts_of_stays(lifecycle, scope)})
        ARRAY JOIN [first, last] AS edge, [1, -1] AS sign
        WHERE edge < {END_OF_TIME}
    """
