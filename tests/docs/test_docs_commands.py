"""Every command in the manual's `sh` blocks is run against one server on Kafka, or `NOT_RUN` gives the reason.

The guides to the collectors have a file of their own.
"""

import gzip
import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
import yaml

from phaseline.process.ports import free_port
from schemas.times import SECOND
from tests.docs.reader import COLLECTING, FAILS_WITH, NOT_RUN, PRINTS, Reader, is_run
from tests.support.inputs.events import START, at, core_event, emulator_event, plugin_event, unique
from tests.support.inputs.pods import ended, pod
from tests.support.inputs.wrappers import audited
from tests.support.manual import MAKE_TARGETS, PAGES, ROOT, examples, shell_commands, subcommand
from tests.support.running.servers import Kafka, Server, until, until_folded
from tests.support.services.receivers import webhook
from tests.support.services.sage_api import record

pytestmark = pytest.mark.system

FIRST_GUIDES = [page for page in PAGES if page.startswith("docs/start/")]
DEAD_LETTERS = "docs/operators/dead-letters.md"
NOTIFYING = "docs/dashboards/notifications.md"
ON_CALL = "docs/dashboards/kubernetes.md"
DECLARATIONS = "docs/operators/declarations.md"
TESTED_APART = {*FIRST_GUIDES, *COLLECTING, DEAD_LETTERS, DECLARATIONS, NOTIFYING, ON_CALL}


