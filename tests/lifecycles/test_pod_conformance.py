"""Pods and Events from public projects, and a recording of a real API server. The labels are model-labelled."""

import json
from random import Random

import pytest
import yaml

from ingest.sources.kubernetes.translate import translate
from processors.fold.batch import BatchFold
from schemas.times import parse_time
from tests.support.inputs.events import admitted, entities, fold


@pytest.fixture(scope="module")
def folder(conformance):
    return conformance / "kubernetes"


def objects(path):
    text = path.read_text()
    # BaseLoader would make numbers text, and SafeLoader makes times datetimes.
    value = json.loads(
        text if path.suffix == ".json" else json.dumps(yaml.safe_load(text), default=lambda t: t.isoformat())
    )
    return value if isinstance(value, list) else value.get("items", [value])


def test_every_snapshot_gets_its_label(folder):
    rows = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    assert len(rows) >= 42
    for row in rows:
        [given] = [pod for pod in objects(folder / row["file"]) if pod["metadata"]["uid"] == row["uid"]]
        [pod] = entities(fold(translate(given, "c")), "pod")
        got = {"state": pod.state, "reason": pod.reason, **pod.detail}
        expected = {name: value for name, value in row["label"].items() if name != "source"}
        for timeline in (got["timeline"], expected["timeline"]):
            timeline[:] = [{**entry, "at": parse_time(entry["at"])} for entry in timeline]
        assert {name: got[name] for name in expected} == expected, row["file"]


def test_events_of_both_apis_are_the_same_records(folder):
    def records(paths):
        translated = (translate(event, "c") for path in paths for event in objects(path))
        return {admitted(event).to_json() for event in translated if event}

    newer = records((folder / "events-v1").iterdir())
    assert len(newer) > 100
    assert newer <= records(folder.glob("*/*.events.json"))

    def watched(name):
        lines = (folder / "recorded" / name).read_text().splitlines()
        return [event for line in lines if (event := translate(json.loads(line), "c"))]

    assert watched("api-watch-events-v1.jsonl") == watched("api-watch-events-core.jsonl") != []


@pytest.mark.parametrize("seed", range(3))
def test_a_reused_name_is_two_runs_in_any_delivery_order(folder, database, seed):
    changes = map(json.loads, (folder / "recorded/api-watch-pods.jsonl").read_text().splitlines())
    events = [admitted(event) for change in changes if (event := translate(change, "c"))]
    Random(seed).shuffle(events)
    live = BatchFold(database, {}, 0)
    for start in range(0, len(events), 4):
        live.commit(events[start : start + 4], [], 0)
    runs = database.rows("SELECT state, reason FROM phaseline.pod_runs WHERE name = 'job-a' ORDER BY state")
    assert runs == [("completed", None), ("failed", "OOMKilled")]
