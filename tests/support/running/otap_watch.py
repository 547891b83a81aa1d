"""Poll a stand-in dataflow engine, and fold what the collector sends."""

import asyncio
from contextlib import closing

import httpx

from ingest.sources.otap.client import Admin
from ingest.sources.otap.collector import Poller
from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from tests.support.inputs.events import entities
from tests.support.running.polling import MemorySink


class Watch(MemorySink):
    """Each poll is by a new collector, which knows only what the last one saved."""

    def __init__(self, engine, file):
        super().__init__()
        self.engine, self.file = engine, file

    def poll(self, times=1):
        async def main():
            with closing(Position(self.file)) as position:
                async with httpx.AsyncClient(base_url=self.engine.url, verify=False) as http:
                    poller = Poller("e", Admin(http), Outbox(self, position), 1)
                    for _ in range(times):
                        await poller.poll()

        before = len(self.events())
        asyncio.run(main())
        return [event.record.type for event in self.events()[before:]]

    @property
    def history(self):
        return self.folded()["pipeline.e.g.p"]

    def cores(self):
        return {core.fields["core"]: (core.state, core.fields["generation"]) for core in entities(self.history, "core")}

    def phases(self):
        moves = [move for each in self.history for move in each.effects.transitions]
        return [move.state for move in moves if move.id == "pipeline.e.g.p"]
