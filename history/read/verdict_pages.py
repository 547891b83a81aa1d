"""Read a page of verdict intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from history.database import Database
from history.read.subjects import Subjects, batches
from history.read.verdicts import select_verdicts, verdict_intervals
from lifecycles.engine.head import END_OF_TIME

_INTERVALS_EACH = 50  # a guess, which sizes the first batch of subjects


class Question(NamedTuple):
    probes: Sequence[Any]
    passed: Sequence[bool]
    start: int
    end: int
    now: int
    after: tuple[Any, ...]  # stream, probe, and a start that is no earlier than `start`


class Stood(NamedTuple):
    stream: str
    probe: str
    start: int
    end: int  # END_OF_TIME while it lasts
    passed: bool
    status: str
    reason: str


def _cut(database: Database, subjects: Subjects, streams: list[str], asked: Question, limit: int) -> list[Stood]:
    intervals, parameters = verdict_intervals(
        database.catalog, subjects.selection, asked.probes, asked.start, asked.end, asked.now, streams, subjects.retired
    )
    query = f"""
        SELECT stream, toString(probe) AS which, start, end, passed, toString(status), reason FROM ({intervals})
        WHERE passed IN %(page_passed)s AND (stream, which, start) > %(page_after)s
        ORDER BY stream, which, start LIMIT {limit}
    """
    rows = database.rows(query, {**parameters, "page_passed": list(asked.passed), "page_after": asked.after})
    return [Stood(*row) for row in rows]


def _whole(database: Database, subjects: Subjects, rows: list[Stood], asked: Question) -> list[Stood]:
    """Gives those that an edge of the range has cut their own starts and ends."""

    def covering(instant: int) -> dict[tuple[str, str], Any]:
        streams = sorted({row.stream for row in rows if row.start <= instant < row.end})
        if not streams or instant == END_OF_TIME - 1:
            return {}
        found = select_verdicts(
            database, subjects.selection, asked.probes, instant, instant + 1, asked.now, streams, subjects.retired
        )
        return {(each.stream, each.probe): each for each in found}

    firsts, lasts = covering(asked.start), covering(asked.end - 1)

    def whole(row: Stood) -> Stood:
        if row.start == asked.start and (first := firsts.get(row[:2])):
            row = row._replace(start=first.start)
        if row.end == asked.end and (last := lasts.get(row[:2])):
            row = row._replace(end=last.end or END_OF_TIME)
        return row

    return list(map(whole, rows))


def verdict_page(database: Database, subjects: Subjects, asked: Question, limit: int) -> list[Stood]:
    """The first intervals after `asked.after` that overlap the range, by stream, probe and start."""
    rows: list[Stood] = []
    for streams in batches(database, subjects, asked.after[0], 2 + limit // _INTERVALS_EACH) if limit else ():
        rows += _cut(database, subjects, streams, asked, limit - len(rows))
        if len(rows) == limit:
            break
    return _whole(database, subjects, rows, asked)
