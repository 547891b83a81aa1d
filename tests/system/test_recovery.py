"""Outages, and the faults that users of Faust and aiokafka have reported. Each such test names its report."""

import asyncio
import signal

import pytest

from processors.commit import MAX_WAITING_EVENTS, Committer, Delivery
from processors.health import Health
from schemas.errors import Unavailable
from tests.support.inputs.events import core_event, plugin_event
from tests.support.running.faults import (
    SABOTAGED,
    RestartableBroker,
    changelog_keys,
    committed,
    compact_eagerly,
    configure_changelog,
    delete_records,
    sabotage,
    unreliable,
)
from tests.support.running.servers import Kafka, until, until_folded
from tests.support.services.infrastructure import clickhouse_server


def wave(second, event_type, engines=40):
    return [core_event(second, event_type, engine=f"e{number}") for number in range(engines)]


def assert_all(api, state, events):
    until_folded(api)
    assert {core["state"] for core in api.items("cores")} == {state}
    assert api.sql("SELECT count() FROM events") == [(events,)]
    assert api.differences() == []


@pytest.fixture
def clickhouse(tmp_path):
    with clickhouse_server(tmp_path / "server") as url, unreliable(url) as proxy:
        yield proxy


@pytest.mark.system
def test_a_failing_sink_pauses_the_worker_and_skips_nothing(kafka, clickhouse, launch):
    """faust-streaming/faust#315"""
    flags = [*kafka.flags, "--clickhouse", clickhouse.url]
    worker, api = launch("worker", *flags), launch("api", *flags, PHASELINE_STALE_AFTER="3")
    api.post(*wave(0, "Admitted"), *wave(1, "Ready"))
    for second, (mode, event_type) in enumerate(
        [("down", "UpdateAdmitted"), ("fails after storing", "UpdateFailed")], 2
    ):
        clickhouse.mode = mode
        kafka.send_bytes("pipeline", [b"poison"])
        api.post(*wave(second, event_type), wait=False)
        until(lambda: "waiting for history" in worker.http.get("/readyz").text, "the worker to pause")
        until(lambda: api.get("pipelines/e0/g/p/livez").json()["status"] == "unknown", "the API to go stale")
        assert api.get("pipelines/e0/g/p/readyz").status_code == worker.http.get("/livez").status_code == 200
        assert len(api.items("cores")) == 40
        clickhouse.mode = None
        until_folded(api)
    assert_all(api, "RollingBack", 160)
    assert (worker.http.get("/readyz").text, len(api.items("dead-letters"))) == ("ok", 2)


@pytest.mark.system
def test_no_offset_passes_a_slow_write(kafka, clickhouse, launch):
    """faust-streaming/faust#606"""
    flags = [*kafka.flags, "--clickhouse", clickhouse.url]
    server = launch("up", *flags, program=SABOTAGED, PHASELINE_STALE_AFTER="3")
    server.post(*wave(0, "Admitted"))
    clickhouse.mode = "slow"
    server.post(*wave(1, "Ready"), wait=False)
    # By the time that it is stale, Faust has had several turns to commit.
    until(lambda: clickhouse.faults and server.get("readyz").json()["freshness"]["stale"], "the write to hang")
    assert committed(kafka, "pipeline") == 40
    server.stop(signal.SIGKILL)
    clickhouse.mode = None
    assert_all(launch("up", *flags), "Running", 80)


@pytest.mark.system
def test_a_rebalance_under_a_backlog_before_the_first_commit(kafka, clickhouse, launch):
    """faust-streaming/faust#596"""
    flags = [*kafka.flags, "--clickhouse", clickhouse.url]
    api = launch("api", *flags)
    types = ["Admitted", "Ready", *["UpdateAdmitted", "UpdateApplied"] * 150]
    kafka.send(*(event for second, event_type in enumerate(types) for event in wave(second, event_type)))
    workers = [launch("worker", *flags, wait=False) for _ in range(2)]
    assert workers[0].ready().stop() == 0
    assert_all(api, "Running", 40 * len(types))


