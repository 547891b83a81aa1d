"""Avro container files that were written with one of Phaseline's schemas.

`fastavro.reader` would trust their sizes and decompress without a limit, so the blocks are taken one by one here.
"""

import time
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

import cramjam
from fastavro import parse_schema, schemaless_reader

from ingest.files.lines import MAX_RECORD, READ_ERRORS, Found, Source
from schemas.errors import BadRecord
from schemas.events import EVENT_TOO_LARGE, MAX_EVENT_BYTES, admit, to_json_object
from schemas.versions import NEWEST, EventSchema
from schemas.wire import avro_schema
from schemas.wire.bounded_avro import Reader, reader_for

MAGIC = b"Obj\x01"
_MAX_READS = 5_000  # enough for a header of 1,000 entries
_BLOCK_FRAME_BYTES = 36  # two numbers and the marker
# Every version of a topic's schema has the same name.
_BY_NAME = {schema.parsed["name"]: schema for schema in NEWEST.values()}
_CUT = "the Avro is cut or corrupt"
_LARGE_HEADER = "the header is over the limit of 1 MiB or 1,000 entries"
_LARGE_BLOCK = "a block is over the limit of 16 MiB; write the file with smaller blocks"
# Each fills a buffer of a fixed size, and fails rather than go past it.
_CODECS: dict[str, Callable[[bytes, bytearray], int]] = {
    "deflate": cramjam.deflate.decompress_into,
    "snappy": lambda data, room: cramjam.snappy.decompress_raw_into(data[:-4], room),  # A checksum follows.
    "zstandard": cramjam.zstd.decompress_into,
    "bzip2": cramjam.bzip2.decompress_into,
    "xz": cramjam.xz.decompress_into,
}


def _ending_in_marker(**types: Any) -> Any:
    types["marker"] = {"type": "fixed", "name": "Marker", "size": 16}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return parse_schema({"type": "record", "name": "Part", "fields": fields})


_HEADER = _ending_in_marker(
    magic={"type": "fixed", "name": "Magic", "size": len(MAGIC)}, metadata={"type": "map", "values": "bytes"}
)
_BLOCK = _ending_in_marker(count="long", data="bytes")


class _Limited:
    """The file for one header or block. It refuses a size before room is made for it, and a count that goes on."""

    def __init__(self, source: Source, room: int, too_large: str) -> None:
        self._source, self._room, self._too_large = source, room, too_large
        self._reads = 0

    def read(self, size: int) -> bytes:
        self._room -= size
        self._reads += 1
        if self._room < 0 or self._reads > _MAX_READS:
            raise BadRecord(self._too_large)
        if size < 0 or len(data := self._source.read(size)) < size:
            raise BadRecord(_CUT)
        return data


def _part(source: Source, schema: Any, room: int, too_large: str) -> Any:
    """Read the header or a block."""
    try:
        return schemaless_reader(cast(IO[bytes], _Limited(source, room, too_large)), schema)
    except UnicodeDecodeError:
        raise BadRecord(_CUT) from None


def _schema(text: bytes) -> tuple[EventSchema, Reader]:
    written = avro_schema.parse(text)
    if (schema := _BY_NAME.get(written.record["name"])) is None:
        raise BadRecord(f"the Avro schema is none of Phaseline's: {', '.join(_BY_NAME)}")
    return schema, reader_for(written)


def _blocks(source: Source, codec: str, marker: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each block's number of records, and its bytes once decompressed."""
    room = bytearray(MAX_RECORD if codec in _CODECS else 0)
    while source.peek(1):
        count, data, ending = _part(source, _BLOCK, MAX_RECORD + _BLOCK_FRAME_BYTES, _LARGE_BLOCK).values()
        if ending != marker:
            raise BadRecord(_CUT)
        if codec in _CODECS:
            try:
                data = bytes(memoryview(room)[: _CODECS[codec](data, room)])
            except cramjam.DecompressionError as error:
                raise BadRecord(_LARGE_BLOCK if "buffer" in str(error) else _CUT) from None
        if not 0 <= count <= len(data):
            raise BadRecord(f"{_CUT}: a block claims more records than it has bytes")
        yield count, data


def _records(blocks: Iterator[tuple[int, bytes]], read: Reader) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each record's fields, and its size in bytes."""
    for count, data in blocks:
        start = 0
        for _ in range(count):
            fields, end = read(data, start)
            yield fields, end - start
            start = end
        if start < len(data):
            raise BadRecord(f"{_CUT}: a block has bytes after its last record")


def read_avro(source: Source) -> Iterator[Found]:
    """Yield each record as a JSON event, or as the reason that it is none."""
    position, now = "the header", time.time_ns()
    try:
        _, metadata, marker = _part(source, _HEADER, MAX_EVENT_BYTES, _LARGE_HEADER).values()
        schema, read = _schema(metadata.get("avro.schema", b""))
        if (codec := metadata.get("avro.codec", b"null").decode(errors="replace")) not in ("null", *_CODECS):
            raise BadRecord(f"the Avro codec is none of null, {', '.join(_CODECS)}")
        position = "record 1"
        for number, (fields, size) in enumerate(_records(_blocks(source, codec, marker), read), start=1):
            try:
                if size > MAX_EVENT_BYTES:
                    raise BadRecord(EVENT_TOO_LARGE)
                yield position, to_json_object(admit(fields, schema.record_type, schema.version, now))
            except BadRecord as bad:
                yield position, bad
            position = f"record {number + 1}"
    except (BadRecord, *READ_ERRORS) as error:
        yield position, BadRecord(f"cannot read further: {error}")
