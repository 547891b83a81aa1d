"""Counts for metrics."""

from history.database import Database


def dead_letters_by_topic(database: Database) -> dict[str, int]:
    rows = database.rows("SELECT topic, count() FROM phaseline.dead_letters GROUP BY topic")
    return {topic: int(count) for topic, count in rows}
