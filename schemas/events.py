"""An event: a record that passed the checks, was masked, and has an identity."""

import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from schemas.errors import BadRecord
from schemas.masking import format_1, mask, mask_all
from schemas.masking.structs import is_plain, masked
from schemas.records.base import Record
from schemas.times import HOUR, YEAR_2000, format_time, time_in
from schemas.versions import NEWEST, EventSchema

MAX_EVENT_BYTES = 1 << 20
EVENT_TOO_LARGE = "the event is over the limit of 1 MiB"
# The attribute in which a masked event takes its former digests to a worker. It is never stored: its name is that of a
# secret, so it is masked in an invalid record's dead letter too.
REPEAT_TOKEN = "phaseline.repeat_token"
_DIGEST = re.compile(r"[0-9a-f]{16}")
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
    former_digests: tuple[str, ...] = ()  # `remasked_digest` of what format 1 stored for it, if that differs

    def to_json(self) -> bytes:
        return _to_json(self.record)

    def to_send(self) -> Record:
        """The record for whoever admits this event next."""
        if not self.former_digests:
            return self.record
        return replace(self.record, attributes=self.record.attributes | {REPEAT_TOKEN: " ".join(self.former_digests)})


def digest_of(record: Record) -> str:
    digest = _new_digest()
    digest.update(_canonical(record.content()))
    return digest.hexdigest()


def _identify(record: Record, schema_version: int) -> Event:
    digest = digest_of(record)
    return Event(record.stream(), record.time, record.event_id or digest, digest, schema_version, record)


def _masked(record: Record) -> Record:
    """Raises ValueError if the result is no valid record."""
    result = masked(record)
    if record.retires():  # That id names the record's stream, so it is masked as it always was.
        result.attributes = result.attributes | {"id": format_1.mask(record.attributes["id"])}
    if result != record:  # Masking can lengthen a name, and a refold must be able to read what is stored.
        msgspec.json.decode(_to_json(result), type=type(record))
    return result


def remasked_digest(stored: Record) -> str:
    """The digest once today's masks are added, so that it does not confirm a guess at a secret that format 1 missed."""
    return digest_of(stored if is_plain(stored) else masked(stored))


def _former_digests(former: Record) -> list[str]:
    """Of a record that format 1 has masked. Its worker masked it again, which rarely had an effect."""
    again = format_1.mask_record(former)
    return [remasked_digest(former)] if again == former else [remasked_digest(former), remasked_digest(again)]


def _with_masks(record: Record, schema_version: int) -> Event:
    digests = _DIGEST.findall(record.attributes.pop(REPEAT_TOKEN, ""))[:2]
    event = _identify(_masked(record), schema_version)
    with suppress(ValueError):  # Format 1 refused it.
        if not digests and (former := format_1.mask_record(record)) != event.record:
            digests = [event.digest] if former == record else _former_digests(former)
    return replace(event, former_digests=tuple(digests)) if digests else event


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
    try:
        event = _identify(record, schema_version) if is_plain(record) else _with_masks(record, schema_version)
    except ValueError as error:
        raise _invalid(f"{topic} event once its secrets are masked", error, fields) from None
    if not YEAR_2000 <= record.time <= arrival + HOUR:
        raise BadRecord(_time_fault(record.time, arrival), event.to_json().decode())
    return event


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
    return from_fields({**_without_nulls(fields), "time": time}, schemas[topic], arrival)


def from_fields(fields: dict[str, Any], schema: EventSchema, arrival: int) -> Event:
    """Admit fields that did not come through Kafka, and have passed `check_text`. Raises BadRecord."""
    event = admit(fields, schema.record_type, schema.version, arrival)
    # Avro also spells out the defaults that JSON leaves out, and Kafka must be able to carry it.
    if len(_to_json(event.to_send())) > MAX_EVENT_BYTES - 64:
        raise BadRecord(EVENT_TOO_LARGE)
    return event


def to_json_object(event: Event) -> dict[str, Any]:
    return {**msgspec.to_builtins(event.to_send()), "time": format_time(event.record.time)}


def with_repeat_token(fields: dict[str, Any], former: dict[str, Any], record_type: type[Record]) -> dict[str, Any]:
    """For a reader that masks text by itself: its `fields`, with a note of those that it gave in format 1."""
    if former == fields:
        return fields
    try:
        time = time_in("time", former["time"]) if isinstance(former["time"], str) else former["time"]
        digests = _former_digests(format_1.mask_record(msgspec.convert({**former, "time": time}, record_type)))
    except ValueError:  # Format 1 refused it.
        return fields
    return {**fields, "attributes": {**fields.get("attributes", {}), REPEAT_TOKEN: " ".join(digests)}}


def from_stored(record_type: type[Record], schema_version: int, stored: bytes | str) -> Event:
    """Read back what `Event.to_json` wrote."""
    return _identify(msgspec.json.decode(stored, type=record_type), schema_version)
