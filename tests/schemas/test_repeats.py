"""Remembering what records repeat changes neither an event nor a refusal."""

from random import Random

import pytest

from schemas.errors import BadRecord
from schemas.records.pipeline import ErrorSummary, PipelineRecord
from schemas.records.plugin import PluginRecord
from schemas.times import YEAR_2000
from schemas.versions import NEWEST
from schemas.wire import avro_schema, framing, repeats
from schemas.wire.bounded_avro import reader_for

PIPELINE = {"engine": "e", "group": "g", "pipeline": "p"}
RESTS = [
    (PipelineRecord, {**PIPELINE, "core": 0}),
    (PipelineRecord, {**PIPELINE, "reachable": False, "error": ErrorSummary("io", "token=hunter2")}),
    (PipelineRecord, {**PIPELINE, "attributes": {"password": "hunter2"}}),
    (PluginRecord, {"node": "n", "plugin": "p", "return_code": 0, "args": "--password hunter2"}),
    (PluginRecord, {"node": "n", "plugin": "p", "error_log": "long " * 200}),
]


def outcome(value, topic, writers=None):
    try:
        event = framing.decode(value, topic, 2 * YEAR_2000, writers)
    except BadRecord as bad:
        return bad.cause, bad.masked_content
    return event, event.to_json()


@pytest.mark.parametrize(("record_type", "rest"), RESTS)
def test_sound_and_damaged_records_read_as_they_do_with_no_memory(record_type, rest, monkeypatch):
    monkeypatch.setattr(repeats, "_MAX_RESTS", 20)
    random, schema = Random(1), NEWEST[record_type.topic]
    plain = {framing.prefix(schema.id): framing.Writer(schema.version, reader_for(avro_schema.parse(schema.text)))}
    for number in range(300):
        opening = {"time": YEAR_2000 + number, "sequence": number % 3, "event_id": "id" * (number % 2)}
        sound = framing.encode(record_type(type=random.choice(["Ready", "Heartbeat"]), **opening, **rest))
        at = random.randrange(framing.PREFIX_BYTES, len(sound))
        for value in (sound, sound[:at], sound + b"\0", sound[:at] + random.randbytes(1) + sound[at + 1 :]):
            assert outcome(value, schema.topic) == outcome(value, schema.topic, plain)
