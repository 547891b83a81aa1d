"""Dumps of a whole cluster: `kubectl cluster-info dump`, and support bundles as folders and as archives."""

import asyncio
import gzip
import json
import tarfile
from io import BytesIO

import pytest
import yaml

from ingest.files.detection import Names
from ingest.files.importer import import_files
from ingest.files.reading import Rejected
from schemas.times import SECOND
from tests.ingest.test_import_formats import BARE, PODS, joined, outline, read
from tests.support.inputs.events import core_event

SERVICES = {"kind": "ServiceList", "metadata": {}, "items": BARE[2:]}  # Only the list says that this is no pod.
LOG = joined([PODS[2], core_event(0, "Ready")]) + "---\nkind: Pod\n==== END logs for container x of pod y/z ====\n\xff"


def pod_list(*items):
    return {"kind": "PodList", "metadata": {}, "items": list(items)}


def logs(text):
    return (
        "==== START logs for container c of pod n/a ====\n" + text + "==== END logs for container c of pod n/a ====\n"
    )


def as_json(value):
    return json.dumps(value, indent=4) + "\n"


def as_yaml(value):
    return "---\n" + yaml.safe_dump(value)


@pytest.mark.parametrize("printed", [as_json, as_yaml])
@pytest.mark.parametrize("log", ["", LOG, "x" * (2**18 - 9), "line\n" * 30_000], ids=len)
def test_nothing_in_a_dumps_logs_is_a_record(printed, log):
    text = printed(SERVICES) + printed(pod_list(BARE[0])) + logs(log) * 2 + printed(pod_list(BARE[1]))
    text += "Cluster info dumped to standard output\n"
    for saved in (text.encode("latin-1"), text.replace("\n", "\r\n").encode("utf-16")):
        assert read(saved) == [None, *read(joined(PODS[:2]))]
    assert read(logs(log)) == [None]
    assert outline(logs(log * 3) + printed(pod_list(BARE[0]))) == ["a"]


def test_yaml_lists_that_are_joined_with_no_separator_keep_their_own_kinds():
    lists = [SERVICES, pod_list(BARE[0]), SERVICES, pod_list(BARE[1])]
    for is_sorted in (True, False):
        assert outline("".join(yaml.safe_dump(each, sort_keys=is_sorted) for each in lists)) == [None, "a", None, "b"]
    assert outline(yaml.safe_dump(PODS[0]) + yaml.safe_dump({"apiVersion": "v1", "items": PODS[1:2]})) == [
        "line 1",
        "b",
    ]


def test_lines_keep_their_numbers_and_a_cut_log_is_reported():
    assert outline(joined(PODS[:1]) + logs("a\nb\n") + "oops\n") == ["a", "line 6"]
    _, rejected = read(joined(PODS[:1]) + logs("a\n")[:-20])
    assert "the dump is cut short" in rejected.cause


def test_a_lists_kind_reaches_its_items_after_a_fault():
    services = {**SERVICES, "items": BARE}
    assert outline(as_json(services).replace('"u-b"', "oops")) == [None, "line 31, item 2", None]
    *items, rejected = read(yaml.safe_dump(pod_list(*BARE)).replace("uid: u-c", "uid: a: b"))
    assert items == read(joined(PODS[:2])) and isinstance(rejected, Rejected)


BUNDLE = {
    "analysis.json": '[{"name": "check", "severity": "debug"}]',
    "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n",
    "app/web/main.log": LOG,
    "cluster-resources/auth-cani-list/n.json": "null",
    "cluster-resources/events/n.json": "null",
    "cluster-resources/services/n.json": json.dumps(BARE[2:]),
    "cluster-resources/pods-errors.json": '{"other": "forbidden"}',
    "cluster-resources/pods/logs/n/a/c.log": LOG,
    "cluster-resources/pods/n.json": as_json({"metadata": {}, "items": BARE[:1]}),
    "cluster-resources/pods/no-errors.json": as_json(BARE[1:2]),
}


def archive(files, modified=0):
    with tarfile.open(fileobj=(out := BytesIO()), mode="w") as tar:
        for name, content in files.items():
            entry, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else content.encode()
            entry.size, entry.mtime = len(data), modified
            tar.addfile(entry, BytesIO(data))
        link = tarfile.TarInfo("link.log")
        link.type, link.linkname = tarfile.SYMTYPE, "nowhere"
        tar.addfile(link)
    return out.getvalue()


def imported(path):
    sent = []

    async def post(topic, body):
        sent.extend(json.loads(line)["name"] for line in body.splitlines())
        return {"accepted": 0, "rejected": []}

    outcome = asyncio.run(import_files(post, [path], print, Names()))
    return sorted(sent), outcome.ignored, outcome.rejections


@pytest.mark.parametrize("root", ["", "./", "support-bundle-2026/"])
def test_a_bundle_gives_its_pods_and_nothing_else(tmp_path, root):
    files = {root + name: text for name, text in BUNDLE.items()}
    for name, text in files.items():
        (path := tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(archive({**files, f"{root}._analysis.json": "\0"})))
    (tmp_path / "b.tar").write_bytes(archive(dict(reversed(files.items()))))
    for name in ("folder", "a.tar.gz", "b.tar"):
        assert imported(tmp_path / name) == (["a", "b"], len(BUNDLE) - 2, [])


def test_what_lies_beside_a_bundle_or_only_shares_its_folders_name_is_read():
    files = {f"bundle/{name}": text for name, text in BUNDLE.items()}
    files |= {"cluster-resources/mine.json.gz": gzip.compress(joined(PODS[2:]).encode()), "notes.md": "Words"}
    assert list(filter(None, outline(archive(files)))) == ["a", "b", "c", "notes.md: line 1"]


def test_a_list_in_an_archive_has_its_own_files_time():
    [event] = read(archive({"ps.json": '{"android": []}'}, modified=1_700_000_000))
    assert event.time == 1_700_000_000 * SECOND


@pytest.mark.parametrize("saved", [bytes, gzip.compress])
def test_a_cut_archive_gives_its_whole_files(saved):
    whole = saved(archive({"a": joined(PODS[:1]), "b": "".join(f"# {number}\n" for number in range(20_000))}))
    assert outline(whole[: len(whole) // 2]) == ["a", "the archive"]


def test_a_damaged_header_is_not_taken_for_the_end_of_an_archive():
    whole = archive({"a": joined(PODS[:1]), "second": joined(PODS[1:])})
    for damaged in (whole.replace(b"second", b"broken"), whole[: whole.index(b"second")]):
        assert outline(damaged) == ["a", "the archive"]


def test_a_name_of_any_length_is_not_read_into_memory():
    assert outline(archive({"a" * 300: joined(PODS[:1]), "b" * 2**21: joined(PODS[1:])})) == ["a", "the archive"]


def test_an_archive_that_gives_nothing_says_why():
    assert [each.cause for each in read(archive({}))] == ["holds no files"]
    [rejected] = read(archive({"inner.tar": archive({"a": joined(PODS)})}))
    assert "unpack the outer one" in rejected.cause
