"""Decode only once what an entity's records repeat.

A record opens with its time, type, id and sequence. The rest names the entity and describes it, and in some topics is
mostly the same, to the byte, as in that entity's record before.
"""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

from fastavro import schemaless_reader

from schemas.errors import BadRecord
from schemas.wire.avro_schema import WriterSchema
from schemas.wire.bounded_avro import Reader, reader_for

_OPENING_FIELDS = 4  # They are numbers and texts, which fastavro needs no limits to read.
# What is remembered has no attributes, so these three bound its memory, at some 40 MiB.
_MAX_RESTS = 24_000
_MAX_REST_BYTES = 512
_MAX_ENTRIES = 8  # in all its maps


def remembering_reader(writer: WriterSchema, defaults: Mapping[str, Any]) -> Reader:
    """Make a reader of one of Phaseline's own schemas. It may leave out the fields that have their `defaults`."""
    record, declared = writer.record, writer.record["fields"]
    opening, rest = {**record, "fields": declared[:_OPENING_FIELDS]}, {**record, "fields": declared[_OPENING_FIELDS:]}
    read_whole, read_rest = reader_for(writer), reader_for(WriterSchema(rest, {**writer.named, rest["name"]: rest}))
    maps = [name for name, default in defaults.items() if default == {}]
    known: dict[bytes, dict[str, Any]] = {}

    def learn(encoded: bytes) -> dict[str, Any]:
        fields, end = read_rest(encoded, 0)
        if end < len(encoded):
            raise BadRecord("trailing bytes")
        entries = sum([len(fields[name]) for name in maps])
        if len(encoded) <= _MAX_REST_BYTES and entries <= _MAX_ENTRIES and not fields["attributes"]:
            if len(known) >= _MAX_RESTS:
                known.clear()
            fields = known[encoded] = {name: value for name, value in fields.items() if value != defaults.get(name)}
        return fields

    def read(buffer: bytes, offset: int) -> tuple[dict[str, Any], int]:
        stream = BytesIO(buffer)
        stream.seek(offset)
        try:
            fields: Any = schemaless_reader(stream, opening)
            encoded = stream.read()
            fields |= known.get(encoded) or learn(encoded)
        except (BadRecord, EOFError, UnicodeDecodeError):
            return read_whole(buffer, offset)  # which says what is wrong, and where
        return fields, len(buffer)

    return read
