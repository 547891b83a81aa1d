"""Schemas and answers from a user's registry. test_clients.py has a real one; this stand-in gives the rare answers."""

import asyncio
import json
import time
from base64 import b64encode
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ingest.schema_registry import UserRegistry
from processors.health import Health
from processors.kafka.decoding import Decoder
from schemas.arrival import arrived
from schemas.errors import BadRecord, Unavailable
from schemas.events import digest_of, remasked_digest
from schemas.topics import Topics
from schemas.versions import NEWEST
from schemas.wire import framing
from schemas.wire.user_schemas import writer_for
from tests.schemas.test_bounded_avro import array, record, written
from tests.support.inputs.events import START, admitted, avro, core_event, plugin_event, topic_of
from tests.support.inputs.schemas import TEXTS, changed, field
from tests.support.running.polling import Handler, serving

READY = core_event(0, "Ready")
TOPICS = Topics("t", 8)
HOME = TOPICS.partition("pipeline.e.g.p")


def read(text, event, **fields):
    return read_body(text, written(json.loads(text), {**event, "time": START, **fields}), topic_of(event))


def read_body(text, body, topic="pipeline"):
    return framing.decode(framing.prefix(7) + body, topic, time.time_ns(), {framing.prefix(7): writer_for(text, topic)})


def test_extra_fields_are_kept_as_attributes_and_masked():
    owner = {"type": "record", "name": "Owner", "fields": [field("team", "string"), field("token", "string")]}
    extras = {
        "region": ("string", "eu", "eu"),
        "load": ("double", 0.5, "0.5"),
        "spot": ("boolean", False, "false"),
        "tier": ({"type": "enum", "name": "Tier", "symbols": ["GOLD"]}, "GOLD", "GOLD"),
        "trace": ("bytes", b"\xff\0", "***"),
        "day": ({"type": "int", "logicalType": "date"}, 20_000, "20000"),
        "owner": (owner, {"team": "é", "token": "hunter2"}, '{"team": "é", "token": "***"}'),
        "db_password": ("string", "hunter2", "***"),
    }
    text = changed("pipeline.v1", *(field(name, kind) for name, (kind, _, _) in extras.items()))
    event = read(text, READY, attributes={"region": "own"}, **{name: value for name, (_, value, _) in extras.items()})
    assert event.record.attributes == {"region": "own"} | {f"extra.{name}": kept for name, (*_, kept) in extras.items()}


def test_extra_fields_that_format_1_masked_otherwise_lead_to_what_it_stored():
    text = changed("pipeline.v1", field("env", {"type": "map", "values": "string"}))
    event = read(text, READY, env={"DB_PASSWORD2": "hunter2", "auth": "oidc"})
    assert event.record.attributes == {"extra.env": '{"DB_PASSWORD2": "***", "auth": "oidc"}'}
    stored = replace(event.record, attributes={"extra.env": '{"DB_PASSWORD2": "hunter2", "auth": "***"}'})
    assert digest_of(stored) == "495421c607dee07e" and remasked_digest(stored) in event.former_digests


def test_an_extra_field_may_be_recursive():
    tree = {"children": [{"children": []}, {"children": [{"children": []}]}]}
    event = read(changed("pipeline.v1", field("a", record("Tree", children=array("Tree")))), READY, a=tree)
    assert json.loads(event.record.attributes["extra.a"]) == tree


def test_an_extra_field_of_a_nested_record_is_named_by_its_path():
    mark = '{"name": "exit_code"'
    text = TEXTS["kubernetes.v1"].replace(mark, '{"name": "signal", "type": "int"}, ' + mark)
    containers = [{"name": "a"}, {"name": "b", "last": {"state": "terminated", "signal": 9, "exit_code": 137}}]
    record = read(text, {"type": "Event", "cluster": "c", "uid": "u"}, containers=containers).record
    assert (record.attributes, record.containers[1].last.exit_code) == ({"extra.containers.1.last.signal": "9"}, 137)


