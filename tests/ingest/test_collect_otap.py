"""`collect otap` and the status documents that it shares with `import`, against a stand-in engine."""

import asyncio
import json
import random
from contextlib import closing

import pytest

from ingest.sources.errors import NoAnswer
from ingest.sources.otap.collector import collect
from ingest.sources.otap.status import is_status, read_status
from ingest.sources.otap.told import Told
from ingest.sources.otap.translate import news, snapshot_events
from ingest.sources.outbox import Outbox
from ingest.sources.position import Position
from phaseline.commands.collect.otap import named_engines
from schemas.errors import BadRecord, UserError, WrongCall
from schemas.times import parse_time
from tests.support.inputs.events import admitted, anomalies, at, entities, fold
from tests.support.running import servers
from tests.support.running.polling import ROWS, Crash, MemorySink, collector, run_until
from tests.support.running.servers import command, until
from tests.support.services.otap_engine import Engine

STOP = ["ShutdownRequested", "Drained"]
HALF = {"ready_quorum": {"Percent": 50}}


@pytest.mark.parametrize("old", [False, True])
def test_a_life_is_followed_on_old_and_new_builds(otap, watch, old):
    otap.old = old
    otap.start(0, 1)
    watch.poll()
    otap.emit("RuntimeError", core=1, message="cannot reach db://me:hunter2@db")
    assert watch.poll() == ["RuntimeError"]
    assert watch.cores() == {0: ("Running", 0), 1: ("Failed", 0)}
    assert entities(watch.history, "core")[1].detail["error"]["node"] == "out"
    assert not anomalies(watch.history)
    assert b"hunter2" not in watch.file.read_bytes()


def test_frequent_polls_share_a_heartbeat_that_is_not_the_engines_own(watch):
    watch.poll(times=5)
    assert [(each.engine, each.source, each.reachable) for each in watch.heartbeats()] == [("e", "otap", True)]


@pytest.mark.parametrize("pruned", [False, True])
def test_a_rollout_between_two_polls_is_no_outage(otap, watch, pruned):
    otap.start()
    watch.poll()
    otap.start(generation=1)
    otap.emit(*STOP)
    otap.active_generation = 1
    if pruned:
        del otap.instances["g:p", 0, 0]
    watch.poll()
    assert watch.cores() == {0: ("Running", 1)}
    assert watch.phases() == ["Starting", "RunningAll"]


def test_selectors_are_followed_when_they_change_without_an_event(otap, watch):
    otap.start()
    otap.start(generation=1)
    for generation in (0, 1, 0):
        otap.serving_generations = {0: generation}
        assert "GenerationSelected" in watch.poll()
        assert watch.cores() == {0: ("Running", generation)}


def test_a_crashed_core_is_relaunched_alone(otap, watch):
    otap.start(0, 1)
    watch.poll()
    otap.emit("RuntimeError", core=1)
    otap.start(1, generation=1)
    otap.serving_generations = {1: 1}
    watch.poll()
    assert watch.cores() == {0: ("Running", 0), 1: ("Running", 1)}
    assert watch.phases()[-2:] == ["Failed", "RunningAll"]


def test_a_long_crash_loop_that_the_engine_retains_is_sent_once(otap, watch):
    for generation in range(14):
        otap.emit("Admitted", "Ready", "RuntimeError", generation=generation)
        otap.serving_generations = {0: generation}
        assert "PhaseObserved" not in watch.poll()
        assert watch.cores() == {0: ("Failed", generation)}


@pytest.mark.parametrize("generation", [0, 3])
def test_an_engine_restart_begins_a_new_life(otap, watch, generation):
    otap.active_generation = generation
    otap.emit("Admitted", "Ready", "RuntimeError", generation=generation)
    watch.poll()
    otap.restart()
    otap.start()
    assert "PhaseObserved" not in watch.poll()
    assert watch.cores() == {0: ("Running", 0)}
    assert watch.phases()[-3:] == ["Failed", "Starting", "RunningAll"]
    assert not anomalies(watch.history)


