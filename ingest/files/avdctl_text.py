"""avdctl's bare array, or `null`. It is one record, where any other array holds a record for each item."""

import re
from collections.abc import Iterator

from ingest.files.lines import BAD_BYTE, MAX_RECORD, TOO_LARGE, Found, Lines
from ingest.json_values import NOT_UTF8, parse_json
from ingest.sources.avdctl.translate import is_row
from schemas.errors import BadRecord

_REMARKS = re.compile(r"^[ \t]*(//|#|```).*", re.MULTILINE)  # comments and Markdown's fences


def is_bare_listing(head: str, host_is_named: bool) -> bool:
    """Whether the text is avdctl's. Other tools print `[]` too, and as a snapshot it has every emulator vanish."""
    start = "".join(_REMARKS.sub("", head[:4096]).split())
    if start == "null" or start == "[]":
        return start == "null" or host_is_named
    try:
        return start.startswith("[{") and is_row(parse_json(start[1 : start.find("}") + 1]))
    except BadRecord:
        return False


def read_bare_listing(lines: Lines) -> Iterator[Found]:
    pieces = []
    try:
        while piece := lines.take():
            if BAD_BYTE in piece or lines.taken > MAX_RECORD:
                raise BadRecord(NOT_UTF8 if BAD_BYTE in piece else TOO_LARGE)
            pieces.append(piece)
        yield "line 1", {"android": parse_json(_REMARKS.sub("", "".join(pieces)))}
    except BadRecord as bad:
        yield "line 1", bad
