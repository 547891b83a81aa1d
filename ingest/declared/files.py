"""From a file to a declared lifecycle's events."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from ingest.declared.mapper import Mapper
from ingest.declared.records import read_parts
from ingest.declared.times import NoTimeZone, TimeReader, UnsettledDate
from ingest.files.lines import Found
from ingest.files.reading import Pending, Read, Rejected
from ingest.time_spellings import DateOrder
from lifecycles.declared.moves import Moves
from schemas.errors import BadRecord
from schemas.events import Event
from schemas.records.base import HEARTBEAT, WATCH_GAP

_Result = tuple[str, Event | BadRecord | Pending | None]
_UNSETTLED = "the file's other dates do not settle it, so give --date-order dmy, mdy or ymd"
_MOST_UNKNOWN_TYPES = 20


@dataclass
class _CommonFault:
    """One that all the rows of a file are likely to have, and that is therefore told once."""

    position: str
    cause: str
    others: int = 0

    def __str__(self) -> str:
        return self.cause + f" (and {self.others:,} more like it, which were not imported either)" * bool(self.others)


class LifecycleFiles:
    def __init__(self, mapper: Mapper, date_order: DateOrder | None = None) -> None:
        self._mapper = mapper
        self._date_order = date_order
        self._moves = Moves(mapper.declaration)
        self.unknown_types = Counter[str]()  # the first few that no state has, with their numbers of events

    def _mapped(self, found: Iterator[Found], times: TimeReader, waiting: IO[str] | None) -> Iterator[_Result]:
        for position, value in found:
            is_ignored = True
            for number, record, result in self._mapper.results(value, times, time.time_ns()):
                place, is_ignored = f"{position}, item {number}" if number else position, False
                if waiting and isinstance(result, UnsettledDate):
                    waiting.write(json.dumps([place, record]) + "\n")
                    yield place, Pending()
                else:
                    yield place, result
            if is_ignored:
                yield position, None

    def _settled(self, found: Iterator[Found]) -> Iterator[_Result]:
        """A record whose date could have the day or the month first waits on disk until all dates have been seen."""
        times = TimeReader(self._mapper.declaration.time_zone, self._date_order)
        with tempfile.SpooledTemporaryFile(1 << 20, "w+") as waiting:
            yield from self._mapped(found, times, waiting)
            times.settle()
            waiting.seek(0)
            yield from self._mapped(map(json.loads, waiting), times, None)

    def _of_part(self, found: Iterator[Found]) -> Iterator[_Result]:
        common: dict[type, _CommonFault] = {}
        for position, result in self._settled(found):
            if isinstance(result, UnsettledDate | NoTimeZone):
                if fault := common.get(type(result)):
                    fault.others += 1
                else:
                    way_out = f"; {_UNSETTLED}" * isinstance(result, UnsettledDate)
                    common[type(result)] = _CommonFault(position, result.cause + way_out)
                result = Pending()
            yield position, result
        for fault in common.values():
            yield fault.position, BadRecord(str(fault))

    def _note_type(self, event_type: str) -> None:
        if event_type in (HEARTBEAT, WATCH_GAP) or self._moves.state_after(event_type):
            return
        if event_type in self.unknown_types or len(self.unknown_types) < _MOST_UNKNOWN_TYPES:
            self.unknown_types[event_type] += 1

    def read(self, name: str, file: IO[bytes]) -> Iterator[Read]:
        for prefix, found in read_parts(file, self._mapper.wanted):
            for position, result in self._of_part(found):
                if isinstance(result, BadRecord):
                    yield prefix + position, Rejected(name, prefix + position, result.cause[:1000])
                    continue
                if isinstance(result, Event):
                    self._note_type(result.record.type)
                yield prefix + position, result
