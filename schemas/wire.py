"""Confluent framing: a zero byte, the schema id in four big-endian bytes, then Avro."""

from io import BytesIO

import msgspec
from fastavro import schemaless_reader, schemaless_writer

from schemas.catalog import NEWEST, SCHEMAS, Schema
from schemas.errors import BadRecord
from schemas.events import MAX_EVENT_BYTES, Event, admit
from schemas.records import Record

_HEADER_BYTES = 5


def encode(record: Record) -> bytes:
    schema = NEWEST[record.topic]
    out = BytesIO()
    out.write(b"\0" + schema.id.to_bytes(4, "big"))
    schemaless_writer(out, schema.parsed, msgspec.to_builtins(record))
    return out.getvalue()


def _writer_schema(value: bytes, topic: str) -> Schema:
    if len(value) > MAX_EVENT_BYTES:
        raise BadRecord(f"the message has {len(value)} bytes, over the limit of 1 MiB")
    if value[0] != 0:
        if value.startswith(b"\xc3\x01"):
            found = "Avro single-object encoding"
        elif value.startswith(b"Obj\x01"):
            found = "an Avro container file"
        elif value.lstrip().startswith((b"{", b"[")):
            found = "what looks like JSON"
        else:
            found = f"first byte 0x{value[0]:02x}"
        raise BadRecord(f"not Confluent framing, which starts with a zero byte: found {found}")
    if len(value) < _HEADER_BYTES:
        raise BadRecord(f"truncated: {len(value)} bytes cannot hold the 5-byte header")
    schema_id = int.from_bytes(value[1:_HEADER_BYTES], "big")
    schema = SCHEMAS.get(schema_id)
    if schema is None:
        known = ", ".join(str(each.id) for each in SCHEMAS.values() if each.topic == topic)
        raise BadRecord(f"unknown schema id {schema_id}; this topic takes {known}")
    if schema.topic != topic:
        raise BadRecord(f"schema id {schema_id} belongs to the {schema.topic} topic")
    return schema


def decode(value: bytes | None, topic: str, arrival: int) -> Event:
    """Raises BadRecord, and nothing else, whatever the bytes."""
    if not value:
        raise BadRecord("empty message: the value is null" if value is None else "empty message: 0 bytes")
    schema = _writer_schema(value, topic)
    body = BytesIO(value)
    body.seek(_HEADER_BYTES)
    try:
        fields = schemaless_reader(body, schema.parsed, None)
    except Exception as error:  # fastavro raises many types, and their texts may quote the secret-bearing bytes
        fault = "truncated" if body.tell() >= len(value) else "corrupt"
        raise BadRecord(
            f"{fault} Avro for schema id {schema.id}: {type(error).__name__} at byte {body.tell()}"
        ) from None
    if trailing := len(value) - body.tell():
        raise BadRecord(f"{trailing} trailing bytes after the record; was it written with schema id {schema.id}?")
    return admit(fields, topic, schema.version, arrival)
