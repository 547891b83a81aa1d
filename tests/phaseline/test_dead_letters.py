"""`phaseline dead-letters`, on a data folder. test_operating.py has it on Kafka."""

import asyncio
import json
from base64 import b64decode

import pytest
from msgspec.structs import replace

from phaseline.operations import redrive
from processors.fold.batch import BatchFold
from schemas.dead_letters import DeadLetter
from schemas.errors import Unavailable
from schemas.versions import NEWEST
from schemas.wire import framing
from tests.support.inputs.events import START, admitted, avro, core_event
from tests.support.running.in_process import Keeper, cli, folder_of, shown

SECRET = b"\xff--password hunter2"
READY = core_event(1, "Ready")
LETTERS = [
    DeadLetter("early", START, "pipeline", "offset 0", "an hour ahead", admitted(READY).to_json().decode()),
    DeadLetter("bytes", START + 1, "pipeline", "offset 1\x1b[2J", "not Confluent framing", raw=SECRET),
    DeadLetter("later", START + 2, "pipeline", "offset 2", "unknown schema id", raw=avro(core_event(2, "Drained"))),
    DeadLetter("empty", START + 3, "pipeline", "offsets 3 to 9", "lost"),
]


@pytest.fixture
def letters(database, tmp_path, monkeypatch):
    Keeper(database).commit(core_event(0, "Admitted"), core_event(1.5, "ShutdownRequested"), letters=LETTERS)
    flags = folder_of(database, tmp_path, monkeypatch)
    return lambda *arguments: cli("dead-letters", *arguments, *flags)


def waiting(database):
    return dict(database.rows("SELECT id, cause FROM phaseline.dead_letters"))


def test_only_show_gives_raw_bytes_and_only_when_asked(letters):
    listed, text, one = letters("list", "--json", "--limit", 3), letters("list"), letters("show", "bytes")
    assert ([item["id"] for item in listed.json["items"]], listed.json["more"]) == (["empty", "later", "bytes"], True)
    assert b"4 dead letters" in text.stdout and b"19 bytes" in one.stdout
    assert not any(part in each.stdout for each in (listed, text, one) for part in (b"hunter2", b"\x1b", b'"raw"'))
    assert letters("show", "bytes", "--raw").stdout == SECRET
    assert b64decode(letters("show", "bytes", "--raw", "--json").json["raw"]) == SECRET
    assert letters("show", "nobody").is_refusal("no dead letter has the id 'nobody'")


def test_several_causes_choose_the_letters_that_have_either(letters, database):
    assert letters("drop", "--cause", "lost", "--cause", "").is_refusal("--cause TEXT", status=2)
    assert letters("drop", "--cause", "lost", "--cause", "hour").stdout == b"2 dropped\n"
    assert waiting(database).keys() == {"bytes", "later"}


def test_redriven_events_take_their_place_and_the_others_stay(letters, database):
    result = letters("redrive", "--all", "--json")
    assert (result.status, result.json["redriven"]) == (1, 2)
    assert {each["id"] for each in result.json["failed"]} == {"bytes", "empty"}
    states = database.rows("SELECT state FROM phaseline.transitions WHERE kind = 'core' ORDER BY position")
    assert states == [("Starting",), ("Running",), ("Draining",), ("Stopped",)]
    assert waiting(database) == {"bytes": "not Confluent framing", "empty": "lost"}

    assert letters("drop", "bytes", "early").is_refusal("early has been redriven")
    assert letters("drop", "--cause", "Confluent", "--json").json == {"dropped": 1}
    Keeper(database).commit(letters=LETTERS)  # as a replay does
    assert list(waiting(database)) == ["empty"]
    database.command("OPTIMIZE TABLE phaseline.private_dead_letters FINAL")
    assert database.rows("SELECT count(), sum(length(raw)) FROM phaseline.private_dead_letters") == [(4, 0)]


def test_raw_bytes_are_read_by_the_users_registry(database):
    class Registry:
        async def writer(self, schema_id, topic):
            return framing.fixed_writer(NEWEST[topic]) if schema_id == 7 else None

    class Folding:
        async def send(self, events, wait):
            BatchFold(database, {}, 0).commit(events, [], 0)

    theirs = replace(LETTERS[2], id="theirs", raw=framing.prefix(7) + LETTERS[2].raw[5:])
    failed = asyncio.run(redrive.Redriver(database, Folding(), Registry()).redrive([LETTERS[2], theirs]))
    assert list(failed) == ["later"] and "does not exist in the schema registry" in failed["later"]
    assert database.rows("SELECT type FROM phaseline.events") == [("Drained",)]


def test_a_conflict_needs_a_corrected_body(letters, database, tmp_path):
    Keeper(database).commit(*(core_event(5, "Ready", event_id="same", message=text) for text in "ab"))
    [conflict] = waiting(database).keys() - {letter.id for letter in LETTERS}
    before, body = shown(database), tmp_path / "body.json"
    assert b"stays: conflict" in letters("redrive", conflict).stdout
    body.write_text('{"time": 5}')
    assert b"stays: not a valid pipeline event" in letters("redrive", conflict, "--body", body).stdout
    assert shown(database) == before

    body.write_text(json.dumps({**letters("show", conflict, "--json").json["content"], "event_id": "other"}))
    assert letters("redrive", conflict, "--body", body).status == 0
    assert database.rows("SELECT message FROM phaseline.events WHERE message != '' ORDER BY 1") == [("a",), ("b",)]
    assert letters("redrive", "--all", "--body", body).is_refusal("exactly one ID", status=2)
    assert letters("drop").is_refusal("--all", status=2)


def test_an_interrupted_redrive_can_be_run_again(letters, database, monkeypatch):
    def down(*_):
        raise Unavailable("the connection broke")

    for step in ("history.writer.Writer.write", f"{redrive.__name__}.settle"):
        with monkeypatch.context() as patch:
            patch.setattr(step, lambda _, written, *rest: written and down())
            assert "the connection broke" in letters("redrive", "early").stderr
        assert "early" in waiting(database)
    for _ in range(2):
        assert letters("redrive", "early").status == 0
    assert database.rows("SELECT count() FROM phaseline.events WHERE type = 'Ready'") == [(1,)]
    assert "early" not in waiting(database)
