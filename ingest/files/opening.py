"""From a file to the bytes that it holds: decompress it, and refuse the formats that are not read."""

import io
import re
from typing import IO

from ingest.files import archives
from ingest.files.gunzip import gunzip
from ingest.files.lines import READ_ERRORS, Source
from schemas.errors import BadRecord

EMPTY = "is empty; did the export fail, or match nothing?"
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"PAR1": "a Parquet file; save it as CSV or JSON",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; decompress it first",
    b"\xfd7zXZ": "compressed with xz; decompress it first",
    b"BZh": "compressed with bzip2; decompress it first",
    # The Collector puts a length before each message that is compressed or is Protobuf.
    rb"(?s)\0...(\x28\xb5\x2f\xfd|\n)": "binary OTLP; give the file exporter `format: json` and no `compression`",
}


def opened(file: IO[bytes], in_archive: bool) -> tuple[Source, bytes]:
    """Give the content, and its first bytes, which stay unread. Raises BadRecord."""
    source: Source = io.BufferedReader(file)  # type: ignore[arg-type]
    try:
        if source.peek(2).startswith(b"\x1f\x8b"):
            source = gunzip(source)
        start = source.peek(512)
    except READ_ERRORS as error:
        raise BadRecord(f"cannot read further: {error}") from None
    if archives.is_tar(start):
        if in_archive:
            raise BadRecord("an archive within an archive; unpack the outer one and import the folder")
    elif cause := next((cause for magic, cause in _UNSUPPORTED.items() if re.match(magic, start)), None):
        raise BadRecord(cause)
    return source, start
