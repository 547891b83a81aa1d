"""Requests for a rebuild, which every stream's owner reads, and how far each has come."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from history.database import Database
from history.read.streams import OF_REMOVED
from lifecycles.engine.head import MAX_REBUILDS, REBUILDS_SHIFT
from schemas.dead_letters import FROM_HISTORY
from schemas.errors import UserError

_MAX_NAMED = 100


@dataclass(frozen=True)
class Rebuild:
    number: int  # the rebuild count that it gives every stream; 0 if none was ever asked for
    done: Mapping[int, set[int]]  # partitions, by how many their owners knew: a folder opens with and without Kafka

    @property
    def is_complete(self) -> bool:
        return not self.number or any(len(done) == partitions for partitions, done in self.done.items())

    def covers(self, owned: Collection[int], partitions: int) -> bool:
        return self.is_complete or self.done.get(partitions, set()).issuperset(owned)


def latest_rebuild(database: Database) -> Rebuild:
    rows = database.rows(
        "SELECT number, partitions, groupUniqArray(done) FROM phaseline.private_rebuilds"
        " GROUP BY number, partitions ORDER BY number DESC LIMIT 1 WITH TIES"
    )
    return Rebuild(rows[0][0] if rows else 0, {partitions: set(done) for _, partitions, done in rows if partitions})


def request_rebuild(database: Database) -> int:
    """Its number outranks every stored row, a corrupted one too."""
    [(highest,)] = database.rows(f"SELECT bitShiftRight(max(version), {REBUILDS_SHIFT}) FROM phaseline.private_history")
    number = max(int(highest), latest_rebuild(database).number) + 1
    if number > MAX_REBUILDS:
        raise UserError(f"the history in {database.place} has used all {MAX_REBUILDS} rebuild counts; restore a backup")
    database.command(f"INSERT INTO phaseline.private_rebuilds (number) VALUES ({number})")
    return number


def report_rebuilt(database: Database, number: int, owned: Collection[int], partitions: int) -> None:
    rows = ", ".join(f"({number}, {partitions}, {partition})" for partition in owned)
    database.command(f"INSERT INTO phaseline.private_rebuilds (number, partitions, done) VALUES {rows}")


@dataclass(frozen=True)
class Progress:
    streams: int
    rebuilt_streams: int
    not_rebuilt: list[str]  # the first of the others
    set_aside: int  # dead letters that were stored rows


def progress_of(database: Database, number: int) -> Progress:
    [(streams, rebuilt, others)] = database.rows(
        f"""
        SELECT count(), countIf(rebuilt), groupArraySortedIf({_MAX_NAMED})(stream, NOT rebuilt) FROM
        (
            SELECT stream,
                max(role = 'head' AND NOT flagged AND bitShiftRight(version, {REBUILDS_SHIFT}) >= {number}) AS rebuilt
            FROM phaseline.private_history WHERE role IN ('head', 'base') GROUP BY stream
        )
        WHERE NOT {OF_REMOVED}
        """,
        {"removed": list(database.catalog.removed_keys)},
    )
    [(set_aside,)] = database.rows(
        "SELECT count() FROM phaseline.dead_letters WHERE startsWith(origin, %(origin)s)", {"origin": FROM_HISTORY}
    )
    return Progress(streams, rebuilt, others, set_aside)
