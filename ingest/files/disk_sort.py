"""Put events in stream and time order on disk, so that an import of any size and order never arrives late."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from schemas.events import Event, to_json_object


class Sorted(NamedTuple):
    topic: str
    json: bytes
    file: int
    position: str


class SortedEvents:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file that SQLite removes, even after a kill
        self._database.execute(
            "CREATE TABLE events (topic TEXT, stream TEXT, time INTEGER, json BLOB, file INTEGER, position TEXT)"
        )

    def add(self, event: Event, file: int, position: str) -> None:
        row = (event.record.topic, event.stream, event.time, msgspec.json.encode(to_json_object(event)))
        self._database.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", (*row, file, position))

    def __iter__(self) -> Iterator[Sorted]:
        query = "SELECT topic, json, file, position FROM events ORDER BY topic, stream, time"
        return map(Sorted._make, self._database.execute(query))

    def close(self) -> None:
        self._database.close()
