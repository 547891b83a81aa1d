"""When Phaseline itself took no events. A heartbeat that ran out meanwhile is no fault of its source."""

import logging

from history.database import Database
from schemas.errors import Unavailable

_log = logging.getLogger(__name__)


def record_outage(database: Database, start: int, end: int) -> None:
    """It replaces a shorter one that has the same start. A full disk must not keep a server from answering."""
    try:
        database.command(f"INSERT INTO phaseline.private_outages (start, end) VALUES ({start}, {end})")
    except Unavailable as error:
        _log.warning("could not record how long Phaseline was down, so that time may count as silence: %s", error)


def stored_outages(database: Database) -> list[tuple[int, int]]:
    """In order."""
    rows = database.rows("SELECT start, end FROM phaseline.private_outages FINAL ORDER BY start")
    return [(start, end) for start, end in rows]
