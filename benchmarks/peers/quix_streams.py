"""Quix Streams with its defaults: RocksDB, changelogs and a checkpoint every 5 s: BROKER PREFIX GROUP FOLDER"""

import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from quixstreams import Application, State
from quixstreams.sinks import BaseSink

from benchmarks.messages import PARTITIONS
from benchmarks.peers.rows import Step, open_history, step, write_steps
from history.database import Database
from schemas.topics import Topics
from schemas.wire import framing


class HistorySink(BaseSink):
    """One insert for a checkpoint, before its offsets. Quix's BatchingSink would make one for each partition."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._steps: list[Step] = []

    def add(self, value: Step, *_: Any, **__: Any) -> None:
        self._steps.append(value)

    def flush(self) -> None:
        steps, self._steps = self._steps, []
        write_steps(self._database, steps)


def _fold(topic: str, value: bytes, state: State) -> Step:
    """The state belongs to the message's key, which is its stream."""
    folded, encoded = step(framing.decode(value, topic, time.time_ns()), state.get_bytes("point"))
    state.set_bytes("point", encoded)
    return folded, encoded


def main(broker: str, prefix: str, group: str, folder: str) -> None:
    app = Application(broker, consumer_group=group, auto_offset_reset="earliest", state_dir=Path(folder) / "state")
    with closing(open_history(folder)) as database:
        sink = HistorySink(database)
        for name, topic in Topics(prefix, PARTITIONS).sources.items():
            source = app.topic(name, value_deserializer="bytes")
            app.dataframe(source).apply(partial(_fold, topic), stateful=True).sink(sink)
        app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
