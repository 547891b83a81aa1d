"""`phaseline collect temporal` against a real Temporal dev server."""

import asyncio
import time
from collections import Counter
from contextlib import closing
from io import BytesIO

import pytest

from ingest.files.detection import Names
from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from ingest.sources.temporal import collector as collecting
from ingest.sources.temporal.client import Connection, Temporal
from ingest.sources.temporal.collector import Poller, Scope, collect
from phaseline.process.ports import free_port
from tests.support.inputs.events import anomalies, entities
from tests.support.inputs.files import read_file
from tests.support.running.polling import Crash, MemorySink, collector, run_until
from tests.support.running.servers import command, until
from tests.support.services.programs import needs
from tests.support.services.temporal import Pipeline, Pool, dev_server, self_signed

pytestmark = pytest.mark.system
DEFINITION = {"workflow_definition": {"name": "check", "steps": ["hunter2"]}}
POOL = {"payload": {"config": {"max_concurrent_emulators": 2}}}


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    needs("temporal", "openssl")
    with dev_server(
        tmp_path_factory.mktemp("temporal"), ["killed", "growing", "rolling", "crashing", "quiet", "trailing"]
    ) as server:
        yield server


@pytest.fixture
def sink():
    return MemorySink()


@pytest.fixture
def outbox(sink, tmp_path):
    with closing(Position(tmp_path / "position.sqlite")) as position:
        yield Outbox(sink, position)


class Counting(Temporal):
    def __init__(self, address):
        super().__init__(Connection(address))
        self.calls = Counter()
        self.unlisted = set()  # workflow ids

    async def executions(self, namespace, closed_since):
        async for execution, closed_at in super().executions(namespace, closed_since):
            if execution.workflow_id not in self.unlisted:
                yield execution, closed_at

    async def _call(self, method, request):
        self.calls[method] += 1
        return await super()._call(method, request)


def poll_until(api, namespace, outbox, condition):
    """Each pass has a new poller, so all that carries over is the saved position."""
    until(lambda: asyncio.run(Poller(api, namespace, "default", outbox).poll()) or condition(), "the events")


def types(sink):
    return Counter(event.record.type for event in sink.events())


def exported(temporal, namespace, handle):
    return list(read_file("f", BytesIO(temporal.export(handle, namespace)), Names(namespace=namespace)))


def finish(temporal, handle):
    temporal.call(handle.signal(Pipeline.finish))
    temporal.call(handle.result())


def test_it_survives_a_kill_with_nothing_repeated_or_lost(temporal, launch, tmp_path):
    server = launch("up", "--data-dir", "data")
    arguments = ("temporal", temporal.address, "--interval", "0.2", "--url", server.url)

    def states(route):
        return {each["workflow_id"]: each["state"] for each in server.items(route, namespace="killed")}

    with temporal.working("killed") as start:
        first = start(Pipeline, "first", DEFINITION)
        with collector(tmp_path, *arguments):
            until(lambda: states("emulators") == {"first": "ready"}, "the boot")
        second = start(Pipeline, "second", DEFINITION)
        finish(temporal, first)
        finish(temporal, second)
        with collector(tmp_path, *arguments):
            until(lambda: states("emulator-runs") == {"first": "closed", "second": "closed"}, "both runs")
            until(
                lambda: {"killed", "quiet", "default"} <= {each["subject"] for each in server.items("sources")}, "all"
            )
    expected = [event.event_id for run in (first, second) for event in exported(temporal, "killed", run)]
    stored = server.sql("SELECT event_id FROM events WHERE type != 'Heartbeat' AND stream LIKE 'workflow.killed.%'")
    assert sorted(event_id for (event_id,) in stored) == sorted(expected)
    assert states("emulators") == {"first": "deleted", "second": "deleted"}
    assert server.items("dead-letters") == server.differences() == []
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "position").rglob("*.sqlite"))


def test_closed_and_unchanged_workflows_are_not_read_again(temporal, sink, outbox, monkeypatch):
    api = Counting(temporal.address)
    with temporal.working("growing") as start:
        done, running = start(Pipeline, "done", DEFINITION), start(Pipeline, "running", DEFINITION)
        finish(temporal, done)
        poll_until(api, "growing", outbox, lambda: (types(sink)["avd.ready"], types(sink)["run.closed"]) == (2, 1))
    # With the worker gone, only these signals add to the history. They fill more than a page.
    for _ in range(60):
        temporal.call(running.signal("pipeline-cancellation-policy", {"skip_runner_cleanup": True}))
    api.calls.clear()
    poll_until(api, "growing", outbox, lambda: types(sink)["run.cleanup_skipped"] == 60)
    assert "get_workflow_execution_history" not in api.calls
    api.calls.clear()
    poll_until(api, "growing", outbox, lambda: True)
    assert api.calls == {"list_workflow_executions": 1, "describe_workflow_execution": 1}

    monkeypatch.setattr(collecting, "OVERLAP", 0)
    monkeypatch.setattr(collecting, "SWEEP_INTERVAL", 0)
    temporal.call(running.terminate())
    kept, api.unlisted = [running.result_run_id], {done.id}  # as if Temporal's retention had passed
    poll_until(api, "growing", outbox, lambda: list(outbox.position.under("closed/growing/")) == kept)
    assert outbox.position.under("open/") == {}
    expected = [event for run in (done, running) for event in exported(temporal, "growing", run)]
    assert sorted(event.to_json() for event in sink.events()) == sorted(event.to_json() for event in expected)


