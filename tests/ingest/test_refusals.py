"""A POST of which nothing is accepted, and what our own producers make of the answer."""

import asyncio
import json
from contextlib import closing

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from ingest.files.detection import Names
from ingest.files.importer import import_files
from ingest.http import intake
from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from phaseline.client import Client
from phaseline.commands.collect.running import _HttpSink
from schemas.errors import UserError
from schemas.times import SECOND
from schemas.versions import NEWEST
from tests.support.inputs.events import START, core_event

TAKEN, AHEAD = core_event(0, "Admitted"), core_event(7200, "Ready")


class SlowServer:
    """Intake on a machine whose clock stands at the time of TAKEN."""

    def __init__(self):
        self.app, self.events = FastAPI(), []
        self.app.include_router(intake.intake_routes(self, NEWEST))

    def time_ns(self):
        return START + SECOND

    async def send(self, events, wait):
        self.events += events

    def reached_by(self, work):
        async def main():
            async with Client.of_app(self.app) as client:
                return await asyncio.wait_for(work(client), 20)

        return asyncio.run(main())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(intake, "time", server := SlowServer())
    return server


def test_the_status_says_whether_anything_was_accepted(server):
    def post(*events):
        return TestClient(server.app).post("/api/v1/events/pipeline", json=events)

    assert [post(*events).status_code for events in ([], [TAKEN, 7], [7])] == [200, 200, 422]
    answer = post(AHEAD, 7)
    assert answer.headers["content-type"] == "application/problem+json"
    assert (answer.json()["accepted"], [each["index"] for each in answer.json()["rejected"]]) == (0, [0, 1])
    assert "over an hour ahead" in answer.json()["detail"]


def test_the_importer_and_commands_give_the_cause(server, tmp_path):
    (file := tmp_path / "events.jsonl").write_text(json.dumps(AHEAD))
    outcome = server.reached_by(lambda client: import_files(client.post_events, [file], print, Names()))
    assert (outcome.accepted, outcome.rejected) == (0, 1) and "over an hour ahead" in outcome.rejections[0].cause
    with pytest.raises(UserError, match="over an hour ahead"):
        server.reached_by(lambda client: client.send_events("pipeline", [AHEAD]))


def test_a_collector_counts_and_logs_what_is_refused_and_goes_on(server, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(intake, "MAX_BODY_BYTES", 500)
    many = [core_event(0, "Admitted", core) for core in range(1, 10)]

    async def collect(client):
        with closing(Position(tmp_path / "position")) as position:
            outbox = Outbox(_HttpSink(client), position)
            for events in ([TAKEN], [AHEAD], [*many, core_event(0, "Ready", message="x" * 500)]):
                await outbox.deliver("pipeline", events)
            return outbox.accepted, outbox.rejected

    assert (server.reached_by(collect), len(server.events)) == ((10, 2), 10)
    assert "over an hour ahead" in caplog.messages[0] and "too large" in caplog.messages[1]
