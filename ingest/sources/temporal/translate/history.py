"""Read a history's events in Temporal's JSON form. Any value may be missing or of the wrong type."""

import base64
from dataclasses import dataclass
from typing import Any

from ingest.json_values import Json, at, parse_json
from schemas.errors import BadRecord
from schemas.events import with_repeat_token
from schemas.masking import format_1, mask
from schemas.records.emulator import EmulatorRecord

_ATTRIBUTES = "EventAttributes"
_LONGEST_NAME, _LONGEST_MESSAGE = 256, 1000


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
    key = next((key for key in value if key.endswith(_ATTRIBUTES)), "")
    return HistoryEvent(int(event_id), value["eventTime"], key.removesuffix(_ATTRIBUTES), members(value, key))


def text(value: Any, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def name(value: Any, *path: str) -> str:
    """Read text and cut it to fit, since a long name is no reason to lose the event."""
    return text(value, *path)[:_LONGEST_NAME]


def message(value: Any, *path: str) -> str:
    """Read free text, which `with_short_messages` has yet to mask."""
    return text(value, *path)[: 8 * _LONGEST_MESSAGE]


def with_short_messages(event: Json) -> Json:
    """Mask a JSON event's free text and then cut it, since half a secret may no longer look like one."""
    today, former = (
        event | {field: masking(event[field])[:_LONGEST_MESSAGE] for field in ("message", "reason") if field in event}
        for masking in (mask, format_1.mask)
    )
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


def decoded(payload: Any) -> Any:
    """Decode a JSON payload. Raises BadRecord, since to go on without it would give wrong states."""
    try:
        encoding = base64.b64decode(text(payload, "metadata", "encoding"))
        data = base64.b64decode(text(payload, "data"))
    except ValueError:
        raise BadRecord("a payload of the history is not base64") from None
    if data and not encoding.startswith(b"json/"):
        raise BadRecord("a payload of the history is not plain JSON; those that a codec has encrypted cannot be read")
    return parse_json(data) if data else None


def argument(value: Any, *path: str) -> Any:
    """The first of the payloads at `path`."""
    return decoded(next(iter(items(value, *path, "payloads")), None))


def failure_fields(failure: Any) -> Json:
    """Describe a failure by its innermost cause. The outer ones say only that an activity or a child failed."""
    error_type = ""
    while True:
        timeout = name(failure, "timeoutFailureInfo", "timeoutType")
        error_type = name(failure, "applicationFailureInfo", "type") or timeout or error_type
        if not members(failure, "cause"):
            return {"error_type": error_type, "message": message(failure, "message")}
        failure = failure["cause"]