@pytest.mark.parametrize(
    "text",
    [
        TEXTS["pipeline.v1"],
        changed("pipeline.v1", field("a", ["null", "int"], default=None), field("b", "string", default="")),
        changed("pipeline.v1", without=["policy", "attributes", "error"], namespace="com.acme"),
        changed("pipeline.v1", field("core", "int"), field("sequence", "int", default=0)),
        changed("pipeline.v1", field("time", {"type": "long", "logicalType": "timestamp-nanos"})),
        json.dumps({**json.loads(TEXTS["pipeline.v1"]), "fields": json.loads(TEXTS["pipeline.v1"])["fields"][::-1]}),
    ],
    ids=["the same", "unused extras", "fewer fields", "narrower types", "a logical type", "another order"],
)
def test_a_compatible_schema_gives_the_same_event(text):
    assert read(text, READY) == admitted(READY)


def test_a_default_that_only_registries_allow_does_no_harm():
    text = changed("pipeline.v1", field("a", "string", default=None))
    assert read_body(text, avro(READY)[5:] + b"\2x").record.attributes == {"extra.a": "x"}


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (TEXTS["pipeline.v1"], {"reachable": False}),
        (changed("pipeline.v1", field("reachable", "boolean", default=False)), {"reachable": False}),
        (TEXTS["pipeline.v1"], {"core": 0, "message": "m"}),
    ],
    ids=["our defaults", "the writer's own default", "zero is not null"],
)
def test_a_dead_letter_leaves_out_only_the_fields_at_phaselines_defaults(text, fields):
    nameless = {"type": "Ready", "engine": "", **fields}
    with pytest.raises(BadRecord) as refused:
        read_body(text, written(json.loads(text), {**nameless, "time": START}))
    assert json.loads(refused.value.masked_content) == {**nameless, "time": START}


def test_bytes_stand_for_a_string():
    text = changed("pipeline.v1", field("message", "bytes"), field("attributes", {"type": "map", "values": "bytes"}))
    record = read(text, READY, message="é".encode(), attributes={"a": b"b"}).record
    assert (record.message, record.attributes) == ("é", {"a": "b"})
    with pytest.raises(BadRecord, match="not UTF-8"):
        read(text, READY, message=b"\xff", attributes={})


@pytest.mark.parametrize(("name", "version"), [("plugin.v1", 1), ("plugin.v2", 2)])
def test_the_version_is_the_newest_that_the_writer_covers(name, version):
    assert read(changed(name, field("a", "int", default=1)), plugin_event(0, "queued")).schema_version == version


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (changed("pipeline.v1", without=["engine"]), "incompatible with pipeline.v1: it lacks `engine`"),
        (changed("pipeline.v1", field("core", "string")), r'its `core` cannot be read as \["null", "int"\]'),
        (changed("pipeline.v1", field("message", ["null", "string"])), 'its `message` cannot be read as "string"'),
        (TEXTS["plugin.v2"], "named PluginEvent, not PipelineEvent"),
        (changed("pipeline.v1", field("a", "Elsewhere")), "not a usable Avro schema"),
        (changed("pipeline.v1", field("\ud800", "int")), "not a usable Avro schema"),
        ('"string"', "not a record"),
        ("syntax = 'proto3';", "not JSON"),
    ],
    ids=lambda value: "" if len(value) > 80 else value,
)
def test_an_unusable_schema_is_named_as_the_cause(text, cause):
    with pytest.raises(BadRecord, match=f"^schema id 7: .*{cause}"):
        read_body(text, avro(READY)[5:])


def test_extra_fields_neither_replace_an_attribute_nor_grow_without_end():
    with pytest.raises(BadRecord, match=r"would replace the attribute `extra\.a`"):
        read(changed("pipeline.v1", field("a", "string")), READY, a="1", attributes={"extra.a": "2"})
    item = {"type": "record", "name": "Item", "fields": [field("n" * 1000, "null")]}
    with pytest.raises(BadRecord, match="over the limit of 1 MiB"):
        read(changed("pipeline.v1", field("a", {"type": "array", "items": item})), READY, a=[{"n" * 1000: None}] * 2000)


