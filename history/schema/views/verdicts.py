"""Verdicts over time as SQL, for the view and the API.

The fold stores each probe's spells as they are in good contact and with nothing retired. This lays contact and
retirements over them, by the rules of `lifecycles.verdicts.verdict`. Each of the three gives edges, which are the times
at which it changes. Between two edges of a stream, all three hold still.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from clickhouse_connect.driver.binding import format_query_value

from history.schema.views.contact import CONTACTS, NO_SOURCE, contact_edges
from history.schema.views.retired_members import Judged, recount_edges
from history.schema.views.spells import Scope, by_lifecycle, spells, starting_with
from lifecycles.builtin.heartbeats import EVERY_SUBJECT, Standing
from lifecycles.catalog import Catalog
from lifecycles.engine.head import END_OF_TIME
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.outlook import PASSED
from lifecycles.verdicts.policy import PROBES, Probe
from lifecycles.verdicts.verdict import LOST_CONTACT, RETIRED, titled
from schemas.keys import escape

HORIZON = "(SELECT max(touched) FROM phaseline.private_history WHERE role = 'base')"
_OWNER = "@"  # in a reason, it stands for the first of the lifecycle's names


class _Count(NamedTuple):
    """What counting the members gives. With no reason, that of the stored spell stands."""

    is_met: bool
    is_active: bool
    reason: str = ""


def _counts(probe: Probe) -> list[_Count]:
    """By their codes: four that a stored spell has, and three that `recount_edges` gives."""
    stored = [_Count(is_met, is_active) for is_active in (True, False) for is_met in (False, True)]
    recounted = [_Count(False, True, "QuorumNotMet"), _Count(True, True, "QuorumMet")]
    return [*stored, *recounted, _Count(probe == "livez", False, RETIRED)]


def _answer(judge: Judge[Any], probe: Probe, count: _Count, standing: Standing) -> tuple[bool, str, str, bool]:
    """Passed, status, reason and active."""
    passed, reason = count.is_met, count.reason
    if probe == "readyz" and standing.contact in LOST_CONTACT and (count.is_active or count.is_met):
        passed, reason = False, _OWNER + LOST_CONTACT[standing.contact][0]
    is_unknown = standing.stale or judge.is_unknown(probe, standing.contact)
    return passed, "unknown" if is_unknown else "ok" if passed else "failed", reason, count.is_active


@dataclass(frozen=True)
class VerdictQuery:
    """The engine takes long to plan an expression on a large subquery, so the outer ones only look answers up."""

    catalog: Catalog
    kinds: Sequence[str]  # of one topic, and whose judges take a loss of contact alike
    scope: Scope
    probes: Sequence[Probe] = PROBES

    @property
    def _judged(self) -> Judged:
        return {self.catalog.kinds[kind][0]: self.catalog.judges[kind].terms for kind in self.kinds}

    def _edges(self) -> str:
        """A row for each time at which a spell, a contact or a recount changes.

        `entry` has the time, the code and reason of the spell, and the codes of the contact with the owner, of that
        with the whole fleet, and of the recount. A code is written plus one, so that 0 can stand for no change.
        """
        judged, scope, probes = self._judged, self.scope, list(self.probes)
        [topic] = {each.topic or "" for each in judged}
        prefix = by_lifecycle({each.name: escape(each.subject_prefix) for each in judged})
        subjects = f"[concat({prefix}, splitByChar('.', stream)[2]), concat({prefix}, '{escape(EVERY_SUBJECT)}')]"
        recounts = f"""
            UNION ALL
            SELECT stream, probe, (edge, 0, '', 0, 0, toUInt8(code + 1)), 0, ''
            FROM ({recount_edges(judged, self.probes, scope)})
        """
        return f"""
            SELECT stream, aspect AS probe,
                (began, toUInt8(1 + (state = '{PASSED}') + 2 * flagged), reason, 0, 0, 0) AS entry,
                toInt64(0) AS opened, '' AS fields
            FROM ({spells(f"{scope.streams} AND next_state IN {probes}", scope)})
            UNION ALL
            SELECT stream, arrayJoin({probes}),
                (edge, 0, '', toUInt8((code + 1) * (place = 1)), toUInt8((code + 1) * (place = 2)), 0), opened, fields
            FROM
            (
                SELECT stream, opened, fields, subject, place FROM phaseline.private_history FINAL
                ARRAY JOIN {subjects} AS subject, arrayEnumerate({subjects}) AS place
                WHERE role = 'form' AND event_id = '' AND {scope.streams}
            ) AS judged
            LEFT JOIN ({contact_edges(topic, scope)}) AS contact USING (subject)
            {recounts if scope.has_retired else ""}
        """

    def _stretches(self) -> str:
        """One row from each edge to the next. `answer` numbers its probe, its count and its contact."""
        own, nearest, fleet_wide, recount = (f"arrayFill(code -> code > 0, edges.{place})" for place in (2, 4, 5, 6))
        return f"""
            SELECT stream, probe, subject_fields AS fields, start, end, answer, stored_reason
            FROM
            (
                SELECT stream, probe, subject_fields,
                    arrayMap(edge -> greatest(edge, first), edges.1) AS starts,
                    arrayMap(edge -> least(edge, {self.scope.end}), arrayShiftLeft(edges.1, 1, {END_OF_TIME})) AS ends,
                    arrayFill(reason -> reason != '', edges.3) AS reasons,
                    arrayMap(
                        (own, nearest, fleet_wide, recount) -> {len(CONTACTS)} * (if(recount > 1, recount + 3, own) - 1)
                            + if(nearest > {NO_SOURCE + 1}, nearest, greatest(fleet_wide, 1)),
                        {own}, {nearest}, {fleet_wide}, {recount}
                    ) AS answers
                FROM
                (
                    SELECT stream, probe, greatest(max(opened), {HORIZON}, {self.scope.start}) AS first,
                        max(fields) AS subject_fields, arraySort(entry -> entry.1, groupArray(entry)) AS edges
                    FROM ({self._edges()}) GROUP BY stream, probe
                )
            )
            ARRAY JOIN starts AS start, ends AS end, reasons AS stored_reason, answers AS answer
            WHERE start < end AND stored_reason != ''
        """

    def pieces(self) -> str:
        """Neighbours may be equal. `active` is false while the subject is deleted or retired."""
        kind = by_lifecycle({self.catalog.kinds[each][0].name: each for each in self.kinds})
        owner = by_lifecycle({each.name: titled(terms.names[0]) for each, terms in self._judged.items()})
        judge = self.catalog.judges[self.kinds[0]]
        answers = [_answer(judge, probe, *case) for probe in PROBES for case in product(_counts(probe), CONTACTS)]
        passed, status, reason, active = (format_query_value(list(column)) for column in zip(*answers, strict=True))
        return f"""
            WITH answer + {len(answers) // 2} * (probe = '{PROBES[1]}') AS place
            SELECT stream, {kind} AS kind, fields, probe, {passed}[place] AS passed,
                {status}[place] AS status,
                coalesce(nullIf(replaceOne({reason}[place], '{_OWNER}', {owner}), ''), stored_reason) AS reason,
                start, end, {active}[place] AS active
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
    alike = defaultdict[tuple[str | None, bool], list[str]](list)  # One query for each, since each takes long to plan.
    for kind, judge in catalog.judges.items():
        alike[catalog.kinds[kind][0].topic, judge.is_observed].append(kind)
    queries = [
        VerdictQuery(catalog, kinds, Scope(starting_with(f"{catalog.kinds[kind][0].name}." for kind in kinds)))
        for kinds in alike.values()
    ]
    return " UNION ALL ".join(each.intervals() for each in queries) or nothing
