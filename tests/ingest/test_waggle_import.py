import base64
import csv
import gzip
import json
from io import BytesIO, StringIO

import pytest

from ingest.files.reading import Rejected
from ingest.sources.waggle.translate import translate
from schemas.times import parse_time
from tests.support.inputs.events import at
from tests.support.inputs.files import read_file
from tests.support.running.servers import command


def record(name, second=0, **value):
    value = json.dumps({"goal_id": "g", "plugin_name": "app", **value}, ensure_ascii=False)
    return {
        "timestamp": at(second),
        "name": f"sys.scheduler.status.plugin.{name}",
        "value": value,
        "meta": {"vsn": "W1"},
    }


def goal_record(name, second=0, **value):
    value = json.dumps({"goal_id": "g", "goal_name": "birds", **value})
    return {**record(name, second), "name": f"sys.scheduler.status.goal.{name}", "value": value}


def lines(*records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (record("promoted"), {"type": "queued", "run": None}),
        (record("scheduled", reason="Fit to resource"), {"type": "selected", "run": None}),
        (record("launched", k3s_job_name="app"), {"type": "scheduled", "run": None}),
        (
            record("complete", k3s_job_name="app-1645751985", k3s_pod_name="app-1645751985-abcde"),
            {"type": "completed", "run": "app-1645751985-abcde", "job": None},
        ),
        (record("failed", k3s_job_name="app", return_code="137"), {"return_code": 137}),
        (
            record("failed", k3s_pod_instance="app-AbC123", k3s_pod_name="app-42", err_msg="evicted"),
            {"run": "app-AbC123", "job": "42", "message": "evicted"},
        ),
        (record("launched", k3s_pod_name="app-42", k3s_pod_instance=""), {"run": None}),
        (
            record("scheduled", pluginruntime_pod_instance="app-x", k3s_pod_uid="u"),
            {"type": "scheduled", "pod_uid": "u"},
        ),
        (record("queued", pluginruntime_pod_instance="app-x", plugin_task="app-7"), {"run": "app-x", "job": "7"}),
        (goal_record("received"), {"type": "goal.received", "goal": "g", "attributes": {"goal_name": "birds"}}),
        (goal_record("updated"), {"type": "goal.updated", "node": "W1"}),
        (goal_record("new", goal_name=""), {"type": "goal.received", "attributes": {}}),
        (goal_record("deleted"), {"type": "goal.removed"}),
    ],
)
def test_each_era_is_translated(given, expected):
    translated = translate(given)
    assert {name: translated[name] for name in expected} == expected


