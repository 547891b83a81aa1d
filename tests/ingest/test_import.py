"""`phaseline import` from files to SQL."""

import asyncio
import gzip
import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from fastapi import FastAPI

from history.schema.migrate import migrate
from ingest.files.detection import Names
from ingest.files.importer import import_files
from ingest.http.intake import intake_routes
from phaseline.client import Client
from processors.fold.batch import BatchFold
from schemas.versions import NEWEST
from tests.ingest.test_import_formats import pod
from tests.support.inputs.events import at, plugin_event
from tests.support.running.servers import PHASELINE, command, environment


class Folding:
    def __init__(self, database):
        self._batch_fold = BatchFold(database, {}, 3600)

    async def send(self, events, wait):
        self._batch_fold.commit(events, [], 0)


@pytest.fixture
def load(database):
    async def run(paths):
        app = FastAPI()
        app.include_router(intake_routes(Folding(database), NEWEST))
        async with Client.of_app(app) as client:
            return await import_files(client.post_events, paths, print, Names())

    return lambda *paths: asyncio.run(run(paths))


def counts(outcome):
    return outcome.accepted, outcome.ignored, outcome.rejected


def everything(database):
    queries = ("entities ORDER BY id", "transitions ORDER BY id, position, time, state")
    return [database.rows(f"SELECT * FROM phaseline.{query}") for query in queries]


def test_a_folder_is_read_to_any_depth_without_hidden_files(load, tmp_path):
    for name in ("deep/er", ".git", "empty"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "deep/er/pods").write_bytes(gzip.compress(yaml.safe_dump(pod("a")).encode()))
    (tmp_path / "events.txt").write_text(json.dumps(plugin_event(0, "queued")))
    for name in (".git/config", ".DS_Store", "notes.md"):
        (tmp_path / name).write_text("Some words")
    outcome = load(tmp_path, tmp_path / "events.txt", tmp_path / "empty")
    assert counts(outcome) == (2, 0, 2)
    assert [(Path(each.file).name, each.position) for each in outcome.rejections] == [
        ("empty", "the folder"),
        ("notes.md", "line 1"),
    ]


def test_what_the_server_refuses_is_placed_in_its_file(tmp_path):
    class Refusing:
        async def post_events(self, topic, body):
            return {"accepted": 1, "rejected": [{"index": 0, "cause": "too new"}]}

    path = tmp_path / "events"
    path.write_text("".join(json.dumps(plugin_event(second, "queued")) + "\n" for second in (5, 1)))
    [rejected] = asyncio.run(import_files(Refusing().post_events, [path], print, Names())).rejections
    assert (rejected.file, rejected.position, rejected.cause) == (str(path), "line 2", "the server says: too new")


def test_secrets_reach_neither_history_nor_output(load, database, tmp_path, capsys):
    secretive = pod("a", env=[{"name": "A", "value": "s3cr3t"}], command=["run", "s3cr3t"], args=["-p", "s3cr3t"])
    secretive["metadata"]["annotations"] = {"last-applied-configuration": json.dumps(secretive)}
    value = {"plugin_name": "app", "plugin_args": "--password s3cr3t -stream rtsp://admin:s3cr3t@camera"}
    record = {"timestamp": at(0), "name": "sys.scheduler.status.plugin.queued", "value": value, "meta": {"vsn": "W1"}}
    text = "\n".join(map(json.dumps, [secretive, record, {**secretive, "metadata": {}}, {**record, "meta": {}}]))
    (tmp_path / "a.json").write_text(text + "\n" + text[: text.index("s3cr3t") + 6])
    (tmp_path / "b.yaml").write_text(yaml.safe_dump(secretive))
    outcome = load(tmp_path)
    assert counts(outcome) == (3, 0, 3)
    stored = repr([database.rows(f"SELECT * FROM phaseline.private_{table}") for table in ("history", "dead_letters")])
    assert "rtsp://admin:***@camera" in stored and "u-a" in stored
    assert "s3cr3t" not in stored + repr(outcome) + repr(capsys.readouterr())


@pytest.mark.system
def test_the_flags_and_the_progress_on_a_terminal(tmp_path):
    core = {"phase": "running", "lastHeartbeatTime": at(1)}
    status = {"generatedAt": at(2), "pipelines": {"g:p": {"cores": {"0": core}}}}
    (tmp_path / "in").mkdir()
    (tmp_path / "in/both.json").write_text(json.dumps([pod("a"), status]))
    data = ["--data-dir", tmp_path / "data"]
    ours, theirs = pty.openpty()
    line, shown = [*PHASELINE, "import", tmp_path / "in", "--cluster", "lab", "--engine", "east", *data], b""
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=theirs, env=environment(TERM="xterm")) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # how Linux ends a terminal's output
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.stdout.read().endswith(b" accepted, 0 ignored, 0 rejected\n")
    assert process.returncode == 0 and b"Reading" in shown and b"Sending" in shown
    query = "SELECT concat(cluster, engine) AS name FROM entities WHERE kind IN ('pod', 'pipeline') ORDER BY name"
    rows = command("sql", query, "--json", *data).stdout.splitlines()
    assert [json.loads(row)["name"] for row in rows] == ["east", "lab"]


def test_every_real_waggle_file(load, database, conformance):
    assert {path.name: counts(load(path)) for path in (conformance / "waggle/real").iterdir()} == {
        "fleet_sample_2024-08-07.csv": (18, 0, 0),
        "fleet_sample_2024-08-07_mixed.csv": (18, 40, 0),
        "pods_2023-02-23.ndjson": (7, 0, 0),
        "w023_one_run_2024-03-27.json": (16, 0, 0),
    }
    load(conformance / "waggle/rebuilt/w023_one_run_2024-03-27.ndjson")
    assert database.rows("SELECT count() FROM phaseline.events")[0][0] == 18 + 7 + 16
    assert database.rows("SELECT state FROM phaseline.entities WHERE run = 'mysecondapp-RNARqg'")[0][0] == "completed"


@pytest.mark.system
def test_every_kubernetes_file_twice_and_in_another_order(load, database, conformance):
    folder = conformance / "kubernetes"
    files = sorted(folder.glob("*/*"))
    assert load(*files).rejections == []
    first = everything(database)
    labels = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    uids = [row["uid"] for row in labels]
    # A label judges its snapshot alone, so it holds for the pods that have one snapshot.
    expected = {row["uid"]: row["label"]["state"] for row in labels if uids.count(row["uid"]) == 1}
    states = dict(database.rows("SELECT uid, state FROM phaseline.entities WHERE kind = 'pod'"))
    assert len(expected) > 30 and {uid: states[uid] for uid in expected} == expected
    load(*files)
    assert everything(database) == first
    database.command("DROP DATABASE phaseline SYNC")
    migrate(database)
    for path in reversed(files):
        load(path)
    assert everything(database) == first


@pytest.mark.parametrize("name", ["api-watch-pods.jsonl", "kubectl-watch.json", "kubectl-watch.yaml"])
def test_a_recorded_watch(load, database, conformance, name):
    assert load(conformance / "kubernetes/recorded" / name).rejections == []
    pods = database.rows("SELECT name, state, reason FROM phaseline.entities WHERE kind = 'pod' ORDER BY name, state")
    assert list(map(tuple, pods)) == [
        ("drained", "failed", "EvictionByEvictionAPI"),
        ("job-a", "completed", None),
        ("job-a", "failed", "OOMKilled"),
        ("too-big", "scheduled", "Unschedulable"),
        ("web", "failed", "Deleted"),
    ]
