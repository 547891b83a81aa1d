"""A file's text, line by line, in bounded memory."""

import io
import json
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from ingest.files.container_logs import START, without_logs
from ingest.files.wrappers.kcat import with_bytes_as_text

# The limit of 1 MiB is on the event. The Pod or status snapshot that it comes from may be far larger.
MAX_RECORD = 16 << 20
TOO_LARGE = "the record is over the limit of 16 MiB"
READ_ERRORS = (OSError, EOFError, zlib.error, UnicodeError)
# Stands for a byte that is not UTF-8, so that parsers go on and only its own record fails.
BAD_BYTE = "\U0010fffd"
FENCE = "```"  # around text that was copied from a chat or a README

_PIECE = 1 << 18
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")

Source = io.BufferedReader
Found = tuple[str, Any]  # a position, and the value there or a BadRecord


class Lines:
    """Hands out text by the line, and a long line in pieces. A fault in reading ends it, and is kept in `fault`."""

    def __init__(self, source: Source) -> None:
        self._text = io.TextIOWrapper(source, json.detect_encoding(source.peek(4)[:4]), "surrogateescape")
        self._pieces = with_bytes_as_text(without_logs(self._as_written()))
        self.has_logs = False
        self._ahead: deque[str] = deque()
        self._ended = 0
        self.last = "\n"
        self.taken = 0  # characters
        self.fault: Exception | None = None

    @property
    def number(self) -> int:
        """The number of the line that the last piece is from."""
        return self._ended + (not self.last.endswith("\n"))

    def _as_written(self) -> Iterator[str]:
        while piece := self._text.readline(_PIECE):
            piece = piece.removeprefix("\ufeff")  # Files that were joined have a byte order mark each.
            self.has_logs = self.has_logs or piece.startswith(START)
            yield piece

    def _read(self) -> str:
        try:
            piece = next(self._pieces, "")
        except READ_ERRORS as error:
            self.fault = error
            return ""
        return piece if piece.isascii() else _ESCAPED_BYTE.sub(BAD_BYTE, piece)

    def take(self) -> str:
        """Take the next piece, which is empty at the end."""
        piece = self._ahead.popleft() if self._ahead else self._read()
        if piece:
            self.last = piece
            self.taken += len(piece)
            self._ended += piece.endswith("\n")
        return piece

    def peek(self) -> str:
        if not self._ahead:
            self._ahead.append(self._read())
        return self._ahead[0]

    def put_back(self, pieces: Iterable[str]) -> None:
        """Undo `take`, as far as the start of a line."""
        for piece in reversed(list(pieces)):
            self._ahead.appendleft(piece)
            self._ended -= piece.endswith("\n")
        self.last = "\n"

    def finish_line(self) -> None:
        while not self.last.endswith("\n") and self.take():
            pass

    def head(self) -> str:
        """The start of the text, which stays unread."""
        while self.peek().isspace() and self.has_logs:
            self.take()
        size = 0
        while size < 1 << 16 and (piece := self._read()):
            self._ahead.append(piece)
            size += len(piece)
        return "".join(self._ahead)
