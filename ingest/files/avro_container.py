"""Avro container files that were written with one of Phaseline's schemas."""

import time
from collections.abc import Iterator
from typing import IO, Any, cast

import fastavro

from ingest.files.lines import Found, Source
from schemas.catalog import NEWEST
from schemas.errors import BadRecord
from schemas.events import admit, to_json_object

MAGIC = b"Obj\x01"
# Every version of a topic's schema has the same name.
_BY_NAME = {schema.parsed["name"]: schema for schema in NEWEST.values()}


def read_avro(source: Source) -> Iterator[Found]:
    """Gives JSON events."""
    position, now = "the header", time.time_ns()
    try:
        reader = fastavro.reader(cast(IO[bytes], source))
        written: Any = reader.writer_schema
        schema = _BY_NAME.get(written.get("name")) if isinstance(written, dict) else None
        if schema is None:
            yield position, BadRecord(f"the Avro schema is none of Phaseline's: {', '.join(_BY_NAME)}")
            return
        position = "record 1"
        for number, fields in enumerate(reader, start=1):
            try:
                yield position, to_json_object(admit(fields, schema.topic, schema.version, now))
            except BadRecord as bad:
                yield position, bad
            position = f"record {number + 1}"
    except Exception as error:  # fastavro raises many types, and their texts may quote the secret-bearing bytes
        yield position, BadRecord(f"cannot read further: the Avro is cut or corrupt ({type(error).__name__})")
