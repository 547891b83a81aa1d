"""The examples in the manual work."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from phaseline.settings import Settings, load_settings
from schemas.records import Record
from tests.support.events import at
from tests.support.servers import until

ROOT = Path(__file__).parents[1]


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_readmes_events(launch):
    server = launch("up", "--demo", "--data-dir", "data")
    server.post(*json.loads(re.search(r"'(\[.*\])'", examples("README.md", "sh")[1], re.DOTALL)[1]))
    assert server.get("pipelines/edge/logs/main/readyz").status_code == 200


def test_the_producer_example(launch, kafka):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    script = examples("docs/producers.md", "python")[0]
    script = script.replace("127.0.0.1:9092", kafka.address).replace('"phaseline.', f'"{kafka.prefix}.')
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert until(lambda: server.get("pipelines/edge/logs/main/readyz").status_code == 200, "readiness")


def test_the_policy_example(tmp_path):
    (tmp_path / "config.yaml").write_text(examples("docs/api.md", "yaml")[0])
    assert str(load_settings(tmp_path / "config.yaml").policies[0].ready_quorum) == "Percent(80)"


def test_every_setting_is_documented():
    page = (ROOT / "docs/running.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


def test_the_example_of_a_new_lifecycle(launch, tmp_path):
    copy, page = tmp_path / "source", "docs/adding-a-lifecycle.md"
    for package in ("schemas", "lifecycles"):  # The other packages must need no change.
        shutil.copytree(ROOT / package, copy / package)
    for source in examples(page, "python"):
        (copy / source.splitlines()[0].removeprefix("# ")).write_text(source)
    schema = json.loads((ROOT / "schemas/avro/plugin.v1.avsc").read_text())
    schema["fields"] = [field for field in schema["fields"] if field["name"] in Record.__struct_fields__]
    schema["fields"].append(json.loads(examples(page, "json")[0]))
    (copy / "schemas/avro/backup.v1.avsc").write_text(json.dumps(schema))
    for file, imported, before, added in (
        (
            "schemas/catalog.py",
            "schemas.backup_records import BackupRecord",
            "_load(101",
            "_load(501, BackupRecord, 1)",
        ),
        ("lifecycles/registry.py", "lifecycles.backup import BACKUP", "PIPELINE,", "BACKUP"),
    ):
        (copy / file).write_text(f"from {imported}\n" + (copy / file).read_text().replace(before, f"{added}, {before}"))

    server = launch("up", "--data-dir", "data", PYTHONPATH=str(copy))
    for second, event_type in ((2, "failed"), (0, "copying"), (3, "done"), (0, "copying")):
        event = {"time": at(second), "type": event_type, "database": "orders"}
        assert server.http.post("/api/v1/events/backup", json=event).json()["accepted"] == 1
    [backup] = server.items("backups", database="orders", state="failed")
    assert [bool(each["anomalies"]) for each in server.items("timeline", id=backup["id"])] == [False, False, True]
    assert server.sql("SELECT previous, state FROM transitions ORDER BY time") == [
        (None, "copying"),
        ("copying", "failed"),
    ]
    assert server.differences() == []
