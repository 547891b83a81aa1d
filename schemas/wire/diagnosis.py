"""Name what a producer sent in place of Confluent framing, so that the dead letter says what to change."""

import codecs
from collections.abc import Iterable

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from schemas.errors import BadRecord
from schemas.wire.bounded_avro import Reader

_BY_START = {
    b"\xc3\x01": "Avro single-object encoding",
    b"Obj\x01": "an Avro container file",
    b"\x1f\x8b": "a gzip file; set the producer's compression.type instead",
    b"\x01": "what looks like a schema GUID in front of the value",
    b"\x03\x00": "what looks like AWS Glue's framing",
    b"\x03\x05": "what looks like AWS Glue's framing",
}
# Registries count their ids up from 1. A number beyond this is more likely the start of a hash.
_HIGHEST_LIKELY_ID = 1 << 24


def _is_avro(value: bytes, read: Reader) -> bool:
    try:
        return read(value, 0)[1] == len(value)
    except BadRecord:
        return False


def _is_protobuf(value: bytes) -> bool:
    try:
        Empty.FromString(value)
    except DecodeError:
        return False
    return True


def identify(value: bytes, read: Reader) -> str:
    """Name the format of a value that does not start with a zero byte. `read` reads the topic's schema."""
    if known := next((name for start, name in _BY_START.items() if value.startswith(start)), None):
        return known
    if _is_avro(value, read):
        return "bare Avro, with no schema id"
    if value.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return "what looks like JSON; that goes to POST /api/v1/events"
    return "what looks like Protobuf" if _is_protobuf(value) else f"first byte 0x{value[0]:02x}"


def look_alike(schema_id: int, body: bytes) -> str | None:
    """Name the other framing, also with a zero byte first, that a value with an unknown id seems to have."""
    if schema_id == 0:
        return "Apicurio's framing, with an 8-byte id"
    if schema_id > _HIGHEST_LIKELY_ID and len(body) > 12:
        return "a 16-byte id, as kubernetes-event-exporter writes in its Avro mode"
    if body.startswith(b'{"'):
        return "Confluent's JSON Schema framing"
    # The zero is the message's index in its .proto file.
    return "Confluent's Protobuf framing" if body.startswith(b"\0") and _is_protobuf(body[1:]) else None


def in_headers(headers: Iterable[tuple[str, bytes | None]]) -> str | None:
    """Give the cause that an unreadable record's headers show, if they show one."""
    if any(name == "__value_schema_id" for name, _ in headers):
        return "found a schema GUID in the header `__value_schema_id`; have the serializer put the id before the value"
    return None
