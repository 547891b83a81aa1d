"""What producers rely on: schemas, framing, identity, times and keys."""

import gzip
import json
import time
from importlib.resources import files
from io import BytesIO
from itertools import groupby
from urllib.parse import quote

import fastavro
import msgspec
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from hypothesis import given, settings
from hypothesis import strategies as st

from lifecycles.catalog import Catalog
from lifecycles.declared.reading import read_declaration
from lifecycles.shipped import SHIPPED, shipped_domains
from schemas.errors import BadRecord
from schemas.events import from_json_object
from schemas.keys import stream_key, stream_names
from schemas.times import SECOND, format_time, parse_query_time, parse_time
from schemas.topics import Topics
from schemas.versions import NEWEST, SCHEMAS
from schemas.wire import framing
from tests.support.inputs.events import START, admitted, anomalies, avro, core_event, emulator_event, plugin_event

NOW = time.time_ns()
GOOD = avro(core_event(0, "Ready"))
GUID = bytes.fromhex("6d1c3f0a52c44b7e9f0e0c1d2e3f4a5b")
PROTOBUF = Timestamp(seconds=START // SECOND, nanos=5).SerializeToString()


def container_file():
    file = BytesIO()
    fastavro.writer(file, SCHEMAS[101].parsed, [core_event(0, "Ready", time=START)])
    return file.getvalue()


@pytest.mark.parametrize("schema", NEWEST.values(), ids=lambda schema: schema.topic)
def test_the_typed_record_has_the_newest_schemas_fields_and_defaults(schema):
    declared = {field["name"]: field.get("default", "required") for field in json.loads(schema.text)["fields"]}
    typed = {
        field.name: "required"
        if field.required
        else field.default_factory()
        if callable(field.default_factory)
        else field.default
        for field in msgspec.structs.fields(schema.record_type)
    }
    assert typed == declared


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=lambda schema: str(schema.id))
def test_each_versions_examples_fold_to_an_end(schema):
    name = schema.name
    lines = (files("schemas") / "examples" / f"{name}.jsonl").read_text().splitlines()
    catalog = Catalog(shipped_domains(declarations=[read_declaration({"name": "ci_job", "names": ["repo", "job_id"]})]))
    events = [
        framing.decode(avro(json.loads(line), name), schema.topic, 2**62, None, catalog.schemas) for line in lines
    ]
    folded, *others = (catalog.fold_stream(*each) for each in groupby(events, lambda event: event.stream))
    assert all(each[-1].effects.transitions and not anomalies(each) for each in others)
    assert {event.schema_version for event in events} == {schema.version}
    assert not anomalies(folded)
    assert folded[-1].effects.transitions[0].state in ("Failed", "failed", "failure", "completed", "closed")


@pytest.mark.parametrize("schema", NEWEST.values(), ids=lambda schema: schema.topic)
def test_every_field_but_the_source_changes_the_derived_id(schema):
    pod = {"time": format_time(START), "type": "Event", "cluster": "c", "uid": "u", "name": "n"}
    base = {
        "pipeline": core_event(0, "Ready"),
        "plugin": plugin_event(0, "queued"),
        "kubernetes": pod,
        "emulator": emulator_event(0, "run.started"),
        "declared": {"time": format_time(START), "type": "queued", "lifecycle": "job", "names": {"job_id": "1"}},
    }[schema.topic]
    other = {"ttl": 5, "reachable": False, "delete_pending": True, "attributes": {"a": "b"}, "error": {"node": "n"}}
    other |= dict.fromkeys(["sequence", "core", "generation", "expected_cores", "return_code", "epoch", "count"], 7)
    other |= dict.fromkeys(["attempts", "retry_count", "capacity", "max_queue", "timeout_ms"], 7)
    other |= dict.fromkeys(["active_deadline", "deletion_grace"], 7)
    other |= {"has_finalizers": True, "inferred": True, "ok": False, "urls": ["u"], "leases": ["l"], "devices": [{}]}
    other |= {"names": {"job_id": "2"}, "fields": {"a": "b"}, "kind": "Job", "watches": "node", "seen_by": "list"}
    above_pods = {"estimated": True, "workload_status": {}, "node_status": {}}
    above_pods |= {"object_conditions": [{"type": "Ready", "status": "True"}]}
    other |= above_pods
    other |= {"labels": {"a": "b"}, "conditions": [{"type": "Ready", "holds": True}], "containers": [{"name": "c"}]}
    other |= dict.fromkeys(["time", "created", "started", "deletion_requested", "first_seen"], format_time(START + 1))
    unchanged = {
        name
        for name in schema.record_type.__struct_fields__
        if admitted({**base, name: other.get(name, "other")}).digest == admitted(base).digest
    }
    # Importers fill these in for objects that are stored already, and those must keep their ids.
    added = ["active_deadline", "deletion_grace", "event_name", "has_finalizers", "seen_by"]
    added *= schema.topic == "kubernetes"
    if schema.topic == "kubernetes":  # Only a workload or a node has these.
        job = {**base, "kind": "Job"}
        unchanged -= {
            name for name in above_pods if admitted({**job, name: other[name]}).digest != admitted(job).digest
        }
    joined = ["fields"] * (schema.topic == "declared")  # A changed declaration reads others from the same record.
    assert unchanged == {"source", "event_id", *added, *joined}
    for name in added:
        assert (
            admitted({**base, name: other.get(name, "other")}).record.supplement() > admitted(base).record.supplement()
        )


def test_derived_ids_are_frozen():
    assert admitted(core_event(0, "Ready", attributes={"b": "1", "a": "2"})).event_id == "f78b8154a8ec9637"
    assert admitted(plugin_event(0, "failed", "r", return_code=1)).event_id == "f4576ff3cf60d6a0"


