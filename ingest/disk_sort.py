"""Put events in stream and time order on disk, so that an import of any size and order never arrives late."""

import sqlite3
from collections.abc import Iterator
from types import TracebackType
from typing import Self

import msgspec

from schemas.events import Event, to_json_object


class SortedEvents:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file that SQLite removes, even after a kill
        self._database.execute("CREATE TABLE events (topic TEXT, stream TEXT, time INTEGER, json BLOB)")

    def add(self, event: Event) -> None:
        row = (event.record.topic, event.stream, event.time, msgspec.json.encode(to_json_object(event)))
        self._database.execute("INSERT INTO events VALUES (?, ?, ?, ?)", row)

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        """Each event's topic and JSON."""
        return self._database.execute("SELECT topic, json FROM events ORDER BY topic, stream, time")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._database.close()
