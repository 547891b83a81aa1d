"""Go through the subjects of verdicts in the order of their keys, some at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from history.database import Database
from history.read.filters import of_streams
from lifecycles.engine.selection import Selection

MAX_BATCH = 10_002  # the most that a page of one row each can need
_GROWTH = 8


class Subjects(NamedTuple):
    selection: Selection  # of a kind that has a judge
    ids: Sequence[str] | None  # if given, only these, which are sorted and all among the selection's streams
    retired: Sequence[str]  # every id that has ever been retired


def _streams_from(database: Database, subjects: Subjects, first: str, count: int) -> list[str]:
    selection, ids, _ = subjects
    if ids is None and not selection.prefix.endswith("."):
        ids = [selection.prefix]
    if ids is not None:
        return [stream for stream in ids if stream >= first][:count]
    where = of_streams(selection)
    where.add("stream >= {}", first)
    query = f"SELECT DISTINCT stream FROM phaseline.private_history WHERE role = 'head' AND {where.sql} ORDER BY stream"
    return [stream for (stream,) in database.rows(f"{query} LIMIT {count}", where.parameters)]


def batches(
    database: Database, subjects: Subjects, first: str, size: int, most: int = MAX_BATCH
) -> Iterator[list[str]]:
    """The streams from `first` on. Each batch is larger than the last, for a page that is slow to fill."""
    while streams := _streams_from(database, subjects, first, size := min(size, most)):
        yield streams
        if len(streams) < size:
            return
        first, size = streams[-1] + "\0", size * _GROWTH
