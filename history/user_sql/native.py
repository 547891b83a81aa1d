"""ClickHouse's Native format as a server writes it for a client that names its protocol version.

The embedded engine writes only version 0, which clickhouse-go cannot read. Its Buffers format has the same columns,
each with its length, so they can be framed anew without a look inside.
"""

import struct
from collections.abc import Sequence

_BLOCK_INFO = b"\x01\x00\x02\xff\xff\xff\xff\x00"  # no overflow, no bucket
_VERSION_WITH_SERIALIZATION_FLAG = 54454


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _text(value: str) -> bytes:
    return _varint(len(value.encode())) + value.encode()


def native_blocks(buffers: bytes, columns: Sequence[tuple[str, str]], protocol_version: int) -> bytes:
    flag = b"\0" if protocol_version >= _VERSION_WITH_SERIALIZATION_FLAG else b""
    heads = [_text(name) + _text(column_type) + flag for name, column_type in columns]
    start = _BLOCK_INFO + _varint(len(heads))
    if not buffers:  # An empty result still has columns.
        return b"".join([start, _varint(0), *heads])
    pieces: list[bytes | memoryview] = []
    offset, view = 0, memoryview(buffers)
    while offset < len(buffers):
        _, rows = struct.unpack_from("<QQ", buffers, offset)
        offset += 16
        pieces += [start, _varint(rows)]
        for head in heads:
            [size] = struct.unpack_from("<Q", buffers, offset)
            offset += 8 + size
            pieces += [head, view[offset - size : offset]]
    return b"".join(pieces)
