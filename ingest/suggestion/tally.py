"""Count the moves and the stays of a whole event log. It is sorted on disk, so memory does not grow with it."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from operator import itemgetter

from ingest.suggestion.outline import state_name
from lifecycles.declared.declaration import MAX_STATES, MAX_TYPES
from schemas.errors import UserError
from schemas.events import Event

# How far through their cases a state's events come, from 0 to 1. Where that leaves a tie, the file's order decides.
_PLACES = """
    SELECT state FROM (
        SELECT state, rowid AS line, percent_rank() OVER life + cume_dist() OVER life AS place,
            percent_rank() OVER life > 0 OR cume_dist() OVER life < 1 AS tells
        FROM events WINDOW life AS (PARTITION BY stream ORDER BY time, sequence)
    ) GROUP BY state ORDER BY round(ifnull(avg(place) FILTER (WHERE tells), 1), 9), avg(line) * ?
"""


class Lengths(Counter[int]):
    """Lengths of time, rounded up to three digits so that there are few different ones."""

    def add(self, length: int) -> None:
        unit = 10 ** max(0, len(str(length)) - 3)
        self[-(-length // unit) * unit] += 1

    def percentile(self, percent: int) -> int:
        lengths, rank = sorted(self), self.total() * percent / 100
        return next(
            each for each, sum_ in zip(lengths, accumulate(map(self.__getitem__, lengths)), strict=True) if sum_ >= rank
        )

    def over(self, length: int) -> int:
        return sum(count for each, count in self.items() if each > length)


@dataclass
class Seen:
    """What the log shows of one state."""

    spellings: Counter[str] = field(default_factory=Counter)
    moves: Counter[int] = field(default_factory=Counter)  # by the number of the state that they led to
    stays: Lengths = field(default_factory=Lengths)  # that ended
    rests: Lengths = field(default_factory=Lengths)  # of the cases that were still in it, up to the end of the log

    @property
    def name(self) -> str:
        return min(self.spellings, key=lambda each: (-self.spellings[each], each))


class Tally:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file that SQLite removes, even after a kill
        self._database.execute("CREATE TABLE events (stream TEXT, time INTEGER, sequence INTEGER, state INTEGER)")
        self._numbers: dict[str, int] = {}  # by a state's name in lower case, since types match in any case
        self._types: dict[str, tuple[int, str]] = {}
        self._first_time = self._last_time = 0  # in the file's order
        self.states: dict[int, Seen] = {}
        self.events = self.cases = self.end = 0

    @property
    def renamed(self) -> dict[str, str]:
        return {event_type: name for event_type, (_, name) in self._types.items() if name != event_type}

    def _note(self, event_type: str) -> None:
        name = state_name(event_type)
        number = self._numbers.setdefault(name.lower(), len(self._numbers))
        self._types[event_type] = number, name
        self.states.setdefault(number, Seen())
        if len(self.states) > MAX_STATES or len(self._types) > MAX_TYPES - MAX_STATES:
            raise UserError(
                f"it has over {MAX_STATES} different states; give --state another column,"
                " or write a declaration without `states`, which takes any type as a state"
            )

    def add(self, event: Event) -> None:
        record = event.record
        if record.type not in self._types:
            self._note(record.type)
        number, name = self._types[record.type]
        self.states[number].spellings[name] += 1
        self._database.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?)", (event.stream, record.time, record.sequence, number)
        )
        self._first_time, self._last_time = self._first_time or record.time, record.time
        self.events, self.end = self.events + 1, max(self.end, record.time)

    def follow_cases(self) -> None:
        """Put `states` in their usual order, and count. Like the fold, this takes tied events in that order."""
        direction = -1 if self._last_time < self._first_time else 1
        self.states = {number: self.states[number] for (number,) in self._database.execute(_PLACES, [direction])}
        ranks = {number: rank for rank, number in enumerate(self.states)}
        self._database.create_function("usual", 1, ranks.__getitem__)
        rows = self._database.execute("SELECT stream, time, state FROM events ORDER BY 1, 2, sequence, usual(state)")
        for _, life in groupby(rows, itemgetter(0)):
            self._follow(life)

    def _follow(self, life: Iterator[tuple[str, int, int]]) -> None:
        _, since, state = next(life)
        for _, time, entered in life:
            if entered != state:
                self.states[state].moves[entered] += 1
                self.states[state].stays.add(time - since)
                since, state = time, entered
        self.states[state].rests.add(self.end - since)
        self.cases += 1

    def close(self) -> None:
        self._database.close()
