"""Records inside other tools' wrappers give the events of their clean form, or a rejection that says what to do."""

import json
import random
import re
from io import BytesIO, StringIO

import fastavro
import pytest
import yaml

from ingest.files.lines import MAX_RECORD
from ingest.files.reading import Rejected
from schemas.versions import SCHEMAS
from schemas.wire import framing
from tests.ingest.test_import_formats import joined, outline, read
from tests.support.inputs.events import at, avro, core_event
from tests.support.inputs.files import read_file
from tests.support.inputs.pods import changed, deleting, ended, k8s_event, pod, restarted, running
from tests.support.inputs.wrappers import audited, examples, kcat_line, otlp, to_dict, typed

LABELS = {"team_name": "a_b", "int": "7", "podName": "x"}
POD = pod(3, "Running", [restarted(running(5, "c1"), 1, ended(2, 3, 1))], metadata={"labels": LABELS})
POD["spec"]["nodeName"] = "n1"
POD["status"]["containerStatuses"][0] |= {"image": "app:1", "imageID": "", "ready": True}
EVENT = k8s_event("e", "BackOff", 4, count=2)
CLEAN = read(joined([POD, EVENT]))


def with_metadata(**more):
    return {**POD, "metadata": POD["metadata"] | more}


def listed(*objects):
    items = [{name: inner for name, inner in each.items() if name != "kind"} for each in objects]
    return {"kind": f"{objects[0]['kind']}List", "metadata": {}, "items": items}


FORMS = {
    "audit": [audited("patch", POD), audited("create", EVENT, resource="events")],
    "audit of reads": [audited("get", POD), audited("list", listed(EVENT), resource="events")],
    "audit webhook": [{"kind": "EventList", "items": [audited("list", listed(POD)), audited("get", EVENT, "events")]}],
    "otlp pull": [otlp(POD, EVENT)],
    "otlp watch": [otlp(changed("MODIFIED", POD)), otlp(changed("ADDED", EVENT))],
    "otlp with text bodies": [otlp(json.dumps(POD), json.dumps(audited("get", EVENT, "events")))],
    "to_dict": [to_dict(POD, "V1Pod"), to_dict(EVENT, "CoreV1Event")],
    "to_dict of lists": [to_dict(listed(POD), "V1PodList"), to_dict(listed(EVENT), "CoreV1EventList")],
    "to_dict of a watch": [
        changed("ADDED", to_dict(POD, "V1Pod")),
        {"type": "ADDED", "object": "{'action': None}", "raw_object": EVENT},
    ],
    "kcat": [{"topic": "t", "offset": 0, "payload": json.dumps(POD)}, {"topic": "t", "offset": 1, "payload": EVENT}],
}


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"indent": 1, "sort_keys": True}], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_events_of_the_clean_one(form, options):
    assert CLEAN[0].record.labels == LABELS
    assert read(joined(FORMS[form], **options)) == CLEAN


@pytest.mark.parametrize("form", ["to_dict", "to_dict of lists"])
def test_to_dict_saved_as_yaml(form):
    assert read(yaml.safe_dump_all(FORMS[form])) == CLEAN


def test_a_whole_number_may_have_a_point():
    text = joined([POD, EVENT, core_event(0, "Ready", core=2)])
    assert read(re.sub(r'(": \d)([,}])', r"\1.0\2", text)) == read(text)
    assert outline(json.dumps({**EVENT, "count": 2.5})) == ["line 1"]


