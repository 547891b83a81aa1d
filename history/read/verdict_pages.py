"""Read a page of verdict intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from history.database import Database
from history.read.subjects import Subjects, batches
from history.read.verdicts import Stood, Verdicts
from lifecycles.engine.head import END_OF_TIME

_INTERVALS_EACH = 50  # a guess, which sizes the first batch of subjects


class Question(NamedTuple):
    probes: Sequence[Any]
    passed: Sequence[bool]
    start: int
    end: int
    now: int
    after: tuple[Any, ...]  # stream, probe, and a start that is no earlier than `start`


def _cut(verdicts: Verdicts, streams: list[str], asked: Question, limit: int) -> list[Stood]:
    intervals, parameters = verdicts.intervals(streams, asked.start, asked.end)
    query = f"""
        {intervals} WHERE passed IN %(page_passed)s AND (stream, which, start) > %(page_after)s
        ORDER BY stream, which, start LIMIT {limit}
    """
    rows = verdicts.database.rows(query, {**parameters, "page_passed": list(asked.passed), "page_after": asked.after})
    return [Stood(*row) for row in rows]


def _whole(verdicts: Verdicts, rows: list[Stood], asked: Question) -> list[Stood]:
    """Gives those that an edge of the range has cut their own starts and ends."""
    firsts = verdicts.covering({row.stream for row in rows if row.start == asked.start}, asked.start)
    lasts = verdicts.covering({row.stream for row in rows if row.end == asked.end != END_OF_TIME}, asked.end - 1)

    def whole(row: Stood) -> Stood:
        first = firsts.get(row[:2], row) if row.start == asked.start else row
        last = lasts.get(row[:2], row) if row.end == asked.end else row
        return row._replace(start=first.start, end=last.end)

    return list(map(whole, rows))


def verdict_page(database: Database, subjects: Subjects, asked: Question, limit: int) -> list[Stood]:
    """The first intervals after `asked.after` that overlap the range, by stream, probe and start."""
    verdicts, rows = Verdicts(database, subjects.selection, asked.probes, asked.now, subjects.retired), list[Stood]()
    for streams in batches(database, subjects, asked.after[0], 2 + limit // _INTERVALS_EACH) if limit else ():
        rows += _cut(verdicts, streams, asked, limit - len(rows))
        if len(rows) == limit:
            break
    return _whole(verdicts, rows, asked)
