"""The change feed: whoever applies it has the server's state."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import httpx
import msgspec
import pytest
import uvicorn

from benchmarks.workload import records
from lifecycles.shipped import SHIPPED
from phaseline.process.ports import bind
from query_api import event_loop
from query_api.change_feed import event_stream
from query_api.change_feed.feeds import Feeds
from query_api.http.kind_filters import KindFilters
from query_api.state.freshness import Freshness
from query_api.state.reader import Reader
from schemas.times import SECOND, format_time
from tests.support.inputs.events import START, at, core_event, emulator_event, host_snapshot, plugin_event, pool_event
from tests.support.running.feeds import Dashboard
from tests.support.running.servers import until, until_folded
from tests.support.services.infrastructure import clickhouse_server


class Following(Dashboard):
    """A feed without HTTP, which the test advances."""

    def __init__(self, watcher, feeds, *kinds, **fields):
        super().__init__()
        selections = KindFilters(SHIPPED).selections(kinds, {name: [value] for name, value in fields.items()})
        self.view, self.opened = watcher.view, feeds.open(selections)
        self.feed = self.opened.__enter__()
        self.step()

    def step(self, now=0, lagging=None):
        """The items that came, by id, and the ids that were removed."""
        self.view.freshness = lambda: Freshness(START + now * SECOND, stale_because=lagging)
        found = asyncio.run(self.feed.difference())
        items = list(map(json.loads, found.items))
        self.apply("update", {"items": items, "removed": found.removed, "freshness": found.freshness.show()})
        return {item["id"]: item for item in items}, found.removed


def feeds_of(watcher, database):
    return Feeds(Reader(watcher.view, database))


@pytest.fixture
def follow(watcher, database):
    feeds = feeds_of(watcher, database)
    return lambda *kinds, **fields: Following(watcher, feeds, *kinds, **fields)


def heartbeat(second, engine="e", **fields):
    return {"time": at(second), "type": "Heartbeat", "engine": engine, "ttl": 10, **fields}


def test_feeds_end_with_what_the_lists_say_through_late_events_pruning_and_eviction(watcher, follow):
    events = [{**msgspec.to_builtins(each), "time": format_time(each.time)} for each in records(900, 10, deep=0.5)]
    everything, some = follow(), follow("pod", "core", "plugin_run")
    for turn, start in enumerate(range(0, len(events), 110)):
        watcher.send(*events[start : start + 110])
        for every, action in ((1, everything.step), (2, some.step), (3, watcher.evict)):
            if turn % every == 0:
                action()
    assert any(data["removed"] for _, data in some.events)
    everything.step(), some.step()

    listed = {
        item["id"]: item
        for _, kind in SHIPPED.kinds.values()
        for item in watcher.get(kind.route, now=0, limit=10_000).json()["items"]
    }
    assert everything.entities == {entity_id: listed[entity_id] for entity_id in everything.entities}
    under_way = {
        key for key, item in listed.items() if not item["closed"] and SHIPPED.stream_of(key) in watcher.view.heads
    }
    assert under_way < everything.entities.keys() < listed.keys()
    assert some.entities == {k: v for k, v in everything.entities.items() if v["kind"] in ("pod", "core", "plugin_run")}


def test_only_what_changed_is_sent(watcher, follow):
    watcher.send(core_event(0, "Admitted", 0), core_event(0, "Admitted", 1), plugin_event(0, "queued", "r"))
    feed = follow()
    watcher.send(core_event(1, "Ready", 1))
    assert list(feed.step()[0]) == ["pipeline.e.g.p", "pipeline.e.g.p.core.1"]
    watcher.send(core_event(1, "Ready", 1))
    assert feed.step() == ({}, [])


def test_a_run_that_opens_and_ends_in_one_batch_is_seen_to_end_and_leaves_when_evicted(watcher, follow):
    feed, run = follow("plugin_run"), "plugin.N1.g.p.run.r"
    watcher.send(plugin_event(0, "queued", "r"), plugin_event(1, "failed", "r"))
    assert (feed.step()[0][run]["state"], feed.entities[run]["closed"]) == ("failed", True)
    watcher.evict()
    assert feed.step() == ({}, [run])


def test_a_refold_removes_an_entity_that_never_was(watcher, follow):
    feed = follow("plugin_run")
    watcher.send(plugin_event(5, "running"))
    [first] = feed.step()[0]
    watcher.send(plugin_event(0, "queued"))  # A run with no key is named for its first event.
    items, removed = feed.step()
    assert (removed, [item["opened"] for item in items.values()]) == ([first], [at(0)])


def test_an_entity_leaves_when_it_no_longer_fits_the_filter(watcher, follow):
    watcher.send(core_event(0, "Admitted", generation=1), core_event(0, "Admitted", engine="other", generation=1))
    feed = follow(engine="e", generation="1")
    assert list(feed.entities) == ["pipeline.e.g.p.core.0"]
    watcher.send(core_event(1, "GenerationSelected", generation=2), core_event(2, "Admitted", generation=2))
    assert feed.step() == ({}, ["pipeline.e.g.p.core.0"])


def test_verdicts_change_with_no_event_of_their_pipeline(watcher, follow):
    watcher.send(core_event(0, "Admitted"), core_event(0, "Ready"), heartbeat(0), core_event(0, "Admitted", engine="x"))
    feed, pipeline = follow("pipeline"), "pipeline.e.g.p"

    def verdict(*moment):
        items, _ = feed.step(*moment)
        return {key: (item["ready"], item["stale"]) for key, item in items.items()}

    assert verdict(9) == {}
    assert verdict(11) == {pipeline: (False, False)}
    assert feed.freshness == watcher.get("pipelines", now=11).json()["freshness"]
    assert feed.freshness["stale"]
    watcher.send(heartbeat(12))
    assert verdict(12) == {pipeline: (True, False)}
    assert verdict(13, "the workers are behind") == {pipeline: (True, True), "pipeline.x.g.p": (False, True)}
    assert len(verdict(14)) == 2
    watcher.send({"time": at(15), "type": "Retired", "engine": "e", "attributes": {"id": "pipeline.e"}})
    assert verdict(15) == {pipeline: (False, False)}
    assert feed.entities[pipeline]["retired"]["time"] == at(15)


def test_joins_change_with_no_event_of_their_stream(watcher, follow):
    watcher.send(
        emulator_event(0, "avd.ready", avd="1", name="clone", host="h"),
        pool_event(0, "pool.started", capacity=1, timeout_ms=5000),
        pool_event(0, "lease.granted", "l"),
    )
    feed = follow("emulator", "lease")
    assert [item["detail"]["overdue"] for item in feed.step(6)[0].values()] == [True]
    watcher.send(host_snapshot(7))
    assert [item["state"] for item in feed.step(7)[0].values()] == ["vanished"]


def test_nothing_watches_the_view_once_the_last_feed_has_gone(watcher, follow):
    first, second = follow(), follow()
    first.opened.__exit__(None, None, None)
    watcher.send(core_event(0, "Admitted"))
    assert second.step()[0]
    second.opened.__exit__(None, None, None)
    assert watcher.view.on_change is None
    watcher.send(core_event(1, "Ready"))
    assert follow().entities["pipeline.e.g.p"]["ready"]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"kind": "pipe"}, "`kind`"), ({"kind": "pod", "engine": "e"}, "engine"), ({"sate": "x"}, "unknown parameter")],
)
def test_a_wrong_filter_is_refused(watcher, parameters, cause):
    response = watcher.get("changes", **parameters)
    assert (response.status_code, cause in response.json()["detail"]) == (400, True)


@asynccontextmanager
async def served(app):
    with bind("127.0.0.1", 0, "") as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        yield server, listener.getsockname()
        server.should_exit = True
        await serving


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def stalled_reader(address):
    reader = socket.socket()
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    reader.connect(address)
    reader.sendall(b"GET /api/v1/changes HTTP/1.1\r\nhost: test\r\n\r\n")
    return reader


def fleet(pipelines):
    return [core_event(0, "Admitted", pipeline=f"p{number}") for number in range(pipelines)]


@pytest.mark.parametrize("is_stopping", [False, True], ids=["in time", "at once on shutdown"])
def test_a_reader_that_stops_reading_is_dropped(watcher, monkeypatch, caplog, is_stopping):
    monkeypatch.setattr(event_stream, "PATIENCE_SECONDS", 3600 if is_stopping else 0.5)
    watcher.send(*fleet(500))

    async def scenario():
        async with served(watcher.app) as (server, address):
            with stalled_reader(address):
                await eventually(lambda: watcher.view.on_change)
                [connection] = server.server_state.connections
                await eventually(lambda: connection.flow.write_paused)
                assert connection.transport.get_write_buffer_size() < 200_000  # The snapshot has 600,000 bytes.
                if is_stopping:
                    watcher.stopping.set()
                await eventually(lambda: not server.server_state.connections and not server.server_state.tasks)
                assert watcher.view.on_change is None

    asyncio.run(scenario())
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_probe_is_answered_in_the_middle_of_a_snapshot(watcher, database, monkeypatch):
    monkeypatch.setattr(event_loop, "_TURN_SECONDS", 0)
    watcher.send(*fleet(500))

    async def scenario():
        with feeds_of(watcher, database).open(KindFilters(SHIPPED).selections([], {})) as feed:
            snapshot = asyncio.create_task(feed.difference())
            while not watcher.view._points:  # noqa: ASYNC110
                await asyncio.sleep(0)
            async with httpx.AsyncClient(transport=httpx.ASGITransport(watcher.app), base_url="http://test") as client:
                assert (await client.get("/api/v1/pipelines/e/g/p0/livez")).status_code == 200
            assert len(watcher.view._points) < 500
            watcher.send(core_event(1, "Ready", pipeline="p0"))  # which the snapshot has passed
            assert len((await snapshot).items) == 1000
            assert [json.loads(item)["state"] for item in (await feed.difference()).items] == ["RunningAll", "Running"]

    asyncio.run(scenario())


@pytest.mark.system
def test_a_dashboard_moves_to_another_replica_and_neither_shutdown_waits_for_it(kafka, launch, tmp_path):
    with clickhouse_server(tmp_path / "server") as url:
        flags = [*kafka.flags, "--clickhouse", url]
        first, second = launch("up", *flags, PHASELINE_EVICT_AFTER="0"), launch("api", *flags, wait=False)
        first.post(*fleet(50))
        first.post(plugin_event(0, "running", "r"))
        dashboard = Dashboard()
        with dashboard.following(second.ready().url) as reading:
            first.post(core_event(1, "Ready", pipeline="p1"))
            until(lambda: dashboard.entities.get("pipeline.e.g.p1", {}).get("ready"), "the update")
            until(lambda: dashboard.events[-1][0] == "freshness", "a sign of life")
            assert second.stop() == 0
            reading.join()
        assert "ERROR" not in second.output.upper()

        first.post(core_event(2, "RuntimeError", pipeline="p1"))
        first.post(plugin_event(1, "completed", "r"))  # and then evicted
        with dashboard.following(first.url):
            first.post(core_event(3, "Ready", pipeline="p2"), core_event(-1, "Admitted", 1, pipeline="p1"))
            until_folded(first)
            listed = {item["id"]: item for route in ("pipelines", "cores") for item in first.items(route, limit=10_000)}
            until(lambda: dashboard.entities == listed, "the dashboard to agree with the lists")
            assert first.stop() == 0
        assert "ERROR" not in first.output.upper()
