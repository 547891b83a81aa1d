"""Phaseline's rules and ClickHouse rows, for a peer that folds events as they arrive and repairs nothing."""

from collections.abc import Sequence
from pathlib import Path

from history.database import Database
from history.schema.migrate import migrate
from history.writer import write_log
from lifecycles.engine import fold
from lifecycles.engine.head import Head
from lifecycles.shipped import SHIPPED
from schemas.events import Event

Step = tuple[fold.Folded, bytes]  # with the stream's new state, encoded


def open_history(folder: str) -> Database:
    database = Database.embedded(SHIPPED, Path(folder) / "clickhouse")
    migrate(database)
    return database


def step(event: Event, stored: bytes | None) -> Step:
    lifecycle = SHIPPED.lifecycle_of(event.stream)
    point = SHIPPED.decode_point(event.stream, stored) if stored else fold.start(lifecycle)
    folded = fold.advance(lifecycle, point, event)
    return folded, folded.point.encode()


def write_steps(database: Database, steps: Sequence[Step]) -> None:
    last = {folded.event.stream: (folded.point, encoded) for folded, encoded in steps}
    heads = {
        stream: Head(0, point.position, False, SHIPPED.lifecycle_of(stream).closed(point.state), encoded)
        for stream, (point, encoded) in last.items()
    }
    write_log(database, [folded for folded, _ in steps], heads)
