"""Starting, stopping, and what a user is told when either goes wrong."""

import os
import signal
import socket
import subprocess
import time

import psutil
import pytest

from history.schema.migrate import FORMAT_VERSION
from ingest.simulator.fleet import deliveries
from lifecycles.shipped import SHIPPED
from phaseline.kafka.local import jars
from phaseline.process.ports import free_port
from phaseline.runtime.data_folder import locked_data_folder
from phaseline.settings.loading import load_settings
from schemas.errors import UserError, WrongCall
from schemas.times import SECOND, format_time
from tests.support.inputs.events import admitted, anomalies, core_event
from tests.support.running.in_process import cli
from tests.support.running.servers import PHASELINE, Kafka, Server, command, environment, until
from tests.support.services.infrastructure import is_listening


def assert_one_line(result, status, *words):
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))


@pytest.mark.system
def test_the_local_broker_comes_and_goes_with_phaseline(broker_jars, launch):
    port = free_port()
    kafka = Kafka(f"127.0.0.1:{port}", "phaseline")
    for core, how in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]):
        server = launch("up", "--kafka", "local", "--kafka-port", port, "--data-dir", "data")
        kafka.send(core_event(0, "Admitted", core))
        until(lambda s=server, n=core: len(s.items("cores")) == n + 1, "the event")
        children = psutil.Process(server.process.pid).children(recursive=True)
        assert "java" in {child.name() for child in children}
        status = server.stop(how)
        if how == signal.SIGKILL:
            until(lambda c=children: not alive(c), "the broker to follow")
        else:
            assert (status, alive(children)) == (0, [])
            assert server.output.endswith("Ctrl-C stops it.\n")


@pytest.mark.system
def test_ctrl_c_while_starting_leaves_nothing_behind(broker_jars, tmp_path):
    server = Server(tmp_path, "up", "--kafka", "local", "--kafka-port", free_port(), "--data-dir", "data")
    parent = psutil.Process(server.process.pid)
    children = until(lambda: len(found := parent.children(recursive=True)) > 1 and found, "the broker's process")
    assert (server.stop(signal.SIGINT), alive(children), server.output) == (0, [], "")


@pytest.mark.parametrize("flag", ["--port", "--kafka-port"])
def test_a_taken_port(broker_jars, tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"--port": 0, "--kafka-port": free_port(), flag: taken.getsockname()[1]}
        result = command("up", "--kafka", "local", "--data-dir", tmp_path, *(f"{k}={v}" for k, v in ports.items()))
    assert_one_line(result, 1, "is taken", flag)


@pytest.mark.system
def test_a_locked_data_folder(launch, tmp_path):
    launch("up", "--data-dir", "data")
    assert_one_line(command("up", "--port", 0, "--data-dir", tmp_path / "data"), 1, "another Phaseline", "--data-dir")
    assert_one_line(command("sql", "SELECT 1", "--data-dir", tmp_path / "data"), 1, "--url")


@pytest.mark.parametrize("marker", ["99\n", "{}"])
def test_a_data_folder_from_a_newer_version_is_refused_untouched(tmp_path, marker):
    def contents():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in tmp_path.rglob("*")}

    folder = tmp_path / "data"
    with locked_data_folder(folder):
        assert (folder / "phaseline.format").read_text() == f"{FORMAT_VERSION}\n"
    (folder / "phaseline.format").write_text(marker)
    (folder / "phaseline.lock").unlink(missing_ok=True)
    (folder / "phaseline-scratch/theirs").touch()
    (folder / "clickhouse").mkdir()
    before = contents()
    for call in (["up", "--port", 0], ["verify"], ["topics", "rewind", "--kafka", "local"]):
        assert cli(*call, "--data-dir", folder).is_refusal("upgrade Phaseline" if marker[0] == "9" else "newer")
    assert contents() == before


@pytest.mark.system
def test_servers_that_are_not_there(kafka, tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    assert_one_line(command("up", "--kafka", nowhere, "--port", 0, "--data-dir", tmp_path), 1, nowhere, "--kafka")
    result = command("api", *kafka.flags, "--clickhouse", f"http://me:hunter2@{nowhere}", "--port", 0)
    assert_one_line(result, 1, nowhere, "--clickhouse")
    assert "hunter2" not in result.stderr
    assert_one_line(command("verify", "--url", f"http://{nowhere}"), 1, nowhere, "phaseline up")
    assert_one_line(command("verify", "--data-dir", tmp_path / "typo"), 1, "holds no Phaseline data")


def test_a_wrong_call_exits_2():
    assert_one_line(command("worker"), 2, "--kafka", "--clickhouse")
    assert_one_line(command("up", PHASELINE_PORT="eighty"), 2, "PHASELINE_PORT")
    assert_one_line(command("up", "--kafka", "broker"), 2, "--kafka", "HOST:PORT")


def test_a_flag_beats_a_variable_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "phaseline.toml"
    config.write_text("port = 1\nseed = 1\npartitions = 1\n[[policies]]\nready_quorum = {AtLeast = 2}\n")
    monkeypatch.setenv("PHASELINE_PORT", "2")
    monkeypatch.setenv("PHASELINE_SEED", "2")
    settings = load_settings(config, port=3)
    assert (settings.port, settings.seed, settings.partitions) == (3, 2, 1)
    assert str(settings.policies[0].ready_quorum) == "AtLeast(2)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot: 1", "`prot` in .*no such setting"),
        ("policies: [{}, {ready_if: [Up]}]", "entry 2: `ready_if`: 'up' is not a phase"),
        ("port: [", "not valid.*line 1"),
        ("- port", "settings by name"),
    ],
)
def test_a_bad_config_file_names_the_cause_and_the_place(tmp_path, text, cause):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(WrongCall, match=cause):
        load_settings(tmp_path / "config.yaml")


