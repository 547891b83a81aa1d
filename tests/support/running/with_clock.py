"""The fold and the API in this process, under a clock that the test sets."""

import asyncio

import httpx
from prometheus_client import CollectorRegistry

from lifecycles.findings.config import read_findings
from processors.fold.batch import BatchFold
from query_api.app import query_app
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.times import SECOND
from tests.support.inputs.events import START, admitted
from tests.support.running.in_process import refolded

LONG_AFTER = 3650 * 86_400


class Watcher:
    def __init__(self, database, setting=None):
        self.batch_fold, self.view = BatchFold(database, {}, evict_after=0), LiveView(database.catalog)
        self.stopping = asyncio.Event()
        self.app = query_app(
            Reader(self.view, database), read_findings(database.catalog, setting), self.stopping, CollectorRegistry()
        )

    def send(self, *events):
        self.view.apply(self.batch_fold.commit(map(admitted, events), [], 0))
        self.view.apply(refolded(self.batch_fold))

    def evict(self):
        self.view.apply(self.batch_fold.evict(0))

    def get(self, path, now=LONG_AFTER, lagging=None, **parameters):
        """`now` is how far the view has caught up, in seconds after START."""
        self.view.freshness = lambda: Freshness(START + now * SECOND, stale_because=lagging)

        async def ask():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app), base_url="http://test") as client:
                return await client.get(path if path.startswith("/") else f"/api/v1/{path}", params=parameters)

        return asyncio.run(ask())

    def findings(self, now=LONG_AFTER, **parameters):
        response = self.get("findings", now, **parameters)
        assert response.status_code == 200, response.text
        return response.json()["items"]

    def rules(self, now=LONG_AFTER, **parameters):
        return [finding["rule"] for finding in self.findings(now, **parameters)]
