"""Retirement, and the two commands that an operator uses with findings."""

import json

import pytest

from schemas.errors import Unavailable
from tests.support.inputs import pods
from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event, pool_event
from tests.support.inputs.workloads import node
from tests.support.running.in_process import client_command
from tests.support.running.servers import Server, command
from tests.support.running.with_clock import Watcher

AVD = "workflow.ns.w.emulator.r~2Fa"
LEAK = [
    emulator_event(5, "avd.ready", avd="a", name="a", serial="serial-a", host="h"),
    emulator_event(9, "cleanup.dead_lettered", step="stop-emulator:serial-a", message="[/bold] \x1b[2J" + "x" * 200),
    emulator_event(10, "run.closed", outcome="completed"),
]


def running(**names):
    return [core_event(0, "Admitted", **names), core_event(1, "Ready", **names)]


def deleted(**names):
    return [core_event(0, "ForceDeleteRequested", **names), core_event(1, "Deleted", **names)]


def beat(second, **names):
    return {"time": at(second), "type": "Heartbeat", **names}


def retired(second, entity_id):
    return {"time": at(second), "type": "Retired", "engine": "e", "attributes": {"id": entity_id}, "message": "gone"}


def test_a_retired_core_leaves_verdicts_until_it_changes_state(database):
    watcher = Watcher(database)
    watcher.send(*running(core=0, expected_cores=2), core_event(2, "RuntimeError", core=1))
    assert watcher.get("readyz").status_code == 503
    watcher.send(retired(3, "pipeline.e.g.p.core.1"))
    assert watcher.get("pipelines/e/g/p/readyz").json()["counts"]["active"] == 1
    assert watcher.get("readyz").status_code == 200
    assert [core["retired"] for core in watcher.get("cores").json()["items"]] == [
        None,
        {"time": at(3), "reason": "gone"},
    ]
    assert watcher.get("timeline", id="pipeline.e.g.p").json()["items"][-1]["type"] == "Retired"
    watcher.send(core_event(4, "StartRequested", core=1))
    assert watcher.get("readyz").status_code == 503


@pytest.mark.parametrize("is_evicted", [False, True])
@pytest.mark.system
def test_a_lifted_retirement_counts_only_until_then(database, is_evicted):
    watcher = Watcher(database)
    watcher.send(core_event(0, "Admitted"), *running(pipeline="well"), retired(3, "pipeline.e.g.p"))
    watcher.view.apply(watcher.batch_fold.evict(0) if is_evicted else {})
    assert ("pipeline.e.g.p" not in watcher.view.heads) == is_evicted
    assert (watcher.get("readyz").status_code, watcher.rules()) == (200, [])
    watcher.send(retired(5, "pipeline.e.g.p") | {"type": "RetirementLifted"})
    watcher.evict()
    assert (watcher.get("readyz").status_code, watcher.rules()) == (503, ["stuck"])
    assert [watcher.get("readyz", at=at(second)).status_code for second in (2, 3, 4, 5)] == [503, 200, 200, 503]
    assert [each["retired"] for each in watcher.get("pipelines").json()["items"]] == [None, None]
    assert [each["state"] for each in watcher.get("retirements").json()["items"]] == ["lifted"]
    timeline = watcher.get("timeline", id="pipeline.e.g.p").json()["items"]
    assert [each["type"] for each in timeline] == ["Admitted", "Retired", "RetirementLifted"]


@pytest.mark.parametrize("gone", ["pipeline.e", "pipeline.e.g.p", "pipeline.e.g.p.core.0"])
@pytest.mark.system
def test_what_is_retired_never_fails_livez(database, monkeypatch, gone):
    def answers(probe, **more):
        asked = [(f"pipelines/e/g/p/{probe}", {}), (probe, {"engine": "e"}), (probe, {})]
        return {watcher.get(route, **names, **more).status_code for route, names in asked}

    def fail(*_):
        raise Unavailable("down")

    watcher = Watcher(database)
    watcher.send(*running(), *deleted(core=1))
    watcher.send(retired(10, gone))
    assert (answers("livez"), answers("livez", live_quorum="AtLeast(3)"), answers("readyz")) == ({200}, {200}, {503})
    assert [(each["live"], each["ready"]) for each in watcher.get("pipelines").json()["items"]] == [(True, False)]
    watcher.evict()
    assert "pipeline.e.g.p" not in watcher.view.heads or "core" in gone
    assert (answers("livez"), answers("livez", at=at(11)), answers("readyz")) == ({200}, {200}, {503})
    watcher.send(*deleted(pipeline="other"))
    assert answers("livez") == {200}
    monkeypatch.setattr(database, "rows", fail)
    assert (answers("livez"), watcher.get("livez", engine="other").status_code) == ({200}, 503)


