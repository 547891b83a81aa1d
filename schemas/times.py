"""Times as integer nanoseconds, to and from text. `datetime` alone would lose three digits."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

MILLISECOND = 10**6
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 3600 * SECOND
YEAR_2000 = 946_684_800 * SECOND  # No event is older.
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_RFC3339 = re.compile(r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(?:\.(\d{1,9})\d{0,21})?([Zz]|[+-]\d\d:?\d\d)?", re.ASCII)
_NOT_A_TIME = "is not an RFC 3339 time such as 2026-01-31T12:00:00.5Z"
_AGO = re.compile(r"-(\d{1,9})([smhd])", re.ASCII)
_DURATION_PART = re.compile(r"(\d{1,9})([smhd])", re.ASCII)
UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": 24 * HOUR}


@lru_cache(maxsize=1 << 14)  # Each snapshot of a pod repeats its times, and the rules read them again.
def parse_time(text: str) -> int:
    """Read RFC 3339 text. Raises ValueError, which quotes only what looks like a time: the rest may be secret."""
    match = _RFC3339.fullmatch(text)
    if not match:
        raise ValueError(f"the text {_NOT_A_TIME}")
    day, clock, fraction, zone = match.groups()
    if not zone:
        raise ValueError(f"{text[:40]!r} has no time zone; add Z for UTC")
    try:
        moment = datetime.fromisoformat(f"{day}T{clock}{zone.upper()}")
    except ValueError as error:
        raise ValueError(f"{text[:40]!r} is not a real time: {error}") from None
    return (moment - EPOCH) // timedelta(seconds=1) * SECOND + int((fraction or "").ljust(9, "0"))


def time_in(field: str, text: str) -> int:
    """As `parse_time`, and the error names the field."""
    try:
        return parse_time(text)
    except ValueError as error:
        raise ValueError(f"`{field}`: {error}") from None


def check_times(**texts: str) -> None:
    """Raises ValueError unless each field is empty or a time that history can hold."""
    for field, text in texts.items():
        if text and not 0 < time_in(field, text) < 2**63:
            raise ValueError(f"`{field}`: {text[:40]!r} is before 1970 or too far ahead")


def parse_query_time(text: str, now: int) -> int:
    """Read RFC 3339 text, epoch milliseconds, or an age such as -15m."""
    if ago := _AGO.fullmatch(text):
        return now - int(ago[1]) * UNITS[ago[2]]
    if text.isascii() and text.isdigit() and len(text) <= 13:
        return int(text) * MILLISECOND
    # An unescaped plus in a query string arrives as a space.
    text = re.sub(r" (?=\d\d:\d\d$)", "+", text)
    if not _RFC3339.fullmatch(text):
        raise ValueError(f"{text[:40]!r} {_NOT_A_TIME}")  # The caller typed it, so it is no secret from them.
    return parse_time(text)


def parse_duration(text: str) -> int:
    """In nanoseconds. Raises ValueError."""
    if text != "0" and (not text or _DURATION_PART.sub("", text)):
        raise ValueError(f"{text[:40]!r} is not a duration such as 90s, 2m, 1h30m or 7d")
    return sum(int(number) * UNITS[unit] for number, unit in _DURATION_PART.findall(text))


def format_duration(length: int) -> str:
    """Whole seconds, as `parse_duration` reads them."""
    text = ""
    for unit, size in reversed(UNITS.items()):
        count, length = divmod(length, size)
        text += f"{count}{unit}" if count else ""
    return text or "0"


@lru_cache(maxsize=1 << 14)
def _minute(minutes: int) -> str:
    return (EPOCH + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:")


@lru_cache(maxsize=1 << 12)  # Each event of a run or a core shows the times of those before it again.
def format_time(time: int) -> str:
    """Write RFC 3339 in UTC. Always nine digits, so that text order is time order."""
    digits = str(time % MINUTE + 10**11)  # The leading 1 keeps the zeros, at a third of a format's cost.
    return f"{_minute(time // MINUTE)}{digits[1:3]}.{digits[3:]}Z"