NOT_FACTS = {
    "a request that has only arrived": audited("create", None, stage="RequestReceived", requestObject=POD),
    "a request without its answer": audited("update", None, level="Request", requestObject=POD),
    "metadata": audited("get", None, level="Metadata"),
    "a watch": audited("watch", None, stage="ResponseStarted"),
    "a refusal": audited("create", {"kind": "Status", "metadata": {}}, code=403, requestObject=POD),
    "a failure with an object": audited("update", POD, code=500),
    "a binding": audited("create", {"kind": "Status", "metadata": {}}, requestObject={"kind": "Binding"}),
    "a table": audited("get", {"kind": "Table", "metadata": {}, "rows": [{"object": POD}]}),
    "a dry run": audited("create", POD, query="?fieldManager=kubectl&dryRun=All"),
    "a dry deletion": audited("delete", with_metadata(**deleting(9, 0)), requestObject={"dryRun": ["All"]}),
    "another resource": audited("list", listed(POD), resource="podtemplates"),
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("what", NOT_FACTS)
def test_an_audit_entry_that_shows_nothing_stored_is_ignored(what, indent):
    assert read(joined([NOT_FACTS[what], audited("get", POD)], indent=indent)) == [None, CLEAN[0]]


@pytest.mark.parametrize(
    ("entry", "event_type"),
    [
        (audited("delete", with_metadata(**deleting(9))), "PodObserved"),
        (audited("delete", with_metadata(**deleting(9, 0))), "PodDeleted"),
        (audited("delete", POD), "PodDeleted"),
        (audited("delete", with_metadata(**deleting(9, 0), finalizers=["job"])), "PodObserved"),
        (audited("patch", with_metadata(**deleting(9, 0))), "PodDeleted"),
        (audited("deletecollection", listed(POD)), "PodObserved"),
        (audited("deletecollection", listed(POD), query="?gracePeriodSeconds=0"), "PodDeleted"),
        (audited("deletecollection", listed(pod(1, "Pending"))), "PodDeleted"),
    ],
)
def test_an_audited_pod_is_gone_only_once_the_server_has_removed_it(entry, event_type):
    assert [each.record.type for each in read(json.dumps(entry))] == [event_type]


def test_otlp_names_the_cluster_and_other_logs_are_ignored():
    logs = otlp("started", core_event(0, "Ready"), POD, resource={"k8s.cluster.name": "east"})
    for indent in (None, 1):
        text = joined([logs, {"resourceMetrics": []}], indent=indent)
        assert [each and each.record.cluster for each in read(text)] == [None, None, "east", None]
        assert read(text, cluster="default")[2] == CLEAN[0]


def test_otlp_names_the_cluster_of_an_audit_entry():
    [event] = read(json.dumps(otlp(audited("get", POD), resource={"k8s.cluster.name": "east"})))
    assert event.record.cluster == "east"


def test_otlp_may_nest_as_deep_as_the_object_that_it_holds():
    fields = json.loads('{"f:a":' * 50 + "{}" + "}" * 50)
    assert read(joined([otlp(changed("ADDED", with_metadata(managedFields=[fields]))), otlp(EVENT)])) == CLEAN


def test_otlp_leaves_out_what_is_empty():
    bare = {"kvlistValue": {"values": [{"key": "labels", "value": {"kvlistValue": {}}}, {"key": "finalizers"}]}}
    text = json.dumps(otlp({**POD, "extra": "here"})).replace(json.dumps(typed("here")), json.dumps(bare))
    assert read(text) == CLEAN[:1]


@pytest.mark.parametrize("wrap", [otlp, lambda *pods: audited("list", listed(*pods))], ids=["otlp", "audit"])
def test_a_batch_over_the_limit_of_a_record_is_read_item_by_item(wrap):
    count = MAX_RECORD // 2**17 + 1
    file = BytesIO(json.dumps(wrap(*[with_metadata(annotations={"a": "x" * 2**17})] * count)).encode())
    results = read_file("f", file)
    assert next(results) == CLEAN[0] and file.tell() < 2**20
    assert list(results) == CLEAN[:1] * (count - 1)


def test_a_bad_object_in_a_batch_costs_only_itself():
    assert outline(json.dumps(otlp(POD, with_metadata(uid=None), POD))) == ["p", "line 1, item 2", "p"]


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=lambda schema: schema.name)
def test_every_schema_in_avros_json_and_from_kcat(schema):
    records = examples(schema)
    if schema.topic == "kubernetes":
        records.append(json.loads(CLEAN[0].to_json()))
    messages = [avro(each, schema.name) for each in records]
    expected = [framing.decode(each, schema.topic, 2**62).record for each in messages]
    fastavro.json_writer(out := StringIO(), schema.parsed, [schema.defaults | each for each in records])
    lines = out.getvalue().splitlines()
    for text in (
        out.getvalue(),
        out.getvalue().replace('{"phaseline.', '{"'),
        joined({"topic": "t", "payload": json.loads(line)} for line in lines),
        joined({"topic": "t", "payload": line} for line in lines),
        b"".join(map(kcat_line, messages)),
    ):
        assert [each.record for each in read(text)] == expected


def test_a_long_binary_payload_and_a_tombstone():
    words = " ".join(random.Random(0).choices(["é", "ß", "木"], k=200_000))
    event = core_event(0, "Ready", message=words)
    assert read(kcat_line(avro(event)) + kcat_line(None) + json.dumps(event, ensure_ascii=False).encode()) == [
        *(clean := read(json.dumps(event))),
        None,
        *clean,
    ]


READY = avro(core_event(0, "Ready"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (joined([NOT_FACTS["metadata"]] * 3), "set `level: RequestResponse`"),
        (joined([otlp("Pulled image")] * 3), "`k8sobjects` receiver"),
        ('{"resourceLogs": [{"scopeLogs": 5}]}', "as the Collector wrote it"),
        (b"\0\0\1\0\x28\xb5\x2f\xfd" + bytes(256), "no `compression`"),
        (b"\0\0\1\0\n\x12" + bytes(256), "`format: json`"),
        (f"{at(1)} {json.dumps(audited('get', POD))}\n", "cut them off with `sed"),
        (joined([{"logStreamName": "scheduler", "message": "I0101 started"}] * 3), "export `kube-apiserver-audit`"),
        (str(to_dict(POD, "V1Pod")), "json.dumps(x.to_dict(), default=str)"),
        (kcat_line(framing.prefix(7) + READY[5:]), "-s value=avro -r URL"),
        (kcat_line(READY).decode(errors="replace"), "`kcat -J` unchanged"),
        (json.dumps(json.loads(kcat_line(READY).decode(errors="replace")), indent=2), "`kcat -J` unchanged"),
        (kcat_line(b"words"), "not Avro in Confluent's framing"),
        ('{"topic": "t", "payload": null, "payload_error": "no schema"}', "check its `-r URL`"),
        (json.dumps({**core_event(0, "Ready"), "time": 17 * 10**17, "core": {"string": "0"}}), "core"),
    ],
    ids=lambda value: str(len(value)),
)
def test_what_cannot_be_read_gives_one_rejection_with_advice(text, advice):
    [rejected] = filter(None, read(text))
    assert isinstance(rejected, Rejected) and advice in rejected.cause


def test_wrappers_within_wrappers_have_a_limit():
    value = {"time": at(0)}
    for _ in range(3):
        value = {"topic": "t", "payload": "[" * 40 + json.dumps(value) + "]" * 40}
    [rejected] = read(json.dumps(value))
    assert "limit of 64" in rejected.cause
