"""The only writer of history.

A refold retracts the rows that it outdates, so it must know them all. Each stream therefore has one writer at a time.
A writer inserts through a gate of its own, which is a view, and whoever takes its streams over drops that view first.
The engine waits for inserts that are under way, and refuses later ones, however long their sender was paused.
"""

import time
from collections.abc import Collection, Sequence
from uuid import uuid4

import msgspec
import pyarrow as pa

from history.database import Database
from history.errors import Fault, Refused, RowRefused
from history.replicas import Topology
from history.rows import COLUMNS, FORM, Rows
from schemas.dead_letters import DeadLetter
from schemas.errors import Unavailable

GATES = "private_gate"
QUORUM_SECONDS = 5.0
_TEXT, _INT = pa.string(), pa.int64()
_LETTER = {
    "id": _TEXT, "time": _INT, "topic": _TEXT, "origin": _TEXT, "cause": _TEXT, "content": _TEXT, "raw": pa.binary(),
}  # fmt: skip
_NO_FORM = (FORM, False, 0, 0, "", 0, "", 0, 0, "")  # No stream has an empty key, so retracting this changes nothing.
_CHANGED_COLUMNS = f"""
    SELECT name, anyIf(type, table = '{GATES}') AS made, anyIf(type, table != '{GATES}') AS found FROM system.columns
    WHERE database = 'phaseline' AND table IN ('{GATES}', 'private_history') GROUP BY name
    HAVING made != '' AND found != made ORDER BY name
"""
_KEEPER_PATH = "SELECT zookeeper_path FROM system.replicas WHERE database = 'phaseline' AND table = 'private_history'"


def _gates(database: Database) -> dict[str, str]:
    """With their comments, which say whose they are."""
    rows = database.rows(
        f"SELECT name, comment FROM system.tables WHERE database = 'phaseline' AND startsWith(name, '{GATES}_')"
    )
    return {row[0]: row[1] for row in rows}


class Holder(msgspec.Struct, frozen=True, array_like=True):
    """What a gate's comment says of its writer."""

    owned: list[int]
    partitions: int
    revision: int = 0  # of the declarations by which it folds
    configured: list[str] = []  # the name and the fingerprint of each declaration in its own config


def _holders(database: Database) -> dict[str, Holder]:
    return {name: msgspec.json.decode(comment, type=Holder) for name, comment in _gates(database).items()}


def holders(database: Database) -> list[Holder]:
    """The writers that nobody has shut out. One that has died stays among them until its streams are taken over."""
    return list(_holders(database).values())


def has_had_writers(database: Database) -> bool:
    return bool(database.rows(f"SELECT 1 FROM system.tables WHERE database = 'phaseline' AND name = '{GATES}'"))


def close_gates(
    database: Database, owned: Collection[int] = (0,), partitions: int = 1, sparing: str = "", revision: int = 0
) -> None:
    """Shut out whoever may be writing the streams of these partitions, which by default are all.

    So too whoever folds any stream by declarations from before `revision`.
    """
    gates = _holders(database)
    if sparing and sparing not in gates:  # A list that lacks the newest gate may lack others.
        raise Unavailable(f"another writer has taken over in {database.place}, or its replica is behind")
    for name, other in gates.items():
        overlaps = other.partitions != partitions or not set(other.owned).isdisjoint(owned)
        if name != sparing and (overlaps or other.revision < revision):
            database.command(f"DROP VIEW IF EXISTS phaseline.{name} SYNC")


def _await_quorum(database: Database) -> None:
    """An insert that too few replicas have taken can be read, and yet may be undone. Nothing may be built on it."""
    if database.topology is not Topology.REPLICATED:
        return
    deadline, waiting = time.monotonic() + QUORUM_SECONDS, _without_quorum(database)
    while waiting:
        if time.monotonic() > deadline:
            raise Unavailable(f"most replicas of ClickHouse at {database.place} still lack the part {min(waiting)}")
        time.sleep(0.1)
        waiting &= _without_quorum(database)  # Other writers keep adding theirs.


def _without_quorum(database: Database) -> set[str]:
    listing = "SELECT name FROM system.zookeeper WHERE path = %(path)s"
    return {
        part
        for (path,) in database.rows(_KEEPER_PATH)
        for (part,) in database.rows(listing, {"path": f"{path}/quorum/parallel"})
    }


class Writer:
    """The one writer of some partitions' streams. What it reads of them once it exists, only it can change."""

    def __init__(
        self,
        database: Database,
        owned: Collection[int],
        partitions: int,
        revision: int = 0,
        configured: Collection[str] = (),
    ) -> None:
        self._database, self._gate = database, f"{GATES}_{uuid4().hex}"
        holder = msgspec.json.encode(Holder(sorted(owned), partitions, revision, sorted(configured))).decode()
        database.command(f"CREATE TABLE IF NOT EXISTS phaseline.{GATES} AS phaseline.private_history ENGINE = Null")
        self._check_columns()
        # Its own comes first, so of two that start together at least one is shut out.
        database.command(
            f"CREATE MATERIALIZED VIEW phaseline.{self._gate} TO phaseline.private_history"
            f" AS (SELECT {', '.join(COLUMNS)} FROM phaseline.{GATES}) COMMENT '{holder}'"
        )
        close_gates(database, owned, partitions, sparing=self._gate, revision=revision)
        _await_quorum(database)

    def write(self, rows: Rows) -> None:
        """Store all the rows or none.

        Raises RowRefused if the fault is in a row. Otherwise raises Unavailable, also if another writer has taken over.
        """
        try:
            if rows:
                if self._database.is_shared:  # Otherwise nobody else can alter the table while it is open.
                    self._check_columns()
                self._insert(rows)
        except Refused as error:
            if error.fault is not Fault.ROW:
                raise
            self._check_constraints()
            raise RowRefused(self._database.place, Fault.ROW, error.cause) from error

    def _insert(self, rows: Rows) -> None:
        try:
            self._database.insert(self._gate, rows.as_batch())
        except Refused as error:
            if error.fault is Fault.SCHEMA and self._gate not in _gates(self._database):
                raise Unavailable(f"another writer has taken over in {self._database.place}") from error
            raise

    def _check_columns(self) -> None:
        """A gate would silently leave out a column that the table no longer has."""
        for name, made, found in self._database.rows(_CHANGED_COLUMNS):
            cause = f"the column `{name}` of private_history should be {made}, and is {found or 'missing'}"
            raise Refused(self._database.place, Fault.SCHEMA, cause)

    def _check_constraints(self) -> None:
        """One that nothing meets gives the same error as a bad row does."""
        harmless = Rows()
        harmless.retract([_NO_FORM])
        try:
            self._insert(harmless)
        except Refused as error:
            if error.fault is not Fault.ROW:
                raise
            cause = f"private_history takes not even an empty row: {error.cause}"
            raise Refused(self._database.place, Fault.SCHEMA, cause) from error

    def close(self) -> None:
        self._database.command(f"DROP VIEW IF EXISTS phaseline.{self._gate} SYNC")


def write_dead_letters(database: Database, letters: Sequence[DeadLetter]) -> None:
    """Writing the same letters again is harmless."""
    if letters:
        columns = {name: pa.array([getattr(each, name) for each in letters], kind) for name, kind in _LETTER.items()}
        database.insert("private_dead_letters", pa.RecordBatch.from_pydict(columns))
