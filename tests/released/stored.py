"""A small simulated data set in each released format, and what it must answer.

`python -m tests.released.stored` makes the one of today's format. Those of released formats are never made again.
"""

import json
import lzma
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import workload
from history.schema.migrate import FORMAT_VERSION
from lifecycles.shipped import SHIPPED
from schemas.times import format_time
from tests.chaos.traffic import as_json
from tests.support.inputs.declarations import JOB, STORE, job_event, job_events, till_event
from tests.support.inputs.events import at, core_event, host_snapshot, pool_event
from tests.support.running.servers import Server, command, until

HERE = Path(__file__).parent
FORMATS = range(1, FORMAT_VERSION + 1)
_VIEWS = {
    "events": "stream, position, time, event_id, record, anomalies",
    "transitions": "id, time, previous, state, reason",
    "intervals": "id, start, end, state",
    "entities": "id, state, reason, since, closed",
    "dead_letters": "id, time, content",
}


def answers(server):
    """Fields are named one by one, since a later version may add more."""
    found = {view: sorted(server.sql(f"SELECT {names} FROM {view}"), key=repr) for view, names in _VIEWS.items()}
    for route in (kind.route for lifecycle in SHIPPED.lifecycles.values() for kind in lifecycle.kinds):
        for name, when in {route: {}, f"{route} at": {"at": format_time(workload.START + 150 * workload.TICK)}}.items():
            found[name] = [(each["id"], each["state"], each["since"]) for each in server.items(route, **when)]
    for kind in (each["kind"] for each in server.items("lifecycles") if each["kind"] not in SHIPPED.kinds):
        found[kind] = server.sql(f"SELECT id, state, since, detail FROM {kind}_entities ORDER BY id")
    return json.loads(json.dumps(found))


def expected(number):
    return json.loads(lzma.decompress((HERE / f"format-{number}.json.xz").read_bytes()))


def _fill(server):
    by_topic = defaultdict(list)
    for record in workload.records(300, 10):
        by_topic[record.topic].append(as_json(record))
    for topic, events in by_topic.items():
        assert server.http.post(f"/api/v1/events/{topic}", json=events).json()["accepted"] == len(events)
    later = 400 * 86_400
    server.post(pool_event(later, "pool.configured", capacity=1), pool_event(later, "lease.granted", "a"))
    server.post(host_snapshot(later, "a"))
    server.post({"time": at(later), "type": "Heartbeat", "engine": "e"})
    server.post({"time": at(later), "type": "Retired", "engine": "e", "attributes": {"id": "pipeline.old"}})
    server.post(*(core_event(later, event_type, 1, event_id="conflict") for event_type in ("Admitted", "Ready")))
    tills = [till_event(later, "online"), till_event(later + 1, "offline", "t2")]
    server.post(*job_events(range(later, later + 12), 2), job_event(0, "queued", 0, branch="old"), *tills)
    server.post(core_event(0, "Admitted"), core_event(1, "Ready"))  # which retention turns into a base


def _unowned(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def _make(folder, stem):
    declared = json.dumps([JOB, STORE])
    server = Server(
        folder, "up", "--data-dir", "data", PHASELINE_EVICT_AFTER="0", PHASELINE_LIFECYCLES=declared
    ).ready()
    _fill(server)
    server.stop()
    days = (time.time_ns() - workload.START) // (86_400 * 10**9) + 30
    server = Server(folder, "up", "--data-dir", "data", PHASELINE_EVICT_AFTER="0", PHASELINE_RETENTION=f"{days}d")
    try:
        server.ready()
        until(lambda: server.sql("SELECT count() FROM events WHERE time < '2024-06-01'") == [(0,)], "retention")
        Path(f"{stem}.json.xz").write_bytes(lzma.compress(json.dumps(answers(server)).encode()))
        assert command("backup", f"{stem}.backup", "--url", server.url).returncode == 0
    finally:
        server.stop()
    with tarfile.open(f"{stem}.tar.xz", "x:xz") as archive:
        archive.add(folder / "data", "data", filter=_unowned)


if __name__ == "__main__":
    if (HERE / f"format-{FORMAT_VERSION}.tar.xz").exists():
        sys.exit(f"the data set of format {FORMAT_VERSION} exists")
    with tempfile.TemporaryDirectory() as scratch:
        _make(Path(scratch), HERE / f"format-{FORMAT_VERSION}")
