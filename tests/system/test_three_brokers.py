"""Topics and clients on a cluster of which a broker is missing. test_chaos runs whole deployments on one."""

import asyncio
import signal

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from confluent_kafka.admin import NewTopic

from ingest import publisher
from phaseline.kafka import topics as setup
from phaseline.kafka.brokers import Brokers
from processors.health import Health
from processors.kafka import changelog
from schemas.errors import KAFKA_IS_AWAY, Unavailable
from schemas.topics import Topics
from tests.support.inputs.events import admitted, core_event
from tests.support.running.faults import topic_settings
from tests.support.running.servers import Kafka, until
from tests.support.services.three_brokers import BROKERS, ThreeBrokers

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(broker_jars, tmp_path_factory):
    """Broker 3 starts only when a test asks for `whole`."""
    with ThreeBrokers(tmp_path_factory.mktemp("kafka")) as brokers:
        yield brokers.start(1, 2)


@pytest.fixture(scope="module")
def whole(cluster):
    return cluster.start(3)


def reach(cluster):
    return Brokers(tuple(cluster.address.split(",")), None, None)


def create(cluster, name, **options):
    admin = Kafka(cluster.address, "").admin
    admin.create_topics([NewTopic(name, 1, **options)])[name].result(60)
    for node in BROKERS:
        until(lambda node=node: (name, 0) in cluster.partitions(node), "the topic")


def test_a_cluster_that_has_not_all_started_gets_no_topics(cluster, monkeypatch):
    monkeypatch.setattr(setup, "_SETTLE_SECONDS", 0)
    with pytest.raises(Unavailable, match=r"replication factor of 3 .*start the brokers that are missing"):
        asyncio.run(setup.ensure_topics(reach(cluster), Topics("early", 1)))
    assert not cluster.partitions(1)


def test_topics_are_safely_replicated_although_a_broker_is_down(whole, caplog):
    whole.kill(3)  # It is still listed at first, and then no longer.
    for prefix in ("listed", "unlisted"):
        asyncio.run(setup.ensure_topics(reach(whole), Topics(prefix, 3)))
        asyncio.run(setup.ensure_transitions_topic(reach(whole), Topics(prefix, 3)))
        until(lambda: all(3 not in each["isr"] for each in whole.partitions(1).values()), "Kafka to miss the broker")
    partitions = whole.start(3).partitions(1)
    assert [sorted(each["replicas"]) for each in partitions.values()] == [[1, 2, 3]] * 2 * 7 * 3
    kafka = Kafka(whole.address, "")
    assert {topic_settings(kafka, name)["min.insync.replicas"] for name, _ in partitions} == {"2"}
    assert not [record for record in caplog.records if record.name.startswith("phaseline")]


@pytest.mark.parametrize(("replicas", "fault"), [(1, "a replication factor of 1"), (3, "min.insync.replicas=1")])
def test_an_existing_topic_that_is_unsafe_is_named(whole, caplog, replicas, fault):
    topics = Topics(f"old{replicas}", 1)
    create(whole, topics.source("plugin"), replication_factor=replicas)
    asyncio.run(setup.ensure_topics(reach(whole), topics))
    assert f"{topics.prefix}.plugin has {fault}" in caplog.text


def test_producers_and_consumers_go_on_after_a_partition_was_leaderless_for_longer_than_they_wait(whole, monkeypatch):
    """aio-libs/aiokafka#1017"""
    monkeypatch.setattr(setup, "_DELIVERY_MS", 2000)
    monkeypatch.setattr(changelog, "_SLOW_SECONDS", 0.2)
    topics, health = Topics("lonely", 1), Health(60)
    home = TopicPartition(topics.source("pipeline"), 0)
    create(whole, home.topic, replica_assignment=[[2]])

    async def eventually(condition):
        await asyncio.to_thread(until, condition, "the outage to show")

    async def main():
        reader = AIOKafkaConsumer(home.topic, **reach(whole).client_options(), auto_offset_reset="earliest")
        async with asyncio.timeout(120), setup.durable_producer(reach(whole)) as producer, reader:
            intake, writer = publisher.KafkaPublisher(producer, topics), changelog.PatientWriter(producer, health)
            await intake.send([admitted(core_event(0, "Admitted"))], wait=False)
            whole.signal(2, signal.SIGSTOP)
            try:
                await eventually(
                    lambda: whole.partitions(1)[home]["leader"] == whole.partitions(3)[home]["leader"] == -1
                )
                await producer.client.force_metadata_update()
                with pytest.raises(Unavailable, match=KAFKA_IS_AWAY):
                    await intake.send([admitted(core_event(1, "Ready"))], wait=False)
                writing = asyncio.create_task(writer.send(home.topic, [(0, "held", b"")]))
                await eventually(
                    lambda: "0 has not taken a write (LeaderNotAvailableError)" in (health.not_ready() or "")
                )
            finally:
                whole.signal(2, signal.SIGCONT)
            await writing
            assert health.not_ready() is None
            await intake.send([admitted(core_event(1, "Ready", engine="later"))], wait=False)
            return [(await reader.getone()).key for _ in range(3)]

    assert asyncio.run(main()) == [b"pipeline.e.g.p", b"held", b"pipeline.later.g.p"]


def test_committed_offsets_are_found_after_the_coordinator_has_moved(whole):
    home = TopicPartition("moving", 0)
    create(whole, home.topic, replication_factor=3)

    async def main():
        options = reach(whole).client_options()
        async with asyncio.timeout(60), AIOKafkaConsumer(**options, group_id="g", enable_auto_commit=False) as group:
            group.assign([home])
            await group.commit({home: 7})
            group._coordinator.coordinator_id = group._coordinator.coordinator_id % 3 + 1
            return await group.committed(home)

    assert asyncio.run(main()) == 7
