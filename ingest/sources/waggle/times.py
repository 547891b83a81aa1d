"""The times in Waggle's exports, after pandas or a spreadsheet has spelled them its own way."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from schemas.errors import BadRecord
from schemas.times import SECOND, format_time

_AS_SENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_EPOCH = re.compile(r"\d{9,19}([.,]\d{1,9})?", re.ASCII)
_SPELLED = re.compile(
    r"(?P<day>.{6,32}?)(?:T|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[AP]M)? *(?:Z|UTC|GMT)? *(?:(?P<hours>[+-]\d\d):?(?P<minutes>\d\d)?)?",
    re.ASCII | re.IGNORECASE,
)
_NUMERIC_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y")
_EITHER_WAY = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%y/%m/%d", "%y.%m.%d")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y", "%A %B %d %Y")
_ADVICE = "write it as 2026-01-31T12:00:00.5Z"


@lru_cache(maxsize=1024)
def _days(text: str) -> list[date]:
    days = set()
    for spelling in (*_NUMERIC_DAYS, *_EITHER_WAY, *_NAMED_MONTHS):
        with suppress(ValueError):
            days.add(datetime.strptime(text.replace(",", ""), spelling).date())  # noqa: DTZ007
    return sorted(days)


def _from_epoch(text: str) -> str:
    """Read a time since the epoch. Between 1973 and 5138, the size of the number tells its unit."""
    time = Decimal(text.replace(",", "."))
    while time < 10**8 * SECOND:
        time *= 1000
    return format_time(int(time))


def export_time(value: Any) -> str:
    """Respell a time as RFC 3339. Raises BadRecord, which quotes only a date: a shifted column may hold anything."""
    text = str(value).strip().replace("\u202f", " ").replace("\xa0", " ")
    if _AS_SENT.fullmatch(text):
        return text
    if _EPOCH.fullmatch(text) and text[0] != "0":
        return _from_epoch(text)
    match = _SPELLED.fullmatch(text) if len(text) <= 100 else None  # Its cost is cubic in a run of spaces.
    days = _days(match["day"] if match else text[:40])
    if not days:
        raise BadRecord(f"`timestamp` is not a date with a time of day, or a whole epoch time; {_ADVICE}")
    if not match or not match["second"]:
        raise BadRecord(f"`timestamp` has lost its seconds, so the order of events is unknown; {_ADVICE}")
    if len(days) > 1:
        raise BadRecord(f"the date {match['day']} is ambiguous, {days[0]} or {days[1]}; {_ADVICE}")
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    # Waggle's times are in UTC, so that is what a time without a zone has lost.
    zone = f"{match['hours']}:{match['minutes'] or '00'}" if match["hours"] else "Z"
    return f"{days[0]}T{hour:02d}:{match['minute']}:{match['second'].replace(',', '.')}{zone}"
