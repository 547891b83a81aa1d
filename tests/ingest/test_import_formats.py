"""Reading files: each syntax, what a fault costs, and the limits. Waggle's exports have their own tests."""

import gzip
import json
from io import BytesIO

import fastavro
import pytest
import yaml

from ingest.files.detection import Names
from ingest.files.lines import MAX_RECORD
from ingest.files.reading import Rejected
from schemas.times import parse_time
from schemas.versions import SCHEMAS
from tests.support.inputs.events import admitted, at, core_event, entities, fold, plugin_event
from tests.support.inputs.files import read_file


def read(text, **names):
    return list(read_file("f", BytesIO(text if isinstance(text, bytes) else text.encode()), Names(**names)))


def outline(text):
    return [each.position if isinstance(each, Rejected) else each and each.record.name for each in read(text)]


def pod(name, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "uid": f"u-{name}", "creationTimestamp": at(0.123456789), "resourceVersion": "7"},
        "spec": {"containers": [{"name": "main", "image": "app:1", **spec}]},
        "status": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "True"}]},
    }


def joined(values, between="\n", **options):
    return between.join(json.dumps(value, **options) for value in values) + "\n"


PODS = [pod("a"), pod("b"), pod("c")]
LIST = {"apiVersion": "v1", "items": PODS, "kind": "List"}
WATCHED = [{"type": "ADDED", "object": each} for each in PODS]
BARE = [{key: value for key, value in each.items() if key != "kind"} for each in PODS]
LAYOUTS = {
    "list": json.dumps(LIST, indent=4),
    "list on one line": json.dumps(LIST),
    "list without indentation": json.dumps(LIST, indent=0),
    "the api's list": json.dumps({"kind": "PodList", "metadata": {}, "items": BARE}, indent=1),
    "array": json.dumps(PODS, indent=2),
    "array of lists": json.dumps([{**LIST, "items": PODS[:1]}, {**LIST, "items": PODS[1:]}]),
    "lines": joined(PODS),
    "concatenated": joined(PODS, indent=4),
    "concatenated with nothing between": joined(PODS, ""),
    "watch": joined(WATCHED),
    "watch, indented": joined(WATCHED, indent=4),
    "yaml list": yaml.safe_dump(LIST),
    "yaml array": yaml.safe_dump(PODS),
    "yaml documents": "# pods\n" + yaml.safe_dump_all(PODS, explicit_start=True, explicit_end=True) + "---\n",
    "yaml watch": yaml.safe_dump_all(WATCHED),
    "yaml with unquoted times": yaml.safe_dump(LIST).replace("'2024", "2024").replace("Z'", "Z"),
    "yaml times without a zone": yaml.safe_dump(LIST).replace("'2024-05-01T", "2024-05-01 ").replace("Z'", ""),
    "yaml aliases": yaml.safe_dump([{**each, "status": PODS[0]["status"]} for each in PODS]),
    "yaml merge keys": yaml.safe_dump(PODS).replace("  phase: Pending", "  <<: {phase: Pending, conditions: []}"),
    "yaml in a code fence": f"```yaml\n{yaml.safe_dump(LIST)}```\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pods_however_it_was_saved(layout):
    expected, text = read(joined(PODS)), LAYOUTS[layout]
    assert [(each.record.name, each.record.cluster) for each in expected] == [(name, "default") for name in "abc"]
    windows = text.replace("\n", "\r\n")
    for saved in (text, text.encode("utf-8-sig"), windows, windows.encode("utf-16"), gzip.compress(text.encode())):
        assert read(saved) == expected


def test_other_kinds_are_ignored_even_where_only_the_list_names_them():
    services = {"kind": "ServiceList", "metadata": {}, "items": BARE[:1]}
    assert read(json.dumps(services)) == read(json.dumps(services, indent=1)) == [None]
    assert read(json.dumps({**LIST, "items": []})) == []


def test_the_cluster_is_the_flag_or_else_the_exporters():
    subject = {"kind": "Pod", "uid": "u", "labels": {}, "deleted": False}
    line = json.dumps({"metadata": {"uid": "e"}, "involvedObject": subject, "lastTimestamp": at(1), "clusterName": "x"})
    assert [each.record.cluster for each in read(line) + read(line, cluster="flag")] == ["x", "flag"]


def test_a_status_snapshot_needs_the_engines_name():
    core = {"phase": "running", "lastHeartbeatTime": at(1), "recentEvents": []}
    status = json.dumps({"generatedAt": at(2), "pipelines": {"g:p": {"cores": {"0": core}}}}, indent=2)
    [rejected] = read(status)
    assert "--engine" in rejected.cause
    events = [{**json.loads(each.to_json()), "time": at(1)} for each in read(status, engine="east")]
    assert {each["engine"] for each in events} == {"east"}
    assert [each.state for each in entities(fold(*events), "core")] == ["Running"]


OWN = {
    "pipeline": core_event(1, "Ready"),
    "plugin": plugin_event(2, "queued", args="--password hunter2"),
    "kubernetes": {"time": at(3), "type": "Event", "cluster": "c", "uid": "u", "node": "n", "name": "web"},
}


def test_phaselines_own_events_find_their_topics():
    events = [*OWN.values(), {"time": at(4), "type": "Heartbeat", "node": "N1"}]
    assert read(joined(events)) == read(json.dumps(events, indent=1)) == [admitted(each) for each in events]
    assert read(joined({**each, "time": parse_time(each["time"])} for each in events)) == read(joined(events))
    nameless = {key: value for key, value in OWN["pipeline"].items() if key != "engine"}
    assert read(joined([nameless, OWN["pipeline"]]), engine="x") == [
        admitted({**nameless, "engine": "x"}),
        admitted(OWN["pipeline"]),
    ]


def container(schema, records, **options):
    out = BytesIO()
    fastavro.writer(out, schema, records, **options)
    return out.getvalue()


@pytest.mark.parametrize("schema", [each for each in SCHEMAS.values() if each.topic in OWN], ids=lambda each: each.id)
def test_an_avro_container_of_any_version(schema):
    event = OWN[schema.topic]
    good = {**event, "time": parse_time(event["time"])}
    saved = container(json.loads(schema.text), [{**good, "time": 1714557600}, good], codec="deflate")
    rejected, accepted = read(saved)
    assert (rejected.position, accepted) == ("record 1", admitted(event))
    assert "looks like seconds" in rejected.cause
    assert read(gzip.compress(saved)) == [rejected, accepted]
    assert "cut or corrupt" in read(saved[:-30])[-1].cause


def broken_b(text):
    return text.replace('"u-b"', "oops")


@pytest.mark.parametrize(
    ("text", "position"),
    [
        (broken_b(joined(PODS)), "line 2"),
        (broken_b(joined(PODS, indent=2)), "line 28"),
        (broken_b(json.dumps(PODS, indent=2)), "line 29, item 2"),
        (broken_b(json.dumps(LIST, indent=2)), "line 31, item 2"),
        (broken_b("[\n" + joined(PODS, ",\n") + "]"), "line 3, item 2"),
        (joined(PODS[:1]) + '{"spec": [\n' + joined(PODS[2:]), "line 2"),
        (joined(PODS[:1]) + "Error from server\n" + joined(PODS[2:]), "line 2"),
        (joined(PODS[:1]) + '{\n "kind": "Pod",\n' + joined(PODS[2:], indent=1), "line 2"),
        (json.dumps([PODS[0], 5, PODS[2]]), "line 1, item 2"),
        (json.dumps([PODS[0], {"other": 1}, PODS[2]]), "line 1, item 2"),
        (json.dumps(PODS).encode().replace(b"u-b", b"\xe9"), "line 1, item 2"),
        (json.dumps(PODS).replace('"u-b"', "[" * 5000 + "]" * 5000), "line 1, item 2"),
        (yaml.safe_dump_all(PODS).replace("uid: u-b", "uid: a: b"), "line 24"),
        (yaml.safe_dump_all(PODS).replace("u-b", "[" * 5000), "line 24"),
        (yaml.safe_dump_all(PODS).encode().replace(b"u-b", b"\xe9"), "line 18"),
        (yaml.safe_dump(LIST).replace("uid: u-b", "uid: null"), "line 19, item 2"),
    ],
    ids=lambda value: str(len(value)),
)
def test_a_bad_record_costs_only_itself(text, position):
    assert outline(text) == ["a", position, "c"]


def test_what_cannot_be_read_after_a_fault_is_said():
    first, rejected = read(broken_b(json.dumps(PODS)))
    assert first.record.name == "a" and "the rest of this list was not read" in rejected.cause
    assert outline(joined(PODS)[20:]) == ["line 1", "b", "c"]
    assert outline(json.dumps(LIST, indent=2)[:-300]) == ["a", "b", "line 58, item 3"]


BOMB = "kind: Pod\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "aliases"),
        ("kind: &a [*a]\n", "alias"),
        ("kind: Pod\n? {a: b}\n: c\n", "must be text"),
        ('{"timestamp": {"0": 1, "1": NaN}}', "no row of this data frame was read"),
        (yaml.safe_dump(PODS[0]) + yaml.safe_dump(PODS[1]), "put a line of ---"),
        ('{"a":' * 65 + "1" + "}" * 65, "limit of 64"),
        (json.dumps(plugin_event(0, "event", message="x" * 2**20)), "limit of 1 MiB"),
        (container({"type": "record", "name": "Other", "fields": []}, [{}]), "none of Phaseline's"),
        ("NAME   READY   STATUS\nweb    1/1     Running\n", "not JSON, YAML"),
        (b"PK\x03\x04rest", "Excel"),
        (b"\x1f\x8bnot gzip at all", "cannot read further"),
        (bytes(range(256)), "not JSON"),
        ("\n", "is empty"),
    ],
    ids=lambda value: str(len(value)),
)
def test_a_file_that_gives_nothing_says_why(text, cause):
    [rejected] = read(text)
    assert cause in rejected.cause


