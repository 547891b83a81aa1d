"""Verdicts counted again without retired members, as SQL, for the few streams that a retirement bears on."""

from collections.abc import Mapping, Sequence
from typing import Any

from clickhouse_connect.driver.binding import format_query_value

from history.schema.views.spells import Scope, retirements_of, stays
from lifecycles.engine.head import END_OF_TIME
from lifecycles.engine.model import Lifecycle
from lifecycles.verdicts.policy import Probe, Terms

Judged = Mapping[Lifecycle[Any, Any], Terms]

# From a spell's rule, which `Outlook` describes, and the running counts. The lambdas only give things names.
_RECOUNT = """
    arrayMap(
        (rule, left, retired, whole, by_state) -> arrayMap(
            (active, matching, amount) -> multiIf(
                left = 0 AND whole > 0, 3,
                retired = 0, 0,
                active = 0, 3,
                1 + (100 * matching >= if(rule[2] = 'AtLeast', 100 * amount, active * if(rule[2] = 'All', 100, amount)))
            ),
            [arraySum(by_state) + toInt64OrZero(rule[4])],
            [arraySum((n, digit) -> n * (digit = '1'), by_state, arrayResize(ngrams(rule[1], 1), length(by_state)))
                + toInt64OrZero(rule[5])],
            [toInt64OrZero(rule[3])]
        )[1],
        [splitByChar(' ', spell_rule)], [counts[1]], [counts[2]], [counts[3]], [arraySlice(counts, 4)]
    )[1]
"""


def _changes(judged: Judged, scope: Scope) -> str:
    """What each stay adds to the counts from `edge` on, and each spell's rule.

    The counts are of members that are left, of those that are retired, of the subject if it is retired, and then for
    each state, of the members in it that are left and not gone. A retirement covers only the stay in which it was made.
    """
    retirements = retirements_of(list(judged), scope.streams, scope)
    members = {terms.member_kind or terms.member: terms.states for terms in judged.values()}
    places = {f"{kind}.{state}": place for kind, own in members.items() for place, state in enumerate(own, 1)}
    place = f"transform(concat(kind, '.', state), {format_query_value(['', *places])}, {[0, *places.values()]}, 0)"
    all_places = list(range(1, max(map(len, members.values())) + 1))
    touched = f"stream IN (SELECT stream FROM ({retirements}))"
    return f"""
        SELECT stream, aspect, detail, edge,
            arrayMap(
                share -> toInt64(share) * sign,
                arrayConcat(
                    [is_member AND NOT is_retired, is_member AND is_retired, is_subject AND is_retired],
                    arrayMap(each -> each = counted_state AND NOT is_retired, {all_places})
                )
            ) AS change
        FROM
        (
            SELECT *, arraySort(arrayConcat([began, ended], spans.1, spans.2)) AS cuts,
                arrayMap(cut -> arrayExists(span -> span.1 <= cut AND cut < span.2, spans), cuts) AS retired
            FROM
            (
                SELECT stream, aspect, detail, began, ended, is_member, id = stream AS is_subject, counted_state,
                    arrayMap(
                        each -> (each.1, least(each.2, ended)),
                        arrayFilter(
                            each -> startsWith(concat(id, '.'), each.3) AND each.1 >= began AND each.1 < ended, made
                        )
                    ) AS spans
                FROM
                (
                    SELECT *, kind IN {list(members)} AS is_member, if(closed, 0, {place}) AS counted_state
                    FROM ({stays(touched, scope, with_spells=True)})
                ) AS stay
                JOIN
                (
                    SELECT stream, groupArray((retired_at, retired_until, concat(target, '.'))) AS made
                    FROM ({retirements}) GROUP BY stream
                ) AS retired USING (stream)
            )
        )
        ARRAY JOIN arrayPopBack(cuts) AS first, arrayPopFront(cuts) AS last, arrayPopBack(retired) AS is_retired
        ARRAY JOIN [first, last] AS edge, [1, -1] AS sign
        WHERE edge < {END_OF_TIME} AND (sign > 0 OR aspect = '')
    """


def recount_edges(judged: Judged, probes: Sequence[Probe], scope: Scope) -> str:
    """From `edge` on, `code` is 0 if no member is retired, and 3 if no active one is left or the whole is retired.

    Otherwise it is 2 if the members that are left meet the quorum, and 1 if they do not.
    """
    rules = ", ".join(f"anyLastIf(detail, aspect = '{probe}') OVER so_far" for probe in probes)
    return f"""
        SELECT stream, probe, edge, {_RECOUNT} AS code
        FROM
        (
            SELECT stream, edge, sumForEach(change) OVER so_far AS counts, [{rules}] AS rules
            FROM ({_changes(judged, scope)})
            WINDOW so_far AS (PARTITION BY stream ORDER BY edge)
        )
        ARRAY JOIN {list(probes)} AS probe, rules AS spell_rule
    """