def test_a_run_that_is_listed_only_after_the_overlap_is_found(temporal, sink, outbox, monkeypatch):
    api = Counting(temporal.address)
    api.unlisted = {"early"}
    monkeypatch.setattr(collecting, "OVERLAP", 0)
    with temporal.working("trailing") as start:
        for name in ("early", "later"):
            finish(temporal, start(Pipeline, name, DEFINITION))
    poll_until(api, "trailing", outbox, lambda: outbox.position.get("newest close/trailing"))
    api.unlisted = set()
    monkeypatch.setattr(collecting, "SWEEP_INTERVAL", 0)
    poll_until(api, "trailing", outbox, lambda: len(outbox.position.under("closed/trailing/")) == 2)
    assert {event.record.workflow_id for event in sink.events()} == {"early", "later"}
    assert len({event.event_id for event in sink.events()}) == len(sink.events())


def test_what_is_sent_again_after_a_crash_is_a_repeat(temporal, sink, outbox):
    api = Counting(temporal.address)
    with temporal.working("crashing") as start:
        run = start(Pipeline, "run", DEFINITION)
        poll_until(api, "crashing", outbox, lambda: types(sink)["avd.ready"])
        finish(temporal, run)
    sink.crashes = True
    with pytest.raises(Crash):
        poll_until(api, "crashing", outbox, lambda: False)
    sink.crashes = False
    poll_until(api, "crashing", outbox, lambda: types(sink)["run.closed"] == 2)
    assert {each.to_json() for each in sink.events()} == {
        each.to_json() for each in exported(temporal, "crashing", run)
    }


def test_a_pool_keeps_its_leases_when_it_continues_as_new(temporal, sink, outbox):
    api, request = Counting(temporal.address), {"request_id": "q1", "workflow_id": "w", "run_id": "r"}
    with temporal.working("rolling") as start:
        pool = start(Pool, "avd-pool-manager", POOL)
        temporal.call(pool.signal("PoolAcquireSlot", request))
        temporal.call(pool.signal(Pool.roll_over, {"QueuedRequests": [request]}))
        poll_until(api, "rolling", outbox, lambda: types(sink)["pool.configured"] == 2)
    [folded] = sink.folded().values()
    assert (types(sink)["pool.started"], types(sink)["pool.carried_over"], anomalies(folded)) == (1, 1, [])
    assert [each.state for kind in ("pool", "lease") for each in entities(folded, kind)] == ["open", "queued"]


def test_a_heartbeat_follows_its_pass_and_bears_its_start(temporal, sink, outbox, monkeypatch):
    passes, poll = [], Poller.poll

    async def noted(poller):
        began = time.time_ns()
        await poll(poller)
        passes.append((began, len(sink.heartbeats())))

    monkeypatch.setattr(Poller, "poll", noted)
    run_until(collect(Connection(temporal.address), Scope(["quiet"], "h", 0.05), outbox), sink.heartbeats)
    beat, (began, sent_before_the_end) = sink.heartbeats()[0], passes[0]
    assert (beat.namespace, beat.host, beat.source, beat.reachable) == ("quiet", "", "temporal", True)
    assert beat.time <= began and sent_before_the_end == 0


def test_a_server_that_is_down_is_reported_unreachable(sink, outbox):
    run_until(collect(Connection(f"127.0.0.1:{free_port()}"), Scope(["ns"], "h", 0.05), outbox), sink.heartbeats)
    assert not sink.heartbeats()[0].reachable
    assert "cannot connect" in sink.heartbeats()[0].message


def test_tls_a_client_certificate_and_an_api_key(temporal, launch, tmp_path):
    server, (certificate, key) = launch("up", "--data-dir", "data"), self_signed(tmp_path, "temporal.test")
    (tmp_path / "api.key").write_text("key-hunter2\n")
    flags = ["--tls-ca", certificate, "--tls-server-name", "temporal.test", "--tls-cert", certificate, "--tls-key", key]
    flags += ["--api-key-file", tmp_path / "api.key", "-n", "quiet", "--url", server.url]
    with temporal.tls_front(certificate, key) as (address, calls), collector(tmp_path, "temporal", address, *flags):
        [source] = until(lambda: server.items("sources"), "a heartbeat")
    assert source["state"] == "reachable", source
    assert {call.get("authorization") for call in calls} == {"Bearer key-hunter2"}
    assert {call[":path"].rpartition("/")[2] for call in calls} <= {"GetSystemInfo", "ListWorkflowExecutions"}


def test_a_certificate_from_another_authority_is_not_trusted(temporal, sink, outbox, tmp_path):
    (certificate, key), (other, _) = self_signed(tmp_path, "temporal.test"), self_signed(tmp_path, "other.test")
    with temporal.tls_front(certificate, key) as (address, calls):
        connection = Connection(address, True, other.read_bytes(), "temporal.test", api_key="hunter2")
        run_until(collect(connection, Scope(["quiet"], "h", 0.05), outbox), sink.heartbeats)
    assert (sink.heartbeats()[0].reachable, calls) == (False, [])
    assert "hunter2" not in sink.heartbeats()[0].message + repr(connection)


def test_mistakes_are_named(temporal, tmp_path):
    common = ["--data-dir", tmp_path, "--url", f"http://127.0.0.1:{free_port()}"]
    for arguments, variables, status, words in [
        ([temporal.address, "-n", "misspelt"], {}, 1, "check --namespace"),
        ([f"http://me:hunter2@{temporal.address}"], {}, 2, "HOST:PORT"),
        ([temporal.address, "--tls-ca", __file__], {}, 2, "PEM"),
        ([temporal.address], {"TEMPORAL_API_KEY": "Bearer hunter2"}, 2, "TEMPORAL_API_KEY"),
    ]:
        done = command("collect", "temporal", *arguments, *common, **variables)
        assert done.returncode == status and words in done.stderr, done.stderr
        assert "Traceback" not in done.stderr and "hunter2" not in done.stderr
