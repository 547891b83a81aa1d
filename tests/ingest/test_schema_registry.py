"""/registry and `phaseline schemas`, as other people's tools use them."""

import json
import re
import time

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    SchemaRegistryError,
    record_subject_name_strategy,
    topic_record_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from schemas.versions import PUBLISHED, SCHEMAS
from schemas.wire import framing
from tests.support.inputs.events import START, admitted, avro, core_event, plugin_event
from tests.support.inputs.schemas import TEXTS, changed, field
from tests.support.running.in_process import client_command
from tests.support.running.servers import Server, command

VALUE = SerializationContext("acme.ops.plugin", MessageField.VALUE)
SUBJECT = "acme.ops.plugin-value"
EVENT = plugin_event(0, "queued", "r")
NEWER = changed("plugin.v2", field("site", "string", default=""))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("registry"), "up", "--data-dir", "data", "--topic-prefix", "acme.ops")
    try:
        yield running.ready()
    finally:
        running.stop()


@pytest.fixture
def client(server):
    with SchemaRegistryClient({"url": f"{server.url}/registry"}) as registry:
        yield registry


@pytest.mark.parametrize(
    ("config", "schema_id"),
    [
        ({}, 201),
        ({"normalize.schemas": True}, 201),
        ({"auto.register.schemas": False}, 201),
        ({"auto.register.schemas": False, "use.latest.version": True}, 202),
        ({"auto.register.schemas": False, "use.schema.id": 202}, 202),
        ({"subject.name.strategy": record_subject_name_strategy}, 201),
        ({"subject.name.strategy": topic_record_subject_name_strategy}, 201),
    ],
)
def test_confluents_serializer_writes_what_the_worker_and_its_deserializer_read(client, server, config, schema_id):
    value = AvroSerializer(client, TEXTS["plugin.v1"], conf=config)({**EVENT, "time": START}, VALUE)
    assert framing.id_in(value) == schema_id
    assert framing.decode(value, "plugin", time.time_ns()).record == admitted(EVENT).record
    with SchemaRegistryClient({"url": f"{server.url}/registry/"}) as reader:
        assert AvroDeserializer(reader)(value, VALUE).items() >= {**EVENT, "time": START}.items()


def test_the_schema_of_a_generated_java_class_matches(client):
    text = json.dumps(json.loads(TEXTS["kubernetes.v1"]))
    text = re.sub(r'("type"|"values"): "string"', r'\1: {"type": "string", "avro.java.string": "String"}', text)
    text = text.replace('"type": "map"', '"type": "map", "avro.java.string": "String"')
    assert client.register_schema("acme.ops.kubernetes-value", Schema(text)) == 301


def test_a_writers_own_default_is_what_is_read(client):
    schema = changed("plugin.v2", field("source", "string", default="mine"))
    value = AvroSerializer(client, schema)({**EVENT, "time": START}, VALUE)
    assert framing.decode(value, "plugin", time.time_ns()).record.source == "mine"


def test_what_is_served_has_the_defaults_that_a_reader_needs(client):
    latest = client.get_latest_version(SUBJECT).schema
    assert AvroDeserializer(client, latest)(avro(EVENT, "plugin.v1"), VALUE)["pod_uid"] == ""


def test_browsing(client, server):
    assert client.get_subjects() == [
        f"acme.ops.{name}-value" for name in ("pipeline", "plugin", "kubernetes", "emulator", "declared", "transitions")
    ]
    assert client.get_versions(SUBJECT) == [1, 2]
    assert client.get_version(SUBJECT, 1).schema_id == 201
    assert [(use.subject, use.version) for use in client.get_schema_versions(202)] == [(SUBJECT, 2)]
    assert {n: client.get_schema(n).schema_str for n in SCHEMAS} == {n: each.text for n, each in SCHEMAS.items()}
    assert (client.get_global_mode(), client.get_schema_types()) == ("READONLY", ["AVRO"])
    assert client.get_compatibility(SUBJECT) == "FULL_TRANSITIVE"
    assert client.test_compatibility(SUBJECT, Schema(TEXTS["plugin.v1"]))
    assert not client.test_compatibility_all_versions(SUBJECT, Schema(NEWER))
    assert server.http.get(f"/registry/subjects/{SUBJECT}/versions/latest/schema").text == TEXTS["plugin.v2"]


