"""`status` for one pipeline, in the past and watched, and `timeline`."""

import json
import signal
import subprocess

import pytest

from tests.support.inputs.events import at, core_event, plugin_event
from tests.support.running.in_process import cli
from tests.support.running.servers import PHASELINE, Server, environment

ERROR = {"error_kind": "transport", "node": "exporter", "message": "refused \x1b[31m" + "by the collector " * 6}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("terminal"), "up", "--data-dir", "data").ready()
    story = {0: "Admitted", 1: "Ready", 10: "UpdateAdmitted", 12: "UpdateApplied", 20: "UpdateAdmitted"}
    running.post(
        *(core_event(second, event_type, core) for second, event_type in story.items() for core in (0, 1)),
        core_event(21, "UpdateApplied", 0),
        core_event(22, "UpdateFailed", 1, message="bad config"),
        core_event(25, "RollbackComplete", 1),
        core_event(30, "RuntimeError", 1, error=ERROR),
        core_event(31, "UpdateApplied", 1),
        *(core_event(0, "Admitted", engine=engine, pipeline="twin") for engine in "ab"),
    )
    running.post(plugin_event(0, "running", "r1"), plugin_event(3, "failed", "r1", error_log="Traceback: no camera"))
    yield running
    running.stop()


@pytest.fixture
def shown(server, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        outcome = cli(*arguments, "--url", server.url)
        assert outcome.status == 0, outcome.stderr
        text = outcome.stdout.decode()
        assert "\x1b" not in text and max(map(len, text.splitlines())) <= 80
        return " ".join(text.split())

    return run


def test_a_pipeline_shows_its_failing_cores_and_its_last_rollout(shown):
    text = shown("status", "e/g/p")
    assert "core 1 is Failed since 2024-05-01T10:00:30Z (RuntimeError: exporter: transport: refused" in text
    assert "last rollout: generation 0 at 2024-05-01T10:00:20Z, rolled back after 5.0s (bad config)" in text


@pytest.mark.parametrize(("second", "said"), [(5, "no rollout seen"), (11, "under way"), (15, "applied after 2.0s")])
def test_status_in_the_past(shown, second, said):
    text = shown("status", "pipeline.e.g.p", "--at", at(second))
    assert said in text and ", ready" in text and "Failed" not in text


def test_a_timeline_tells_what_each_event_did(shown):
    text = shown("timeline", "p", "--limit", "2")
    assert "10:00:30.000 RuntimeError, core 1 core 1: Running -> Failed (RuntimeError) pipeline: RunningAll ->" in text
    assert "The last 2 events" in text and "flagged: illegal_transition" in text and "Rollback" not in text
    assert "run r1: running -> failed plugin: running -> inactive Traceback: no camera" in shown("timeline", "r1")


def test_wrong_names_and_times(server):
    assert cli("timeline", "twin", "--url", server.url).is_refusal("pipeline.a.g.twin", "pipeline.b.g.twin")
    assert cli("timeline", "nothing", "--url", server.url).is_refusal("no known id")
    assert cli("status", "--at", "yesterday", "--url", server.url).status == 2


@pytest.mark.system
def test_watch_shows_a_change_and_ends_on_ctrl_c(server):
    line = [*PHASELINE, "status", "a/g/twin", "--watch", "--json", "--url", server.url]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment()) as watching:
        states = (json.loads(shown)["pipelines"][0]["state"] for shown in watching.stdout)
        assert next(states) == "Starting"
        server.post(core_event(1, "Ready", engine="a", pipeline="twin"))
        assert "RunningAll" in states
        watching.send_signal(signal.SIGINT)
        assert (watching.wait(30), watching.stderr.read()) == (0, b"")
