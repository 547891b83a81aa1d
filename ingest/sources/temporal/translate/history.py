"""Read a history's events in Temporal's JSON form. Any value may be missing or of the wrong type."""

from dataclasses import dataclass
from typing import Any

from ingest.json_values import Json, at
from schemas.errors import BadRecord
from schemas.events import with_repeat_token
from schemas.masking import format_1, mask
from schemas.records.emulator import EmulatorRecord

_ATTRIBUTES = "EventAttributes"
_LONGEST_NAME, _LONGEST_MESSAGE = 256, 1000
# Older tools spell a timeout's type in the first way.
_TIMEOUT_TYPES = {
    "StartToClose": "TIMEOUT_TYPE_START_TO_CLOSE",
    "ScheduleToStart": "TIMEOUT_TYPE_SCHEDULE_TO_START",
    "ScheduleToClose": "TIMEOUT_TYPE_SCHEDULE_TO_CLOSE",
    "Heartbeat": "TIMEOUT_TYPE_HEARTBEAT",
}


@dataclass(frozen=True)
class HistoryEvent:
    id: int
    time: str
    kind: str  # such as activityTaskScheduled. Tools spell `eventType` in two ways, and the attributes' key in one
    attributes: Json


def history_event(value: Any) -> HistoryEvent:
    event_id = str(at(value, "eventId"))
    if not (event_id.isascii() and event_id.isdigit() and len(event_id) < 13 and text(value, "eventTime")):
        raise BadRecord("an event of the history has no `eventId` or no `eventTime`")
    key = next((key for key in value if key.endswith(_ATTRIBUTES) and value[key] is not None), "")
    return HistoryEvent(int(event_id), value["eventTime"], key.removesuffix(_ATTRIBUTES), members(value, key))


def text(value: Any, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def name(value: Any, *path: str) -> str:
    """Read text and cut it to fit, since a long name is no reason to lose the event."""
    return text(value, *path)[:_LONGEST_NAME]


def message(value: Any, *path: str) -> str:
    """Read free text, which `finished` has yet to mask."""
    return text(value, *path)[: 8 * _LONGEST_MESSAGE]


def finished(event: Json) -> Json:
    """Give a JSON event its last form, with a note of the one in which format 1 may have stored it.

    Free text is masked and then cut, since half a secret may no longer look like one. `meant` becomes `avd`.
    """
    corrections = {"avd": event.pop("meant", ""), "error_type": _TIMEOUT_TYPES.get(event.get("error_type", ""))}
    today, former = (
        event | {field: masking(event[field])[:_LONGEST_MESSAGE] for field in ("message", "reason") if field in event}
        for masking in (mask, format_1.mask)
    )
    today |= {field: value for field, value in corrections.items() if value}
    return with_repeat_token(today, former, EmulatorRecord)


def positive(value: Any, *path: str) -> int | None:
    """Read a number above 0, or None. Go writes 0 for a number that was not set."""
    return found if type(found := at(value, *path)) is int and found > 0 else None


def milliseconds(value: Any, *path: str) -> int | None:
    """Read a Go duration as milliseconds."""
    nanoseconds = positive(value, *path)
    return nanoseconds and nanoseconds // 10**6


def members(value: Any, *path: str) -> Json:
    return found if isinstance(found := at(value, *path), dict) else {}


def items(value: Any, *path: str) -> list[Any]:
    return found if isinstance(found := at(value, *path), list) else []


def failure_fields(failure: Any) -> Json:
    """Describe a failure by its innermost cause. The outer ones say only that an activity or a child failed."""
    error_type = ""
    while True:
        timeout = name(failure, "timeoutFailureInfo", "timeoutType")
        error_type = name(failure, "applicationFailureInfo", "type") or timeout or error_type
        if not members(failure, "cause"):
            return {"error_type": error_type, "message": message(failure, "message")}
        failure = failure["cause"]
