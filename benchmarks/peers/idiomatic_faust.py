"""One `async for` agent and a Table, on RocksDB and uvloop as Faust advises: BROKER PREFIX GROUP FOLDER

A timer inserts the rows. Faust's commits do not wait for it, so a crash can lose some.
"""

import asyncio
import signal
import sys
import time
from contextlib import closing
from typing import Any

import faust
import uvloop

from benchmarks.messages import PARTITIONS
from benchmarks.peers.rows import Step, open_history, step, write_steps
from history.database import Database
from schemas.topics import Topics
from schemas.wire import framing


async def work(broker: str, prefix: str, group: str, folder: str, database: Database) -> None:
    topics, loop, stopping = Topics(prefix, PARTITIONS), asyncio.get_running_loop(), asyncio.Event()
    app = faust.App(
        group,
        broker=f"kafka://{broker}",
        store="rocksdb://",
        web_enabled=False,
        topic_partitions=topics.partitions,
        topic_disable_leader=True,
        datadir=folder,
        loop=loop,
    )
    table = app.Table("points", key_type=str, value_type=bytes)
    steps: list[Step] = []

    @app.agent(app.topic(*topics.sources, value_type=bytes, key_serializer="raw", value_serializer="raw"))
    async def agent(stream: Any) -> None:
        async for message in stream.events():
            event = framing.decode(message.value, topics.sources[message.message.topic], time.time_ns())
            steps.append(step(event, table.get(event.stream)))
            table[event.stream] = steps[-1][1]

    @app.timer(1.0)
    async def insert() -> None:
        batch = list(steps)
        steps.clear()
        await asyncio.to_thread(write_steps, database, batch)

    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    app.finalize()
    app.conf.tabledir.mkdir(parents=True, exist_ok=True)
    await app.start()
    await stopping.wait()
    await app.stop()
    write_steps(database, steps)


if __name__ == "__main__":
    with closing(open_history(sys.argv[4])) as history:
        uvloop.run(work(*sys.argv[1:], history))
