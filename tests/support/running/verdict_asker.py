"""Ask about verdicts in this process, in a catalog that has the tests' own kinds too."""

import time

from lifecycles.catalog import Catalog
from lifecycles.shipped import shipped_domains
from schemas.events import from_json_object
from tests.lifecycles.stores import GATES, STORES
from tests.support.inputs.events import at
from tests.support.running.in_process import refolded
from tests.support.running.with_clock import Watcher

NOW = 100
SUMS = ("passed_ns", "failed_ns", "unknown_ns", "outages", "mean_outage_ns", "longest_outage_ns")
_TOPICS = {"engine": "pipeline", "region": "store", "gate": "gate"}


def catalog_with(policies):
    return Catalog([*shipped_domains(policies), STORES, GATES])


def said(second, event_type, **fields):
    return {"time": at(second), "type": event_type, **fields}


class Asker(Watcher):
    def read(self, event):
        topic = next(topic for name, topic in _TOPICS.items() if name in event)
        return from_json_object(event, topic, time.time_ns(), self.view.catalog.schemas)

    def send(self, *events):
        self.view.apply(self.batch_fold.commit(map(self.read, events), [], 0))
        self.view.apply(refolded(self.batch_fold))

    def items(self, route, start=None, end=None, **parameters):
        """Of every page."""
        parameters |= {name: at(second) for name, second in (("from", start), ("to", end)) if second is not None}
        found = []
        while True:
            response = self.get(route, NOW, **parameters)
            assert response.status_code == 200, response.text
            found += response.json()["items"]
            if not response.json()["next"]:
                return found
            parameters["cursor"] = response.json()["next"]

    def probed(self, probe, **parameters):
        return self.get(probe, NOW, **parameters).json()
