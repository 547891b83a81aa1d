"""`collect waggle`, against a stand-in for the Sage data API."""

import asyncio
import time
from contextlib import closing
from itertools import pairwise

import httpx
import pytest

from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from ingest.sources.waggle import collector as waggle
from ingest.sources.waggle.collector import Scope, collect
from ingest.sources.waggle.nodes import Nodes
from phaseline.commands.collect.waggle import waggle as waggle_command
from schemas.errors import UserError, WrongCall
from schemas.times import HOUR, SECOND, format_time, parse_time
from tests.support.inputs.events import START
from tests.support.running.polling import ROWS, Crash, MemorySink, collector, run_until
from tests.support.running.servers import command, until
from tests.support.services.sage_api import Sage, goal_record, record

LIFE = ["queued", "selected", "scheduled", "initializing", "running", "complete"]
DAY = Scope(START, START + 24 * HOUR)


def run(start, key="a", **where):
    return [record(start + step * SECOND, name, key, **where) for step, name in enumerate(LIFE)]


@pytest.fixture
def sage():
    with Sage().serve() as api:
        yield api


class Receiver(MemorySink):
    def __init__(self, api, position):
        super().__init__()
        self.api, self.outbox = api, Outbox(self, position)

    def collecting(self, scope):
        return collect(httpx.URL(self.api.url), scope, self.outbox)

    def read(self, scope=DAY):
        asyncio.run(self.collecting(scope))

    def times(self):
        return [event.time for event in self.events()]


@pytest.fixture
def receiver(sage, tmp_path):
    with closing(Position(tmp_path / "position")) as position:
        yield Receiver(sage, position)


def test_a_past_range_is_sent_once_in_time_order_with_no_heartbeat(sage, receiver):
    sage.stored = [each for hour in range(-1, 25) for each in run(START + hour * HOUR - 2 * SECOND, f"r{hour}")]
    receiver.read()
    assert len(receiver.sent) == 24 * len(LIFE)
    assert receiver.times() == sorted(set(receiver.times()))
    assert (sage.queries[0][0], sage.queries[-1][1]) == (DAY.since, DAY.until)
    windows = list(dict.fromkeys(sage.queries))
    assert len(windows) > 1 and all(first[1] == second[0] for first, second in pairwise(windows))


def test_goals_are_read_by_query_and_from_the_stream(sage, receiver):
    now = time.time_ns()
    sage.stored = [goal_record(now - 60 * SECOND, name) for name in ("submitted", "received")]

    def remove():
        sage.broadcast(goal_record(now, "removed"))
        return True

    steps = [lambda: sage.streams, remove, lambda: len(receiver.events()) == 2]
    run_until(receiver.collecting(Scope(now - HOUR)), *steps)
    assert [event.record.type for event in receiver.events()] == ["goal.received", "goal.removed"]


def test_a_crowded_window_is_split(sage, receiver, monkeypatch):
    monkeypatch.setattr(waggle, "MAX_WINDOW_BYTES", 2_000)
    sage.stored = [each for minute in range(5) for each in run(START + minute * 60 * SECOND, f"r{minute}")]
    sage.stored += [record(START + HOUR, "queued", f"same-moment-{number}") for number in range(20)]
    receiver.read()
    assert len(receiver.sent) == len(sage.stored)
    assert receiver.times() == sorted(receiver.times())


def test_reading_resumes_after_the_last_acknowledged_window(sage, receiver):
    sage.stored = run(START + 20 * HOUR)
    receiver.crashes = True
    with pytest.raises(Crash):
        receiver.read()
    unacknowledged, receiver.crashes = sage.queries[-1][0], False
    sage.queries.clear()
    sage.stored.append(record(unacknowledged - 60 * SECOND, "queued", "uploaded-late"))
    receiver.read()
    assert sage.queries[0][0] == unacknowledged - HOUR > START
    assert len(receiver.sent) == 2 * len(LIFE) + 1


def test_an_age_counts_from_the_first_run(sage, receiver):
    sage.faults = [403]
    with pytest.raises(UserError, match="403; check the data API's URL"):
        receiver.read()
    receiver.read(Scope(START + 5 * HOUR, DAY.until))
    assert sage.queries[1][0] == START


@pytest.mark.parametrize("fault", [500, 429, "cut", "early end"])
def test_a_failed_query_is_tried_again(sage, receiver, fault):
    sage.stored, sage.faults = run(START), [fault]
    receiver.read()
    assert (len(receiver.sent), receiver.outbox.rejected) == (len(LIFE), 0)


def test_a_bad_record_is_rejected_and_the_rest_are_read(sage, receiver, caplog):
    sage.stored = [{**record(START, "failed"), "value": '{"plugin_args": "hunter2'}, *run(START)]
    receiver.read()
    assert (len(receiver.sent), receiver.outbox.rejected) == (len(LIFE), 1)
    assert "not valid JSON" in caplog.text and "hunter2" not in caplog.text


def test_once_stops_at_the_present_with_no_heartbeat(sage, receiver):
    now = time.time_ns()
    sage.stored = run(now - HOUR) + run(now - HOUR, vsn="W0011")
    receiver.read(Scope(now - 2 * HOUR, vsns=["W001", "W002"], once=True))
    assert [event.record.node for event in receiver.sent] == ["W001"] * len(LIFE)


