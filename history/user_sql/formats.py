"""The formats in which a result may leave. None of them takes a schema, a template or a registry."""

import re

from history.user_sql.errors import Cause, QueryError

BINARY = "application/octet-stream"
CSV = "text/csv; charset=UTF-8"


def _with_headers(*names: str) -> list[str]:
    return [name + header for name in names for header in ("", "WithNames", "WithNamesAndTypes")]


_BY_MEDIA_TYPE = {
    BINARY: ["Native", "Parquet", "Arrow", "ArrowStream", *_with_headers("RowBinary")],
    CSV: _with_headers("CSV"),
    "text/tab-separated-values; charset=UTF-8": _with_headers("TabSeparated", "TSV", "TabSeparatedRaw", "TSVRaw"),
    "application/json; charset=UTF-8": ["JSON", "JSONStrings", "JSONCompact", "JSONCompactStrings", "JSONColumns"],
    "application/x-ndjson; charset=UTF-8": ["JSONEachRow", "JSONLines", "NDJSON", *_with_headers("JSONCompactEachRow")],
    "text/plain; charset=UTF-8": [
        *("Pretty", "PrettyCompact", "PrettyCompactMonoBlock", "PrettySpace", "Vertical", "Markdown", "Values", "Null")
    ],
}
_FORMATS = {name.lower(): (name, media_type) for media_type, names in _BY_MEDIA_TYPE.items() for name in names}

# The engine quotes every text and no number. Some spreadsheets skip blanks, or take a full-width sign as plain.
_FORMULA = "[\t\r\n]|(?:[\0- ]|\xa0|\ufeff)*+(?:[-=+@]|\uff0d|\uff1d|\uff0b|\uff20)"
_QUOTED_CELL = re.compile(f'"(?P<formula>(?={_FORMULA}))?(?:[^"]++|"")*+"'.encode())


def known_format(name: str) -> tuple[str, str]:
    """Give an allowed format's proper name and its media type. Raises QueryError."""
    if name.lower() not in _FORMATS:
        raise QueryError(Cause.UNKNOWN_FORMAT, f"the format {name} does not exist, or is not allowed")
    return _FORMATS[name.lower()]


def without_formulas(csv: bytes) -> bytes:
    """Put an apostrophe before each text that a spreadsheet would evaluate."""
    result, copied = bytearray(), 0
    for cell in _QUOTED_CELL.finditer(csv):
        if (start := cell.start("formula")) >= 0:
            result += csv[copied:start] + b"'"
            copied = start
    return bytes(result + csv[copied:])
