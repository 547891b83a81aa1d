"""A part that is slow to stop, or fails to, leaves no traceback."""

import asyncio
from contextlib import suppress

import pytest

from phaseline.kafka import topics
from phaseline.process import supervisor
from schemas.errors import UserError
from tests.support.running.faults import unreliable
from tests.support.running.servers import until
from tests.support.services.infrastructure import clickhouse_server


def test_a_stop_that_runs_out_of_time_does_not_go_on(monkeypatch):
    monkeypatch.setattr(topics, "_STOP_SECONDS", 0)

    async def main():
        await topics.stop_in_time(asyncio.Event().wait)
        [stopping] = asyncio.all_tasks() - {asyncio.current_task()}
        assert stopping.cancelling()

    asyncio.run(main())


def test_a_stop_that_fails_logs_one_line(caplog):
    async def fail():
        raise UserError("Kafka refused a write")

    asyncio.run(topics.stop_in_time(fail))
    assert [(each.message, each.exc_info) for each in caplog.records] == [
        ("while stopping: Kafka refused a write", None)
    ]


def test_a_part_that_misses_its_cancellation_is_told_again(monkeypatch):
    monkeypatch.setattr(supervisor, "_CANCEL_AGAIN_SECONDS", 0.01)

    async def deaf_once():
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    async def main(parts):
        part = parts.spawn(deaf_once())
        await asyncio.sleep(0)
        return part

    assert asyncio.run(supervisor.Supervisor().run(main, catch_signals=False)).cancelled()


@pytest.mark.system
def test_a_server_stops_while_history_hangs(kafka, launch, tmp_path):
    with clickhouse_server(tmp_path / "server") as url, unreliable(url) as clickhouse:
        api = launch("api", *kafka.flags, "--clickhouse", clickhouse.url)
        clickhouse.mode = "hangs"
        until(lambda: clickhouse.faults, "a read that hangs")
        assert api.stop() == 0
