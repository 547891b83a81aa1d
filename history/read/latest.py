"""Fill a page that goes back in time across all streams, although history is not stored in that order.

Ever wider windows of time are searched without FINAL, which is cheap, and may also find rows that no longer hold.
Only what that finds is then read in full.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from history.database import Database
from history.read.filters import Filter
from lifecycles.engine.head import END_OF_TIME
from schemas.times import MINUTE

_FIRST_WINDOW = 5 * MINUTE
_GROWTH = 16
_FEWEST_SOUGHT = 64
_MOST_NAMED = 256  # streams. To look more of them up in the table's key costs more than it spares


class Place(NamedTuple):
    """Where a row stands in the order of time."""

    time: int
    stream: str
    # These three order a stream's rows at one time. A late event can change them.
    event_time: int
    position: int
    nth: int
    mark: int  # tells those rows apart, and no late event changes it


class Reach(NamedTuple):
    """What a page may hold: rows in [start, end) that come before the last row of the previous page."""

    start: int
    end: int
    before: Place | None


@dataclass(frozen=True)
class Timed:
    """Some rows of history. Each text is SQL."""

    where: Filter
    time: str
    # Keeps the rows whose times are in [start, end). It comes before FINAL, so it may read only the table's key.
    within: Callable[[int, int], str]
    rank: str  # `event_time`, `position` and `nth` of a place
    mark: str  # what tells apart a stream's rows at one time
    columns: str

    @property
    def place(self) -> str:
        return f"{self.time}, stream, {self.rank}, bitShiftRight(cityHash64({self.mark}), 2)"


def _newest_change(database: Database) -> int:
    """About when the newest rows are from. It only decides where the search begins."""
    forms = "SELECT max(touched) FROM phaseline.private_history WHERE role = 'form'"
    return int(database.rows(f"{forms} AND NOT closed")[0][0] or database.rows(forms)[0][0])


def _windows(database: Database, start: int, end: int) -> Iterator[tuple[int, int]]:
    newest, width = min(end, _newest_change(database)), _FIRST_WINDOW
    while end > start:
        first = max(start, newest - width)
        yield first, end
        end, width = first, width * _GROWTH


def _as_it_is_now(database: Database, rows: Timed, place: Place) -> Place:
    found = database.rows(
        f"SELECT {rows.place} FROM phaseline.private_history FINAL WHERE {rows.where.sql} AND stream = %(stream)s"
        f" AND {rows.within(place.time, min(place.time + 1, END_OF_TIME))}"
        f" AND bitShiftRight(cityHash64({rows.mark}), 2) = {place.mark} LIMIT 1",
        {**rows.where.parameters, "stream": place.stream},
    )
    return Place(*found[0]) if found else place


def _instants(database: Database, rows: Timed, reach: Reach, size: int) -> Iterator[Sequence[Sequence[Any]]]:
    """The times and streams that may have rows, newest first, so many at a time."""
    before, bound, end = (END_OF_TIME, ""), "<", reach.end
    if reach.before:
        before, bound, end = reach.before[:2], "<=", min(end, reach.before.time + 1)
    found: list[Sequence[Any]] = []
    for window in _windows(database, reach.start, end):
        while True:
            found += database.rows(
                f"SELECT {rows.time}, stream FROM phaseline.private_history PREWHERE {rows.within(*window)}"
                f" WHERE {rows.where.sql} AND ({rows.time}, stream) {bound} %(before)s"
                f" ORDER BY 1 DESC, 2 DESC LIMIT {size - len(found)}",
                {**rows.where.parameters, "before": before},
            )
            if len(found) < size:
                break
            yield found
            before, bound, found = tuple(found[-1]), "<", []
    if found:
        yield found


def select_latest(database: Database, rows: Timed, reach: Reach, limit: int) -> list[tuple[Place, Sequence[Any]]]:
    """Newest first, each with the values of `rows.columns`."""
    before = _as_it_is_now(database, rows, reach.before)[:-1] if reach.before else (END_OF_TIME, "", 0, 0, 0)
    found: list[Sequence[Any]] = []
    for instants in _instants(database, rows, reach, max(_FEWEST_SOUGHT, limit + limit // 8)):
        first, last, streams = tuple(instants[-1]), tuple(instants[0]), list({stream for _, stream in instants})
        in_streams = "stream IN %(streams)s" if len(streams) <= _MOST_NAMED else "true"
        found += database.rows(
            f"SELECT {rows.place}, {rows.columns} FROM phaseline.private_history FINAL"
            f" PREWHERE {rows.within(first[0], last[0] + 1)} WHERE {in_streams} AND {rows.where.sql}"
            f" AND ({rows.time}, stream) >= %(first)s AND ({rows.time}, stream) <= %(last)s"
            f" AND ({rows.time}, stream, {rows.rank}) < %(before)s"
            f" ORDER BY 1 DESC, 2 DESC, 3 DESC, 4 DESC, 5 DESC LIMIT {limit - len(found)}",
            {**rows.where.parameters, "streams": streams, "first": first, "last": last, "before": before},
        )
        if len(found) == limit:
            break
    return [(Place(*row[: len(Place._fields)]), row[len(Place._fields) :]) for row in found]
