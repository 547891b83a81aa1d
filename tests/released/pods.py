"""Simulated pods that have owners, and the backup that the release of format 1 made after it had imported them.

`python -m tests.released.pods CHECKOUT` makes the backup, with that release checked out in that folder.
"""

import json
import sys
import tempfile
from pathlib import Path

from schemas.times import MINUTE
from tests.support.inputs.events import START
from tests.support.inputs.pods import crashing_life, ended, owned_by, pod, running
from tests.support.running.servers import Server, command

BACKUP = Path(__file__).with_name("format-1-pods.backup")
OBJECTS = [
    *crashing_life(),
    pod(1, "Succeeded", [ended(2, 9)], metadata=owned_by(f"Job/backup-{START // MINUTE}") | {"uid": "u2"}),
    pod(1, "Running", [running(2)], metadata={"uid": "u3"}),
]


def _make(folder, checkout):
    release = {"PYTHONPATH": checkout, "PYTHONSAFEPATH": "1"}
    (dump := folder / "pods.jsonl").write_text("\n".join(map(json.dumps, OBJECTS)))
    server = Server(folder, "up", "--data-dir", "data", **release)
    try:
        server.ready()
        imported = command("import", dump, "--cluster", "c", "--url", server.url, **release)
        assert imported.returncode == 0, imported.stderr
        assert command("backup", BACKUP, "--url", server.url, **release).returncode == 0
    finally:
        server.stop()


if __name__ == "__main__":
    if BACKUP.exists():
        sys.exit(f"{BACKUP.name} exists")
    with tempfile.TemporaryDirectory() as scratch:
        _make(Path(scratch), sys.argv[1])
