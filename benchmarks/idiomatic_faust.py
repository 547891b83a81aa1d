"""The same decoding, rules and ClickHouse rows, written as Faust's own guide advises: BROKER PREFIX FOLDER

One `async for` agent reads and writes a Table for each event, and a timer inserts rows in batches. It does less
than Phaseline: it folds events as they arrive, repairs nothing, and can lose rows in a crash.
"""

import asyncio
import sys
import time
from pathlib import Path
from typing import Any

import faust

from history.database import Database
from history.migrate import migrate
from history.writer import write_log
from lifecycles import fold
from lifecycles.head import Head
from lifecycles.registry import lifecycle_of
from schemas import wire
from schemas.topics import Topics


async def main(broker: str, prefix: str, folder: str) -> None:
    database = Database.embedded(Path(folder) / "clickhouse")
    migrate(database)
    topics = Topics(prefix, 8)
    app = faust.App(
        topics.group,
        broker=f"kafka://{broker}",
        store="memory://",
        web_enabled=False,
        topic_partitions=topics.partitions,
        topic_disable_leader=True,
        datadir=folder,
        loop=asyncio.get_running_loop(),
    )
    table = app.Table("points", key_type=str, value_type=bytes)
    rows: list[fold.Folded] = []
    heads: dict[str, Head] = {}

    @app.agent(app.topic(*topics.sources, value_type=bytes, key_serializer="raw", value_serializer="raw"))
    async def agent(stream: Any) -> None:
        async for message in stream.events():
            event = wire.decode(message.value, topics.sources[message.message.topic], time.time_ns())
            lifecycle, stored = lifecycle_of(event.stream), table.get(event.stream)
            point = fold.decode_point(event.stream, stored) if stored else fold.start(lifecycle)
            folded = fold.advance(lifecycle, point, event)
            table[event.stream] = encoded = folded.point.encode()
            rows.append(folded)
            heads[event.stream] = Head(0, folded.point.position, False, False, encoded)

    @app.timer(0.5)
    async def insert() -> None:
        batch, changed = list(rows), dict(heads)
        rows.clear()
        heads.clear()
        await asyncio.to_thread(write_log, database, batch, changed)

    app.finalize()
    await app.start()
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
