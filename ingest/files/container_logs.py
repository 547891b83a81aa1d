"""The containers' logs that `kubectl cluster-info dump` writes between its lists. Nothing in them is a record."""

import re
from collections.abc import Iterable, Iterator

START = "==== START logs for container "
_CLOSING_WORDS = "Cluster info dumped to "
_MARKER = re.compile(rf"{START}\S{{1,253}} of pod \S{{1,507}} ====")
_TAIL = 1024  # longer than any marker


def without_logs(pieces: Iterable[str]) -> Iterator[str]:
    """Blank the logs, so that other lines keep their numbers. Raises EOFError if the text ends within one."""
    ending, tail = "", ""
    for piece in pieces:
        if ending:
            # A log's last line may have no end of its own, and may be cut into pieces anywhere.
            tail = (tail + piece)[-_TAIL:]
            if tail.rstrip().endswith(ending):
                ending, tail = "", ""
        elif piece.startswith(START) and (marker := _MARKER.match(piece)):
            ending = marker[0].replace("START", "END", 1)
        elif not piece.startswith(_CLOSING_WORDS):
            yield piece
            continue
        yield "\n" if piece.endswith("\n") else " "
    if ending:
        raise EOFError("a container's log has no `==== END logs` line, so the dump is cut short; make it again")