def test_the_stream_brings_records_that_no_query_has(sage, receiver):
    now = time.time_ns()

    def broadcast():
        sage.broadcast(record(now, "queued", vsn="W0011"), record(now - 2 * HOUR, "queued"), record(now, "running"))
        return True

    scope = Scope(now - HOUR, vsns=["W001", "W002"])
    run_until(receiver.collecting(scope), lambda: sage.streams, broadcast, receiver.events)
    assert [(event.record.node, event.record.type) for event in receiver.events()] == [("W001", "running")]
    assert [beat.node for beat in receiver.heartbeats()] == ["W001", "W002"]


@pytest.mark.parametrize("has_stream", [True, False])
def test_queries_find_a_late_upload_that_the_stream_missed(sage, receiver, has_stream):
    now, sage.has_stream = time.time_ns(), has_stream
    sage.stored = run(now - 60 * SECOND, "b")

    def upload_late():
        sage.stored += run(now - HOUR // 2)
        sage.end_streams()
        return True

    steps = [lambda: len(sage.queries) > 3, upload_late, lambda: len(receiver.events()) >= 2 * len(LIFE)]
    run_until(receiver.collecting(Scope(now - HOUR, interval=0.01)), *steps)
    assert len(receiver.events()) == 2 * len(LIFE)


@pytest.mark.parametrize("heard_before", [True, False])
def test_a_node_that_was_cut_off_for_days_is_read_once_it_is_back(sage, receiver, heard_before):
    now, sage.has_stream = time.time_ns(), False
    sage.stored = run(now - HOUR // 2, vsn="W002") + (run(now - 80 * HOUR) if heard_before else [])
    backlog = [each for hours in (70, 30, 2, 0.01) for each in run(now - int(hours * HOUR), f"r{hours}")]
    everything = len(sage.stored) + len(backlog)

    def upload():
        sage.stored += backlog
        return True

    steps = [receiver.heartbeats, upload, lambda: len(receiver.events()) >= everything]
    run_until(receiver.collecting(Scope(now - 100 * HOUR, interval=0.001)), *steps)
    assert len(receiver.events()) == everything


def test_a_restart_finds_what_a_node_uploaded_and_then_fell_silent(sage, receiver):
    now = time.time_ns()
    sage.stored, scope = run(now - 80 * HOUR), Scope(now - 100 * HOUR, once=True)
    receiver.read(scope)
    sage.stored += run(now - 50 * HOUR, "b")
    receiver.read(scope)
    assert sorted(set(receiver.times())) == [parse_time(each["timestamp"]) for each in sage.stored]


def test_a_node_that_stays_silent_costs_ever_fewer_queries(receiver):
    nodes = Nodes(receiver.outbox.position, START, ["W001"])
    year = range(START + 2 * HOUR, START + 365 * 24 * HOUR, HOUR)
    asked = [now for now in year if nodes.to_read_again(now - HOUR, now)]
    assert len(asked) < 80 and asked[-1] > START + 300 * 24 * HOUR


def test_heartbeats_say_when_the_service_is_down(sage, receiver):
    sage.faults = [None, None, 404]
    scope = Scope(time.time_ns() - HOUR // 2, interval=0.01)
    run_until(receiver.collecting(scope), lambda: len(receiver.heartbeats()) == 3)
    assert [(beat.node, beat.reachable) for beat in receiver.heartbeats()] == [("*", True), ("*", False), ("*", True)]


def test_following_ends_at_a_future_until(sage, receiver):
    until_then = time.time_ns() + SECOND // 2
    sage.stored = [record(until_then - 1, "queued"), record(until_then, "running")]
    receiver.read(Scope(until_then - HOUR, until_then))
    assert receiver.times() == [until_then - 1]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"since": "yesterday"}, "--since: 'yesterday' is not"),
        ({"since": "1714557600"}, "before 2000"),
        ({"since": "2200-01-01"}, "future"),
        ({"until": "2024-05-01"}, "--until must be after --since"),
        ({"vsn": ["W001,W002"]}, "once for each"),
    ],
)
def test_a_wrong_call_names_the_flag(sage, tmp_path, wrong, cause):
    with pytest.raises(WrongCall, match=cause):
        waggle_command(sage.url, url=sage.url, data_dir=tmp_path, **wrong)


@pytest.mark.system
def test_runs_reach_history_once_across_a_kill(sage, launch, tmp_path):
    server, now = launch("up", "--data-dir", "data"), time.time_ns()
    api = sage.url.replace("//", "//me:hunter2@") + "/api/v1/query"
    sage.stored = run(START, "old") + run(now - 600 * SECOND)
    past = ["--since", "2024-05-01", "--until", format_time(START + HOUR), "--vsn", "w001"]
    done = command("collect", "waggle", api, *past, "--url", server.url, "--data-dir", tmp_path / "position")
    assert (done.returncode, done.stdout, done.stderr) == (0, "6 accepted, 0 rejected\n", "")
    assert sage.authorization.startswith("Basic ")

    def states():
        return {each["run"]: each["state"] for each in server.items("plugin-runs")}

    later, arguments = run(now - 60 * SECOND, "b"), ["waggle", api, "--url", server.url]
    with collector(tmp_path, *arguments):
        until(lambda: sage.streams, "the stream")
        sage.broadcast(*later[:-1])
        until(lambda: states().get("b") == "running", "the live records")
    sage.stored += later
    with collector(tmp_path, *arguments):
        until(lambda: states() == dict.fromkeys(["old", "a", "b"], "completed"), "the gap to be closed")
    assert server.sql(ROWS) == [(3 * len(LIFE),)]
    assert [each["subject"] for each in server.items("sources")] == ["*"]
    assert "hunter2" not in str(server.sql("SELECT * FROM events"))
