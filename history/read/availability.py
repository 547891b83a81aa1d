"""Sum the time for which subjects passed and failed a probe."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from history.database import Database
from history.read.subjects import MAX_BATCH, Subjects, batches
from history.read.verdicts import verdict_pieces

_MAX_GROUPS = 500_000  # subjects times steps, in one query
# A piece is cut at the steps. An outage goes on for as long as each failed part starts where the last one ended.
_SUMS = """
    SELECT stream, which, groupArray((step, passed_ns, failed_ns, unknown_ns, length(outages), arrayMax(outages)))
    FROM
    (
        SELECT stream, which, step,
            sumIf(ended - began, verdict = 'ok') AS passed_ns,
            sumIf(ended - began, verdict = 'failed') AS failed_ns,
            sumIf(ended - began, verdict = 'unknown') AS unknown_ns,
            arraySort(groupArrayIf((began, ended), verdict = 'failed')) AS failed,
            arrayMap(
                run -> run[-1].2 - run[1].1,
                arraySplit((part, last_end) -> part.1 != last_end, failed, arrayShiftRight(failed.2, 1))
            ) AS outages
        FROM
        (
            SELECT stream, toString(probe) AS which, status AS verdict, step,
                greatest(start, {first} + step * {length}) AS began,
                {first} + step * {length} + least(end - {first} - step * {length}, {length}) AS ended
            FROM (SELECT * REPLACE (assumeNotNull(start) AS start, assumeNotNull(end) AS end) FROM ({pieces}))
            ARRAY JOIN range(intDiv(start - {first}, {length}), intDiv(end - 1 - {first}, {length}) + 1) AS step
            WHERE active
        )
        GROUP BY stream, which, step
    )
    WHERE (stream, which) >= %(page_from)s
    GROUP BY stream, which ORDER BY stream, which LIMIT {limit}
"""


class Question(NamedTuple):
    probes: Sequence[Any]
    start: int
    end: int
    step: int  # its length
    now: int  # nothing is known of later times
    first: tuple[Any, ...]  # stream and probe


class Sums(NamedTuple):
    passed: int
    failed: int
    unknown: int
    outages: int
    longest: int


NOTHING = Sums(0, 0, 0, 0, 0)


class Summed(NamedTuple):
    stream: str
    probe: str
    by_step: dict[int, Sums]  # without the steps in which no time counts


def summed_page(database: Database, subjects: Subjects, asked: Question, limit: int) -> list[Summed]:
    """From `asked.first` on, the subjects that were neither deleted nor retired for some of the range."""
    found: list[Summed] = []
    if (end := min(asked.end, asked.now)) <= asked.start:
        return found
    most = min(MAX_BATCH, max(1, _MAX_GROUPS // (1 + (end - asked.start) // asked.step)))
    for streams in batches(database, subjects, asked.first[0], limit, most):
        pieces, parameters = verdict_pieces(
            database.catalog, subjects.selection, asked.probes, asked.start, end, asked.now, streams, subjects.retired
        )
        bounds = {"first": f"toInt64({asked.start})", "length": f"toInt64({asked.step})"}
        query = _SUMS.format(pieces=pieces, limit=limit - len(found), **bounds)
        for stream, probe, steps in database.rows(query, {**parameters, "page_from": asked.first}):
            found.append(Summed(stream, probe, {step: Sums(*sums) for step, *sums in steps}))
        if len(found) == limit:
            break
    return found
