"""What topics are created with, on one real broker. test_three_brokers has replication."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import PolicyViolationError

from phaseline.kafka import creation, topics
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import ensure_topics
from schemas.errors import UserError
from schemas.topics import Topics
from tests.support.running.faults import topic_settings

# As Amazon documents them for MSK Serverless.
EDITABLE = {"cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.type", "retention.ms"}


def create(kafka):
    asyncio.run(ensure_topics(Brokers.plaintext(kafka.address), Topics(kafka.prefix, 1)))
    return {name: topic_settings(kafka, f"{kafka.prefix}.{name}") for name in ("plugin", "changelog")}


def with_policy(monkeypatch, refusal):
    """Stands in for a managed service's policy, which is a Java class. `refusal` gives its words for a setting."""
    original = AIOKafkaAdminClient.create_topics

    async def create_topics(admin, topics):
        for topic in topics:
            if words := next(filter(None, (refusal(*each) for each in topic.topic_configs.items())), None):
                return SimpleNamespace(topic_errors=[(topic.name, PolicyViolationError.errno, words)])
        return await original(admin, topics)

    monkeypatch.setattr(AIOKafkaAdminClient, "create_topics", create_topics)


def test_a_single_broker_takes_every_setting(kafka, caplog):
    assert create(kafka) == {
        "plugin": {**creation.EVENTS, "min.insync.replicas": "1"},
        "changelog": {**creation.CHANGELOG, "min.insync.replicas": "1"},
    }
    assert "phaseline" not in {record.name.partition(".")[0] for record in caplog.records}


@pytest.mark.parametrize("words", ["{} cannot be set", "Not allowed"])
def test_a_managed_service_gets_the_settings_that_it_allows(kafka, monkeypatch, caplog, words):
    def refusal(key, value):
        return (key not in EDITABLE or (key == "max.message.bytes" and int(value) > 8 << 20)) and words.format(key)

    with_policy(monkeypatch, refusal)
    assert create(kafka) == {
        "plugin": {"max.message.bytes": "2097152", "message.timestamp.type": "LogAppendTime"},
        "changelog": {"max.message.bytes": "2097152", "cleanup.policy": "compact"},
    }
    assert "segment.bytes" in caplog.text


def test_only_the_setting_that_is_refused_is_left_out(kafka, monkeypatch):
    with_policy(monkeypatch, lambda key, _: key == "segment.bytes" and f"{key} is fixed")
    assert creation.CHANGELOG.keys() - create(kafka)["changelog"].keys() == {"segment.bytes"}


def test_the_declared_topic_is_needed_only_once_something_is_declared(kafka, monkeypatch):
    brokers, wanted = Brokers.plaintext(kafka.address), Topics(kafka.prefix, 8)
    monkeypatch.setattr(topics, "_WATCH_SECONDS", 0)
    asyncio.run(ensure_topics(brokers, Topics(kafka.prefix, 2, has_declared=False)))  # as the first release left them
    with monkeypatch.context() as locked:
        with_policy(locked, lambda *_: "Ask the platform team")
        found = asyncio.run(ensure_topics(brokers, wanted))
        assert (found.partitions, found.declared in found.sources) == (2, False)
        with pytest.raises(UserError, match=r"create .*\.declared with 2 partitions.*Ask the platform team"):
            asyncio.run(ensure_topics(brokers, wanted, needs_declared=True))
    assert asyncio.run(ensure_topics(brokers, wanted)) == Topics(kafka.prefix, 2)
    with pytest.raises(UserError, match="has been created; start this again"):
        asyncio.run(asyncio.wait_for(topics.watch_for_declared(brokers, found), 60))


def test_a_refusal_names_the_setting(kafka, monkeypatch):
    monkeypatch.setitem(creation.CHANGELOG, "cleanup.policy", "shred")
    with pytest.raises(UserError, match=r"changelog with .*cleanup\.policy=shred: .*configuration cleanup\.policy"):
        create(kafka)