def test_a_jar_with_another_checksum_is_refused(tmp_path, monkeypatch):
    jar = tmp_path / "mirror/org/example/app/1/app-1.jar"
    jar.parent.mkdir(parents=True)
    jar.write_text("not the pinned one")
    monkeypatch.setattr(jars, "PINNED", {"org.example:app:1": "0" * 64})
    port = free_port()
    with subprocess.Popen(
        [PHASELINE[0], "-m", "http.server", "-b127.0.0.1", str(port)], cwd=tmp_path / "mirror"
    ) as mirror:
        try:
            until(lambda: is_listening(port), "the mirror")
            with pytest.raises(UserError, match="pinned checksum"):
                jars.kafka_classpath(tmp_path / "cache", f"http://127.0.0.1:{port}")
        finally:
            mirror.kill()
    assert not list((tmp_path / "cache/jars").iterdir())


def test_the_simulator_is_seeded_labelled_and_legal():
    def story(seed):
        return [each for cycle in range(20) for each in deliveries(seed, 28_000_000 + cycle, first=cycle == 0)]

    assert story(1) == story(1) != story(2)
    events = [admitted(fields) for _, _, fields in sorted(story(1), key=lambda each: each[0])]
    assert {event.record.source for event in events} == {"simulated"}
    assert {"RuntimeError", "GenerationSelected", "failed", "completed"} <= {event.record.type for event in events}
    distinct = {(event.stream, event.time, event.event_id): event for event in events}
    assert len(distinct) < len(events), "some are repeated"
    assert [event.time for event in distinct.values()] != sorted(event.time for event in distinct.values())
    for stream in {event.stream for event in events}:
        assert not anomalies(
            SHIPPED.fold_stream(stream, [event for event in distinct.values() if event.stream == stream])
        )


def assert_demo_works(server):
    links = [word for word in server.output.split() if word.startswith(f"{server.url}/")]
    assert len(links) >= 3 and "simulated" in server.output
    until(lambda: server.items("plugin-runs", state="failed"), "the simulator")
    assert all(server.http.get(link).status_code in (200, 503) for link in links)
    assert server.differences() == []


@pytest.mark.system
def test_the_demo_prints_links_that_work(launch):
    assert_demo_works(launch("up", "--demo", "--data-dir", "data"))


@pytest.mark.system
def test_simulate_feeds_a_running_server_until_ctrl_c(launch):
    server = launch("up", "--data-dir", "data")
    line = [*PHASELINE, "simulate", "--url", server.url]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=environment()) as simulator:
        until(lambda: server.items("plugins"), "the simulator")
        simulator.send_signal(signal.SIGINT)
        assert (simulator.communicate(timeout=60)[1], simulator.returncode) == ("", 0)


@pytest.mark.system
def test_our_own_downtime_is_not_an_engines_silence(launch, tmp_path):
    def heard(engine, age):
        beat = {"time": format_time(time.time_ns() - age * SECOND), "type": "Heartbeat", "engine": engine, "ttl": 600}
        return [beat, core_event(0, "Admitted", 0, engine), core_event(1, "Ready", 0, engine)]

    server = launch("up", "--data-dir", "data")
    server.post(*heard("alive", 3000), *heard("dead", 9000))
    server.stop()
    stopped = time.time() - 2990  # as if it had been down since just after the last heartbeat
    os.utime(tmp_path / "data/phaseline.served", (stopped, stopped))
    server = launch("up", "--data-dir", "data")
    answers = [server.get(f"pipelines/{engine}/g/p/readyz") for engine in ("alive", "dead")]
    assert [(each.status_code, each.json()["status"]) for each in answers] == [(200, "unknown"), (503, "failed")]


def test_odd_paths_and_bytes_get_one_line(tmp_path):
    assert_one_line(command("up", "--port", 0, "--data-dir", tmp_path / "a?b"), 1, "question mark")
    assert_one_line(command("verify", "--data-dir", "~no-such-user/x"), 1, "holds no Phaseline data")
    assert_one_line(command("sql", "SELECT '\udcff'", "--data-dir", tmp_path), 2, "UTF-8")
