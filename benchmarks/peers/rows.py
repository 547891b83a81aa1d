"""Phaseline's rules and ClickHouse rows, for a peer that folds events as they arrive and repairs nothing."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from history.database import Database
from history.rows import Rows
from history.schema.migrate import migrate
from history.writer import Writer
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


@cache
def _writer(database: Database) -> Writer:
    return Writer(database, [0], 1)


def write_steps(database: Database, steps: Sequence[Step]) -> None:
    """Events, moves, forms and heads. It retracts nothing."""
    rows, forms = Rows(), {}
    for folded, encoded in steps:
        stream, point = folded.event.stream, folded.point
        rows.version = 2 * point.position
        rows.add_folded(SHIPPED.lifecycle_of(stream), folded, folded.event.to_json(), encoded * point.is_snapshot)
        forms |= {entity.id: (stream, entity, point) for entity in folded.effects.entities}
    for stream, entity, point in forms.values():
        rows.version = 2 * point.position
        rows.add_form(SHIPPED.lifecycle_of(stream), stream, entity, point)
    for stream, (point, encoded) in {each.event.stream: (each.point, encoded) for each, encoded in steps}.items():
        lifecycle = SHIPPED.lifecycle_of(stream)
        rows.add_head(stream, Head(0, point.position, False, lifecycle.closed(point.state), encoded, lifecycle.rules))
    _writer(database).write(rows)
