"""Heads that the changelog cannot carry, or no longer has."""

import asyncio
from random import Random
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from lifecycles.engine.head import Head
from lifecycles.shipped import SHIPPED
from phaseline.kafka.brokers import Brokers
from processors.kafka import changelog
from query_api.state import follower
from query_api.state.live_view import LiveView
from schemas.errors import Unavailable
from schemas.topics import IN_HISTORY, Topics
from tests.support.inputs.events import core_event
from tests.support.running.faults import configure_changelog

STREAM = "pipeline.e.g.p"


@pytest.mark.system
@pytest.mark.parametrize(("limit", "cores"), [(1_048_588, 130), (30_000, 10)], ids=["Kafka's default", "a tiny one"])
def test_a_state_over_the_topics_limit_is_served_and_survives_a_restart(kafka, launch, limit, cores):
    random, flags = Random(1), ["up", *kafka.flags, "--data-dir", "data"]

    def failure(core, engine="e"):
        """With text that compresses badly."""
        names = ("error_kind", "message", "source", "node", "node_kind")
        error = {name: "".join(chr(random.randrange(0x4E00, 0x9FFF)) for _ in range(1000)) for name in names}
        return core_event(1, "RuntimeError", core, engine, error=error)

    server = launch(*flags)
    configure_changelog(kafka, {"max.message.bytes": limit})
    server.post(*(core_event(0, "Admitted", core) for core in range(cores)))
    server.post(*map(failure, range(cores)))
    server.post(*(failure(0, f"small{number}") for number in range(40)))  # Together they too are over a tiny limit.
    server.post(core_event(2, "Admitted", cores))
    before = server.items("cores", limit=10_000)
    assert len(before) == cores + 41
    assert server.stop() == 0
    server = launch(*flags)
    assert server.items("cores", limit=10_000) == before
    server.post(core_event(3, "Ready", cores))
    assert server.differences() == []


def test_a_large_head_is_not_even_offered_to_kafka():
    large = Head(0, 1, False, False, bytes(8 << 20))
    assert list(changelog.head_records(Topics("t", 1), {STREAM: large})) == [(0, STREAM, IN_HISTORY)]


@pytest.mark.parametrize("value", [IN_HISTORY, None], ids=["too large", "compacted away"])
def test_no_checkpoint_counts_before_a_missing_head_has_come_from_history(monkeypatch, value):
    view, source = LiveView(SHIPPED), ("t.pipeline", 0)
    view.apply({STREAM: Head(0, 1, False, False, b"")})
    records = [
        SimpleNamespace(key=STREAM.encode(), value=value),
        SimpleNamespace(key=b"#t.pipeline", value=b"5", offset=1),
    ]

    async def main():
        following = follower.ChangelogFollower(
            Brokers.plaintext("127.0.0.1:1").client_options(), Topics("t", 1), view, 1
        )
        following._database, outages = None, [Unavailable("down")]

        def from_history(_, streams):
            assert not following._reached({source: 5})
            if outages:
                raise outages.pop()
            return {stream: Head(0, 2, True, True, b"") for stream in streams}

        monkeypatch.setattr(follower, "newest_heads", from_history)
        monkeypatch.setattr(follower, "_RETRY_SECONDS", 0)
        await following._apply(TopicPartition("t.changelog", 0), records)
        await following.stop()
        return following._reached({source: 5})

    assert asyncio.run(main()) and not view.heads
