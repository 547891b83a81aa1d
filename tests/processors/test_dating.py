"""An event that is dated ahead counts from its first arrival."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from lifecycles.findings.evaluation import assess
from lifecycles.findings.facts import Facts
from lifecycles.shipped import SHIPPED
from processors.fold import dating
from processors.health import Health
from processors.kafka.decoding import Decoder
from schemas.times import MINUTE, SECOND, format_time, parse_time
from tests.processors.test_retention import keeping_after
from tests.schemas.test_writer_schemas import HOME, TOPICS
from tests.support.inputs import pods
from tests.support.inputs.events import (
    START,
    anomalies,
    at,
    avro,
    core_event,
    emulator_event,
    entities,
    fold,
    plugin_event,
    pool_event,
)
from tests.support.running.in_process import Keeper, plant, shown
from tests.support.running.servers import until

STREAM = "pipeline.e.g.p"
ADMITTED, AHEAD = core_event(0, "Admitted", received=1), core_event(1800, "Ready", received=2)


def state(keeper):
    return keeper.view.entity(STREAM).state


def again(event, received):
    return {**event, "received": received}


def test_the_truth_that_follows_outranks_it_and_both_times_are_kept(database):
    keeper = Keeper(database)
    for event in (ADMITTED, AHEAD, core_event(3, "RuntimeError", received=4)):
        keeper.commit(event)
    assert state(keeper) == "Failed"
    times = "toUnixTimestamp64Nano(time), toUnixTimestamp64Nano(received_at)"
    late = database.rows(f"SELECT {times} FROM phaseline.events WHERE time > parseDateTime64BestEffort('{at(900)}')")
    assert late == [(START + 1800 * SECOND, START + 2 * SECOND)]
    before = shown(database)
    keeper.rebuild()
    assert (shown(database), keeper.differences()) == (before, [])


@pytest.mark.parametrize("received", [2, 5, 1800, 90_000])
@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "lost head"])
@pytest.mark.system
def test_a_repeat_stays_a_repeat_whenever_it_comes(database, received, meanwhile):
    keeper = Keeper(database)
    keeper.commit(ADMITTED, again(AHEAD, 3), AHEAD, core_event(3, "RuntimeError", received=4))
    before = shown(database)
    assert len(before["events"]) == 3
    if meanwhile == "lost head":
        plant(database, "'' AS snapshot", "role = 'head'")
    keeper = keeper if meanwhile == "nothing" else Keeper(database)
    keeper.commit(again(AHEAD, received))
    assert (shown(database), state(keeper)) == (before, "Failed")


def test_a_replay_does_not_double_what_was_stored_without_its_arrival(database):
    keeper = Keeper(database)
    keeper.commit(core_event(0, "Admitted"), core_event(1800, "Ready"))
    before = shown(database)
    keeper.commit(ADMITTED, AHEAD)
    assert shown(database) == before


def test_a_repeat_of_what_retention_deleted_is_refused(database):
    keeper = Keeper(database)
    keeper.commit(ADMITTED, AHEAD, core_event(3, "RuntimeError", received=4))
    keeper.catch_up(keeping_after(600))
    keeper.commit(again(AHEAD, 90_000))
    assert database.rows("SELECT count() FROM phaseline.events") == [(0,)]
    assert database.rows("SELECT startsWith(cause, 'expired') FROM phaseline.dead_letters") == [(1,)]


def test_a_steadily_fast_clock_is_followed_at_once_and_costs_no_query(database, monkeypatch):
    keeper, asked = Keeper(database), []
    monkeypatch.setattr(dating, "stored_twins", lambda _, events: asked.extend(events) or {})
    keeper.commit(core_event(601, "Ready", received=1), core_event(600, "Admitted", received=1))
    assert (state(keeper), keeper.view.entity(STREAM).since) == ("RunningAll", START + SECOND)
    keeper.commit(core_event(602, "ShutdownRequested", received=2))
    assert (state(keeper), asked) == ("Draining", [])


def test_events_that_share_an_id_and_an_arrival_are_all_kept_in_order(database):
    keeper = Keeper(database)
    types = ["Admitted", "Ready", "Drained", "StartRequested", "Admitted", "Ready", "Drained"]
    events = [core_event(600 + n, each, event_id=each, received=1) for n, each in enumerate(types)]
    keeper.commit(*events[:6])
    keeper.commit(*events)
    assert database.rows("SELECT type FROM phaseline.events ORDER BY position") == [(each,) for each in types]
    assert (state(keeper), shown(database)["dead_letters"], keeper.differences()) == ("StoppedAll", [], [])


def test_verify_notices_a_changed_arrival(database):
    keeper = Keeper(database)
    keeper.commit(ADMITTED, AHEAD)
    plant(database, "received + 1 AS received", "role = 'event' AND type = 'Ready'")
    assert keeper.differing() == {STREAM}


def test_the_times_inside_a_snapshot_count_from_its_arrival_too():
    [snapshot] = pods.as_events(pods.pod(1, "Running", [pods.running(900)]))
    [pod] = entities(fold(again(snapshot, 20)), "pod")
    assert (pod.state, pod.since) == ("running", START + 20 * SECOND)


def keyless_lease(seconds, event_type):
    return pool_event(seconds, f"lease.{event_type}", holder_run_id="r")


@pytest.mark.parametrize(
    ("event", "types", "kind", "states"),
    [
        (plugin_event, "queued failed queued failed queued completed", "plugin_run", "failed failed completed"),
        (plugin_event, "failed failed completed", "plugin_run", "failed failed completed"),
        (plugin_event, "queued running queued queued", "plugin_run", "unknown unknown queued"),
        (keyless_lease, "requested granted ended requested granted", "lease", "released active"),
        (emulator_event, "avd.cloned avd.deleted avd.cloned", "emulator", "deleted cloned"),
        (emulator_event, "recording.starting recording.start_failed " * 3, "recording", "start_failed " * 3),
    ],
)
def test_things_without_a_key_stay_apart_when_a_fast_clock_sends_them_together(event, types, kind, states):
    story = [event(600 + 15 * n, each) for n, each in enumerate(types.split())]
    for events in (story, [again(each, 1) for each in story]):
        folded = fold(*events)
        assert ([each.state for each in entities(folded, kind)], anomalies(folded)) == (states.split(), [])


@pytest.mark.parametrize("event_type", ["scheduled", "failed"])
def test_twins_from_a_fast_clock_are_one_run_however_far_apart_they_arrive(event_type):
    folded = fold(plugin_event(600, event_type, received=1), plugin_event(600.001, event_type, received=9))
    assert len(entities(folded, "plugin_run")) == 1


def decoded(value, milliseconds, partition, headers=()):
    record = SimpleNamespace(value=value, offset=0, timestamp=milliseconds, timestamp_type=1, headers=headers)
    return asyncio.run(Decoder(TOPICS, Health(60)).decode("t.pipeline", partition, [record], None))


def test_a_forwarded_record_keeps_its_first_arrival():
    stamp = START // 10**6
    [(home, _, value, headers)] = decoded(avro(core_event(600, "Ready")), stamp, HOME + 1).misplaced
    [event] = decoded(value, stamp + 60_000, home, headers).events
    assert event.time == event.received == START + 999_999


def test_a_time_within_the_millisecond_of_the_brokers_stamp_stands():
    [event] = decoded(avro(core_event(0.0004, "Ready")), START // 10**6, HOME).events
    assert event.time == event.received == START + 400_000


@pytest.mark.parametrize("through", ["http", pytest.param("kafka", marks=pytest.mark.system)])
def test_a_server_fails_the_probe_reports_the_clock_and_lets_a_heartbeat_run_out(launch, request, through):
    def dated(event, lead):
        return {**event, "time": format_time(time.time_ns() + lead)}

    flags = request.getfixturevalue("kafka").flags if through == "kafka" else []
    server = launch("up", "--data-dir", "data", *flags)
    ahead = dated(core_event(0, "PhaseObserved", phase="Running"), 30 * MINUTE)
    server.post(ahead)
    server.post(dated(core_event(0, "RuntimeError"), 0))
    server.post(ahead)
    [pipeline] = server.items("pipelines")
    assert (pipeline["state"], pipeline["ready"]) == ("Failed", False)
    first, _ = server.items("timeline", id=STREAM)
    assert first["time"] == ahead["time"]
    assert parse_time(first["transitions"][0]["time"]) == parse_time(first["received_at"]) < time.time_ns()
    [then] = server.items("pipelines", at=first["received_at"])
    [finding] = until(lambda: server.items("findings", rule="clock_ahead"), "the finding")
    assert (then["state"], finding["id"], finding["since"]) == ("RunningAll", STREAM, first["received_at"])
    assert 1700 < finding["evidence"]["ahead_seconds"] <= 1800
    server.post(dated({"type": "Heartbeat", "engine": "e", "ttl": 1}, 30 * MINUTE))
    until(lambda: server.items("findings", rule="silent_source"), "the heartbeat to run out")
    assert server.differences() == []


@pytest.mark.parametrize(("lead", "later", "found"), [(5, 0, 0), (6, 3599, 1), (6, 3600, 0)])
def test_the_finding_ignores_a_small_lead_and_clears_after_an_hour(lead, later, found):
    folded = fold(core_event(lead, "Admitted", received=0))
    ahead = list(filter(None, [folded[-1].point.ahead]))
    facts = Facts(SHIPPED.lifecycles, entities(folded, "pipeline"), START + later * SECOND, ahead_events=ahead)
    assert len(assess(SHIPPED, facts, {"clock_ahead": SHIPPED.rules["clock_ahead"][0].defaults}).findings) == found
