"""The first records of an event log, as columns of text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any

from ingest.declared.records import is_frame, read_file, records_within
from ingest.declared.tables import KeyPath, Wanted
from ingest.declared.times import NoTimeZone, TimeReader, UnsettledDate
from ingest.declared.values import as_text
from schemas.errors import BadRecord, UserError

MAX_RECORDS = 5_000
MAX_COLUMNS = 300
_MAX_DEPTH = 4
_MAX_CELL = 257  # one more than a name may have
_TRIED = 200  # values of a column, to tell what it holds
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?( ?(Z|UTC|[+-]\d\d:?\d\d))?")


def words_of(text: str) -> list[str]:
    """`orderId`, `Order ID` and `order_id` have the same."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _time_fault(text: str) -> BadRecord | None:
    try:
        TimeReader().read(text)
    except BadRecord as bad:
        return bad
    return None


def _is_time(text: str) -> bool:
    return isinstance(_time_fault(text), NoTimeZone | UnsettledDate | None)


@dataclass(eq=False)
class Column:
    """A column of a table, or a key of JSON records."""

    path: KeyPath
    cells: dict[int, str] = field(default_factory=dict)  # by the record's number, without the empty ones

    def __str__(self) -> str:
        return ".".join(self.path)

    @property
    def expression(self) -> str:
        """In JMESPath."""
        return ".".join(key if _PLAIN_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False) for key in self.path)

    @cached_property
    def words(self) -> list[str]:
        return words_of(str(self))

    @cached_property
    def values(self) -> list[str]:
        """The distinct ones."""
        return list(dict.fromkeys(self.cells.values()))

    def _is_mostly(self, test: Any) -> bool:
        tried = list(islice(self.cells.values(), _TRIED))
        return 2 * sum(bool(test(each)) for each in tried) > len(tried)

    @cached_property
    def has_times(self) -> bool:
        return self._is_mostly(_is_time)

    @cached_property
    def has_clocks(self) -> bool:
        """Times of day, without a date."""
        return self._is_mostly(_CLOCK.fullmatch)

    @cached_property
    def has_numbers(self) -> bool:
        return self._is_mostly(re.compile(r"-?[\d.,]+").fullmatch) and not self._is_mostly(
            re.compile(r"\d+\.\d+\.\d+").fullmatch
        )


def lacks_zone(times: list[str]) -> bool:
    return any(isinstance(_time_fault(each), NoTimeZone | UnsettledDate) for each in times)


@dataclass
class Sample:
    columns: list[Column]
    size: int
    is_whole: bool  # whether the file has no further records


def _leaves(record: dict[str, Any], above: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*above, key)) if len(above) < _MAX_DEPTH - 1 else ()
        elif not isinstance(value, list) and (text := as_text(value)):
            yield (*above, key), text[:_MAX_CELL]


def _has_time(value: Any) -> bool:
    return isinstance(value, dict) and any(_is_time(text) for _, text in islice(_leaves(value), MAX_COLUMNS))


def _records(values: Iterator[Any]) -> Iterator[dict[str, Any]]:
    """A value that only wraps records, as an API's page does, gives those."""
    first = list(islice(values, 2))
    for value in chain(first, values):
        within = records_within(value)
        if not (within and _has_time(within[0]) and (len(first) == 1 or is_frame(value) or not _has_time(value))):
            within = [value]
        yield from (each for each in within if isinstance(each, dict))


def read_sample(file: IO[bytes], named: list[str]) -> Sample:
    """Columns that the user has `named` help to find a table's header. Raises UserError if there is no record."""
    faults: list[str] = []

    def values() -> Iterator[Any]:
        for position, value in read_file(file, Wanted([(), *((name,) for name in named)])):
            if not isinstance(value, BadRecord):
                yield value
            elif not faults:
                faults.append(f"{position}: {value.cause}")

    columns, size, records = dict[KeyPath, Column](), 0, _records(values())
    for size, record in enumerate(islice(records, MAX_RECORDS), 1):
        for path, text in _leaves(record):
            if path not in columns and (len(columns) < MAX_COLUMNS or ".".join(path) in named):
                columns[path] = Column(path)
            if path in columns:
                columns[path].cells[size] = text
    if not columns:
        raise UserError(faults[0] if faults else "it has no records")
    return Sample(list(columns.values()), size, next(records, None) is None)
