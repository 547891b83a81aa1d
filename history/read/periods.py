"""Read the periods that have ended and that held at a past time."""

from collections.abc import Mapping
from typing import Any

from history.database import Database
from history.read.filters import instant
from history.read.streams import in_groups
from lifecycles.engine.model import Period


def within_periods(database: Database, states: Mapping[str, Any], time: int) -> dict[str, Any]:
    """The states of streams at a time, as those periods correct them."""
    catalog, corrected = database.catalog, dict(states)
    for streams in in_groups([stream for stream in states if catalog.lifecycle_of(stream).during]):
        rows = database.rows(
            "SELECT stream, toString(next_state), reason, toUnixTimestamp64Nano(start), toUnixTimestamp64Nano(end)"
            " FROM phaseline.private_history FINAL WHERE role = 'spell' AND closed AND stream IN %(streams)s"
            f" AND start <= {instant(time)} AND end > {instant(time)}",
            {"streams": streams},
        )
        for stream, *period in rows:
            if during := catalog.lifecycle_of(stream).during:
                corrected[stream] = during(corrected[stream], Period(*period))
    return corrected