def test_only_the_cores_that_the_engine_counts_are_counted(otap, watch):
    otap.start(0, 1, 2)
    watch.poll()
    otap.emit(*STOP, core=1)
    del otap.instances["g:p", 2, 0]
    otap.start(3)
    otap.uncommitted_cores = {1, 3}
    watch.poll()
    assert watch.cores() == {0: ("Running", 0), 1: ("Deleted", 0), 2: ("Deleted", 0)}
    assert watch.poll() == []
    otap.uncommitted_cores = {1}
    otap.start(2)
    watch.poll()
    assert watch.cores() == {0: ("Running", 0), 1: ("Deleted", 0), 2: ("Running", 0), 3: ("Running", 0)}
    assert not anomalies(watch.history)


def test_a_pipeline_vanishes_and_comes_back(otap, watch):
    otap.start()
    watch.poll()
    otap.restart()
    assert watch.poll() == ["InstanceGone"]
    assert watch.poll() == []
    otap.start()
    watch.poll()
    assert watch.phases() == ["Starting", "RunningAll", "Deleted", "Starting", "RunningAll"]


@pytest.mark.parametrize(
    ("polled", "state", "reason"),
    [
        ("rolling_back", "RollingBack", None),
        ({"failed": "config_rejected"}, "Rejected", "ConfigRejected"),
        ({"failed": "update_failed"}, "Failed", None),
        ("hibernating", "Running", None),
    ],
)
def test_a_phase_that_no_event_explains_is_observed(otap, watch, polled, state, reason):
    otap.start()
    watch.poll()
    otap.instances["g:p", 0, 0].phase = polled
    assert watch.poll() == ([] if state == "Running" else ["PhaseObserved"])
    assert [(core.state, core.reason) for core in entities(watch.history, "core")] == [(state, reason)]


def test_a_missed_event_is_repaired_at_its_own_time(otap, watch):
    otap.emit("Admitted")
    watch.poll()
    otap.emit("Ready", listed=False)
    missed = parse_time(at(otap.clock))
    assert watch.poll() == ["PhaseObserved"]
    assert entities(watch.history, "core")[0].since == missed


@pytest.mark.parametrize(
    ("life", "state"), [(["Admitted", "RuntimeError"], "Failed"), (["Admitted", "Ready", "Drained"], "Stopped")]
)
def test_an_exit_that_the_engine_ignores_is_not_undone(otap, watch, life, state):
    otap.emit(*life)
    assert "PhaseObserved" not in watch.poll()
    assert watch.cores() == {0: (state, 0)}


def test_a_crash_before_the_acknowledgement_repeats_the_same_events(otap, watch):
    otap.start()
    otap.start(pipeline="g:other")
    watch.poll()
    del otap.instances["g:other", 0, 0]
    otap.instances["g:p", 0, 0].phase = "updating"
    watch.crashes = True
    with pytest.raises(Crash):
        watch.poll()
    watch.crashes = False
    assert watch.poll() == ["PhaseObserved", "InstanceGone"]
    assert watch.events()[-2:] == watch.events()[-4:-2]


def test_an_engine_with_a_wrong_clock_is_not_believed(otap, watch):
    otap.clock = 2 * 10**9
    with pytest.raises(NoAnswer, match="clock"):
        watch.poll()
    otap.clock = 0


@pytest.mark.system
def test_after_any_changes_the_fold_of_what_was_sent_shows_what_the_engine_does():
    for seed in range(300):
        chance, engine, told, sent = random.Random(seed), Engine(), Told(), []
        engine.start(9)
        for _ in range(12):
            for _ in range(chance.randrange(4)):
                change_at_random(engine, chance)
            polled = read_status(engine.status())
            pipeline = polled.pipelines["g", "p"]
            events, told = news(("e", "g", "p"), told, pipeline, polled.time)
            sent += events
            cores = fold(*sent)[-1].point.state.cores.items()
            shown = {number: (core.serving.generation, core.serving.status) for number, core in cores}
            wanted = {core: (each, pipeline.instances[core, each].status) for core, each in pipeline.serving.items()}
            for core, (generation, status) in shown.items():
                if (
                    core in wanted
                    and wanted[core][1].phase in ("Draining", "Stopped", "Failed")
                    and status.phase == "Running"
                ):
                    wanted[core] = generation, pipeline.instances[core, generation].status  # its successor
            assert {core: each for core, each in shown.items() if each[1].phase != "Deleted"} == wanted, seed
            assert news(("e", "g", "p"), told, pipeline, polled.time + 1)[0] == [], seed


