"""Read the change feed as a dashboard would."""

import json
import threading
from contextlib import contextmanager, suppress

import httpx

from tests.support.running.servers import until


class Dashboard:
    """Applies events. It may be given one connection after another."""

    def __init__(self):
        self.entities, self.events, self.freshness = {}, [], None

    def apply(self, name, data):
        entities = {} if name == "snapshot" else dict(self.entities)
        entities |= {item.get("key", item["id"]): item for item in data.get("items", ())}
        for entity_id in data.get("removed", ()):
            del entities[entity_id]
        self.entities, self.freshness = entities, data["freshness"]
        self.events.append((name, data))

    def _read(self, response, leaving):
        with suppress(httpx.TransportError):
            lines = response.iter_lines()
            for event, data, blank in zip(lines, lines, lines, strict=False):
                assert not blank
                self.apply(event.removeprefix("event: "), json.loads(data.removeprefix("data: ")))
                if leaving.is_set():
                    return

    @contextmanager
    def following(self, url, **filters):
        """Gives the reading thread, once the snapshot has come."""
        with httpx.stream("GET", f"{url}/api/v1/changes", params=filters, timeout=90, trust_env=False) as response:
            assert response.headers["content-type"].startswith("text/event-stream"), response.read()
            leaving, before = threading.Event(), len(self.events)
            reading = threading.Thread(target=self._read, args=(response, leaving))
            reading.start()
            try:
                until(lambda: len(self.events) > before, "the snapshot")
                assert self.events[before][0] == "snapshot"
                yield reading
            finally:
                leaving.set()
                reading.join()
