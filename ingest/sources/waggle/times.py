"""The times in Waggle's exports, after pandas or a spreadsheet has spelled them its own way."""

import re
from typing import Any

from ingest.time_spellings import ADVICE, EPOCH_TIME, days_meant, from_epoch, hour_of, offset_of, spelled_time, tidied
from schemas.errors import BadRecord
from schemas.times import format_time

_AS_SENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


def export_time(value: Any) -> str:
    """Respell a time as RFC 3339. Raises BadRecord, which quotes only a date: a shifted column may hold anything."""
    text = tidied(value)
    if _AS_SENT.fullmatch(text):
        return text
    if EPOCH_TIME.fullmatch(text):
        return format_time(from_epoch(text))
    match = spelled_time(text)
    days = sorted(set(days_meant(match["day"] if match else text[:40]).values()))
    if not days:
        raise BadRecord(f"`timestamp` is not a date with a time of day, or a whole epoch time; {ADVICE}")
    if not match or not match["second"]:
        raise BadRecord(f"`timestamp` has lost its seconds, so the order of events is unknown; {ADVICE}")
    if len(days) > 1:
        raise BadRecord(f"the date {match['day']} is ambiguous, {days[0]} or {days[1]}; {ADVICE}")
    # Waggle's times are in UTC, so that is what a time without a zone has lost.
    zone = offset_of(match) or "Z"
    return f"{days[0]}T{hour_of(match):02d}:{match['minute']}:{match['second'].replace(',', '.')}{zone}"
