"""Search the files of a ClickHouse data folder, as someone with the disk would."""

import os
import struct
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

_BLOCK = struct.Struct("<16xBII")  # a checksum, the method, the size without the checksum, and the size unpacked
_METHODS = {0x82: "lz4_raw", 0x90: "zstd"}


def _unpacked(data):
    """The blocks of a compressed file. Those of other methods hold numbers."""
    start = 0
    while start + _BLOCK.size <= len(data):
        method, size, unpacked_size = _BLOCK.unpack_from(data, start)
        end = start + 16 + size
        if size < 9 or end > len(data):
            return
        if method in _METHODS:
            with suppress(OSError):  # It is no such file.
                yield pa.decompress(data[start + _BLOCK.size : end], unpacked_size, _METHODS[method], asbytes=True)
        start = end


def files_with(text, folder):
    found = []
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):  # The engine is running.
            data = path.read_bytes()
            if text.encode() in data or text.encode() in b"".join(_unpacked(data)):
                found.append(str(path.relative_to(folder)))
    return found