def test_a_retired_source_makes_nothing_stale_until_it_is_heard_again(database):
    watcher = Watcher(database)

    def seen():
        return watcher.get("pipelines").json()["freshness"]["stale"], watcher.rules()

    watcher.send(*running(), beat(2, engine="e", source="collector"))
    assert seen() == (True, ["silent_source"])
    watcher.send(retired(3, "source.pipeline.e.collector"))
    assert seen() == (False, [])
    watcher.send(beat(4, engine="e", source="collector"))
    assert seen() == (True, ["silent_source"])


def test_a_retired_entity_is_no_evidence_and_a_later_snapshot_still_is(database):
    watcher = Watcher(database, {"cleanup_stale": "off"})
    watcher.send(*LEAK, pool_event(1, "lease.granted", "l", holder_workflow_id="w", holder_run_id="r"))
    watcher.send(host_snapshot(20, "a"), retired(500, AVD))
    assert watcher.rules() == ["lease_outlived_run"]
    watcher.send(retired(500, "workflow.ns.w.run.r"))
    assert watcher.rules() == []
    assert watcher.rules(at=at(499)) == ["emulator_outlived_run", "lease_outlived_run"]
    watcher.send(host_snapshot(900, "a"))
    assert watcher.rules() == ["emulator_unowned"]


def test_a_retired_host_is_back_with_its_next_snapshot(database):
    watcher = Watcher(database)
    watcher.send(host_snapshot(0, "a"), retired(10, "host.h"))
    assert watcher.rules() == []
    watcher.send(host_snapshot(20, "a"))
    assert watcher.rules() == ["emulator_unowned"]


def test_a_pod_looked_up_by_name_says_that_it_is_retired(database):
    watcher = Watcher(database)
    watcher.send(*pods.as_events(pods.pod(1, "Running", [pods.running(2)])))
    pod = watcher.get("pods/c/ns/p").json()
    watcher.send(retired(500, pod["id"]))
    assert (pod["retired"], watcher.get("pods/c/ns/p").json()["retired"]) == (None, {"time": at(500), "reason": "gone"})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("operator"), "up", "--data-dir", "data")
    try:
        server.ready().post(*LEAK, emulator_event(0, "run.phase_changed", workflow_id="busy", phase="recording"))
        server.post(
            pool_event(0, "pool.started", capacity=1),
            pool_event(0.5, "lease.requested", "l"),
            pool_event(1, "lease.granted", "l", holder_workflow_id="busy", holder_run_id="r"),
            host_snapshot(20, "a"),
            pool_event(2, "lease.requested", "m", holder_workflow_id="patient"),
        )
        server.post(*running(), core_event(2, "RuntimeError", pipeline="broken"))
        yield server
    finally:
        server.stop()


def test_status_answers_the_operators_questions_in_80_columns(server):
    result = command("status", "--url", server.url, COLUMNS="80")
    assert result.returncode == 0 and result.stdout.startswith("Findings (3)")
    assert max(map(len, result.stdout.splitlines())) <= 80 and "\x1b" not in result.stdout
    text = " ".join(result.stdout.split())
    for answer in (
        "e/g/broken: Failed",
        "ns/pool: open, 1 of 1 slots in use, 1 queued",
        "busy: active for",
        "waited 0.5s, in ns/pool",
        "patient: queued for",
        "it ran serial-a a",
        "ns/busy: recording for",
        "stop-emulator:serial-a of ns/w: pending",
        "[/bold]",
    ):
        assert answer in text
    assert "e/g/p:" not in text


def test_status_shows_availability(server):
    text = client_command("status", "e/g/p", "--at", at(4), "--url", server.url).stdout
    assert "availability in the last 30 days: 75%; 1 outage of 1.0s" in text
    [broken] = json.loads(client_command("status", "--url", server.url, "--json").stdout)["pipelines"]
    assert (broken["availability"]["ratio"], broken["availability"]["outages"]) == (0, 1)
    assert "30 days: 100%\n" in client_command("status", "--ready", "--url", server.url).stdout


