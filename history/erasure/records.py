"""Requests for erasures, which a stream's owner reads, and what is kept of those that it has carried out.

Only a request has the stream's name, and deleting the request is the last step. So one that is gone is done.
"""

import time
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa

from history.database import Database
from history.erasure.marks import mark_in_sql, mark_of
from history.maintenance.deletes import purge
from history.read.streams import readable_heads
from history.schema.migrate import PRIVATE
from lifecycles.engine.head import ERASED, REBUILDS_SHIFT, Head


class Request(NamedTuple):
    number: int
    stream: str


class Erasure(NamedTuple):
    """All the erasures of one stream, taken together."""

    numbers: frozenset[int] = frozenset()  # of the requests
    version: int = 0  # No erased head or row had a higher one, and all later ones do.
    until: int = 0  # the latest time that an erased event reported
    base_time: int = 0  # of the last base that retention had made
    expired: int = 0  # the latest time that an event before that base may have reported. Those have no marks.

    @property
    def last_head(self) -> Head:
        """It has the erasure's version and no state, so readers let the stream go."""
        rebuilds, rest = divmod(self.version, 1 << REBUILDS_SHIFT)
        return Head(rebuilds, 0, evicted=True, closed=False, point=b"", rules=ERASED, rewrites=rest >> 1)


Erasures = dict[int, Erasure]  # by the mark of the stream's key
_BOUNDS = Erasure._fields[1:]
# An erasure stores its marks, is then recorded, and then loses its request. So a copy must read them in this order.
TABLES = ("erasure_requests", "erasures", "erasure_marks")


def request_erasure(database: Database, stream: str, prefix: str = PRIVATE) -> Request:
    request = Request(time.time_ns(), stream)
    columns = {"number": pa.array([request.number], pa.uint64()), "stream": pa.array([stream])}
    database.insert(f"{prefix}erasure_requests", pa.RecordBatch.from_pydict(columns))
    return request


def open_requests(database: Database) -> list[Request]:
    rows = database.rows("SELECT DISTINCT number, stream FROM phaseline.private_erasure_requests ORDER BY number")
    return [Request(*row) for row in rows]


def close_request(database: Database, number: int) -> None:
    purge(database, "private_erasure_requests", "number", [number])


def record_erasure(database: Database, request: Request, bounds: Erasure) -> None:
    values = (mark_of(request.stream), request.number, *bounds[1:])
    database.command(f"INSERT INTO phaseline.private_erasures (mark, number, {', '.join(_BOUNDS)}) VALUES {values}")


def stored_erasures(database: Database) -> Erasures:
    rows = database.rows(
        f"SELECT mark, groupArray(number), {', '.join(f'max({name})' for name in _BOUNDS)}"
        " FROM phaseline.private_erasures GROUP BY mark"
    )
    return {mark: Erasure(frozenset(numbers), *bounds) for mark, numbers, *bounds in rows}


def newest_heads(database: Database, streams: Collection[str]) -> dict[str, Head]:
    """Those that can be read, and the last heads of the streams that were erased."""
    heads = readable_heads(database, streams)
    erasures = stored_erasures(database) if len(heads) < len(streams) else {}
    return {stream: erasure.last_head for stream in streams if (erasure := erasures.get(mark_of(stream)))} | heads


def erased_row(version: int | str, base_time: int | str) -> str:
    """The condition for a row of an erased stream. A base's version is a position, which starts anew."""
    return f"if(role = 'base', touched <= {base_time}, version <= {version})"


def carry_over(database: Database, prefix: str) -> None:
    """Add the erasures to a copy of history that will replace it, and ask for those again that the copy predates."""
    for table in TABLES:
        database.command(f"INSERT INTO phaseline.{prefix}{table} SELECT * FROM phaseline.{PRIVATE}{table}")
    if not database.rows(f"SELECT 1 FROM phaseline.{prefix}erasures LIMIT 1"):
        return
    predating = f"""
        SELECT DISTINCT stream FROM
        (
            SELECT stream, {mark_in_sql("stream")} AS mark,
                role, min(log.version) AS version, min(log.touched) AS touched
            FROM phaseline.{prefix}history AS log GROUP BY stream, role
        ) AS streams
        JOIN
        (
            SELECT mark, max(version) AS last, max(base_time) AS last_base FROM phaseline.{prefix}erasures GROUP BY mark
        ) AS erased USING mark
        WHERE {erased_row("last", "last_base")}
    """
    for (stream,) in database.rows(predating):
        request_erasure(database, stream, prefix)
