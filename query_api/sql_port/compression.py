"""HTTP's content encodings, and the compressed blocks that ClickHouse's `compress` and `decompress` stand for."""

import re
import struct
from collections.abc import Callable
from typing import Any

import cramjam
from clickhouse_cityhash.cityhash import CityHash128

from history.user_sql.errors import Cause, QueryError

# An answer takes the first that its client accepts.
_ENCODINGS: dict[str, Any] = {
    "gzip": cramjam.gzip, "zstd": cramjam.zstd, "lz4": cramjam.lz4, "br": cramjam.brotli, "deflate": cramjam.zlib,
}  # fmt: skip
_REFUSED = re.compile(r"q=0(\.0*)?")

_CHECKSUM_BYTES = 16
_HEADER = struct.Struct("<BII")  # the method, the packed size with this header, and the size unpacked
_BLOCK_BYTES = 1 << 20
_PLAIN, _LZ4, _ZSTD = 0x02, 0x82, 0x90
_METHODS: dict[int, Callable[[bytes, int], bytes]] = {
    _PLAIN: lambda packed, _: packed,
    _LZ4: lambda packed, size: bytes(cramjam.lz4.decompress_block(packed, output_len=size)),
    _ZSTD: lambda packed, size: decoded(packed, "zstd", size),
}


def too_long(most: int) -> QueryError:
    return QueryError(Cause.SYNTAX_ERROR, f"Max query size exceeded: the limit is {most} bytes")


def accepted_encoding(header: str) -> str | None:
    """From `Accept-Encoding`."""
    offers = (offer.partition(";") for offer in header.lower().replace(" ", "").split(","))
    names = {name for name, _, weight in offers if not _REFUSED.fullmatch(weight)}
    return next((name for name in _ENCODINGS if name in names), None)


def encoded(content: bytes, encoding: str) -> bytes:
    return bytes(_ENCODINGS[encoding].compress(content, level=1))


def decoded(body: bytes, encoding: str, most: int) -> bytes:
    """Raises QueryError, also if it holds more than `most` bytes."""
    if encoding not in _ENCODINGS:
        known = ", ".join(_ENCODINGS)
        raise QueryError(Cause.NOT_IMPLEMENTED, f"the content encoding {encoding[:40]!r} is not one of {known}")
    room = bytearray(most)
    try:
        return bytes(room[: _ENCODINGS[encoding].decompress_into(body, room)])
    except cramjam.DecompressionError as error:
        cause = f"the request is not {encoding} that holds at most {most} bytes: {error}"
        raise QueryError(Cause.CANNOT_DECOMPRESS, cause) from None


def _checksum(block: bytes) -> bytes:
    return struct.pack("<QQ", *divmod(CityHash128(block), 1 << 64))


def in_blocks(content: bytes) -> bytes:
    """With LZ4. Each block names its method, so a client that would have chosen another reads them too."""
    parts = []
    for start in range(0, len(content), _BLOCK_BYTES):
        plain = content[start : start + _BLOCK_BYTES]
        packed = bytes(cramjam.lz4.compress_block(plain, store_size=False))
        block = _HEADER.pack(_LZ4, _HEADER.size + len(packed), len(plain)) + packed
        parts += [_checksum(block), block]
    return b"".join(parts)


def from_blocks(body: bytes, most: int) -> bytes:
    """Raises QueryError, also if they hold more than `most` bytes."""
    content, start = bytearray(), 0
    while start < len(body):
        place = f"`decompress` is set, but the block at byte {start}"
        checksum, start = body[start : start + _CHECKSUM_BYTES], start + _CHECKSUM_BYTES
        method, length, size = _HEADER.unpack(body[start : start + _HEADER.size].ljust(_HEADER.size, b"\0"))
        block, start = body[start : start + length], start + length
        if method not in _METHODS or length < _HEADER.size or _checksum(block) != checksum:
            raise QueryError(Cause.CANNOT_DECOMPRESS, f"{place} is damaged, or is not ClickHouse's LZ4 or ZSTD")
        if len(content) + size > most:
            raise too_long(most)
        try:
            plain = _METHODS[method](block[_HEADER.size :], size)
        except cramjam.DecompressionError:
            plain = None
        if plain is None or len(plain) != size:
            raise QueryError(Cause.CANNOT_DECOMPRESS, f"{place} does not hold the {size} bytes that it declares")
        content += plain
    return bytes(content)
