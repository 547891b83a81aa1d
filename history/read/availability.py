"""Sum the time for which subjects passed and failed a probe."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from history.database import Database
from history.read.subjects import MAX_BATCH, Subjects, batches
from history.read.verdicts import Verdicts

_MAX_GROUPS = 500_000  # subjects times steps, in one query
# An outage goes on for as long as each failed part starts where the last one ended. It is all one SELECT, since
# planning the query takes longer than reading one subject.
_SUMS = """
    WITH {parts},
        arraySort(groupArrayIf((began, ended), status = 'failed')) AS failed,
        arraySplit((part, last_end) -> part.1 != last_end, failed, arrayShiftRight(failed.2, 1)) AS outages
    SELECT stream, toString(probe) AS which, step,
        sumIf(ended - began, status = 'ok'),
        sumIf(ended - began, status = 'failed'),
        sumIf(ended - began, status = 'unknown'),
        length(outages),
        arrayMax(outage -> outage[-1].2 - outage[1].1, outages)
    FROM ({pieces}) {steps} WHERE active
    GROUP BY stream, which, step ORDER BY stream, which, step LIMIT {limit}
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


def _cut_at_steps(asked: Question, steps: int) -> dict[str, str]:
    """For `_SUMS`: each piece's part of a `step`, from `began` to `ended`."""
    if steps == 1:
        return {"parts": "assumeNotNull(start) AS began, assumeNotNull(end) AS ended, 0 AS step", "steps": ""}
    first, length = f"toInt64({asked.start})", f"toInt64({asked.step})"
    return {
        "parts": f"""
            assumeNotNull(start) - {first} AS piece_start,
            assumeNotNull(end) - {first} AS piece_end,
            greatest(piece_start, step * {length}) AS began,
            step * {length} + least(piece_end - step * {length}, {length}) AS ended
        """,
        "steps": f"ARRAY JOIN range(intDiv(piece_start, {length}), intDiv(piece_end - 1, {length}) + 1) AS step",
    }


def summed_page(database: Database, subjects: Subjects, asked: Question, limit: int) -> list[Summed]:
    """From `asked.first` on, the subjects that were neither deleted nor retired for some of the range."""
    found: list[Summed] = []
    if (end := min(asked.end, asked.now)) <= asked.start:
        return found
    steps = -((asked.start - end) // asked.step)
    verdicts = Verdicts(database, subjects.selection, asked.probes, asked.now, subjects.retired)
    for streams in batches(database, subjects, asked.first[0], limit, min(MAX_BATCH, _MAX_GROUPS // steps)):
        pieces, parameters = verdicts.pieces(streams, asked.start, end)
        # The first stream may have a probe that comes before `asked.first`.
        most = (limit - len(found) + 1) * steps
        query = _SUMS.format(pieces=pieces, limit=most, **_cut_at_steps(asked, steps))
        for key, rows in groupby(database.rows(query, parameters), lambda row: tuple(row[:2])):
            if key >= asked.first:
                found.append(Summed(key[0], key[1], {row[2]: Sums(*row[3:]) for row in rows}))
        if len(found) >= limit:
            break
    return found[:limit]
