"""Whatever comes in, each reader gives events that can be stored and folded, or causes that can be shown."""

import csv
import gzip
import json
import time
from collections import Counter
from io import BytesIO, StringIO

import pytest
import yaml
from fastapi.testclient import TestClient
from msgspec.structs import replace

from ingest.files.detection import Names
from ingest.files.reading import Rejected
from ingest.http.intake import intake_routes
from lifecycles.shipped import SHIPPED
from query_api.app import bare_app
from schemas.errors import BadRecord
from schemas.times import format_time, parse_time
from schemas.versions import NEWEST, SCHEMAS
from schemas.wire import framing
from schemas.wire.user_schemas import writer_for
from tests.ingest.test_import_dumps import archive, logs
from tests.ingest.test_import_formats import LAYOUTS, container, joined
from tests.ingest.test_import_wrappers import FORMS
from tests.ingest.test_waggle_import import record as waggle_record
from tests.support.inputs import bombs, pods
from tests.support.inputs import histories as temporal
from tests.support.inputs.events import at, avro
from tests.support.inputs.files import read_file
from tests.support.inputs.mutation import damaged, mutated, rounds
from tests.support.inputs.wrappers import audited, examples, kcat_line
from tests.support.running.declaring import catalog_of
from tests.support.services.otap_engine import Engine

THINGS = catalog_of([{"name": "thing", "names": ["name"]}])
NAMES = Names(engine="e", namespace="ns", emulator_host="h", at=parse_time(at(0)))


def engine_status(old):
    engine = Engine(old)
    engine.start(0, 1)
    engine.emit("Admitted", "Ready", "RuntimeError", generation=1)
    return engine.status()


def histories():
    run, pool = (
        temporal.run(),
        temporal.pool({"ActiveLeases": {"w": temporal.holder("a")}}, continuedExecutionRunId="r"),
    )
    device = {"serial": "s", "clone_name": "c", "video_path": "v"}
    for name in ("Start emulator", "Start recording emulator screen", "Stop emulator", "Record failed cleanup"):
        run.activity(name, device, device, fails=name == "Stop emulator")
    run.add("workflowExecutionFailed", failure=temporal.FAILURE)
    pool.acquire("b", granted=True)
    pool.signal("PoolReleaseSlot", **temporal.holder("b"))
    semaphore = temporal.semaphore({"run_tickets": {"t0": {"status": "running", "run_id": "r"}}})
    semaphore.update("EnqueueRun", ticket_id="t1")
    semaphore.activity("Start queued pipeline", {"ticket_id": "t1"}, temporal.holder("t1"))
    semaphore.update("RunDone", ticket_id="t1")
    reconciler = temporal.History("Cleanup reconciliation workflow")
    entry = {"id": "1", "workflow_id": "w", "step_name": "stop-emulator:s", "payload": device}
    reconciler.activity("Fetch failed cleanups", {}, [entry])
    reconciler.activity("Stop emulator", device)
    reconciler.activity("Update failed cleanup", {"record_id": "1", "status": "abandoned", "retry_count": 2})
    return [{"events": each.events} for each in (run, pool, semaphore, reconciler)]


WAGGLE = [waggle_record("queued"), waggle_record("failed", 1, k3s_pod_name="app-4", return_code=1, plugin_selector={})]
ROWS = [{"timestamp": "8/27/2024 4:05:53 PM", "vsn": "W1", "event": WAGGLE[0]["name"], "plugin_name": "app"}] * 2
CRASHED = pods.restarted(pods.waiting("CrashLoopBackOff"), 1, pods.ended(2, 3, 1))
POD = pods.pod(3, "Running", [CRASHED], [pods.ended(1, 2)], metadata={**pods.deleting(5), "labels": {"a": "b"}})
SOURCES = {
    "phaseline": [event for schema in SCHEMAS.values() for event in examples(schema)],
    "kubernetes": [POD, pods.changed("DELETED", POD), {"items": [POD]}, pods.k8s_event("e", "Pulled", 2)],
    "wrapped": [
        *(value for values in FORMS.values() for value in values),
        audited("deletecollection", {"items": [POD]}),
        {**examples(SCHEMAS[101])[0], "core": {"int": 0}, "error": {"ErrorSummary": {"message": "m"}}},
    ],
    "otap": [engine_status(old=False), engine_status(old=True)],
    "temporal": histories(),
    "avdctl": [{"android": [{"serial": "s", "name": "n", "booted": True}]}, [{"udid": "u", "booted": False}]],
    "waggle": [*WAGGLE, ROWS, {column: {"0": cell, "1": cell} for column, cell in ROWS[0].items()}],
}