@pytest.mark.system
def test_a_dropped_fetch_comes_again(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data", program=SABOTAGED)
    orders = sabotage(server, "drop a fetch")
    server.post(*wave(0, "Admitted"))
    assert not orders.exists()
    assert_all(server, "Starting", 40)


@pytest.mark.system
def test_an_emptied_changelog_and_records_deleted_unread(kafka, launch):
    """faust-streaming/faust#597"""
    flags = ["up", *kafka.flags, "--data-dir", "data"]
    server = launch(*flags)
    server.post(*wave(0, "Admitted"))
    assert server.stop() == 0
    kafka.send_bytes("plugin", [b"never read"] * 3, partition=2)
    configure_changelog(kafka, {"cleanup.policy": "compact,delete"})
    for topic in ("changelog", "plugin"):
        delete_records(kafka, topic)
    server = launch(*flags)
    server.post(*wave(1, "Ready"))
    assert server.stop() == 0
    server = launch(*flags)  # Now the changelog has records again, and does not start at 0.
    assert_all(server, "Running", 80)
    [letter] = server.items("dead-letters")
    assert letter["origin"].endswith("plugin partition 2 offsets 0 to 2") and letter["cause"].startswith("lost")


@pytest.mark.system
def test_a_restart_after_compaction_and_tombstone_removal(kafka, launch):
    """faust-streaming/faust#176"""
    flags, seconds = ["up", *kafka.flags, "--data-dir", "data"], iter(range(1, 10_000))
    server = launch(*flags, PHASELINE_EVICT_AFTER="0")
    compact_eagerly(kafka)
    server.post(plugin_event(0, "completed", "r"))

    def tombstone_has_gone():
        server.post(*wave(next(seconds), "Admitted"))
        return "plugin.N1.g.p" not in changelog_keys(kafka)[0]

    until(tombstone_has_gone, "compaction")
    assert server.stop() == 0
    server = launch(*flags)
    assert [plugin["state"] for plugin in server.items("plugins")] == ["inactive"]
    assert_all(server, "Starting", 40 * (next(seconds) - 1) + 1)


@pytest.mark.system
def test_a_broker_restart_and_the_idle_connections_that_it_closes(broker_jars, launch, tmp_path):
    """aio-libs/aiokafka#1154, and faust-streaming/faust#306"""
    with RestartableBroker(tmp_path / "broker").start() as broker:
        kafka = Kafka(broker.address, "phaseline")
        server = launch("up", *kafka.flags, "--data-dir", "data", PHASELINE_STALE_AFTER="3")
        server.post(*wave(0, "Admitted"))
        broker.close()
        until(lambda: server.get("cores").json()["freshness"]["reason"] == "Kafka is not answering", "staleness")
        until(lambda: "waiting for Kafka" in server.output, "the worker to notice")
        assert server.http.get("/livez").status_code == 200
        broker.start()
        kafka.send(*wave(1, "Ready"))
        assert_all(server, "Running", 80)
        assert server.stop() == 0


@pytest.mark.system
def test_liveness_follows_progress_and_a_parked_error_ends_the_worker(kafka, launch):
    """aio-libs/aiokafka#1154"""
    server = launch("up", *kafka.flags, "--data-dir", "data", program=SABOTAGED, PHASELINE_STALL_AFTER="10")
    orders = sabotage(server, "go deaf")
    until(
        lambda: server.post(*wave(0, "Admitted"), wait=False) or server.http.get("/livez").status_code == 503, "a stall"
    )
    orders.unlink()
    until(lambda: server.http.get("/livez").text == "ok", "progress")
    sabotage(server, "park an error")
    assert server.process.wait(60) == 1
    assert "GroupAuthorizationFailedError" in server.output.splitlines()[-1] and "Traceback" not in server.output


def test_waiting_is_unready_and_only_a_stall_is_dead():
    now = [0]
    health = Health(10, lambda: now[0])
    now[0] = 100
    health.waits_for("history", "down")
    assert (health.not_live(), health.not_ready()) == (None, "waiting for history: down")
    health.no_longer_waits_for("history")
    assert health.not_ready() is None
    now[0] = 111
    assert "no progress for 11 s" in health.not_live()


@pytest.mark.system
def test_what_waits_for_history_is_bounded():
    class Down:
        def commit(self, *_):
            raise Unavailable("down")

    class Patient:
        async def history_failed(self, *_):
            await asyncio.Future()

    async def fill():
        committer, taken = Committer(Down(), Patient()), 0
        running = asyncio.create_task(committer.run())
        while taken < 10 * MAX_WAITING_EVENTS:
            room = asyncio.create_task(committer.wait_for_room())
            if not (await asyncio.wait([room], timeout=0.5))[0]:
                break
            committer.submit(Delivery(None, [None] * 1000))
            taken += 1000
        running.cancel()
        return taken

    assert MAX_WAITING_EVENTS <= asyncio.run(fill()) <= 2 * MAX_WAITING_EVENTS