KEY = SerializationContext("acme.ops.plugin", MessageField.KEY)


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        (lambda client: AvroSerializer(client, '"string"')("key", KEY), 42205, "string serializer for the key"),
        (lambda client: client.get_latest_version("acme.ops.plugin-key"), 40401, "string serializer for the key"),
        (lambda client: client.register_schema(SUBJECT, Schema(NEWER)), 42205, "--schema-registry"),
        (lambda client: client.register_schema(SUBJECT, Schema(TEXTS["pipeline.v1"])), 42205, "read-only"),
        (lambda client: client.lookup_schema(SUBJECT, Schema(NEWER)), 40403, "other names, fields or types"),
        (lambda client: client.register_schema(SUBJECT, Schema("{")), 42201, "Invalid schema"),
        (lambda client: client.register_schema(SUBJECT, Schema("[" * 100_000)), 42201, "Invalid schema"),
        (lambda client: client.register_schema(SUBJECT, Schema('"\\ud800"')), 42201, "Invalid schema"),
        (lambda client: client.register_schema(SUBJECT, Schema("x" * 2**20)), 413, "1 MiB"),
        (lambda client: client.register_schema(SUBJECT, Schema("{}", "JSON")), 42201, "only Avro"),
        (lambda client: client.get_latest_version("phaseline.plugin-value"), 40401, SUBJECT),
        (lambda client: client.get_version(SUBJECT, 3), 40402, "latest is 2"),
        (lambda client: client.get_schema(7), 40403, "101"),
        (lambda client: client.delete_subject(SUBJECT), 404, "read-only"),
    ],
)
def test_a_refusal_says_what_to_do(client, call, code, message):
    with pytest.raises(SchemaRegistryError, match=message) as refusal:
        call(client)
    assert refusal.value.error_code == code


def test_clickhouse_reads_the_topics_bytes(server, engine):
    events = [core_event(0, "Ready", None), core_event(1, "RuntimeError", 3, attributes={"a": "b"})]
    data = b"".join(map(avro, events)).hex()
    assert engine.rows(
        f"SELECT time, type, core, attributes FROM format(AvroConfluent, unhex('{data}'))"
        f" SETTINGS format_avro_schema_registry_url = '{server.url}/registry'"
    ) == [(START, "Ready", None, {}), (START + 10**9, "RuntimeError", 3, {"a": "b"})]


def test_the_command_lists_prints_and_exports(tmp_path):
    assert "plugin.v2       202  acme.plugin\n" in command("schemas", PHASELINE_TOPIC_PREFIX="acme").stdout
    assert client_command("schemas", "plugin").stdout == TEXTS["plugin.v2"]
    assert client_command("schemas", "201", "--json").stdout == TEXTS["plugin.v1"]
    items = json.loads(client_command("schemas", "--export", tmp_path / "new", "--json").stdout)
    assert {file.stem: file.read_text() for file in (tmp_path / "new").iterdir()} == {
        each.name: each.text for each in PUBLISHED
    }
    assert items[0] == {
        "name": "pipeline.v1",
        "id": 101,
        "topic": "phaseline.pipeline",
        "subject": "phaseline.pipeline-value",
        "file": str(tmp_path / "new/pipeline.v1.avsc"),
        "version": 1,
        "schema": json.loads(TEXTS["pipeline.v1"]),
    }
    for arguments, status, cause in (
        (["plugin.v9"], 2, "there are pipeline.v1, "),
        (["--export", items[0]["file"]], 1, "cannot write"),
    ):
        result = client_command("schemas", *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (status, 1) and cause in result.stderr