class _Scripted(Handler):
    def do_GET(self):
        registry = self.server.stand_in
        registry.asked.append((self.path, self.headers["authorization"]))
        status, body = registry.answers.pop(0)
        self.answer(status, body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.do_GET()


@pytest.fixture
def registry():
    with serving(_Scripted, SimpleNamespace(asked=[], answers=[])) as stand_in:
        stand_in.client = UserRegistry(stand_in.url.replace("//", "//me:hunter%402@") + "/base/", TOPICS)
        yield stand_in


def records(*schema_ids, headers=()):
    stamps = {"timestamp": START // 10**6, "timestamp_type": 1, "headers": headers}
    return [
        SimpleNamespace(value=framing.prefix(n) + avro(READY)[5:], offset=at, **stamps)
        for at, n in enumerate(schema_ids)
    ]


def decode(registry, fetched, partition=HOME):
    return asyncio.run(Decoder(TOPICS, Health(60), registry.client).decode("t.pipeline", partition, fetched, None))


FOUND = (200, {"schema": TEXTS["pipeline.v1"]})
MISSING = (404, {"error_code": 40403, "message": "Schema not found"})


@pytest.mark.parametrize(
    "answer",
    [
        (401, {"error_code": 401, "message": "Unauthorized"}),
        (403, {"error_code": 40301, "message": "Forbidden"}),
        (404, {"error_code": 404, "message": "a wrong path"}),
        (404, b"<html>a proxy</html>"),
        (200, b"<html>a login page \xff</html>"),
        (200, {}),
        (429, b""),
        (500, {"error_code": 50001, "message": "Error in the backend"}),
    ],
)
def test_only_a_clear_no_makes_a_dead_letter(registry, answer, monkeypatch):
    monkeypatch.setattr("processors.kafka.decoding._RETRY_SECONDS", 0.01)
    registry.answers += [answer] * 1000
    health = Health(60)
    decoder = Decoder(TOPICS, health, registry.client)

    async def through_an_outage():
        decoding = asyncio.create_task(decoder.decode("t.pipeline", HOME, records(7), None))
        while not (why := health.not_ready()):
            assert not decoding.done()
            await asyncio.wait([decoding], timeout=0.01)
        fetching = asyncio.create_task(decoder.wait_for_registry())
        await asyncio.sleep(0)
        assert not fetching.done()
        registry.answers[:] = [FOUND]
        await fetching
        return why, await decoding

    why, decoded = asyncio.run(through_an_outage())
    assert why.startswith("waiting for the schema registry: GET /schemas/ids/7") and str(answer[0]) in why
    assert "hunter" not in why
    assert (decoded.events, decoded.letters, health.not_ready()) == ([arrived(admitted(READY), START)], [], None)


def test_a_schema_is_asked_for_once_and_a_missing_one_once_a_fetch(registry):
    registry.answers += [MISSING, FOUND]
    causes = [letter.cause for letter in decode(registry, records(7, 7, 2**31)).letters]
    assert causes[:2] == ["unknown schema id 7: it does not exist in the schema registry"] * 2
    assert "16-byte id" in causes[2]
    assert [len(decode(registry, records(7, 7)).events) for _ in range(2)] == [2, 2]
    assert registry.asked == [("/base/schemas/ids/7", "Basic " + b64encode(b"me:hunter@2").decode())] * 2


@pytest.mark.parametrize(
    ("more", "cause"), [({"schemaType": "PROTOBUF"}, "type PROTOBUF"), ({"references": [{}]}, "has references")]
)
def test_other_kinds_of_schema_are_named(registry, more, cause):
    registry.answers.append((200, FOUND[1] | more))
    assert cause in decode(registry, records(7)).letters[0].cause


def test_the_header_keeps_a_fixed_id_apart_from_the_registrys(registry):
    marked = records(101, headers=(framing.FIXED_IDS,))
    registry.answers += [(200, {"schema": '"string"'}), (200, {"id": 8})]
    decoded = decode(registry, records(101) + marked)
    assert (decoded.events, len(decoded.letters)) == ([arrived(admitted(READY), START)], 1)
    [forwarded] = decode(registry, marked, HOME + 1).misplaced
    assert forwarded[:3] == (HOME, "pipeline.e.g.p", records(8)[0].value)


def test_a_refused_registration_is_reported_with_the_registrys_reason(registry):
    registry.answers += [(404, {"error_code": 40401})] * 3 + [
        (403, {"error_code": 40301, "message": "No right to write"})
    ]
    with pytest.raises(Unavailable, match=r"POST /subjects/t\.pipeline-value/versions .* 403: No right to write"):
        asyncio.run(registry.client.id_of(NEWEST["pipeline"]))