def all_commands():
    return [(page, command) for page in PAGES for command in shell_commands(page)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A checkout as a reader has it, with the files that the commands name."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "export.ndjson.gz").write_bytes(gzip.compress(json.dumps(record(START, "queued")).encode()))
    (folder / "audit.log").write_text(json.dumps(audited("get", pod(1, "Succeeded", [ended(2, 5)]))))
    (folder / "tables").mkdir()
    row = f"{at(1)},W1,sys.scheduler.status.plugin.queued,g,app"
    (folder / "tables/runs.csv").write_text(f"timestamp,vsn,event,goal_id,plugin_name\n{row}\n")
    core = {"phase": "running", "lastHeartbeatTime": at(1), "recentEvents": []}
    (folder / "status.json").write_text(
        json.dumps({"generatedAt": at(2), "pipelines": {"g:p": {"cores": {"0": core}}}})
    )
    return folder


@pytest.fixture(scope="module")
def reader(folder, broker):
    """One who has been through the first guides, as the other pages assume."""
    kafka, sql_port = Kafka(broker, unique("manual")), free_port()
    server = Server(folder, "up", *kafka.flags, "--sql-port", sql_port, "--data-dir", "served")
    try:
        own = {
            "127.0.0.1:8123": f"127.0.0.1:{sql_port}",
            "port=8123": f"port={sql_port}",
            "127.0.0.1:9092": kafka.address,
            "phaseline.pipeline": f"{kafka.prefix}.pipeline",
        }
        reader = Reader(folder, server.ready(), own, kafka)
        for page in FIRST_GUIDES:
            reader.follows(page)
        server.post(plugin_event(0, "registered", node="W023"))
        server.post(emulator_event(0, "avd.ready", workflow_id="nightly", avd="a", serial="emulator-5580"))
        yield reader
    finally:
        server.stop()


def test_the_first_kafka_event_shows_in_the_api(reader):
    until(lambda: reader.server.items("cores", engine="edge", core=2, state="Running"), "the core to run")


def test_the_producer_that_needs_no_registry(reader):
    [script] = examples("docs/producers/sending-events.md", "python")
    subprocess.run([sys.executable, "-c", reader.here(script).replace("edge", "plain")], cwd=ROOT, check=True)
    until(lambda: reader.server.get("pipelines/plain/logs/main/readyz").status_code == 200, "readiness")


def test_the_python_client_of_the_sql_port(reader):
    [script] = examples("docs/analysts/querying.md", "python")
    reader.server.post(plugin_event(0, "running", "k", node="W01"))
    subprocess.run([sys.executable, "-c", reader.here(script) + "assert list(runs.state) == ['running']"], check=True)


@pytest.mark.parametrize("page", sorted({page for page, command in all_commands() if is_run(command)} - TESTED_APART))
def test_a_pages_commands(reader, page):
    reader.follows(page)


def test_the_guide_to_kubernetes_on_the_demo(launch, tmp_path):
    server = launch("up", "--demo", "--data-dir", "data")
    until(lambda: len(server.items("findings", cluster="sim-cluster", explained=False)) == 2, "the simulator")
    until(lambda: len(server.items("workloads", state="degraded")) == 2, "the end of its story")
    Reader(tmp_path, server, {}).follows(ON_CALL)


def test_the_guide_to_notifications(reader):
    config = yaml.safe_load(examples(NOTIFYING, "yaml")[0])
    with webhook() as hook:
        for number, route in enumerate(config["notify"]):
            route["to"] = hook.address(query=str(number))
        (reader.folder / "notify.yaml").write_text(yaml.safe_dump(config))
        reader.follows(NOTIFYING)
    assert len(hook.bodies) == 2


def test_the_way_to_other_names(launch, tmp_path):
    (tmp_path / "config.yaml").write_text("".join(examples(DECLARATIONS, "yaml")))
    server = launch("up", "--data-dir", "data", "--config", "config.yaml")
    job = {"repo": "r", "number": 7, "branch": "main", "attributes": {"try": "2"}}
    events = [job | {"time": at(0.5), "type": "running"}, job | {"time": at(9), "type": "crashed", "reason": "OOM"}]
    assert server.http.post("/api/v1/events/job", params={"wait": True}, json=events).json()["accepted"] == 2
    Reader(tmp_path, server, {}).follows(DECLARATIONS)
    old, new = (
        server.sql(f"SELECT state, reason, repo, branch, number, opened, since, detail FROM {kind}_entities")
        for kind in ("job", "job_v2")
    )
    assert new == old and new[0][:5] == ("failed", "OOM", "r", "main", "7")


def test_the_commands_that_handle_dead_letters(reader):
    server, corrected = reader.server, reader.folder / "event.json"
    reader.kafka.send(*(core_event(0, "Admitted", core, "early", time=9_000_000_000 * SECOND) for core in (0, 1)))
    until_folded(server)
    first, second = server.items("dead-letters")
    for command in filter(is_run, shell_commands(DEAD_LETTERS)):
        reader.types(command, ID=first["id"], OTHER_ID=second["id"])
        if "correct it" in command:
            corrected.write_text(json.dumps(json.loads(corrected.read_text()) | {"time": at(0)}))
    assert server.items("dead-letters") == []
    assert [core["state"] for core in server.items("cores", engine="early")] == ["Starting"]


@pytest.mark.parametrize("command", [command for _, command in all_commands() if not is_run(command)])
def test_a_command_that_is_not_run_fits_the_product(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "monday.backup").touch()
    words = shlex.split(command, comments=True)
    start = next((at for at, word in enumerate(words) if re.fullmatch(r"(\.venv/bin/)?phaseline", word)), None)
    if start is not None and (start == 0 or re.fullmatch(r"\||PHASELINE_\w+=.*", words[start - 1])):
        named, arguments = subcommand(words[start + 1 :])
        assert not hasattr(named, "commands")
        named.make_context("phaseline", arguments)
    if words[0] == "make":
        assert words[1] in MAKE_TARGETS
    if words[0] == "pip":
        assert (
            words[-1] in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["dev"]
        )
    assert [word for word in words if re.match(r"deploy/|constraints\.", word) and not (ROOT / word).exists()] == []


def test_these_lists_name_only_what_the_manual_has():
    commands = [command for _, command in all_commands()]
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, each) for each in commands)] == []
    assert [part for part in (*PRINTS, *FAILS_WITH) if not any(part in each for each in filter(is_run, commands))] == []
