"""The only writer of history.

A refold retracts the rows that it outdates, so it must know them all. Each stream therefore has one writer at a time.
A writer inserts through a gate of its own, which is a view, and whoever takes its streams over drops that view first.
The engine waits for inserts that are under way, and refuses later ones, however long their sender was paused.
"""

from collections.abc import Collection, Sequence
from uuid import uuid4

import msgspec
import pyarrow as pa

from history.database import Database
from history.rows import COLUMNS, Rows
from schemas.dead_letters import DeadLetter

GATES = "private_gate"
_TEXT, _INT = pa.string(), pa.int64()
_LETTER = {
    "id": _TEXT, "time": _INT, "topic": _TEXT, "origin": _TEXT, "cause": _TEXT, "content": _TEXT, "raw": pa.binary(),
}  # fmt: skip


def close_gates(database: Database, owned: Collection[int] = (0,), partitions: int = 1, sparing: str = "") -> None:
    """Shut out whoever may be writing the streams of these partitions, which by default are all."""
    gates = database.rows(
        f"SELECT name, comment FROM system.tables WHERE database = 'phaseline' AND startsWith(name, '{GATES}_')"
    )
    for name, comment in gates:
        theirs, out_of = msgspec.json.decode(comment, type=tuple[set[int], int])
        if name != sparing and (out_of != partitions or not theirs.isdisjoint(owned)):
            database.command(f"DROP VIEW IF EXISTS phaseline.{name} SYNC")


class Writer:
    """The one writer of some partitions' streams. What it reads of them once it exists, only it can change."""

    def __init__(self, database: Database, owned: Collection[int], partitions: int) -> None:
        self._database, self._gate = database, f"{GATES}_{uuid4().hex}"
        database.command(f"CREATE TABLE IF NOT EXISTS phaseline.{GATES} AS phaseline.private_history ENGINE = Null")
        # Its own comes first, so of two that start together at least one is shut out.
        database.command(
            f"CREATE MATERIALIZED VIEW phaseline.{self._gate} TO phaseline.private_history"
            f" AS (SELECT {', '.join(COLUMNS)} FROM phaseline.{GATES}) COMMENT '[{sorted(owned)}, {partitions}]'"
        )
        close_gates(database, owned, partitions, sparing=self._gate)

    def write(self, rows: Rows) -> None:
        """Store all the rows or none. Raises Unavailable, also if another writer has taken over."""
        if rows:
            self._database.insert(self._gate, rows.as_batch())

    def close(self) -> None:
        self._database.command(f"DROP VIEW IF EXISTS phaseline.{self._gate} SYNC")


def write_dead_letters(database: Database, letters: Sequence[DeadLetter]) -> None:
    """Writing the same letters again is harmless."""
    if letters:
        columns = {name: pa.array([getattr(each, name) for each in letters], kind) for name, kind in _LETTER.items()}
        database.insert("private_dead_letters", pa.RecordBatch.from_pydict(columns))
