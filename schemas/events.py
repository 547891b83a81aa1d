"""An event: a record that passed the checks, was masked, and has an identity."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec

from schemas.errors import BadRecord
from schemas.masking import mask, mask_all
from schemas.records.base import Record
from schemas.times import HOUR, YEAR_2000, format_time, time_in
from schemas.versions import NEWEST, EventSchema

MAX_EVENT_BYTES = 1 << 20
EVENT_TOO_LARGE = "the event is over the limit of 1 MiB"
_canonical = msgspec.msgpack.Encoder(order="deterministic").encode
_new_digest = blake2b(digest_size=8).copy  # quicker than setting one up
_to_json = msgspec.json.Encoder().encode


class Event(msgspec.Struct, frozen=True, gc=False):
    stream: str
    time: int  # from which it counts: what its record reports, or its arrival if that is earlier
    event_id: str
    digest: str  # of the content: settles which of two bodies with one identity stands
    schema_version: int
    record: Record
    received: int = 0  # when it first arrived, if that is known

    def to_json(self) -> bytes:
        return _to_json(self.record)


def digest_of(record: Record) -> str:
    digest = _new_digest()
    digest.update(_canonical(record.content()))
    return digest.hexdigest()


def _identify(record: Record, schema_version: int) -> Event:
    digest = digest_of(record)
    return Event(record.stream(), record.time, record.event_id or digest, digest, schema_version, record)


def _time_fault(time: int, arrival: int) -> str:
    if time >= YEAR_2000:
        return f"`time` {format_time(time)} is over an hour ahead of its arrival; check the producer's clock"
    for unit, scale in (("seconds", 10**9), ("milliseconds", 10**6), ("microseconds", 10**3)):
        if YEAR_2000 <= time * scale <= 2 * arrival:
            return f"`time` {time} is before 2000; it looks like {unit}, and the unit must be nanoseconds"
    return f"`time` {format_time(time)} is before 2000; the producer's clock is probably not set"


def _invalid(what: str, error: Exception, fields: object) -> BadRecord:
    cause = mask(f"not a valid {what}: {error}")  # which may quote a name or a value of any length
    return BadRecord(
        cause if len(cause) <= 500 else f"{cause[:350]}…{cause[-149:]}", _to_json(mask_all(fields)).decode()
    )


def admit(fields: object, record_type: type[Record], schema_version: int, arrival: int) -> Event:
    """Check and mask decoded fields. Raises BadRecord."""
    topic = record_type.topic
    try:
        record = msgspec.convert(fields, record_type)
    except msgspec.ValidationError as error:
        raise _invalid(f"{topic} event", error, fields) from None
    given = record.__copy__()  # type: ignore[attr-defined]
    record.mask_secrets()
    if record != given:
        try:  # Masking can lengthen a name, and a refold must be able to read what is stored.
            msgspec.json.decode(_to_json(record), type=type(record))
        except msgspec.ValidationError as error:
            raise _invalid(f"{topic} event once its secrets are masked", error, fields) from None
    if not YEAR_2000 <= record.time <= arrival + HOUR:
        raise BadRecord(_time_fault(record.time, arrival), _to_json(record).decode())
    return _identify(record, schema_version)


def _without_nulls(value: Any) -> Any:
    if type(value) is list:
        return [_without_nulls(inner) for inner in value]
    if type(value) is dict:
        return {
            name: inner if type(inner) is str else _without_nulls(inner)
            for name, inner in value.items()
            if inner is not None
        }
    return value


def check_text(fields: object) -> None:
    """Refuse, before the slow work of masking, fields that are too large for any event or that UTF-8 cannot hold."""
    try:
        if len(_to_json(fields)) > 2 * MAX_EVENT_BYTES:
            raise BadRecord(EVENT_TOO_LARGE)
    except UnicodeEncodeError:
        raise BadRecord("a name or a text is not valid Unicode") from None


def from_json_object(fields: Any, topic: str, arrival: int, schemas: Mapping[str, EventSchema] = NEWEST) -> Event:
    """Admit an event in its JSON form, where `time` is RFC 3339 text. Raises BadRecord."""
    if not isinstance(fields, dict):
        raise BadRecord("an event must be a JSON object")
    if not isinstance(fields.get("time"), str):
        raise BadRecord("`time` must be RFC 3339 text such as 2026-01-31T12:00:00.5Z")
    try:
        time = time_in("time", fields["time"])
    except ValueError as error:
        raise BadRecord(str(error)) from None
    if not 0 <= time < 2**63:
        raise BadRecord(f"`time` {fields['time'][:40]} is before 2000 or far ahead; check the producer's clock")
    check_text(fields)
    event = admit({**_without_nulls(fields), "time": time}, schemas[topic].record_type, schemas[topic].version, arrival)
    # Avro also spells out the defaults that JSON leaves out, and Kafka must be able to carry it.
    if len(event.to_json()) > MAX_EVENT_BYTES - 64:
        raise BadRecord(EVENT_TOO_LARGE)
    return event


def to_json_object(event: Event) -> dict[str, Any]:
    return {**msgspec.to_builtins(event.record), "time": format_time(event.record.time)}


def from_stored(record_type: type[Record], schema_version: int, stored: bytes | str) -> Event:
    """Read back what `Event.to_json` wrote."""
    return _identify(msgspec.json.decode(stored, type=record_type), schema_version)
