"""Let ClickHouse's background merges settle. None is forced."""

import time
from contextlib import closing
from pathlib import Path

from benchmarks.processes import in_own_process
from history.database import Database
from lifecycles.shipped import SHIPPED

_PARTS = (
    "SELECT count(), sum(bytes_on_disk), (SELECT count() FROM system.merges) FROM system.parts"
    " WHERE active AND database = 'phaseline'"
)


def _settle(data: Path, quiet_seconds: float) -> tuple[int, int]:
    with closing(Database.embedded(SHIPPED, data / "clickhouse")) as database:
        known, since = None, 0.0
        while True:
            [(parts, size, merging)] = database.rows(_PARTS)
            if merging or (parts, size) != known:
                known, since = (parts, size), time.monotonic()
            elif time.monotonic() - since >= quiet_seconds:
                return parts, size
            time.sleep(0.5)


async def settled(data: Path, quiet_seconds: float) -> tuple[int, int]:
    """The number of active parts in all tables, and their bytes. No server may be using the folder."""
    return await in_own_process(_settle, data, quiet_seconds)
