"""Confluent framing: a zero byte, the schema id in four big-endian bytes, then Avro."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any, NamedTuple

import msgspec
from fastavro import schemaless_writer

from schemas.errors import BadRecord
from schemas.events import MAX_EVENT_BYTES, Event, admit
from schemas.records.base import Record
from schemas.versions import NEWEST, SCHEMAS, EventSchema, Schema, versions_of
from schemas.wire import avro_schema, diagnosis
from schemas.wire.bounded_avro import Reader, reader_for
from schemas.wire.repeats import remembering_reader

PREFIX_BYTES = 5
# A Kafka header. It says that the id is one of Phaseline's, even where a user's registry gives the others.
FIXED_IDS = ("phaseline.schema-ids", b"fixed")
_REPETITIVE_TOPICS = ("pipeline", "plugin", "declared")  # A pod or a workflow says something new in most records.


class Writer(NamedTuple):
    """How to read what was written under one id."""

    schema_version: int
    read: Reader


Writers = Mapping[bytes, Writer]  # by the prefix that holds the id


def prefix(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(PREFIX_BYTES - 1, "big")


def id_in(value: bytes) -> int | None:
    return int.from_bytes(value[1:PREFIX_BYTES], "big") if len(value) >= PREFIX_BYTES and not value[0] else None


def fixed_writer(schema: Schema) -> Writer:
    return FIXED_WRITERS[schema.topic][prefix(schema.id)]


def _reader_of(schema: Schema) -> Reader:
    written = avro_schema.parse(schema.text)
    return remembering_reader(written, schema.defaults) if schema.topic in _REPETITIVE_TOPICS else reader_for(written)


FIXED_WRITERS: Mapping[str, Writers] = {
    topic: {prefix(schema.id): Writer(schema.version, _reader_of(schema)) for schema in versions_of(topic)}
    for topic in NEWEST
}


def encode(record: Record, schema_id: int | None = None, schema: Schema | None = None) -> bytes:
    """Frame a record in a schema, by default its topic's newest. `schema_id` is what a user's registry calls that."""
    schema = schema or NEWEST[record.topic]
    out = BytesIO()
    out.write(prefix(schema.id if schema_id is None else schema_id))
    schemaless_writer(out, schema.parsed, msgspec.to_builtins(record))
    return out.getvalue()


def without_defaults(fields: dict[str, Any], topic: str) -> dict[str, Any]:
    """Leave out the fields that Avro spells out and that would be filled in anyway."""
    defaults = NEWEST[topic].defaults
    return {name: value for name, value in fields.items() if name not in defaults or value != defaults[name]}


def _why_unreadable(value: bytes | None, topic: str, fixed_ids: bool) -> str:
    if not value:
        return "empty message: the value is null" if value is None else "empty message: 0 bytes"
    if len(value) > MAX_EVENT_BYTES:
        return f"the message has {len(value)} bytes, over the limit of 1 MiB"
    if value[0] != 0:
        found = diagnosis.identify(value, fixed_writer(NEWEST[topic]).read)
        return f"not Confluent framing, which starts with a zero byte: found {found}"
    schema_id = id_in(value)
    if schema_id is None:
        return f"truncated: {len(value)} bytes cannot hold the 5-byte header"
    if not fixed_ids:
        cause = f"unknown schema id {schema_id}: it does not exist in the schema registry"
    elif schema_id in SCHEMAS:
        return f"schema id {schema_id} belongs to the {SCHEMAS[schema_id].topic} topic"
    else:
        known = ", ".join(str(schema.id) for schema in versions_of(topic))
        cause = f"unknown schema id {schema_id}: this topic takes {known}, or with --schema-registry your own ids"
    look_alike = diagnosis.look_alike(schema_id, value[PREFIX_BYTES:])
    return f"{cause}; it looks like {look_alike}" if look_alike else cause


def decode(
    value: bytes | None,
    topic: str,
    arrival: int,
    writers: Writers | None = None,
    schemas: Mapping[str, EventSchema] = NEWEST,
) -> Event:
    """Turn a Kafka value into an event, or raise BadRecord and nothing else. `writers` replace the fixed ids."""
    known = FIXED_WRITERS[topic] if writers is None else writers
    if not value or len(value) > MAX_EVENT_BYTES or not (writer := known.get(value[:PREFIX_BYTES])):
        raise BadRecord(_why_unreadable(value, topic, fixed_ids=writers is None))
    try:
        fields, end = writer.read(value, PREFIX_BYTES)
    except BadRecord as bad:
        raise BadRecord(f"schema id {id_in(value)}: {bad.cause}") from None
    if trailing := len(value) - end:
        raise BadRecord(f"{trailing} trailing bytes after the record; was it written with schema id {id_in(value)}?")
    record_type = schemas[topic].record_type
    try:
        return admit(fields, record_type, writer.schema_version, arrival)
    except BadRecord:  # The same refusal, with shorter content for the dead letter. Sound records skip this work.
        return admit(without_defaults(fields, topic), record_type, writer.schema_version, arrival)
