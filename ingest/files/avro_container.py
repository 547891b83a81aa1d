"""Avro container files that were written with one of Phaseline's schemas. fastavro would trust their sizes."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

import cramjam

from ingest.files.lines import MAX_RECORD, READ_ERRORS, Found, Source
from schemas.errors import BadRecord
from schemas.events import EVENT_TOO_LARGE, MAX_EVENT_BYTES, admit, to_json_object
from schemas.versions import NEWEST, Schema
from schemas.wire.avro_reader import Reader, compile_reader
from schemas.wire.avro_values import read_long

MAGIC = b"Obj\x01"
_MARKER_BYTES = 16
_MAX_HEADER_ENTRIES = 1_000
# Every version of a topic's schema has the same name.
_BY_NAME = {schema.parsed["name"]: schema for schema in NEWEST.values()}
_CUT = "the Avro is cut or corrupt"
_LARGE_BLOCK = "a block is over the limit of 16 MiB; write the file with smaller blocks"
# Each fills a buffer of a fixed size, and fails rather than go past it.
_CODECS: dict[bytes, Callable[[bytes, bytearray], int]] = {
    b"deflate": cramjam.deflate.decompress_into,
    b"snappy": lambda data, room: cramjam.snappy.decompress_raw_into(data[:-4], room),  # A checksum follows.
    b"zstandard": cramjam.zstd.decompress_into,
    b"bzip2": cramjam.bzip2.decompress_into,
    b"xz": cramjam.xz.decompress_into,
}


def _take(source: Source, size: int) -> bytes:
    if len(data := source.read(size)) < size:
        raise BadRecord(_CUT)
    return data


def _long(source: Source) -> int:
    data = _take(source, 1)
    while data[-1] > 127 and len(data) < 10:
        data += _take(source, 1)
    return read_long(data, 0)[0]


def _sized(source: Source, limit: int, too_large: str) -> bytes:
    if not 0 <= (size := _long(source)) <= limit:
        raise BadRecord(_CUT if size < 0 else too_large)
    return _take(source, size)


def _metadata(source: Source) -> dict[bytes, bytes]:
    metadata, entries, room = {}, 0, MAX_EVENT_BYTES
    too_large = f"the header is over the limit of 1 MiB or {_MAX_HEADER_ENTRIES:,} entries"
    while count := _long(source):
        if count < 0:
            _long(source)  # the size of these entries
        if (entries := entries + abs(count)) > _MAX_HEADER_ENTRIES:
            raise BadRecord(too_large)
        for _ in range(abs(count)):
            key = _sized(source, room, too_large)
            metadata[key] = _sized(source, room - len(key), too_large)
            room -= len(key) + len(metadata[key])
    return metadata


def _schema(text: bytes) -> tuple[Schema, Reader]:
    read, written = compile_reader(text), json.loads(text)
    schema = _BY_NAME.get(written["name"]) or _BY_NAME.get(f"{written.get('namespace')}.{written['name']}")
    if schema is None:
        raise BadRecord(f"the Avro schema is none of Phaseline's: {', '.join(_BY_NAME)}")
    return schema, read


def _blocks(source: Source, codec: bytes, marker: bytes) -> Iterator[tuple[int, bytes]]:
    """Each with its number of records."""
    room = bytearray(MAX_RECORD if codec in _CODECS else 0)
    while source.peek(1):
        count, data = _long(source), _sized(source, MAX_RECORD, _LARGE_BLOCK)
        if _take(source, _MARKER_BYTES) != marker:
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
    """Each with its size."""
    for count, data in blocks:
        start = 0
        for _ in range(count):
            fields, end = read(data, start)
            yield fields, end - start
            start = end
        if start < len(data):
            raise BadRecord(f"{_CUT}: a block has bytes after its last record")


def read_avro(source: Source) -> Iterator[Found]:
    """Gives JSON events."""
    position, now = "the header", time.time_ns()
    try:
        _take(source, len(MAGIC))
        metadata, marker = _metadata(source), _take(source, _MARKER_BYTES)
        schema, read = _schema(metadata.get(b"avro.schema", b""))
        if (codec := metadata.get(b"avro.codec", b"null")) not in (b"null", *_CODECS):
            raise BadRecord(f"the Avro codec is none of null, {b', '.join(_CODECS).decode()}")
        position = "record 1"
        for number, (fields, size) in enumerate(_records(_blocks(source, codec, marker), read), start=1):
            try:
                if size > MAX_EVENT_BYTES:
                    raise BadRecord(EVENT_TOO_LARGE)
                yield position, to_json_object(admit(fields, NEWEST[schema.topic].record_type, schema.version, now))
            except BadRecord as bad:
                yield position, bad
            position = f"record {number + 1}"
    except (BadRecord, *READ_ERRORS) as error:
        yield position, BadRecord(f"cannot read further: {error}")