def change_at_random(engine, chance):
    where = {"core": chance.randrange(2), "generation": chance.randrange(5)}
    match chance.randrange(10):
        case 0:
            engine.restart()
            engine.start(0, 9)
        case 1:
            engine.instances.pop(("g:p", *where.values()), None)
        case 2 | 3:
            engine.serving_generations[where["core"]] = where["generation"]
        case 4:
            engine.uncommitted_cores ^= {where["core"]}
        case _:
            life = chance.choice([["Admitted"], ["Admitted", "Ready"], ["Ready"], STOP, ["RuntimeError"]])
            engine.emit(*life, **where, listed=chance.random() < 0.9)


def snapshot(engine):
    return snapshot_events(engine.status(), "e")


def test_an_import_and_the_collector_give_an_event_one_identity(otap, watch):
    otap.emit("Admitted", "Ready", "RuntimeError")
    of_the_poll = ("GenerationSelected", "InstancesObserved")
    imported = {admitted(each).event_id for each in snapshot(otap) if each["type"] not in of_the_poll}
    watch.poll()
    assert imported == {each.event_id for each in watch.events() if each.record.type not in of_the_poll}


def test_snapshots_taken_alone_add_up_across_a_rollout_and_a_restart():
    engine, events = Engine(), {}

    def core_after_another():
        events.update({json.dumps(each): each for each in snapshot(engine)})
        [core] = entities(fold(*events.values()), "core")
        return core.state, core.fields["generation"]

    engine.emit("Admitted", "Ready", "RuntimeError")
    assert core_after_another() == ("Failed", 0)
    engine.restart()
    engine.active_generation = 1
    engine.start(generation=1)
    assert core_after_another() == ("Running", 1)
    engine.restart()
    engine.start()
    assert core_after_another() == ("Running", 0)
    assert not anomalies(fold(*events.values()))


def test_the_earliest_builds_spelling_is_read():
    failure = {"time": at(2), "type": {"RuntimeError": {"Pipeline": {"error_kind": "panic", "message": "m"}}}}
    core = {"phase": {"Failed": "RuntimeError"}, "last_beat": at(2), "recent_events": [failure]}
    document = {"pipelines": {"g:p": {"per_core": {"4": core}}}}
    assert is_status(document) and not is_status({"pipelines": {"logs": {"receivers": []}}})
    [event] = snapshot_events(document, "e")
    assert (event["type"], event["core"], event["error"]["error_kind"]) == ("RuntimeError", 4, "panic")


@pytest.mark.parametrize(
    "pipelines",
    [
        {"no-colon": {"cores": {}}},
        {"g:p": None},
        {"g:p": {"cores": {"first": {}}}},
        {"g:p": {"cores": {"0": {"phase": {}}}}},
        {"g:p": {"cores": {"0": {"recentEvents": [{"time": "noon", "type": "Ready"}]}}}},
        {"g:p": {"cores": {"0": {"recentEvents": [{"Engine": {"time": at(0), "type": {"Error": 7}}}]}}}},
    ],
)
def test_a_malformed_status_names_its_pipeline(pipelines):
    with pytest.raises(BadRecord, match=next(iter(pipelines))):
        snapshot_events({"generatedAt": at(0), "pipelines": pipelines}, "e")


def test_a_wrong_server_is_hopeless_alone_and_only_unreachable_among_others(otap, tmp_path):
    sink = MemorySink()
    with closing(Position(tmp_path / "position")) as position:
        outbox, wrong = Outbox(sink, position), f"wrong={otap.url}/elsewhere"
        with pytest.raises(UserError, match="404; give the URL of its admin server"):
            asyncio.run(collect("wrong", named_engines([wrong])["wrong"], 1, True, outbox))
        engines = named_engines([wrong, f"otap={otap.url}/api/v1/status"])
        for number, (name, url) in enumerate(engines.items(), start=1):
            run_until(collect(name, url, 1, False, outbox), lambda number=number: len(sink.heartbeats()) == number)
    found = {(each.engine, each.source, each.reachable) for each in sink.heartbeats()}
    assert found == {("wrong", "otap", False), ("otap", "otap collector", True)}


