"""A part that is slow to stop, or fails to, leaves no traceback."""

import asyncio

from phaseline.kafka import topics
from schemas.errors import UserError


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
