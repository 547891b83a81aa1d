"""Simulated input that format 1 masked otherwise than today's rules do, and the backup that its release made of it.

`python -m tests.released.masked CHECKOUT` makes the backup, with the release of format 1 checked out in that folder.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.support.inputs.events import at, core_event, emulator_event, plugin_event
from tests.support.running.servers import Server, command

BACKUP = Path(__file__).with_name("format-1-masked.backup")
TEXTS = [
    "--password hunter2",  # masked alike
    "failed to fetch token: connection refused",  # destroyed
    "DB_PASSWORD2=hunter2",  # leaked
    "STRIPE_KEY=hunter2 docker run -u 1000:1000 app",  # both
    f"{'a' * 500}:{'b' * 400}=c:{'d' * 500}@camera Cookie: id=hunter2",
]


def _with_text(second, text):
    pod = {"time": at(second), "type": "PodObserved", "cluster": "c", "uid": "u", "phase": "Running"}
    yield plugin_event(second, "queued", args=text)  # whose run is named for the event's id
    yield plugin_event(second + 0.5, "failed", error_log=text, selector=text, attributes={"note": text})
    yield core_event(second, "RuntimeError", error={"message": text})
    yield core_event(second, "RuntimeError", 1, message=text, event_id="given")
    yield {**pod, "labels": {"a": text}, "containers": [{"name": "app", "image": text}]}
    yield emulator_event(second, "run.started", run_id=f"r{second}", reason=text, urls=[text])


EVENTS = [
    *(event for second, text in enumerate(TEXTS) for event in _with_text(second, text)),
    plugin_event(6, "queued", attributes={"SIGNING_KEY": "hunter2", "auth": "oidc"}),
    {"time": at(6), "type": "Heartbeat", "engine": "e", "message": TEXTS[3]},
    {"time": at(6), "type": "Retired", "engine": "e", "attributes": {"id": "pipeline.old token: lost"}},
    # One identity, so one of these stands and the others are dead letters.
    *(core_event(7, "Ready", 2, event_id="rival", message=f"{TEXTS[3]} {number}") for number in range(6)),
    # Later events, so that those above are far back in their stream.
    *(core_event(10 + second, "Ready", 3) for second in range(40)),
]


def workflow_history():
    """Its reader masks a message and then cuts it."""
    started = {"workflowType": {"name": "Dynamic Pipeline Workflow"}, "workflowId": "t", "originalExecutionRunId": "r"}
    failed = {"failure": {"message": f"{TEXTS[1]}; {TEXTS[2]} " * 30}}
    return {
        "events": [
            {"eventId": "1", "eventTime": at(1), "workflowExecutionStartedEventAttributes": started},
            {"eventId": "2", "eventTime": at(2), "workflowExecutionFailedEventAttributes": failed},
        ]
    }


def write_files(folder):
    """All of it, for `phaseline import`."""
    (folder / "events.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    (folder / "history.json").write_text(json.dumps(workflow_history()))
    return [folder / "events.jsonl", folder / "history.json"]


def _make(folder, checkout):
    release = {"PYTHONPATH": checkout, "PYTHONSAFEPATH": "1"}
    server = Server(folder, "up", "--data-dir", "data", **release)
    try:
        server.ready()
        for event in EVENTS:
            server.post(event)
        imported = command("import", write_files(folder)[1], "--namespace", "ns", "--url", server.url, **release)
        assert imported.returncode == 0, imported.stderr
        assert command("backup", BACKUP, "--url", server.url, **release).returncode == 0
    finally:
        server.stop()


if __name__ == "__main__":
    if BACKUP.exists():
        sys.exit(f"{BACKUP.name} exists")
    with tempfile.TemporaryDirectory() as scratch:
        _make(Path(scratch), sys.argv[1])
