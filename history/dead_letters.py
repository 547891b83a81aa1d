"""Read dead letters, and settle them."""

from collections.abc import Collection, Sequence
from enum import IntEnum

import pyarrow as pa

from history.database import Database
from schemas.dead_letters import DeadLetter

_CHOSEN = "fate = 0 AND (time, id) < (%(time)s, %(id)s) AND arrayExists(text -> position(cause, text) > 0, %(causes)s)"


class Fate(IntEnum):
    WAITING = 0
    DROPPED = 1
    REDRIVEN = 2


def select_dead_letters(
    database: Database, before: tuple[int, str], limit: int, causes: Sequence[str] = ("",)
) -> list[DeadLetter]:
    """Newest first, from just before a (time, id). Raw bytes may hold secrets, and are left out."""
    rows = database.rows(
        f"""
        SELECT id, time, topic, origin, cause, content FROM phaseline.private_dead_letters FINAL
        WHERE {_CHOSEN}
        ORDER BY time DESC, id DESC LIMIT {limit}
        """,
        {"time": before[0], "id": before[1], "causes": list(causes)},
    )
    return [DeadLetter(*row) for row in rows]


def count_dead_letters(database: Database, before: tuple[int, str], causes: Sequence[str]) -> tuple[int, int]:
    """How many `select_dead_letters` can give, and the time of the oldest."""
    [(count, oldest)] = database.rows(
        f"SELECT count(), min(time) FROM phaseline.private_dead_letters FINAL WHERE {_CHOSEN}",
        {"time": before[0], "id": before[1], "causes": list(causes)},
    )
    return int(count), int(oldest)


def fates_of(database: Database, ids: Collection[str]) -> dict[str, Fate]:
    rows = database.rows(
        "SELECT id, max(fate) FROM phaseline.private_dead_letters WHERE id IN %(ids)s GROUP BY id", {"ids": list(ids)}
    )
    return {letter: Fate(fate) for letter, fate in rows}


def waiting_letters(database: Database, ids: Collection[str]) -> list[DeadLetter]:
    """With their raw bytes."""
    rows = database.rows(
        "SELECT id, time, topic, origin, cause, content, raw FROM phaseline.private_dead_letters FINAL"
        " WHERE id IN %(ids)s AND fate = 0",
        {"ids": list(ids)},
    )
    return [DeadLetter(*row) for row in rows]


def settle(database: Database, ids: Sequence[str], fate: Fate) -> None:
    """Only the ids stay, so that a replay cannot bring the letters back."""
    if ids:
        columns = {"id": pa.array(ids, pa.string()), "fate": pa.array([fate] * len(ids), pa.uint8())}
        database.insert("private_dead_letters", pa.RecordBatch.from_pydict(columns))


def dead_letters_by_topic(database: Database) -> dict[str, int]:
    rows = database.rows("SELECT topic, count() FROM phaseline.dead_letters GROUP BY topic")
    return {topic: int(count) for topic, count in rows}
