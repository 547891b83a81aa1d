"""Each private part of Faust that the worker overrides. test_recovery has those that need a broker to show."""

import asyncio
import inspect
import ssl
from types import SimpleNamespace

import pytest
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.errors import CommitFailedError, KafkaTimeoutError, TopicAuthorizationFailedError
from faust.tables.recovery import RebalanceAgain
from faust.types import TP

from lifecycles.engine.head import Head, encode_head
from phaseline.kafka.brokers import Brokers, Sasl
from processors.health import Health
from processors.kafka import driver, faust_hooks
from processors.kafka.faust_hooks import Fetch
from schemas.topics import Topics

SOURCE = TP("t.plugin", 0)
HOOKS = {
    faust_hooks._Thread: {"_create_worker_consumer", "_commit", "on_thread_stop", "verify_event_path"},
    faust_hooks.BatchConsumer: {"_new_consumer_thread", "_new_offset", "_add_gap", "_getmany"},
    faust_hooks.BatchApp: {"_new_transport", "_create_directories", "_wait_for_table_recovery_completed"},
    faust_hooks._PatientRecovery: {"_wait"},
    faust_hooks.WholeFetch: {"loads_value"},
    driver._HeadTable: {"apply_changelog_batch"},
}


PLAINTEXT = Brokers.plaintext("127.0.0.1:1")


def with_app(check, brokers=PLAINTEXT):
    async def main():
        app = driver.FaustWorker(brokers.client_options(), Topics("t", 8), None, None, 0, Health(10), None).app
        app.finalize()
        await check(app)

    asyncio.run(main())


@pytest.mark.parametrize("ours", HOOKS, ids=lambda ours: ours.__name__)
def test_each_hook_overrides_something_and_nothing_is_overridden_by_chance(ours):
    theirs = ours.__mro__[1]
    functions = {name for name, value in vars(ours).items() if inspect.isfunction(value) and name != "__init__"}
    assert {name for name in functions if hasattr(theirs, name)} == HOOKS[ours]
    for name in HOOKS[ours]:
        assert inspect.iscoroutinefunction(getattr(ours, name)) == inspect.iscoroutinefunction(getattr(theirs, name))


def test_faust_is_set_up_as_its_hooks_assume(monkeypatch, tmp_path):
    """faust-streaming/faust#47"""
    for name, value in {"PROCESSING_GUARANTEE": "exactly_once", "BROKER_URL": "kafka://127.0.0.1:2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    async def check(app):
        app._create_directories()
        assert (app.conf.processing_guarantee.value, app.conf.broker_consumer[0].port) == ("at_least_once", 1)
        consumer = app.batch_consumer._thread._create_worker_consumer(app.transport)
        assert (consumer._isolation_level, consumer._fetch_max_wait_ms) == ("read_committed", 100)
        assert consumer._max_poll_interval_ms > 365 * 86_400_000
        await consumer.stop()

    with_app(check)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tls", [None, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)], ids=["clear", "tls"])
@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_fausts_consumer_and_producer_are_secured_as_our_own_clients_are(tls, mechanism):
    brokers = Brokers(PLAINTEXT.addresses, tls, mechanism and Sasl(mechanism, "me", "hunter2"))
    wanted = brokers.security_options()

    async def check(app):
        consumer = app.batch_consumer._thread._create_worker_consumer(app.transport)
        producer = app.producer._new_producer()
        for client in (consumer._client, producer.client):
            assert {name: getattr(client, f"_{name}") for name in wanted} == wanted
        await consumer.stop()
        await producer.stop()

    with_app(check, brokers)


def test_only_durable_offsets_are_offered_for_commit_whatever_is_acked_or_skipped():
    async def check(app):
        consumer = app.batch_consumer
        consumer._acked[SOURCE].append(99)
        await consumer._add_gap(SOURCE, 0, 99)
        assert (consumer._new_offset(SOURCE), bool(consumer._gap[SOURCE])) == (None, False)
        consumer.declare_durable(Fetch(SOURCE, [], 40))
        assert (consumer._new_offset(SOURCE), consumer._acked[SOURCE]) == (40, [])

    with_app(check)


def test_a_refused_commit_does_not_crash_the_app():
    class Refusing:
        async def commit(self, offsets):
            raise CommitFailedError

    async def check(app):
        thread = app.batch_consumer._thread
        thread._ensure_consumer, thread.assignment = Refusing, lambda: {SOURCE}
        assert await thread._commit({SOURCE: 1}) is False
        assert app.failure() is None
        await thread.crash(error := RuntimeError())
        assert app.failure() is error

    with_app(check)


def test_recovery_leaves_the_store_alone_until_the_takeover():
    async def check(app):
        table, head = app.tables["heads"], Head(0, 1, False, True, b"")
        table.data["gone"] = head
        records = [SimpleNamespace(key=b"gone", value=None), SimpleNamespace(key=b"new", value=encode_head(head))]
        table.apply_changelog_batch([SimpleNamespace(value=Fetch(SOURCE, records, 2))])
        assert dict(table.data) == {"gone": head}
        table.adopt_recovered()
        assert dict(table.data) == {"new": head}

    with_app(check)


def test_recovery_starts_again_when_a_changelog_partition_stays_leaderless():
    async def fail(error):
        raise error

    async def check(app):
        recovery = app.tables.recovery
        with pytest.raises(TopicAuthorizationFailedError):
            await recovery._wait(fail(TopicAuthorizationFailedError()))
        assert not recovery.signal_recovery_start.is_set()
        with pytest.raises(RebalanceAgain):
            await recovery._wait(fail(KafkaTimeoutError()))
        assert recovery.signal_recovery_start.is_set()

    with_app(check)


def test_an_idle_partition_raises_no_warning(caplog):
    async def check(app):
        app.batch_consumer._thread.verify_event_path(10.0**12, SOURCE)

    with_app(check)
    assert not caplog.records


def test_fetches_reach_the_agent_whole_and_in_the_order_of_their_numbers():
    fetches = [Fetch(TP("t.plugin", number), ["a", "b"], 7, serial) for serial, number in enumerate([3, 0, 2])]
    handed = list(faust_hooks._InOrder().iterate({each.tp: faust_hooks._as_one_record(each) for each in fetches}))
    assert [faust_hooks.WholeFetch().loads_value(None, record) for _, record in handed] == fetches
    assert {record.offset for _, record in handed} == {6}


def test_a_consumer_stops_cleanly_while_a_fetch_waits_to_be_tried_again():
    async def check(app):
        thread = app.batch_consumer._thread
        consumer = thread._consumer = thread._create_worker_consumer(app.transport)
        consumer._fetcher = Fetcher(consumer._client, consumer._subscription)
        consumer._fetcher._pending_tasks.add(waiting := asyncio.create_task(asyncio.Event().wait()))
        await thread.on_thread_stop()
        assert waiting.cancelled()

    with_app(check)
