"""The repairs to aiokafka that one broker can show. test_three_brokers and test_chaos have the others."""

import asyncio

import httpx
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.client import AIOKafkaClient
from aiokafka.errors import RequestTimedOutError
from aiokafka.structs import BrokerMetadata

from phaseline import client as http
from phaseline.kafka import repairs
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import ensure_topics
from phaseline.process.ports import free_port
from schemas.errors import KAFKA_IS_AWAY, Unavailable
from schemas.topics import Topics


def read_after(kafka, mishap):
    brokers, home = Brokers.plaintext(kafka.address), TopicPartition(f"{kafka.prefix}.plugin", 0)
    asyncio.run(ensure_topics(brokers, Topics(kafka.prefix, 1)))
    kafka.send_bytes("plugin", [b"read"])

    async def main():
        reader = AIOKafkaConsumer(**brokers.client_options(), auto_offset_reset="earliest")
        async with asyncio.timeout(30), reader:
            mishap(reader)
            reader.assign([home])
            return (await reader.getone()).value

    return asyncio.run(main())


def test_a_client_goes_back_to_its_first_addresses_once_all_brokers_that_it_knows_are_gone(kafka):
    def forget(reader):
        reader._client.cluster._brokers = {7: BrokerMetadata(7, "127.0.0.1", free_port(), None)}

    assert read_after(kafka, forget) == b"read"


def test_fetching_starts_again_after_a_surprise(kafka, monkeypatch):
    def surprise(reader):
        async def fail_once(*_):
            del reader._fetcher._proc_fetch_request
            raise AssertionError

        reader._fetcher._proc_fetch_request = fail_once

    monkeypatch.setattr(repairs, "_RESTART_SECONDS", 0)
    assert read_after(kafka, surprise) == b"read"


def test_a_timeout_on_a_connection_that_is_gone_is_still_a_timeout():
    async def main():
        client = AIOKafkaClient(**Brokers.plaintext("127.0.0.1:1").client_options())

        class Vanishing:
            def connected(self):
                return True

            async def send(self, *_, **__):
                client._conns.clear()
                raise TimeoutError

        client._conns[1, 0] = Vanishing()
        await client.send(1, None)

    with pytest.raises(RequestTimedOutError):
        asyncio.run(main())


def test_an_import_waits_out_an_outage_of_kafka_and_no_other_failure(monkeypatch):
    monkeypatch.setattr(http, "_RETRY_SECONDS", 0)
    problems = [f"{KAFKA_IS_AWAY} (no leader); send them again"] * 2 + [None, "Kafka refused the events"]

    def answer(_):
        if detail := problems.pop(0):
            return httpx.Response(503, json={"detail": detail}, headers={"content-type": http.PROBLEM})
        return httpx.Response(200, json={"accepted": 1})

    client = http.Client(transport=httpx.MockTransport(answer), base_url="http://phaseline")
    assert asyncio.run(client.post_patiently("plugin", b"[]")) == {"accepted": 1}
    with pytest.raises(Unavailable, match="refused"):
        asyncio.run(client.post_patiently("plugin", b"[]"))
