"""A dead letter's advice names the field at fault, and its example is one that a redrive takes."""

import json

import pytest

from history.maintenance.backup import restore
from history.maintenance.backup_file import BackupFile
from query_api.state.letter_advice import advise
from schemas.dead_letters import DeadLetter, expired
from schemas.errors import BadRecord
from schemas.events import admit
from schemas.field_examples import describe_field, example_events
from schemas.times import SECOND
from schemas.versions import NEWEST
from tests.released.stored import HERE
from tests.support.inputs.events import START, core_event, emulator_event, plugin_event
from tests.support.running.declaring import DECLARED, catalog_of, job
from tests.support.running.in_process import Keeper, cli, folder_of
from tests.support.running.with_clock import Watcher

CATALOG, CORE = catalog_of(DECLARED), core_event(0, "Ready")
POD = {**example_events("kubernetes")[1], "created": "", "started": "", "containers": []}
FAULTS = [
    ("pipeline", {**CORE, "core": -1}, "core", 0),
    ("pipeline", {**CORE, "group": ""}, "group", "logs"),
    ("pipeline", {**CORE, "engine": "e" * 300}, "engine", "edge-1"),
    ("pipeline", {"type": "Heartbeat"}, "engine", "edge-1"),
    ("pipeline", {**CORE, "error": {"message": 5}}, "error.message", "index out of range"),
    ("pipeline", {**CORE, "a.b `c`": 1}, "a.b `c`", None),
    ("pipeline", {**CORE, "attributes": {"a.b": 1}}, "attributes", {"a.b": "1"}),
    ("pipeline", {**CORE, "time": START // SECOND}, "time", START),
    ("pipeline", {**CORE, "time": 2**63 - 1}, "time", START + 7),
    ("pipeline", {"type": "SilenceSet", "engine": "e", "attributes": {"engine": "e"}}, "ttl", 3600),
    ("plugin", plugin_event(0, "queued", plugin=""), "plugin", "counter"),
    ("emulator", emulator_event(0, "run.started", namespace=""), "namespace", "acme"),
    ("kubernetes", {**POD, "kind": "Secret"}, "kind", ...),
    ("kubernetes", {**POD, "created": "noon"}, "created", "2026-01-01T00:00:00Z"),
    ("kubernetes", {**POD, "containers": [{"name": 1}]}, "containers.0.name", "main"),
    ("declared", {**job(0, "queued"), "lifecycle": "ci_jobs"}, "lifecycle", "ci_job"),
    ("declared", {**job(0, "queued"), "names": {"repo": "r", "job": "7"}}, "names", {"repo": "r", "job_id": "7"}),
    ("declared", {**job(0, "queued"), "names": {"repo": "r"}}, "names", {"repo": "r", "job_id": "job_id-1"}),
]


def letter_of(topic, fields, catalog=CATALOG, letter_id="x"):
    timed = fields if isinstance(fields.get("time"), int) and topic != "kubernetes" else {**fields, "time": START}
    with pytest.raises(BadRecord) as bad:
        admit(timed, catalog.schemas[topic].record_type, 1, START)
    return DeadLetter(letter_id, START + 7, topic, "offset 0", bad.value.cause, bad.value.masked_content)


@pytest.mark.system
def test_every_example_mends_its_record(database, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "catalog", CATALOG)
    letters = [letter_of(topic, fields, letter_id=f"{n:02}") for n, (topic, fields, *_) in enumerate(FAULTS)]
    Keeper(database).commit(letters=letters)
    items = Watcher(database).get("dead-letters").json()["items"][::-1]
    flags = folder_of(database, tmp_path, monkeypatch)
    for item, (topic, _, field, example) in zip(items, FAULTS, strict=True):
        advice = item["advice"]
        assert (advice["action"], advice["field"]) == ("correct", field), item
        assert example in (..., json.loads(advice["example"])), item
        if topic != "declared":  # The data folder declares nothing. The page's tests redrive such a letter.
            done = cli("dead-letters", "redrive", item["id"], "--set", f"{field}={advice['example']}", *flags)
            assert done.status == 0, (item, done.stdout, done.stderr)
    assert cli("dead-letters", "redrive", "16", "--set", "type.x=1", *flags).is_refusal("no place for 'type.x'")
    assert cli("dead-letters", "redrive", "16", "--set", "type", *flags).is_refusal("FIELD=VALUE", status=2)
    assert cli("dead-letters", "redrive", "--all", "--set", "a=1", *flags).is_refusal("exactly one ID", status=2)


def test_the_advice_follows_the_declarations():
    letter = letter_of("declared", job(0, "queued"), nothing := catalog_of([]))
    before, after = advise(nothing, letter, START), advise(CATALOG, letter, START)
    assert (before["action"], before["field"], before["example"]) == ("redrive", "lifecycle", None)
    assert "Declare it" in before["text"]
    assert (after["action"], after["field"]) == ("redrive", None)


@pytest.mark.parametrize(
    ("cause", "content", "action"),
    [(expired(START), "{}", "drop"), ("lost: 3", "", "drop"), ("truncated", "", "replace"), ("odd", "[1]", "replace")],
)
def test_where_no_field_is_at_fault_it_says_what_to_do(cause, content, action):
    advice = advise(CATALOG, DeadLetter("x", START, "pipeline", "offset 0", cause, content), START)
    assert (advice["action"], advice["field"], advice["example"]) == (action, None, None)


@pytest.mark.parametrize("sent", [{"type": "SilenceSet", "ttl": 5}, {"type": "SilenceLifted"}])
def test_what_a_silence_matches_is_not_guessed(sent):
    advice = advise(CATALOG, letter_of("pipeline", {**sent, "engine": "e"}), START)
    assert (advice["action"], advice["field"], advice["example"]) == ("drop", "attributes", None)


@pytest.mark.parametrize("name", ["", "x - at `$.type.a.b", " - at `$.core`"])
def test_an_unknown_field_may_have_any_name(name):
    for fields, field in (({name: 1}, name), ({"error": {name: 1}}, f"error.{name}")):
        advice = advise(CATALOG, letter_of("pipeline", {**CORE, **fields}), START)
        assert (advice["field"], advice["found"], advice["example"]) == (field, "1", "null")


def test_a_wrong_value_is_not_taken_for_the_name_of_a_field():
    pod = {**POD, "containers": [{"name": "main", "current": {"state": "a`b`"}}]}
    advice = advise(CATALOG, letter_of("kubernetes", pod), START)
    assert (advice["field"], advice["found"]) == ("containers.0.current.state", '"a`b`"')


def test_every_field_of_every_schema_is_described():
    for topic, schema in NEWEST.items():
        assert all(describe_field(topic, [field["name"]]).meaning for field in schema.parsed["fields"])


def test_a_letter_of_the_released_format_has_advice(database):
    restore(database, BackupFile(HERE / "format-1.backup"), replace=True)
    answer = Watcher(database).get("dead-letters", total=True).json()
    assert [(each["advice"]["field"], each["advice"]["found"]) for each in answer["items"]] == [
        ("event_id", '"conflict"')
    ]
    assert (answer["total"], answer["oldest"]) == (1, answer["items"][0]["time"])
