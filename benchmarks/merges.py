"""Let ClickHouse's background merges settle. None is forced."""

import time
from contextlib import closing
from pathlib import Path

import clickhouse_connect

from benchmarks.processes import in_own_process

_PARTS = (
    "SELECT count(), sum(bytes_on_disk), (SELECT count() FROM system.merges) FROM system.parts"
    " WHERE active AND database != 'system'"
)


def _settle(data: Path, quiet_seconds: float) -> tuple[int, int]:
    # The bare engine, since the folder may be in another revision's format.
    with closing(clickhouse_connect.get_client(interface="chdb", path=str(data / "clickhouse"))) as engine:
        known, since = None, 0.0
        while True:
            [(parts, size, merging)] = engine.query(_PARTS).result_rows
            if merging or (parts, size) != known:
                known, since = (parts, size), time.monotonic()
            elif time.monotonic() - since >= quiet_seconds:
                return parts, size
            time.sleep(0.5)


async def settled(data: Path, quiet_seconds: float) -> tuple[int, int]:
    """The number of active parts in all tables, and their bytes. No server may be using the folder."""
    return await in_own_process(_settle, data, quiet_seconds)
