"""avdctl's lists, imported from files and collected from a stand-in script."""

import asyncio
import json
import os
import time
from io import BytesIO

import pytest

from ingest.files.detection import Names
from ingest.files.reading import Rejected
from ingest.sources.avdctl.collector import take_snapshot
from schemas.times import parse_time
from tests.support.inputs.events import START, at
from tests.support.inputs.files import read_file
from tests.support.running.in_process import client_command
from tests.support.running.polling import collector
from tests.support.running.servers import command, until

ANDROID = {"serial": "emulator-5580", "name": "clone-1", "port": 5580, "pid": 0, "booted": True}
IOS = {"name": "sim-1", "udid": "AB-12", "runtime": "iOS 18", "state": "Booted", "booted": True}


def read(text, **names):
    return list(read_file("f", BytesIO(text.encode()), Names(at=START, **names)))


def script(folder, body):
    file = folder / "avdctl"
    file.write_text(f'#!/bin/sh\n[ "$*" = "ps --json" ] || exit 64\ncd "{folder}"\n{body}\n')
    file.chmod(0o755)
    return str(file)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("listing", "serials"),
    [
        ({"android": [ANDROID], "ios": [IOS]}, ["emulator-5580", "AB-12"]),
        ({"android": None, "ios": None}, []),
        ({"android": [{**ANDROID, "name": ""}]}, ["emulator-5580"]),
        ([ANDROID, {**ANDROID, "serial": "emulator-5582"}], ["emulator-5580", "emulator-5582"]),
        ([IOS], ["AB-12"]),
        (None, []),
    ],
)
def test_each_shape_is_one_snapshot(listing, serials, indent):
    [event] = read(json.dumps(listing, indent=indent) + "\n")
    assert [device.serial for device in event.record.devices] == serials
    assert (event.record.host, event.time, event.record.ttl, event.record.ok) == ("default", START, 0, True)


@pytest.mark.parametrize(
    ("listing", "platform"),
    [({"android": [ANDROID], "ios": None}, None), ([ANDROID], "android"), (None, "android"), ([IOS], "ios")],
)
def test_an_array_speaks_for_one_platform(listing, platform):
    [event] = read(json.dumps(listing))
    assert event.record.attributes.get("platform") == platform


@pytest.mark.parametrize("frame", ["```json\n{}\n```\n", "// from the lab\n{}\n"])
def test_an_array_may_have_a_fence_or_a_comment(frame):
    assert read(frame.format(json.dumps([ANDROID], indent=2))) == read(json.dumps([ANDROID]))


def test_an_empty_array_is_a_snapshot_only_of_a_named_host():
    assert read("[]") == []
    assert [(event.record.host, event.record.devices) for event in read("[]\n", emulator_host="h")] == [("h", [])]


@pytest.mark.parametrize(
    "text",
    [json.dumps([ANDROID, ANDROID])[:-20], json.dumps([ANDROID, 7]), '{"android": [{"name": "a", "path": "/a"}]}'],
)
def test_a_list_that_is_partly_unreadable_gives_no_snapshot(text):
    assert [type(each) for each in read(text)] == [Rejected]


def test_an_import_is_timed_by_the_flag_or_else_by_the_file(launch, tmp_path):
    server, file = launch("up", "--data-dir", "data"), tmp_path / "ps.json"
    file.write_text(json.dumps([ANDROID]))
    os.utime(file, ns=(START, START))
    assert client_command("import", file, "--url", server.url).returncode == 0
    assert client_command("import", file, "--emulator-host", "b", "--at", at(60), "--url", server.url).returncode == 0
    assert {each["host"]: each["detail"]["last_good"] for each in server.items("hosts")} == {
        "default": at(0),
        "b": at(60),
    }
    wrong = client_command("import", file, "--at", "noon", "--url", server.url)
    assert wrong.returncode == 2 and "--at" in wrong.stderr


def test_a_snapshot_is_timed_before_its_command(tmp_path):
    before = time.time_ns()
    snapshot = asyncio.run(take_snapshot([script(tmp_path, "date +%s%N > ran; echo null")], "h"))
    assert before <= parse_time(snapshot["time"]) <= int((tmp_path / "ran").read_text())


@pytest.mark.parametrize(
    ("body", "seconds", "cause"),
    [
        ("echo null; echo 'no adb: password=hunter2' >&2; exit 3", 60, "status 3: no adb"),
        ("true", 60, "not valid JSON"),
        ("""echo '{"error": 1}'""", 60, "not a list of emulators"),
        ("""echo '[{"serial": 5, "booted": true}]'""", 60, "serial"),
        ("mkfifo never; cat never", 0.1, "did not finish"),
    ],
)
def test_a_failure_is_a_failed_snapshot_with_its_cause(tmp_path, body, seconds, cause):
    snapshot = asyncio.run(take_snapshot([script(tmp_path, body)], "h", seconds))
    assert snapshot["ok"] is False and cause in snapshot["message"] and "hunter2" not in snapshot["message"]


@pytest.mark.system
def test_the_collector_follows_a_host_through_a_failure(launch, tmp_path):
    server, listing = launch("up", "--data-dir", "data"), tmp_path / "listing"
    listing.write_text(json.dumps({"android": [ANDROID], "ios": None}))
    flags = ["--command", script(tmp_path, "cat listing"), "--interval", "0.1", "--url", server.url]

    def seen(host_state, source_state):
        hosts, sources = server.items("hosts", state=host_state), server.items("sources", state=source_state)
        return hosts and sources and (hosts[0], sources[0])

    with collector(tmp_path, "avdctl", *flags):
        host, source = until(lambda: seen("ok", "reachable"), "a snapshot")
        assert (host["host"], source["subject"], source["source"]) == ("default", "host:default", "avdctl")
        listing.unlink()
        host, _ = until(lambda: seen("unreadable", "unreachable"), "the failure")
    assert "status 1" in host["detail"]["error"]
    assert [device["name"] for device in host["detail"]["devices"]] == ["clone-1"]
    assert server.sql("SELECT min(JSONExtractInt(record, 'ttl')) > 0 FROM events WHERE type = 'host.snapshot'") == [
        (1,)
    ]
    missing = command(
        "collect", "avdctl", "--command", tmp_path / "absent", "--url", server.url, "--data-dir", tmp_path
    )
    assert missing.returncode == 2 and "--command" in missing.stderr
