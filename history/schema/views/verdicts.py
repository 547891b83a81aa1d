"""Verdicts over time as SQL, for the view and the API.

The fold stores each probe's spells as they are in good contact and with nothing retired. This lays contact and
retirements over them, by the rules of `lifecycles.verdicts.verdict`. Each of the three gives edges, which are the times
at which it changes. Between two edges of a stream, all three hold still.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from clickhouse_connect.driver.binding import format_str

from history.schema.views.contact import GOOD, NO_SOURCE, SILENT, STALE, STALE_UNREACHABLE, UNREACHABLE, contact_edges
from history.schema.views.retired_members import member_edges
from history.schema.views.spells import Scope, spells
from lifecycles.builtin.heartbeats import EVERY_SUBJECT
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME
from lifecycles.verdicts.outlook import PASSED
from lifecycles.verdicts.policy import PROBES, Probe
from lifecycles.verdicts.verdict import LOST_CONTACT, RETIRED, titled
from schemas.keys import escape

_OWN, _NEAREST, _FLEET_WIDE, _MEMBERS = range(1, 5)  # the series of edges
HORIZON = "(SELECT max(touched) FROM phaseline.private_history WHERE role = 'base')"


@dataclass(frozen=True)
class VerdictQuery:
    catalog: Catalog
    kind: str
    scope: Scope
    probes: Sequence[Probe] = PROBES

    def _edges(self) -> str:
        (lifecycle, _), scope, probes = self.catalog.kinds[self.kind], self.scope, list(self.probes)
        owner = f"concat({format_str(escape(lifecycle.subject_prefix))}, splitByChar('.', stream)[2])"
        subjects = f"[{owner}]" if lifecycle.subject_prefix else f"[{owner}, '{escape(EVERY_SUBJECT)}']"
        members = f"""
            UNION ALL
            SELECT stream, arrayJoin({probes}), {_MEMBERS}, edge, 0, '', '', counts, 0, ''
            FROM ({member_edges(lifecycle, self.catalog.judges[self.kind].terms, scope)})
        """
        return f"""
            SELECT stream, aspect AS probe, {_OWN} AS series, began AS edge,
                toUInt8((state = '{PASSED}') + 2 * flagged) AS code, reason,
                {"detail" if scope.has_retired else "''"} AS rule,
                emptyArrayInt64() AS counts, toInt64(0) AS opened, '' AS fields
            FROM ({spells(f"{scope.streams} AND next_state IN {probes}", scope)})
            UNION ALL
            SELECT stream, arrayJoin({probes}), series, edge, code, '', '', [], opened, fields
            FROM
            (
                SELECT stream, opened, fields, subject, toUInt8({_NEAREST} + nearness - 1) AS series
                FROM phaseline.private_history FINAL
                ARRAY JOIN {subjects} AS subject, arrayEnumerate({subjects}) AS nearness
                WHERE role = 'form' AND event_id = '' AND {scope.streams}
            ) AS judged
            LEFT JOIN ({contact_edges(lifecycle, scope)}) AS contact USING (subject)
            {members if scope.has_retired else ""}
        """

    def _stretches(self) -> str:
        """One row from each edge to the next, with the latest edge of each series."""

        def latest(series: int, value: str) -> str:
            values = f"arrayMap(e -> if(e.2 = {series}, {value}, defaultValueOfArgumentType({value})), edges)"
            return f"arrayFill((value, series) -> series = {series}, {values}, edges.2)"

        return f"""
            SELECT stream, probe, subject_fields AS fields, own, own_reason, own_rule, members,
                greatest(edge, first, {HORIZON}, {self.scope.start}) AS start, least(next, {self.scope.end}) AS end,
                if(nearest = {NO_SOURCE}, fleet_wide, nearest) AS contact
            FROM
            (
                SELECT stream, probe, max(opened) AS first, max(fields) AS subject_fields,
                    arraySort(e -> e.1, groupArray((edge, series, code, reason, rule, counts))) AS edges
                FROM ({self._edges()}) GROUP BY stream, probe HAVING first > 0
            )
            ARRAY JOIN edges.1 AS edge, arrayPushBack(arrayPopFront(edges.1), toInt64({END_OF_TIME})) AS next,
                {latest(_OWN, "e.3")} AS own, {latest(_OWN, "e.4")} AS own_reason, {latest(_OWN, "e.5")} AS own_rule,
                {latest(_NEAREST, "e.3")} AS nearest, {latest(_FLEET_WIDE, "e.3")} AS fleet_wide,
                {latest(_MEMBERS, "e.6")} AS members
            WHERE start < end AND own_reason != ''
        """

    def pieces(self) -> str:
        """Neighbours may be equal. `active` is false while the subject is deleted or retired."""
        terms = self.catalog.judges[self.kind].terms
        unreachable, silent = (format_str(titled(terms.names[0]) + LOST_CONTACT[how][0]) for how in LOST_CONTACT)
        return f"""
            WITH
                splitByChar(' ', own_rule) AS rule,
                members[1] = 0 AND members[3] > 0 AS is_whole_retired,
                members[2] > 0 OR is_whole_retired AS is_recounted,
                arraySlice(members, 4) AS by_state,
                if(is_whole_retired, 0, arraySum(by_state) + toInt64OrZero(rule[4])) AS counted,
                arraySum((n, place) -> n * (substring(rule[1], place, 1) = '1'), by_state, arrayEnumerate(by_state))
                    + toInt64OrZero(rule[5]) AS matching,
                toInt64OrZero(rule[3]) AS amount,
                multiIf(rule[2] = 'All', counted, rule[2] = 'AtLeast', amount, intDiv(counted * amount + 99, 100))
                    AS required,
                if(is_recounted, counted > 0, NOT bitTest(own, 1)) AS is_active,
                is_recounted AND NOT is_active AS is_retired,
                multiIf(NOT is_recounted, bitTest(own, 0), is_retired, probe = 'livez', matching >= required) AS is_met,
                contact IN ({UNREACHABLE}, {SILENT}, {STALE_UNREACHABLE}) AND probe = 'readyz'
                    AND (is_active OR is_met) AS is_lost
            SELECT stream, {format_str(self.kind)} AS kind, fields, probe, toBool(is_met AND NOT is_lost) AS passed,
                multiIf(
                    contact IN ({STALE}, {STALE_UNREACHABLE}) OR (probe = 'livez' AND contact > {GOOD}), 'unknown',
                    passed, 'ok', 'failed'
                ) AS status,
                multiIf(
                    is_retired, '{RETIRED}', is_lost, if(contact = {SILENT}, {silent}, {unreachable}),
                    NOT is_recounted, own_reason, is_met, 'QuorumMet', 'QuorumNotMet'
                ) AS reason,
                start, end, toBool(is_active) AS active
            FROM ({self._stretches()})
        """

    def intervals(self) -> str:
        """Equal neighbours are one."""
        return f"""
            SELECT stream, kind, subject_fields AS fields, probe, run.2 AS passed, run.3 AS status, run.4 AS reason,
                run.1 AS start, next AS end
            FROM
            (
                SELECT stream, kind, probe, any(fields) AS subject_fields, max(end) AS last,
                    arrayCompact(
                        piece -> (piece.2, piece.3, piece.4),
                        arraySort(piece -> piece.1, groupArray((start, passed, status, reason)))
                    ) AS runs
                FROM ({self.pieces()}) GROUP BY stream, kind, probe
            )
            ARRAY JOIN runs AS run, arrayPushBack(arrayPopFront(runs.1), last) AS next
        """


def all_intervals(catalog: Catalog) -> str:
    """Of every kind that has a judge, at all times."""
    nothing = """
        SELECT '' AS stream, '' AS kind, '' AS fields, '' AS probe, false AS passed, '' AS status, '' AS reason,
            toInt64(0) AS start, toInt64(0) AS end WHERE false
    """
    scopes = {kind: Scope(f"startsWith(stream, '{catalog.kinds[kind][0].name}.')") for kind in catalog.judges}
    return " UNION ALL ".join(VerdictQuery(catalog, *each).intervals() for each in scopes.items()) or nothing