CLEAN = lines(record("queued", reason="triggered by règle"), record("running", 1))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.rstrip().encode(),
        gzip.compress(CLEAN.encode()),
    ],
    ids=["bom", "utf-16", "crlf and blank lines", "no last newline", "gzip"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    clean = list(read_file("f", BytesIO(CLEAN.encode())))
    assert [event.record.reason for event in clean] == ["triggered by règle", ""]
    assert list(read_file("f", BytesIO(saved))) == clean


def test_a_bad_byte_or_a_cut_gzip_is_reported_by_position():
    first, second = read_file("f", BytesIO(CLEAN.encode("latin-1")))
    assert (first.position, second.record.type) == ("line 1", "running")
    assert "UTF-8" in first.cause
    *_, last = read_file("f", BytesIO(gzip.compress(CLEAN.encode())[:-12]))
    assert isinstance(last, Rejected) and "cannot read further" in last.cause


@pytest.mark.system
def test_import_counts_and_places_what_it_did_not_take(tmp_path):
    ignored = [
        {"timestamp": at(0), "name": "sys.scheduler.plugin.lastexecution", "value": "app"},
        {**record("promoted"), "value": '{"reason": "kb triggered"}'},
        goal_record("submitted"),
        goal_record("received.bulk"),
        {**goal_record("removed"), "meta": {}},
    ]
    text = (
        lines(record("complete", 5), *ignored, {**record("failed"), "meta": {}}) + "{cut\n" + lines(record("launched"))
    )
    result = command("import", "-", "--data-dir", tmp_path, "--json", stdin=text)
    outcome = json.loads(result.stdout)
    assert (result.returncode, outcome["accepted"], outcome["ignored"], outcome["rejected"]) == (1, 2, 5, 2)
    assert [each["position"] for each in outcome["rejections"]] == ["line 7", "line 8"]
    assert "line 7: `meta.vsn` is missing" in result.stderr
    query = "SELECT state, JSONExtractInt(detail, 'execution_ns') AS ns FROM entities WHERE kind = 'plugin_run'"
    assert json.loads(command("sql", query, "--data-dir", tmp_path, "--json").stdout) == {
        "state": "completed",
        "ns": 5 * 10**9,
    }


def read(text):
    return list(read_file("f", BytesIO(text if isinstance(text, bytes) else text.encode())))


def table(rows, **options):
    """As pandas writes it, with an unnamed index."""
    columns, out = list(dict.fromkeys(column for row in rows for column in row)), StringIO()
    writer = csv.writer(out, lineterminator="\n", **options)
    writer.writerow(["", *columns])
    writer.writerows([index, *(row.get(column, "NaN") for column in columns)] for index, row in enumerate(rows))
    return out.getvalue()


def by_column(rows):
    columns = dict.fromkeys(column for row in rows for column in row)
    return {column: {str(index): row.get(column) for index, row in enumerate(rows)} for column in columns}


# Of three eras, so that a table has gaps where a record has no key.
RECORDS = [
    record("scheduled", 0.001, reason="Fit to resource"),
    record("launched", 1.5, k3s_job_name="app", k3s_pod_name="app-abcde", plugin_selector='{"zone":"core"}'),
    record("failed", 2.25, k3s_pod_instance="app-AbC123", return_code=1, error_log='  File "a", é;\n\nError'),
]
FRAME = [{**{key: each[key] for key in ("timestamp", "name", "value")}, "meta.vsn": "W1"} for each in RECORDS]
MILLISECONDS = [{**row, "timestamp": parse_time(row["timestamp"]) // 10**6} for row in FRAME]
FLAT = [{**json.loads(row["value"]), "timestamp": row["timestamp"], "vsn": "W1", "event": row["name"]} for row in FRAME]
FLAT[2]["return_code"] = 1.0
ON_NODE = [{"name": each["name"], "ts": parse_time(each["timestamp"]), "val": each["value"]} for each in RECORDS]
HEADER, BODY = table(FRAME).split("\n", 1)
EXPORTS = {
    "json lines": lines(*RECORDS),
    "server-sent events": ": hello\n\n" + "".join(f"event: message\ndata: {lines(each)}\n" for each in RECORDS),
    "portal": json.dumps([{**each, "value": json.loads(each["value"])} for each in RECORDS], indent=4),
    "array on one line": json.dumps(RECORDS),
    "csv": table(FRAME),
    "columns": json.dumps(by_column(MILLISECONDS)),
    "columns, indented and sorted": json.dumps(by_column(FRAME), indent=1, sort_keys=True),
    "records": json.dumps(MILLISECONDS),
    "records with iso times": json.dumps([{**row, "timestamp": row["timestamp"][:23] + "Z"} for row in FRAME]),
    "flattened": table(FLAT),
    "flattened columns": json.dumps(by_column(FLAT)),
    "on node": lines(*({**each, "meta": {"vsn": "W1"}} for each in ON_NODE)),
    "on node in base64": lines(
        *(
            {**each, "meta": {"vsn": "W1"}, "enc": "b64", "val": base64.b64encode(each["val"].encode()).decode()}
            for each in ON_NODE
        )
    ),
    "semicolons": "sep=;\n" + table(FLAT, delimiter=";").replace(";1.0", ";1,0"),
    "tabs": table(FRAME, delimiter="\t"),
    "all quoted": table(FRAME, quoting=csv.QUOTE_ALL),
    "header case": f"{HEADER.upper().replace('.', ' ')}\n{BODY}",
    "title and blank rows": f"Scheduler events: May,,\n\n{HEADER}\n,,,,\n{BODY}\n# the end\n",
    "an error in the index": f"{HEADER}\n#N/A{BODY[1:]}",
    "joined tables": table(FRAME[:1]) + "\ufeff" + table(FLAT[1:], quoting=csv.QUOTE_ALL),
    "a comment": "// from the portal\n" + json.dumps(RECORDS),
    "a code fence": f"```json\n{lines(*RECORDS)}```\n",
}


@pytest.mark.parametrize("export", EXPORTS)
def test_every_export_gives_the_same_events_however_it_was_saved(export):
    expected, text = read(lines(*RECORDS)), EXPORTS[export]
    assert [(event.record.type, event.record.run) for event in expected] == [
        ("selected", ""),
        ("scheduled", "app-abcde"),
        ("failed", "app-AbC123"),
    ]
    windows = text.replace("\n", "\r\n")
    for saved in (text, text.encode("utf-8-sig"), windows, windows.encode("utf-16"), gzip.compress(text.encode())):
        assert read(saved) == expected


@pytest.mark.parametrize("kept", [1, 2, 3])
def test_a_table_may_have_only_the_end_of_each_name(kept):
    records = [*RECORDS, record("complete", 3), goal_record("removed", 4)]
    short = [(each, ".".join(each["name"].split(".")[-kept:])) for each in records]
    flat = [
        {**json.loads(each["value"]), "timestamp": each["timestamp"], "vsn": "W1", "event": name}
        for each, name in short
    ]
    frame = [
        {"timestamp": each["timestamp"], "name": name, "value": each["value"], "meta.vsn": "W1"} for each, name in short
    ]
    expected = read(lines(*records))
    assert all(expected) and read(table(flat)) == read(table(frame)) == read(json.dumps(flat)) == expected
    assert read(table(flat[-1:])) == expected[-1:]


def test_a_measurement_with_the_short_name_of_an_event_is_ignored():
    assert read(table([{**FRAME[0], "name": "running", "value": "1"}])) == [None]


def test_a_message_from_a_node_is_rejected_without_meta():
    [rejected] = read(lines(ON_NODE[0]))
    assert "on-node message" in rejected.cause and "names no node" in rejected.cause


@pytest.mark.parametrize(
    "spelled",
    [
        "2024-08-27 16:05:53.25+00:00",
        "2024-08-27 16:05:53,25",
        "2024/8/27 18:05:53.25 +0200",
        "27.08.2024 16:05:53.25 UTC",
        "27/08/2024 16:05:53.25",
        "8/27/2024 4:05:53.25 PM",
        "Aug 27, 2024, 11:05:53.25-05",
        "27-Aug-24 16:05:53.25",
        "1724774753.25",
        "1724774753250",
        "1724774753250000000",
    ],
)
def test_other_spellings_of_a_time(spelled):
    [event] = read(table([{**FRAME[0], "timestamp": spelled}]))
    assert event.time == parse_time("2024-08-27T16:05:53.25Z")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"timestamp": "07/08/2024 16:05:53"}, "ambiguous, 2024-07-08 or 2024-08-07"),
        ({"timestamp": "24/08/15 16:05:53"}, "ambiguous, 2015-08-24 or 2024-08-15"),
        ({"timestamp": "2024-08-07 16:05"}, "lost its seconds"),
        ({"timestamp": "2024-08-07"}, "lost its seconds"),
        ({"timestamp": "1.72305E+12"}, "not a date"),
        ({"timestamp": "45511.67"}, "not a date"),
        ({"timestamp": "2024-08-07 25:05:53"}, "not a real time"),
        ({"timestamp": "NaT"}, "`timestamp` is missing"),
        ({"meta.vsn": ""}, "node is unknown"),
        ({"NAME": "other"}, "two columns are named `name`"),
        ({"end_state": "failed"}, "table of runs"),
    ],
)
def test_a_doubtful_row_is_rejected_with_its_cause(change, cause):
    [rejected] = read(table([{**FRAME[0], **change}]))
    assert rejected.position == "line 2" and cause in rejected.cause


@pytest.mark.parametrize(
    ("row", "cause"),
    [(b'9,"open,x,y,W1', "quote"), (b"9,a,b,c,d,e", "6 cells and the header 5"), (b"9,a,b,\xe9,W1", "UTF-8")],
)
def test_a_bad_row_spoils_no_other(row, cause):
    rejected, *rest = read(b"\n".join([HEADER.encode(), row, BODY.encode()]))
    assert rejected.position == "line 2" and cause in rejected.cause
    assert rest == read(lines(*RECORDS))


def test_a_quote_that_never_closes_spoils_no_other_row():
    rejected, *rest = read(f'timestamp,name,value\n{at(0)},"sys.load1,1\n' + f"{at(0)},sys.load1,1\n" * 2000)
    assert (rejected.position, rest) == ("line 2", [None] * 2000)
