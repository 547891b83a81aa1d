"""The chaos test's own producer neither hangs nor drops a record."""

import asyncio

import pytest

from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import ensure_topics
from phaseline.process.ports import free_port
from schemas.topics import Topics
from tests.chaos import producer
from tests.support.running.servers import Kafka


def holding_a_record(prefix, outcomes):
    """Its client will never reach a broker."""
    nowhere = Kafka(f"127.0.0.1:{free_port()}", prefix)
    stuck = producer.PatientProducer(nowhere, "test")
    stuck.produce("plugin", b"held", None, lambda: outcomes.append("delivered"), lambda: outcomes.append("resent"))
    return nowhere, stuck


def test_a_producer_that_delivers_nothing_fails_with_the_reason(monkeypatch):
    monkeypatch.setattr(producer, "_GIVE_UP_SECONDS", 0.2)
    with pytest.raises(AssertionError, match="holds 1 records, and has delivered none"):
        holding_a_record("t", [])[1].drain_to(0)


def test_a_stuck_client_is_replaced_and_its_records_are_sent_again(kafka):
    asyncio.run(ensure_topics(Brokers.plaintext(kafka.address), Topics(kafka.prefix, 1)))
    nowhere, stuck = holding_a_record(kafka.prefix, outcomes := [])
    nowhere.address = kafka.address
    stuck._delivered_at = stuck._connected_at = stuck._connected_at - producer._RENEW_SECONDS
    stuck.drain_to(0)
    assert outcomes == ["resent", "delivered"]
