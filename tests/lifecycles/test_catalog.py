"""The core serves whatever catalog it is handed, and names no domain."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from lifecycles.catalog import Catalog
from lifecycles.findings.config import read_findings
from lifecycles.findings.evaluation import assess
from lifecycles.findings.facts import Facts
from schemas.events import from_json_object
from schemas.times import HOUR
from tests.lifecycles import backups
from tests.support.inputs.events import START, at

ROOT = Path(__file__).parents[2]
WITH_BACKUPS = [sys.executable, "-P", backups.__file__]
EVENTS = [  # late, repeated and illegal ones among them
    {"time": at(second), "type": event_type, "database": database}
    for database, second, event_type in (
        ("orders", 2, "failed"),
        ("orders", 0, "copying"),
        ("orders", 3, "done"),
        ("orders", 0, "copying"),
        ("users", 5, "copying"),
    )
]


def test_a_lifecycle_outside_the_source_gets_all_that_the_others_get(launch):
    server = launch("up", "--data-dir", "data", program=WITH_BACKUPS)
    for event in EVENTS:
        assert server.http.post("/api/v1/events/backup", json=event).json()["accepted"] == 1

    def states(**filters):
        return {each["database"]: each["state"] for each in server.items("backups", **filters)}

    assert states() == {"orders": "failed", "users": "copying"}
    assert states(state="copying") == {"users": "copying"}
    assert states(at=at(1)) == {"orders": "copying"}
    assert [bool(each["anomalies"]) for each in server.items("timeline", id="backup.orders")] == [False, False, True]
    assert [each["duration_ns"] for each in server.items("intervals", database="orders")] == [2 * 10**9, None]
    assert server.sql("SELECT previous, state FROM transitions WHERE database = 'orders' ORDER BY time") == [
        (None, "copying"),
        ("copying", "failed"),
    ]
    assert [(each["rule"], each["id"]) for each in server.items("findings")] == [("stuck", "backup.users")]
    assert [server.items("findings", rule="stuck", at=at(second)) != [] for second in (3604, 3605)] == [False, True]
    assert 'phaseline_entities{kind="backup",state="copying"} 1.0' in server.http.get("/metrics").text
    with server.http.stream("GET", "/api/v1/changes", params={"kind": "backup"}) as feed:
        snapshot = next(line for line in feed.iter_lines() if line.startswith("data: "))
    assert json.loads(snapshot.removeprefix("data: "))["items"] == server.items("backups")
    assert "BackupPage" in server.http.get("/openapi.json").json()["components"]["schemas"]
    assert server.differences() == []


def test_a_catalog_needs_no_shipped_domain():
    catalog = Catalog([backups.BACKUPS])
    event = from_json_object(EVENTS[-1], "backup", START + HOUR, catalog.schemas)
    [folded] = catalog.fold_stream(event.stream, [event])
    enabled = read_findings(catalog, {"stuck": {"backup": {"copying": "2h"}}})

    def messages(hours):
        facts = Facts(catalog.lifecycles, folded.effects.entities, event.time + hours * HOUR)
        return [each.message for each in assess(catalog, facts, enabled).findings]

    assert list(catalog.kinds) == ["backup", "source", "retirement"]
    assert (messages(1), messages(2)) == ([], ["backup users is still copying"])


def core_files():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [core] = [each["source_modules"] for each in contracts if each["name"].startswith("The core")]
    for path in (ROOT / module.replace(".", "/") for module in core):
        yield from [*path.rglob("*.py"), *path.rglob("*.sql")] if path.is_dir() else [path.with_suffix(".py")]


@pytest.mark.parametrize("word", ["pipeline", "plugin", "pod", "avd", "emulator", "waggle", "kubernetes"])
def test_the_core_does_not_spell(word):
    spelt = re.compile(rf"(?<![a-z]){word}s?(?![a-z])", re.IGNORECASE)
    assert [str(path.relative_to(ROOT)) for path in core_files() if spelt.search(path.read_text())] == []