def test_an_event_has_one_identity_in_every_form():
    fields = plugin_event(0, "running", "r", args="--password hunter2", attributes={"b": "1", "a": "2"})
    event = admitted(fields)
    forms = [
        admitted({**fields, "attributes": {"a": "2", "b": "1"}, "args": "--password other"}),
        framing.decode(avro(fields, "plugin.v1"), "plugin", NOW),
        framing.decode(avro(fields, "plugin.v2"), "plugin", NOW),
        framing.decode(framing.encode(event.record), "plugin", NOW),
        SHIPPED.stored_event("plugin", 2, event.to_json()),
    ]
    assert {(form.stream, form.time, form.event_id) for form in forms} == {("plugin.N1.g.p", START, event.event_id)}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "value is null"),
        (b"", "0 bytes"),
        (b"\0\0", "truncated"),
        (GOOD[:-4], "truncated Avro"),
        (GOOD + b"\0\0", "2 trailing bytes"),
        (b"\0\0\0\0\x07" + GOOD[5:], "unknown schema id 7"),
        (avro(plugin_event(0, "queued")), "belongs to the plugin topic"),
        (b'{"time": 1}', "JSON"),
        (b"\xc3\x01" + GOOD, "single-object"),
        (b'\xef\xbb\xbf [{"time": 1}]', "JSON"),
        (container_file(), "container file"),
        (GOOD[5:], "bare Avro"),
        (gzip.compress(GOOD), "gzip"),
        (PROTOBUF, "looks like Protobuf"),
        (b"\0\0\0\0\x07\0" + PROTOBUF, "id 7.*Confluent's Protobuf framing"),
        (b'\0\0\0\0\x07{"time": 1}', "id 7.*Confluent's JSON Schema framing"),
        (b"\0" + GUID + GOOD[5:], "16-byte id"),
        (b"\0" + (101).to_bytes(8, "big") + GOOD[5:], "Apicurio's framing"),
        (b"\1" + GUID + GOOD[5:], "schema GUID"),
        (b"\3\0" + GUID + GOOD[5:], "AWS Glue"),
        (b"\x99garbage", "first byte 0x99"),
        (
            GOOD[:5] + b"\x02\xfe\xff\xff\xff\x7f",
            "schema id 101: truncated Avro: the value at byte 11 runs past the end",
        ),
        (avro(core_event(0, "Ready", message="x" * 2**20)), "limit of 1 MiB"),
        (avro(core_event(0, "Ready", engine="")), "engine"),
        (avro(core_event(0, "Ready", group="")), "`group` is missing"),
        (avro(core_event(0, "Ready", core=-1)), "core"),
        (avro(core_event(0, "Ready", time=START // 10**6)), "looks like milliseconds"),
        (avro(core_event(0, "Ready", time=START // 10**9)), "looks like seconds"),
        (avro(core_event(0, "Ready", time=5)), "clock is probably not set"),
        (avro(core_event(0, "Ready", time=-(2**63))), "before 2000"),
        (avro(core_event(0, "Ready", time=NOW + 3601 * SECOND)), "over an hour ahead"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_names_its_cause(value, cause):
    with pytest.raises(BadRecord, match=cause):
        framing.decode(value, "pipeline", NOW)


@settings(max_examples=500)
@given(st.integers(5, len(GOOD) - 1), st.binary(max_size=12), st.integers(0, 3))
def test_damaged_bytes_give_a_cause_or_an_event_that_can_be_stored(place, junk, dropped):
    try:
        event = framing.decode(GOOD[:place] + junk + GOOD[place + dropped :], "pipeline", NOW)
    except BadRecord as bad:
        assert bad.cause
    else:
        assert SHIPPED.stored_event("pipeline", 1, event.to_json()) == event


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time": 1714557600}, "RFC 3339"),
        ({"time": "2024-05-01T10:00:00"}, "no time zone"),
        ({"time": "2024-02-30T10:00:00Z"}, "not a real time"),
        ({"time": "9999-01-01T00:00:00Z"}, "clock"),
        ({"cor": 1}, "unknown field `cor`"),
        ({"core": "one"}, r"\$\.core"),
        ({"type": None}, "missing required field `type`"),
    ],
)
def test_a_bad_json_event_names_its_cause(change, cause):
    with pytest.raises(BadRecord, match=cause):
        from_json_object({**core_event(0, "Ready"), **change}, "pipeline", NOW)


def test_a_null_is_a_default_at_any_depth():
    assert admitted(core_event(0, "Ready", error={"node": "n", "source": None}, message=None)) == admitted(
        core_event(0, "Ready", error={"node": "n"})
    )


def test_times_keep_nanoseconds_and_come_out_in_utc():
    assert format_time(parse_time("2024-05-01 12:00:00.000000007+02:00")) == "2024-05-01T10:00:00.000000007Z"
    assert parse_time("2024-05-01t10:00:00.25z") == START + SECOND // 4
    assert parse_query_time("-15m", START) == START - 900 * SECOND
    assert parse_query_time(str(START // 10**6), 0) == START
    assert parse_query_time("2024-05-01T12:00:00 02:00", 0) == START


@given(st.lists(st.text(), min_size=1, max_size=3))
def test_a_stream_key_is_url_safe_and_gives_its_names_back(names):
    key = stream_key("pipeline", *names)
    assert quote(key, safe="") == key
    assert stream_names(key) == names


def test_partitions_follow_javas_default_partitioner():
    # Kafka's own murmur2 test values: "foobar" hashes to -790332482, and "21" to -973932308.
    assert [Topics("t", 1000).partition(key) for key in ("foobar", "21")] == [166, 340]
