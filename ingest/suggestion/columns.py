"""Tell which columns of an event log hold the time, the state and the name: by their headings, then by their values."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ingest.declared.tables import plain_name
from ingest.suggestion.sample import Column, Sample, words_of
from lifecycles.declared.declaration import MAX_NAMES, MAX_STATES
from lifecycles.declared.faults import quoted, way_out
from schemas.errors import WrongCall

# Headings in lower case, with a space between words. The first pattern that any column fits decides.
_TIMES = (
    r"(event )?(time|time ?stamp|ts|date ?time|date)( utc)?|time timestamp|(occurred|happened|changed) at|at|when",
    r"start (time|timestamp|date)",  # An activity is entered when it starts.
)
_STATES = (
    r"activity( name)?|concept name",
    r"(.* )?(new|to) (state|status)|(state|status) (new|to)",
    r"(?!(.* )?(old|previous|prev|from) )(.* )?(state|status)",
    r"(.* )?(event|event type|event name|action|stage|step|phase|task|transition)|type",
)
_CASE = r"case( ?id| key| concept name)?|trace( id)?"
_NAME = r"(.* )?((?!paid|valid)\w*id|key|no|nr|number|ref|reference|serial|name)|subject"
_OF_ONE_RECORD = r"(event|row|record|log|message|line) ?(id|no|number)|index|sequence|unnamed 0|ttl|message"
_EPOCH_WORDS = {"time", "timestamp", "ts", "at", "date", "datetime", "epoch", "when", "created", "updated"}
_MOST_LISTED = 8


@dataclass(frozen=True)
class Given:
    """The headings that the user has named."""

    names: Sequence[str] = ()
    time: Sequence[str] = ()  # one, or a date and a time of day
    state: str | None = None

    @property
    def headings(self) -> list[str]:
        return [*self.names, *self.time, *filter(None, [self.state])]


class Roles(NamedTuple):
    names: list[Column]
    time: list[Column]
    state: Column


def _fitting(columns: Iterable[Column], pattern: str) -> list[Column]:
    return [each for each in columns if re.fullmatch(pattern, " ".join(each.words))]


def _best(columns: list[Column], patterns: Iterable[str]) -> list[Column]:
    return next(filter(None, (_fitting(columns, pattern) for pattern in patterns)), [])


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(quoted(str(each)) for each in columns[:_MOST_LISTED]) + " and more" * (len(columns) > _MOST_LISTED)


def _named(sample: Sample, flag: str, heading: str) -> Column:
    spellings: list[Callable[[str], str]] = [str, plain_name]
    for spell in spellings:
        if found := [each for each in sample.columns if spell(str(each)) == spell(heading)]:
            return found[0]
    known = [quoted(str(each))[1:-1] for each in sample.columns]
    raise WrongCall(f"{flag}: no column with values is named {quoted(heading)}; {way_out(heading, known, 'columns')}")


def is_time(column: Column) -> bool:
    """A number may be an id as well as an epoch time, so its heading has to say so."""
    return column.has_times and (not column.has_numbers or not _EPOCH_WORDS.isdisjoint(column.words))


def _times(columns: list[Column]) -> list[list[Column]]:
    dated, clocks = [each for each in columns if is_time(each)], [each for each in columns if each.has_clocks]
    best = _best(dated, _TIMES) or dated or [each for each in columns if each.has_times]
    if not best:  # Reading it then tells what is wrong with its values.
        return [[each] for each in _best(columns, _TIMES)]
    days = [each for each in best if not each.has_numbers and ":" not in each.values[0]]
    if len(days) == len(best) == 1 and clocks:
        return [[days[0], clock] for clock in _best(clocks, _TIMES) or clocks]
    return [[each] for each in [each for each in best if each not in days] or best]


def _states(columns: list[Column]) -> list[Column]:
    if named := _best(columns, _STATES):
        return named
    few = [each for each in columns if 1 < len(each.values) <= MAX_STATES and not each.has_numbers]
    return [each for each in few if not _fitting([each], f"{_CASE}|{_NAME}")]


def _settles(column: Column, other: Column) -> bool:
    """Whether each of its values goes with only one of the other's, as an order does with its customer."""
    return len({(value, other.cells.get(row)) for row, value in column.cells.items()}) == len(column.values)


def _names(sample: Sample, columns: list[Column], event: list[Column], subject: str) -> list[Column]:
    """`event` has the columns that tell one event of a case from the next."""
    if cases := _fitting(columns, _CASE):
        return cases

    def recurs(column: Column) -> bool:
        return not all(_settles(column, each) for each in event)

    columns = [each for each in columns if not _fitting([each], _OF_ONE_RECORD)]
    # In the start of a long log, a name may well come only once.
    possible = [each for each in columns if recurs(each) or not sample.is_whole]
    headed = _fitting(possible, _NAME) or _fitting(columns, _NAME)[: 0 if possible else None]
    # orders.csv is about `order` or `order_id`.
    of_subject = [each for each in possible if re.fullmatch(f"{subject}( ({_NAME}))?", " ".join(each.words))]
    found = of_subject or headed or possible
    if len(found) > 1 and all(map(recurs, found)):
        return [each for each in found if all(_settles(each, other) for other in found)] or found
    return found


def subject_of(stem: str) -> str:
    """What a file of this name is about: `order` for `orders_2026`."""
    words = [word for word in words_of(stem) if word.isalpha() and not re.fullmatch(r"(event|log|export)s?", word)]
    return re.sub(r"(?<![su])s$", "", re.sub(r"ies$", "y", words[0])) if words else ""


def find_roles(sample: Sample, given: Given, subject: str) -> Roles:
    """Raises WrongCall, which names the flags for all that the file leaves open."""
    if len(given.time) > 2 or len(given.names) > MAX_NAMES:
        raise WrongCall(
            f"give --time at most twice, for a date and a time of day, and --name at most {MAX_NAMES} times"
        )
    names = list(dict.fromkeys(_named(sample, "--name", each) for each in given.names))
    time = [_named(sample, "--time", each) for each in given.time]
    states = [_named(sample, "--state", given.state)] if given.state else []
    rest = [each for each in sample.columns if 2 * len(each.cells) > sample.size and each not in (*names, *states)]
    times = [time] if time else _times(rest)
    rest = [each for each in rest if not (is_time(each) or each.has_clocks or any(each in own for own in times))]
    states = states or _states(rest)
    event = [*states[:1], *(times[0] if times else ())]
    cases = names[:1] or _names(sample, [each for each in rest if [each] != states], event, re.escape(subject))
    questions = [
        f"{f'any of {_listed(found)} could' if found else 'no column seems to'} {purpose}, so give {flag} COLUMN{more}"
        for found, purpose, flag, more in (
            (cases, "say which thing a record is about", "--name", " (once for each, if it takes several)"),
            ([own[-1] for own in times], "hold its time", "--time", ""),
            (states, "hold the state that it enters", "--state", ""),
        )
        if len(found) != 1
    ]
    if questions:
        columns = [f"the columns are {_listed(sample.columns)}"] * (not (cases and times and states))
        raise WrongCall("; ".join([*questions, *columns]))
    return Roles(names or cases, times[0], states[0])
