"""Decompress gzip as a stream, and refuse a bomb before any of it is parsed."""

import io
from gzip import GzipFile
from typing import IO, Any, cast

from ingest.files.lines import READ_ERRORS

# Deflate can reach 1,032. Records that differ in nothing but their times reach about 100.
MAX_RATIO = 400
_AHEAD = 2 << 20
_BOMB = f"the gzip expands over {MAX_RATIO} times, as a bomb does; if you trust it, decompress it first"


class _Counted:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.taken = 0

    def read(self, size: int) -> bytes:
        data = self._file.read(min(size, 1024))  # in small steps, so that what is taken is what was used
        self.taken += len(data)
        return data


class _Expanded(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._compressed = _Counted(file)
        self._gzip = GzipFile(fileobj=cast(IO[bytes], self._compressed), mode="rb")
        self._given = 0
        self._fault: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = 0
        try:
            while not self._fault and size < len(buffer) and (piece := self._gzip.read1(len(buffer) - size)):
                buffer[size : size + len(piece)] = piece
                size += len(piece)
        except READ_ERRORS as error:
            self._fault = error  # What came before it is still good.
        self._given += size
        if self._given >= _AHEAD and self._given > MAX_RATIO * self._compressed.taken:
            raise OSError(_BOMB)
        if self._fault and not size:
            raise self._fault
        return size


def gunzip(file: IO[bytes]) -> io.BufferedReader:
    """Give the decompressed file. Reading it raises only READ_ERRORS."""
    return io.BufferedReader(_Expanded(file), _AHEAD)