def test_an_engines_default_name_holds_no_credentials():
    assert list(named_engines(["http://me:hunter2=@127.0.0.1:1/?a=b"])) == ["127.0.0.1:1"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["me:hunter2@127.0.0.1:1"],
        ["http://me:hunter2@127.0.0.1:x"],
        ["=http://127.0.0.1:1"],
        ["http://127.0.0.1:1"] * 2,
    ],
)
def test_a_wrong_engine_argument_is_not_quoted(arguments):
    with pytest.raises(WrongCall) as raised:
        named_engines(arguments)
    assert "hunter2" not in str(raised.value)


def test_a_wrong_call_is_one_line(otap, tmp_path):
    done = command("collect", "otap", otap.url, "--interval", "nan", "--url", otap.url, "--data-dir", tmp_path)
    assert (done.returncode, done.stderr) == (2, "phaseline: --interval must be from 0.01 to 86400 seconds\n")


@pytest.mark.system
def test_verdicts_follow_engines_through_a_kill_and_an_outage_of_either_side(otap, launch, tmp_path, monkeypatch):
    port = servers.free_port()
    monkeypatch.setattr(servers, "free_port", lambda: port)
    (tmp_path / "config.yaml").write_text("policies: [{pipeline: ours, ready_if: [Stopped]}]")
    up = ["up", "--data-dir", "data", "--config", "config.yaml"]
    server = launch(*up)
    otap.config |= {"policies": {"health": HALF}, "groups": {"g": {"pipelines": {"p": {"nodes": {"n": "hunter2"}}}}}}
    otap.start(0, 1)
    otap.start(pipeline="g:ours")

    def readyz(engine="a", pipeline="p", **overrides):
        return server.get(f"pipelines/{engine}/g/{pipeline}/readyz", **overrides).json()

    with Engine(old=True).serve() as old:
        old.start()
        engines = [f"a={otap.url.replace('//', '//me:hunter2@')}", f"b={old.url}"]
        arguments = ["otap", *engines, "--interval", "0.05", "--url", server.url]
        with collector(tmp_path, *arguments):
            until(lambda: len(server.items("sources")) == 2, "both engines")
            rules = [each["rule"]["policy"] for each in (readyz(), readyz("a", "ours"), readyz("b"))]
            assert rules == ["engine", "config", "default"]
            server.stop()
            otap.emit("RuntimeError", core=1)
            until(lambda: "publishing" in (tmp_path / "collector.log").read_text(), "the outage to be noticed")
            server = launch(*up)
            until(lambda: readyz()["counts"]["matching"] == 1, "the failure")
            assert readyz()["passed"]
            strict = readyz(ready_quorum="All", live_quorum="All")
            assert (strict["passed"], strict["rule"]["overridden"]) == (False, ["ready_quorum"])
        rows = server.sql(ROWS)
        with collector(tmp_path, *arguments):
            polls = len(otap.requests)
            until(lambda: len(otap.requests) > polls + 6, "idle polls")
            otap.fails["*"] = 503
            until(lambda: readyz()["reason"] == "EngineUnreachable", "the engine to be missed")
            assert readyz("b")["passed"]
            otap.fails.clear()
            until(lambda: readyz()["passed"], "the engine to be back")
    assert server.sql(ROWS) == rows
    assert "hunter2" not in str(server.sql("SELECT * FROM events"))
    assert server.differences() == []


@pytest.mark.system
def test_events_and_the_policy_go_through_kafka(otap, launch, kafka, tmp_path):
    otap.config["policies"] = {"health": HALF}
    otap.start()
    otap.emit("Admitted", core=1)
    with collector(tmp_path, "otap", f"a={otap.url}", *kafka.flags):
        server = launch("up", *kafka.flags, "--data-dir", "data")
        until(lambda: server.get("pipelines/a/g/p/readyz").json().get("rule", {}).get("policy") == "engine", "policy")
    verdict = server.get("pipelines/a/g/p/readyz").json()
    assert (verdict["passed"], verdict["counts"]["active"]) == (True, 2)
