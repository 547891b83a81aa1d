"""Read files of any known format as events."""

from ingest.files.reading import Rejected, read_records
from ingest.files.shapes import Names

__all__ = ["Names", "Rejected", "read_records"]