def test_status_finds_the_run_that_leaked_an_emulator(server):
    by_serial = json.loads(client_command("status", "serial-a", "--url", server.url, "--json").stdout)
    assert [(run["workflow_id"], run["outcome"]) for run in by_serial["runs"]] == [("w", "completed")]
    assert [each["rule"] for each in by_serial["findings"]] == ["cleanup_stale", "emulator_outlived_run"]
    by_id = client_command("status", AVD, "--url", server.url).stdout
    assert "ns/w: completed" in by_id and f"    {AVD}\n" in by_id
    assert "e/g/p: RunningAll" in client_command("status", "p", "--url", server.url).stdout
    unknown = client_command("status", "[nobody]", "--url", server.url)
    assert unknown.returncode == 1 and unknown.stderr.startswith("phaseline: '[nobody]' is no known")


@pytest.mark.parametrize(("name", "section"), [("m", "leases"), ("h", "hosts")])
def test_status_finds_a_ticket_that_has_no_run_and_a_host(server, name, section):
    [found] = json.loads(client_command("status", name, "--url", server.url, "--json").stdout)[section]
    assert found["id"].endswith(f".{name}")


@pytest.mark.system
def test_retire_takes_ids_an_engine_or_a_node(launch):
    server = launch("up", "--data-dir", "data")
    server.post(*running(), *running(engine="old"), beat(2, engine="old"))
    server.post(*LEAK[::2], host_snapshot(0, host="gone", ttl=60), beat(0, host="gone", source="avdctl"))
    server.post(*(plugin_event(second, "failed", f"r{second}") for second in range(3)))

    def retire(*arguments):
        return client_command("retire", *arguments, "--url", server.url, "--reason", "removed", "--json")

    assert retire().returncode == 2
    refused = retire(AVD, "pipeline.no.such.one")
    assert refused.returncode == 1 and "no entity has the id 'pipeline.no.such.one'" in refused.stderr
    assert (server.get("readyz").status_code, len(server.items("findings"))) == (503, 4)

    done = json.loads(retire(AVD, "host.gone", "--engine", "old", "--node", "N1").stdout)
    assert done == {
        "retired": [
            AVD,
            "host.gone",
            "source.emulator.host~3Agone.avdctl",
            "pipeline.old.g.p",
            "source.pipeline.old.",
            "plugin.N1.g.p",
        ]
    }
    assert (server.get("readyz").status_code, server.items("findings")) == (200, [])
    assert not server.get("findings").json()["freshness"]["stale"]
    assert server.get("pipelines/old/g/p/readyz").json()["reason"] == "Retired"
    assert server.items("emulators")[0]["retired"]["reason"] == "removed"
    timeline = server.items("timeline", id="pipeline.old.g.p.core.0")
    assert [each["type"] for each in timeline] == ["Admitted", "Ready", "Retired"]

    server.post(*pods.as_events(node(name="kept"), node(name="scrapped")))
    retire(server.items("nodes", name="scrapped")[0]["id"])
    assert "Nodes (1 ready)" in client_command("status", "--url", server.url).stdout
    retire(server.items("nodes", name="kept")[0]["id"])

    def lift(*arguments):
        return client_command("retire", "--lift", *arguments, "--url", server.url)

    assert "is retired as part of pipeline.old.g.p," in lift("pipeline.old.g.p.core.0").stderr
    assert "pipeline.e.g.p is not retired" in lift("pipeline.e.g.p").stderr
    assert lift("--engine", "old").stdout == "lifted pipeline.old.g.p\nlifted source.pipeline.old.\n"
    assert server.get("pipelines/old/g/p/readyz").json()["reason"] == "EngineSilent"
    reasons = [each["reason"] for each in server.items("verdicts", engine="old", probe="readyz")]
    assert reasons[-3:] == ["EngineSilent", "Retired", "EngineSilent"]
    assert "nothing of old is retired" in lift("--engine", "old").stderr
    server.post(retired(3, "pipeline.e"))
    assert lift("pipeline.e").stdout == "lifted pipeline.e\n"
    assert (server.get("readyz", engine="e").status_code, retire("--engine", "old").returncode) == (200, 0)
    assert server.differences() == []

    server.stop()
    assert command("status", "--data-dir", server.folder / "data").stdout == "No findings.\n"
