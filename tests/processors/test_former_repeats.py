"""Input that format 1 stored under other masks is still a repeat."""

import asyncio
from io import BytesIO

import msgspec
import pytest

from history.dead_letters import select_dead_letters
from history.read import chunks
from ingest.files.detection import Names
from ingest.files.reading import read_records
from lifecycles.engine.head import END_OF_TIME
from phaseline.operations.redrive import Redriver
from schemas.dead_letters import CONFLICT, DeadLetter
from schemas.events import REPEAT_TOKEN, digest_of, to_json_object
from schemas.masking import format_1
from schemas.wire import framing
from tests.history.test_format_2 import as_format_1, upgrade
from tests.processors.test_erasing import erase
from tests.released import masked
from tests.support.inputs.events import START, admitted, avro, core_event, plugin_event, topic_of
from tests.support.running.in_process import Keeper, shown

NOW = START + 10**12


def from_kafka(fields):
    return framing.decode(avro(fields), topic_of(fields), NOW)


def through_kafka(fields):
    return framing.decode(framing.encode(admitted(fields).to_send()), topic_of(fields), NOW)


def through_a_client(fields):
    return through_kafka(to_json_object(admitted(fields)))


def as_format_1_sent(fields):
    return framing.decode(framing.encode(format_1.mask_record(unmasked(fields))), topic_of(fields), NOW)


def unmasked(fields):
    record = admitted(fields).record
    return msgspec.convert({**fields, "time": record.time}, type(record))


@pytest.fixture
def keeper(database):
    as_format_1(database, masked.BACKUP)
    upgrade(database)
    return Keeper(database)


def test_it_opens_verifies_and_takes_the_same_input_again_by_any_way(keeper, database):
    before = shown(database)
    assert len(before["events"]) == len(masked.EVENTS) - 5 + 2 and len(before["dead_letters"]) == 5
    assert "token: *** refused" in repr(before) and "DB_PASSWORD2=hunter2" in repr(before)
    history = BytesIO(msgspec.json.encode(masked.workflow_history()))
    imported = [admitted(to_json_object(event)) for _, event in read_records("f", history, Names(namespace="ns"))]
    for way in (admitted, from_kafka, through_kafka, through_a_client, as_format_1_sent):
        keeper.batch_fold.commit([*map(way, masked.EVENTS), *imported], [], 0)
        keeper.refold()
        assert shown(database) == before, way.__name__
    keeper.rebuild()
    keeper.evict()
    keeper.commit(*masked.EVENTS)
    assert shown(database) == before and keeper.differences() == []


@pytest.mark.system
def test_what_was_erased_stays_out_under_todays_masks(keeper, database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 7)
    for stream in {admitted(fields).stream for fields in masked.EVENTS}:
        erase(keeper, stream)
    before = shown(database)
    assert (len(before["events"]), before["dead_letters"]) == (2, [])
    for way in (admitted, from_kafka, through_a_client, as_format_1_sent):
        keeper.batch_fold.commit(map(way, masked.EVENTS), [], 0)
        assert shown(database) == before, way.__name__


def test_a_redrive_knows_the_copies_that_format_1_stored(keeper, database):
    before, rivals = shown(database), select_dead_letters(database, (END_OF_TIME, ""), 10)
    stored = database.rows("SELECT topic, record FROM phaseline.events WHERE record LIKE '%hunter2%'")
    letters = [DeadLetter(f"early-{n}", 0, topic, "", "", record) for n, (topic, record) in enumerate(stored)]
    failed = asyncio.run(Redriver(database, keeper.driver, None).redrive(rivals + letters))
    assert len(letters) > 10 and failed == {letter.id: CONFLICT for letter in rivals}
    assert shown(database) == before


def test_what_an_old_collector_sent_after_the_upgrade_is_not_stored_again_once_it_is_new(database):
    keeper = Keeper(database)
    keeper.batch_fold.commit(map(as_format_1_sent, masked.EVENTS[:30]), [], 0)
    before = shown(database)
    keeper.commit(*masked.EVENTS[:30])
    assert shown(database) == before and "hunter2" not in repr(before)


def test_new_events_keep_their_causes_apart_and_store_nothing_that_confirms_a_guess(database):
    keeper = Keeper(database)
    causes = [f"failed to fetch token: {cause}" for cause in ("timeout", "EOF")]
    secret = plugin_event(0, "queued", args="DB_PASSWORD2=hunter2")
    for fields in (*(core_event(0, "RuntimeError", message=cause) for cause in causes), secret):
        keeper.batch_fold.commit([through_a_client(fields)], [], 0)
    assert {cause for (cause,) in database.rows("SELECT message FROM phaseline.events")} == {*causes, ""}
    assert admitted(secret).event_id == admitted({**secret, "args": "DB_PASSWORD2=other"}).event_id
    everything = repr(database.rows("SELECT * FROM phaseline.private_history"))
    assert not [each for each in ("hunter2", REPEAT_TOKEN, digest_of(unmasked(secret))) if each in everything]


def test_what_goes_to_kafka_confirms_no_guess_at_a_secret_that_format_1_missed():
    for text in ("DB_PASSWORD2={}", "failed to fetch token: timeout; STRIPE_KEY={}"):
        right, wrong = (admitted(plugin_event(0, "queued", args=text.format(guess))) for guess in ("hunter2", "other"))
        assert right.former_digests and framing.encode(right.to_send()) == framing.encode(wrong.to_send())


def test_events_in_order_cost_no_query_for_former_copies(database, monkeypatch):
    keeper = Keeper(database)
    keeper.commit(plugin_event(0, "queued", args=masked.TEXTS[3]))
    asked = []
    monkeypatch.setattr("processors.fold.former_repeats.former_copies", lambda _, events: asked.extend(events) or {})
    keeper.commit(plugin_event(1, "running", args=masked.TEXTS[3]))
    assert asked == []