def test_a_huge_record_is_skipped():
    rejected, accepted = read(joined([{"padding": ["x" * 4096] * (MAX_RECORD // 4000)}, PODS[0]]))
    assert "limit of 16 MiB" in rejected.cause and accepted.record.name == "a"


@pytest.mark.parametrize(
    ("start", "record", "end"),
    [
        ("", json.dumps(PODS[0]) + "\n", ""),
        ("[", json.dumps(PODS[0]) + ",", "{}]"),
        ('{\n"items": [\n', json.dumps(PODS[0], indent=1) + ",\n", "{}]}"),
        ("items:\n", yaml.safe_dump(PODS[:1]), ""),
        ("timestamp,name,value\n", f"{at(0)},sys.load1,0.5\n", ""),
    ],
    ids=["lines", "array", "list", "yaml list", "csv"],
)
def test_the_first_record_comes_before_the_file_is_read(start, record, end):
    file = BytesIO((start + record * (2**22 // len(record)) + end).encode())
    results = read_file("f", file)
    assert not isinstance(next(results), Rejected)
    assert file.tell() < 2**20


@pytest.mark.parametrize(
    "text",
    [
        '{"env": [{"name": "A", "value": hunter2}]}',
        '[{"args": "hunter2" "x"}]',
        "kind: Pod\nvalue: hunter2: x\n",
        "kind: Pod\nvalue: *hunter2\n",
        "kind: Pod\nvalue: !!int hunter2\n",
        "timestamp,event,plugin_name,vsn\nhunter2,sys.scheduler.status.plugin.queued,app,W1\n",
        json.dumps({**OWN["plugin"], "time": "hunter2"}),
        json.dumps({**PODS[0], "status": {"startTime": "hunter2"}}),
        json.dumps({**OWN["plugin"], "password=hunter2": 1}),
    ],
)
def test_no_rejection_quotes_a_secret(text):
    [rejected] = read(text)
    assert "hunter2" not in rejected.cause
