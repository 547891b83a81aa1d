"""Every command in the manual's `sh` blocks is run against one server on Kafka, or is listed here with a reason."""

import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from phaseline.process.ports import free_port
from schemas.times import SECOND
from tests.support.inputs.events import START, at, core_event, emulator_event, plugin_event, unique
from tests.support.manual import MAKE_TARGETS, PAGES, ROOT, examples, shell_commands, subcommand
from tests.support.running.servers import PHASELINE, Kafka, Server, environment, until, until_folded
from tests.support.services.programs import needs
from tests.support.services.sage_api import record

NOT_RUN = {
    r"make ": "it installs the project, or runs these tests",
    r"pip install ": "the tests' environment has the package already",
    r"(\S+ )*\S*phaseline up\b": "it would start a second server",
    r"phaseline collect ": "it needs a system to watch",
    r"(kubectl|temporal) ": "it needs a cluster",
    r"phaseline .* --clickhouse ": "it needs a ClickHouse server, and no Phaseline running",
    r"docker ": "it needs Docker",
    r"deploy/compose/make-secrets": "it writes into the checkout",
    r"sudo ": "it installs a service",
}
# What a command prints, by a part of that command. All others need only succeed.
PRINTS = {
    "events/pipeline?wait=true": '"accepted":2',
    "edge/logs/main/readyz": '"passed":',
    "WHERE engine = 'edge'": "RunningAll",
    "dead-letters list": "hour ahead",
    "status emulator-5580": "nightly",
    "import export.ndjson.gz": "2 accepted",
    "import status.json": "0 rejected",
    "--at 2026-01-05T10:00:00.5Z": "Starting",
    "FORMAT CSVWithNames": '"Running"',
}
FAILS_WITH = {"readyz?at=2026-01-05T10:00:00.5Z": "QuorumNotMet", 'redrive --cause "hour ahead"': "hour ahead"}


def is_run(command):
    return not any(re.match(pattern, command) for pattern in NOT_RUN)


def all_commands():
    return [(page, command) for page in PAGES for command in shell_commands(page)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A checkout as a reader has it, with the files that the commands name."""
    folder = tmp_path_factory.mktemp("reader")
    programs = folder / ".venv/bin"
    programs.mkdir(parents=True)
    for name, line in (("phaseline", PHASELINE), ("python", [sys.executable])):
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(line)} "$@"\n')
        (programs / name).chmod(0o755)
    (programs / "activate").touch()
    (folder / ".curlrc").write_text('fail-with-body\nno-progress-meter\nnoproxy = "*"\n')
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "export.ndjson.gz").write_bytes(gzip.compress(json.dumps(record(START, "queued")).encode()))
    (folder / "tables").mkdir()
    row = f"{at(1)},W1,sys.scheduler.status.plugin.queued,g,app"
    (folder / "tables/runs.csv").write_text(f"timestamp,vsn,event,goal_id,plugin_name\n{row}\n")
    core = {"phase": "running", "lastHeartbeatTime": at(1), "recentEvents": []}
    (folder / "status.json").write_text(
        json.dumps({"generatedAt": at(2), "pipelines": {"g:p": {"cores": {"0": core}}}})
    )
    return folder


class Reader:
    """Types the manual's commands, with the test's addresses in place of the defaults."""

    def __init__(self, folder, server, kafka, sql_port):
        self.folder, self.server, self.kafka = folder, server, kafka
        self._own = {
            "http://127.0.0.1:8700": server.url,
            "127.0.0.1:8123": f"127.0.0.1:{sql_port}",
            "127.0.0.1:9092": kafka.address,
            "phaseline.pipeline": f"{kafka.prefix}.pipeline",
        }

    def here(self, text):
        addresses = re.findall(r"https?://[^/\s'\"]+|\b(?:[\d.]{7,}|localhost):\d+", text)
        assert all(any(own in address for own in self._own) for address in addresses), f"a foreign address in {text}"
        return re.sub("|".join(map(re.escape, self._own)), lambda found: self._own[found[0]], text)

    def types(self, command, **placeholders):
        line = re.sub(r"\w+", lambda word: placeholders.get(word[0], word[0]), self.here(command))
        path = f"{self.folder}/.venv/bin:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=self.folder,
            env=environment(PATH=path, CURL_HOME=str(self.folder), PHASELINE_URL=self.server.url),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        output = done.stdout + done.stderr
        assert (done.returncode != 0) == any(part in command for part in FAILS_WITH), f"{command}\n{output}"
        for part, expected in (*PRINTS.items(), *FAILS_WITH.items()):
            assert part not in command or expected in output, f"{command}\n{output}"

    def follows(self, page):
        for command in filter(is_run, shell_commands(page)):
            self.types(command)


@pytest.fixture(scope="module")
def reader(folder, broker):
    """One who has been through the README, as the other pages assume."""
    needs("bash", "curl", "jq", "openssl")
    kafka, sql_port = Kafka(broker, unique("manual")), free_port()
    server = Server(folder, "up", *kafka.flags, "--sql-port", sql_port, "--data-dir", "served")
    try:
        reader = Reader(folder, server.ready(), kafka, sql_port)
        reader.follows("README.md")
        server.post(plugin_event(0, "registered", node="W023"))
        server.post(emulator_event(0, "avd.ready", workflow_id="nightly", avd="a", serial="emulator-5580"))
        yield reader
    finally:
        server.stop()


def test_the_first_kafka_event_shows_in_the_api(reader):
    until(lambda: reader.server.items("cores", engine="edge", core=1, state="Running"), "the core to run")


def test_the_producer_that_needs_no_registry(reader):
    [script] = examples("docs/producers.md", "python")
    subprocess.run([sys.executable, "-c", reader.here(script).replace("edge", "plain")], cwd=ROOT, check=True)
    until(lambda: reader.server.get("pipelines/plain/logs/main/readyz").status_code == 200, "readiness")


@pytest.mark.parametrize(
    "page", sorted({page for page, command in all_commands() if is_run(command)} - {"README.md", "docs/data.md"})
)
def test_a_pages_commands(reader, page):
    reader.follows(page)


def test_the_commands_that_look_after_the_data(reader):
    server, corrected = reader.server, reader.folder / "event.json"
    reader.kafka.send(*(core_event(0, "Admitted", core, "early", time=9_000_000_000 * SECOND) for core in (0, 1)))
    until_folded(server)
    first, second = server.items("dead-letters")
    for command in filter(is_run, shell_commands("docs/data.md")):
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
