"""/metrics says what the API says, under the documented names."""

import asyncio
import re
import threading
from pathlib import Path

import httpx
import pytest

from query_api import event_loop
from query_api.metrics import fleet
from schemas.errors import Unavailable
from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event
from tests.support.inputs.pods import as_events
from tests.support.inputs.workloads import deployment
from tests.support.running.faults import unreliable
from tests.support.running.metrics import Scrape
from tests.support.running.servers import until
from tests.support.services.infrastructure import clickhouse_server

MANUAL = (Path(__file__).parents[2] / "docs/dashboards/metrics.md").read_text()


def documented(*sections):
    text = "".join(part for part in MANUAL.split("\n## ") if not sections or part.startswith(sections))
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|", text, re.MULTILINE)
    return {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in rows}


def scrape(watcher, **moment):
    return Scrape(watcher.get("/metrics", **moment))


def running(**names):
    return [core_event(0, "Admitted", **names), core_event(1, "Ready", **names)]


def test_verdicts_follow_the_probes_and_leave_with_their_pipeline(watcher):
    watcher.send(*running(), *running(engine="silent"), *running(engine="deleted"), *running(engine="retired"))
    watcher.send(
        {"time": at(1), "type": "Heartbeat", "engine": "silent", "ttl": 10},
        core_event(2, "InstanceGone", None, engine="deleted"),
        {"time": at(2), "type": "Retired", "engine": "retired", "attributes": {"id": "pipeline.retired"}},
    )
    found = scrape(watcher)
    engines = ("e", "silent", "deleted", "retired")
    assert [found.values("pipeline_ready", engine=engine) for engine in engines] == [[1], [0], [], []]
    assert found.values("pipeline_live") == found.values("pipeline_state", state="RunningAll") == [1, 1]
    assert found.values("entities", kind="core", state="Running") == [2]
    assert found.values("entities", kind="pod", state="running") == found.values("stale") == [0]
    behind = scrape(watcher, lagging="the workers are behind")
    assert (behind.values("pipeline_stale"), behind.values("stale")) == ([1, 1], [1])


def test_counts_agree_with_the_lists_and_no_label_holds_a_run(watcher):
    watcher.send(
        plugin_event(0, "running", "secret-run", reason="secret reason"),
        emulator_event(0, "avd.ready", run_id="secret-run", avd="1", name="clone", host="h"),
        host_snapshot(7),
        {"time": at(1), "type": "Heartbeat", "engine": "e", "reachable": False, "message": "secret"},
    )
    found, rules = scrape(watcher), watcher.rules()
    assert found.values("entities", kind="emulator", state="vanished") == [1]
    assert found.values("entities", kind="plugin_run", state="running") == [1]
    assert rules and sum(found.values("findings")) == len(rules)
    assert all(found.values("findings", rule=rule) == [rules.count(rule)] for rule in rules)
    assert "secret" not in watcher.get("/metrics").text


def test_requests_are_counted_by_template_and_never_by_what_a_caller_wrote(watcher):
    for path in ("pipelines/a/b/c", "pipelines/d/e/f", "no-such-route"):
        watcher.get(path)
    found, name = scrape(watcher), "http_request_duration_seconds_count"
    assert found.values(name, route="/api/v1/pipelines/{engine}/{group}/{pipeline}", status="404") == [2]
    assert found.values(name, route="other", method="GET") == [1]


def test_a_probe_is_answered_in_the_middle_of_a_scrape(watcher, monkeypatch):
    monkeypatch.setattr(event_loop, "_TURN_SECONDS", 0)
    watcher.send(*(core_event(0, "Admitted", pipeline=f"p{number}") for number in range(450)))

    async def scenario():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(watcher.app), base_url="http://test") as client:
            scraping = asyncio.create_task(client.get("/metrics"))
            while not watcher.view._points:  # noqa: ASYNC110
                await asyncio.sleep(0)
            assert (await client.get("/api/v1/pipelines/e/g/p0/livez")).status_code == 200
            assert len(watcher.view._points) < 450
            return await scraping

    response = asyncio.run(scenario())
    assert Scrape(response).values("pipeline_ready") == [0] * 450
    assert response.text.count("# TYPE phaseline_pipeline_ready ") == 1


def test_scrapes_answer_and_share_one_query_while_history_hangs(watcher, database, monkeypatch):
    watcher.send(*running())
    released, queries = threading.Event(), []

    def hang(*query):
        queries.append(query)
        released.wait()
        raise Unavailable("no answer")

    monkeypatch.setattr(database, "rows", hang)
    monkeypatch.setattr(fleet, "_HISTORY_SECONDS", 0.05)

    async def scenario():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(watcher.app), base_url="http://test") as client:
            try:
                return [Scrape(await asyncio.wait_for(client.get("/metrics"), 60)) for _ in range(3)]
            finally:
                released.set()

    assert [(each.values("history_up"), each.values("pipeline_ready")) for each in asyncio.run(scenario())] == [
        ([0], [1])
    ] * 3
    assert len(queries) == 1


@pytest.mark.system
def test_the_documented_metrics_are_the_real_ones_on_a_worker_and_on_the_api(kafka, launch, tmp_path):
    with clickhouse_server(tmp_path / "server") as url, unreliable(url) as clickhouse:
        flags = [*kafka.flags, "--clickhouse", clickhouse.url]
        worker, api = launch("worker", *flags), launch("api", *flags)
        kafka.send_bytes("plugin", [b"poison"])
        silence = {"time": at(0), "type": "SilenceSet", "engine": "*", "ttl": 2**31 - 1, "attributes": {"engine": "e"}}
        api.post(*running(), core_event(0, "Admitted", engine="stuck"), silence)
        api.post({**silence, "attributes": {"namespace": "ns"}})
        api.post(*as_events(deployment()))
        until(lambda: api.items("dead-letters") and worker.http.get("/livez"), "the dead letter")
        until(lambda: Scrape(worker.http.get("/metrics")).values("committed_records_total") == [7], "the commits")
        of_worker, of_api = Scrape(worker.http.get("/metrics")), Scrape(api.http.get("/metrics"))
        assert of_worker.shapes() == documented("Commits", "Requests")
        assert of_api.shapes() == documented("What", "How fresh", "Requests")
        assert set(re.findall(r"phaseline_\w+", MANUAL)) == {*of_worker.shapes(), *of_api.shapes()}
        assert of_api.values("dead_letters", topic="plugin") == of_api.values("history_up") == [1]
        [durable], [published] = (
            of_worker.values(f"arrival_to_{each}_seconds_sum") for each in ("durable", "published")
        )
        assert 0 < durable < published < 3600

        clickhouse.mode = "down"
        api.post(core_event(2, "RuntimeError"), wait=False)
        until(lambda: Scrape(api.http.get("/metrics")).values("lag_offsets") == [1], "the lag")
        during = Scrape(api.http.get("/metrics"))
        assert (during.values("history_up"), during.values("dead_letters")) == ([0], [])
        assert during.values("pipeline_ready", engine="e") == [1]
        assert Scrape(worker.http.get("/metrics")).values("committed_records_total") == [7]
