import gzip
import json
from io import BytesIO

import pytest

from ingest.files import Rejected, read_file
from ingest.waggle import translate
from tests.support.events import at
from tests.support.servers import command


def record(name, second=0, **value):
    value = json.dumps({"goal_id": "g", "plugin_name": "app", **value}, ensure_ascii=False)
    return {
        "timestamp": at(second),
        "name": f"sys.scheduler.status.plugin.{name}",
        "value": value,
        "meta": {"vsn": "W1"},
    }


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


def test_import_counts_and_places_what_it_did_not_take(tmp_path):
    ignored = [
        {"timestamp": at(0), "name": "sys.scheduler.plugin.lastexecution", "value": "app"},
        {**record("promoted"), "value": '{"reason": "kb triggered"}'},
    ]
    text = (
        lines(record("complete", 5), *ignored, {**record("failed"), "meta": {}}) + "{cut\n" + lines(record("launched"))
    )
    result = command("import", "-", "--data-dir", tmp_path, "--json", stdin=text)
    outcome = json.loads(result.stdout)
    assert (result.returncode, outcome["accepted"], outcome["ignored"], outcome["rejected"]) == (1, 2, 2, 2)
    assert [each["position"] for each in outcome["rejections"]] == ["line 4", "line 5"]
    assert "line 4: `meta.vsn` is missing" in result.stderr
    query = "SELECT state, JSONExtractInt(detail, 'execution_ns') AS ns FROM entities WHERE kind = 'plugin_run'"
    assert json.loads(command("sql", query, "--data-dir", tmp_path, "--json").stdout) == {
        "state": "completed",
        "ns": 5 * 10**9,
    }
