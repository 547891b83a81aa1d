"""Read the times of one file or request, however they are spelled, and never guess at one."""

import re
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from ingest.time_spellings import (
    ADVICE,
    EPOCH_TIME,
    DateOrder,
    days_meant,
    from_epoch,
    hour_of,
    offset_of,
    spelled_time,
    tidied,
)
from schemas.errors import BadRecord
from schemas.times import EPOCH, SECOND

_ISO = re.compile(r"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d)(?:[.,](\d{1,30}))?([Zz]|[+-]\d\d:?\d\d)?", re.ASCII)
_COMPACT = re.compile(r"(20\d\d)(\d\d)(\d\d)[T _]?(\d\d)(\d\d)(\d\d)?(?:\.(\d{1,30}))?(Z|[+-]\d\d:?\d\d)?", re.ASCII)
_SERIAL = re.compile(r"[3-7]\d{4}([.,]\d+)?", re.ASCII)
_EXPONENT = re.compile(r"\d([.,]\d+)?E\+?\d\d?", re.ASCII | re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.,]*( ?[AP]M)?", re.ASCII)
_ZONE_WORD = re.compile(r".{8,40}:\d\d(?: ?[AP]M)? ([A-Z]{3,5})", re.ASCII)
_ONE_SECOND = timedelta(seconds=1)


class UnsettledDate(BadRecord):
    """The date can be read in several orders. The rest of its file may tell which."""


class NoTimeZone(BadRecord):
    """The time has no offset, and no zone is given for such times."""


def _why_not(text: str) -> str:
    """Quotes only what looks like a time, since a shifted column may hold anything."""
    if _SERIAL.fullmatch(text):
        return f"{text[:20]} looks like a spreadsheet's day number; format the column as a date and time, and save it"
    if _EXPONENT.fullmatch(text):
        return f"{text[:30]} has lost digits to a spreadsheet; format the column as a whole number, and save it"
    if _CLOCK.fullmatch(text):
        return "has no date; if another column has it, read both, as in `time: join(' ', [date, time])`"
    if word := _ZONE_WORD.fullmatch(text):
        return f"the zone {word[1]} may mean several offsets; write an offset such as +01:00, or use `time_zone`"
    return f"not a real date or an epoch time; {ADVICE}"


class TimeReader:
    """`time_zone` is for times that have no offset. Without `order`, it is learnt from the dates that are read."""

    def __init__(self, time_zone: str | None = None, order: DateOrder | None = None) -> None:
        self._zone = ZoneInfo(time_zone) if time_zone else None
        self._order = order
        self._fitting: set[DateOrder | None] = set(DateOrder)  # every date so far
        self._last_day = datetime.now(UTC).date() + timedelta(days=1)

    def settle(self) -> bool:
        """Call at the end of a file. If one order fits all its dates, those that were unsettled can be read now."""
        if len(self._fitting) == 1:
            self._order = self._order or next(iter(self._fitting))
        return self._order is not None

    def read(self, value: object) -> int:
        """Give nanoseconds since the epoch. Raises BadRecord."""
        if type(value) is str and (iso := _ISO.fullmatch(value)):
            return self._instant(*iso.groups(""))
        text = tidied(int(value) if type(value) is float and value.is_integer() else value)
        if compact := _COMPACT.fullmatch(text):  # As an epoch time, it would be centuries away.
            year, month, day, hour, minute, second, fraction, offset = compact.groups("")
            return self._instant(f"{year}-{month}-{day}T{hour}:{minute}:{second or '00'}", fraction, offset)
        if EPOCH_TIME.fullmatch(text):
            return from_epoch(text)
        if not (spelled := spelled_time(text)):
            return self._instant(f"{self._day(text[:40], text)}T00:00:00", "", "")
        second, _, fraction = (spelled["second"] or "00").replace(",", ".").partition(".")
        clock = f"{hour_of(spelled):02d}:{spelled['minute']}:{second}"
        return self._instant(f"{self._day(spelled['day'], text)}T{clock}", fraction, offset_of(spelled))

    def _day(self, text: str, whole: str) -> date:
        days = days_meant(text)
        if not days or (text.isdigit() and len(text) != len("20260131")):
            raise BadRecord(_why_not(whole))
        if None in days:
            return days[None]
        if self._order:
            if self._order not in days:
                raise BadRecord(f"the date {text} is not in the order {self._order}")
            return days[self._order]
        # Nearly any date with a short year could have it first. One that would then lie in the future has not.
        if len(days) > 1 and days.get(DateOrder.YEAR_FIRST, date.min) > self._last_day:
            days = {order: day for order, day in days.items() if order != DateOrder.YEAR_FIRST}
        self._fitting &= days.keys()
        first, *others = sorted(set(days.values()))
        if others:
            raise UnsettledDate(f"the date {text} is ambiguous, {first} or {others[0]}")
        return first

    def _instant(self, local: str, fraction: str, offset: str) -> int:
        try:
            moment = datetime.fromisoformat(local + offset.upper())
        except ValueError as error:
            raise BadRecord(f"{local}{offset} is not a real time: {error}") from None
        if not offset:
            moment = self._in_zone(moment)
        return (moment - EPOCH) // _ONE_SECOND * SECOND + (int(fraction[:9].ljust(9, "0")) if fraction else 0)

    def _in_zone(self, local: datetime) -> datetime:
        if not (zone := self._zone):
            raise NoTimeZone(f"{local} has no time zone; give the lifecycle a `time_zone`, such as UTC or Europe/Paris")
        first, second = local.replace(tzinfo=zone), local.replace(tzinfo=zone, fold=1)
        before, after = first.utcoffset() or timedelta(), second.utcoffset() or timedelta()
        if before < after:
            raise BadRecord(f"{local} never came in {zone}, where the clocks went forward; check `time_zone`")
        if before > after:
            raise BadRecord(
                f"{local} came twice in {zone}, where the clocks went back;"
                f" add {first:%z} to it for the first time, or {second:%z} for the second"
            )
        return first