def table(rows):
    out = StringIO()
    writer = csv.DictWriter(out, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def containers(schema, *codecs):
    written = json.loads(schema.text, object_hook=lambda part: {k: v for k, v in part.items() if k != "doc"})
    return [container(written, examples(schema), codec=codec, sync_marker=bytes(16)) for codec in codecs]


FILES = {
    "layouts": [text.encode() for text in LAYOUTS.values()],
    "records": [joined(values, indent=indent).encode() for values in SOURCES.values() for indent in (None, 1)],
    "tables": [table(ROWS).encode(), table(ROWS).replace(",", ";").encode("utf-16"), table(WAGGLE).encode()],
    "dumps": [
        (LAYOUTS["list"] + "\n" + logs("a\n") + LAYOUTS["lines"]).encode(),
        archive({"b/cluster-resources/pods/" + "n" * 100 + ".json": LAYOUTS["array"], "b/x.log": "a"}).rstrip(b"\0"),
        b"".join(kcat_line(avro(event, "kubernetes.v1")) for event in examples(SCHEMAS[301])),
    ],
    "binary": [
        gzip.compress(LAYOUTS["lines"].encode(), mtime=0),
        *containers(SCHEMAS[101], "null", "deflate", "snappy", "zstandard", "bzip2", "xz"),
        *containers(SCHEMAS[301], "null"),
    ],
}


def check_event(event):
    topic, catalog = event.record.topic, SHIPPED
    if topic == "declared":
        decoded = framing.decode(framing.encode(event.record), topic, time.time_ns())
        assert (decoded.to_json(), decoded.digest) == (event.to_json(), event.digest)
        # Only a server that has its lifecycle can store and fold it.
        name = next(filter(None, event.record.names.values()), "n")
        fitted = replace(event.record, lifecycle="thing", names={"name": name})
        catalog = THINGS
        event = catalog.stored_event(topic, event.schema_version, replace(event, record=fitted).to_json())
    assert catalog.stored_event(topic, event.schema_version, event.to_json()) == replace(event, former_digests=())
    assert framing.decode(framing.encode(event.record), topic, time.time_ns()).to_json() == event.to_json()
    [folded] = catalog.fold_stream(event.stream, [event])
    assert catalog.decode_point(event.stream, folded.point.encode()) == folded.point


def check_cause(cause):
    assert 0 < len(cause.encode()) < 5000 and "hunter2" not in cause


def check_file(data):
    outcomes = Counter()
    for result in read_file("f", BytesIO(data), NAMES):
        outcomes[type(result).__name__] += 1
        if isinstance(result, Rejected):
            check_cause(f"{result.position}: {result.cause}")
        elif result:
            check_event(result)
    return outcomes


def saved(value, random):
    if random.random() < 0.15:
        return ("kind: ignored\n---\n" + yaml.safe_dump(value)).encode()
    return json.dumps(value, indent=random.choice([None, None, 1])).encode()


@pytest.mark.parametrize("source", SOURCES)
def test_a_file_with_odd_values(source):
    assert all(set(check_file(json.dumps(value).encode())) == {"Event"} for value in SOURCES[source])
    outcomes = Counter()
    for random in rounds(100):
        outcomes += check_file(saved(mutated(random.choice(SOURCES[source]), random), random))
    assert outcomes["Event"] and outcomes["Rejected"]


@pytest.mark.parametrize("kind", FILES)
def test_a_file_with_damaged_bytes(kind):
    outcomes = sum((check_file(damaged(random.choice(FILES[kind]), random)) for random in rounds(100)), Counter())
    assert outcomes["Event"] and outcomes["Rejected"]


def test_a_flag_that_is_not_unicode_is_a_cause():
    [rejected] = read_file("f", BytesIO(json.dumps(POD).encode()), Names(cluster="\udcff"))
    assert "not valid Unicode" in rejected.cause


def check_message(value, topic, writers=None):
    try:
        event = framing.decode(value, topic, time.time_ns(), writers)
    except BadRecord as bad:
        check_cause(bad.cause)
        assert not bad.masked_content or json.loads(bad.masked_content)
        return False
    check_event(event)
    return True


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=lambda schema: str(schema.id))
def test_a_kafka_message_with_damaged_bytes(schema):
    messages = [avro(event, f"{schema.topic}.v{schema.version}") for event in examples(schema)]
    accepted = {check_message(damaged(random.choice(messages), random), schema.topic) for random in rounds(500)}
    assert accepted == {True, False}


def test_an_odd_schema_from_a_registry_or_in_a_container():
    schema, accepted = SCHEMAS[301], set()
    value = avro(examples(schema)[0], schema.name)
    for random in rounds(300):
        text = json.dumps(mutated(json.loads(schema.text), random))
        accepted.add(check_message(value, schema.topic, {framing.prefix(schema.id): writer_for(text, schema.topic)}))
        assert check_file(bombs.container(value[framing.PREFIX_BYTES :], schema=text))
    assert accepted == {True, False}


class CheckingSink:
    async def send(self, events, wait):
        for event in events:
            check_event(event)


def test_a_request_with_odd_values_or_damaged_bytes():
    app, statuses = bare_app(SHIPPED), set()
    app.include_router(intake_routes(CheckingSink(), NEWEST))
    with TestClient(app) as client:
        for random in rounds(150):
            schema = random.choice(list(SCHEMAS.values()))
            events = [mutated({**each, "time": format_time(each["time"])}, random) for each in examples(schema)]
            body, encoding = random.choice([json.dumps, joined])(events).encode(), "identity"
            if random.random() < 0.2:
                body, encoding = gzip.compress(body, mtime=0), "gzip"
            is_whole = random.random() < 0.6
            answer = client.post(
                f"/api/v1/events/{schema.topic}",
                content=body if is_whole else damaged(body, random),
                headers={"content-encoding": encoding},
            )
            statuses.add(answer.status_code)
            if answer.status_code in (200, 422):
                assert not is_whole or answer.json()["accepted"] + len(answer.json()["rejected"]) == len(events)
                for rejected in answer.json()["rejected"]:
                    check_cause(rejected["cause"])
            else:
                check_cause(answer.json()["detail"])
    assert statuses == {200, 400, 422}
