"""The ways in which programs and spreadsheets spell a date, a time of day and an epoch time."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache

from schemas.times import SECOND

EPOCH_TIME = re.compile(r"[1-9]\d{8,18}([.,]\d{1,9})?", re.ASCII)
ADVICE = "write it as 2026-01-31T12:00:00.5Z"
_SPELLED = re.compile(
    r"(?P<day>.{6,32}?)(?:T|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[AP]M)? *(?P<utc>Z|UTC|GMT)? *(?:(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)?(?: [A-Z]{3,5})?)?",
    re.ASCII | re.IGNORECASE,
)


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"
    YEAR_FIRST = "ymd"


_NUMERIC_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y")
_NAMED_MONTHS = (
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%a %d %b %Y", "%A %B %d %Y"),
    *("%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%d/%b/%y"),
)
_DAYS = {
    None: (*_NUMERIC_DAYS, *_NAMED_MONTHS),
    DateOrder.DAY_FIRST: ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%d.%m.%y"),
    DateOrder.MONTH_FIRST: ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y"),
    DateOrder.YEAR_FIRST: ("%y/%m/%d", "%y-%m-%d", "%y.%m.%d"),
}


@lru_cache(maxsize=1 << 14)
def days_meant(text: str) -> dict[DateOrder | None, date]:
    """The day that a date means in each order that it fits. A date that needs no order has it under None."""
    days = {}
    for order, spellings in _DAYS.items():
        for spelling in spellings:
            with suppress(ValueError):
                days[order] = datetime.strptime(text.replace(",", ""), spelling).date()  # noqa: DTZ007
    return days


def from_epoch(text: str) -> int:
    """Read a time since the epoch. Between 1973 and 5138, the size of the number tells its unit."""
    time = Decimal(text.replace(",", "."))
    while time < 10**8 * SECOND:
        time *= 1000
    return int(time)


def tidied(value: object) -> str:
    return str(value).strip().replace("\u202f", " ").replace("\xa0", " ")


def spelled_time(text: str) -> re.Match[str] | None:
    """Cut a date with a time of day into its parts."""
    return _SPELLED.fullmatch(text) if len(text) <= 100 else None  # Its cost is cubic in a run of spaces.


def hour_of(spelled: re.Match[str]) -> int:
    hour, half = int(spelled["hour"]), spelled["half"]
    return hour % 12 + (12 if half.upper() == "PM" else 0) if half else hour


def offset_of(spelled: re.Match[str]) -> str:
    """As RFC 3339 writes it, or empty if the time has none."""
    if spelled["hours"]:
        return f"{spelled['hours']}:{spelled['minutes'] or '00'}"
    return "Z" if spelled["utc"] else ""
