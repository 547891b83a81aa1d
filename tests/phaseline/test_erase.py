"""`phaseline erase`, and what backups keep of it."""

import pytest

from history.erasure.records import request_erasure
from history.maintenance import backup
from history.maintenance.backup_file import BackupFile
from tests.processors.test_erasing import LATER, LEAK, OTHER, PLUGIN, SECRET, erase, holds, letter
from tests.support.inputs.events import at
from tests.support.inputs.pods import as_events, k8s_event, pod
from tests.support.running.in_process import Keeper, cli, folder_of, shown

BAD = letter("bad", {**LEAK, "type": 1})


@pytest.fixture
def flags(database, tmp_path, monkeypatch):
    retired = {"time": at(9), "type": "Retired", "node": "N1", "attributes": {"id": PLUGIN}}
    Keeper(database).commit(OTHER, LEAK, retired, letters=[BAD, letter("junk", raw=b"\xff")])
    return folder_of(database, tmp_path, monkeypatch)


def assert_stays_out(database):
    keeper = Keeper(database)
    keeper.commit(LEAK, letters=[BAD])
    assert (holds(database, SECRET), holds(database, "N2"), keeper.differences()) == (False, True, [])


def test_it_shows_what_would_go_and_what_it_cannot_reach(database, flags):
    before = shown(database)
    text = cli("erase", PLUGIN, *flags).stdout.decode()
    for words in (f"would erase {PLUGIN}", "events: 1", "dead letters: 1 (bad)", "Kafka's log", "Backups", "--yes"):
        assert words in text
    assert "retirement.plugin~2EN1~2Eg~2Ep" in text and "could not be read (1)" in text and SECRET not in text
    assert shown(database) == before

    report = cli("erase", PLUGIN, "--yes", "--json", *flags).json
    assert (report["erased"], report["events"], report["files_deleted"]) == (True, 1, True)
    assert_stays_out(database)
    assert cli("erase", PLUGIN, "--yes", "--json", *flags).json["events"] == 0


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("plugin.N1", "not a stream's id"),
        ("nonsense", "not a stream's id"),
        (f"{PLUGIN}.run.leaky", f"give '{PLUGIN}'"),
        ("plugin.N1.g.' OR 1 --%", "history has no stream"),
    ],
)
def test_what_names_no_stream_is_refused(database, flags, name, words):
    assert cli("erase", name, "--yes", *flags).is_refusal(words)
    assert holds(database, SECRET)


def test_a_backup_keeps_the_marks(database, reused_history, flags, tmp_path):
    erase(keeper := Keeper(database))
    keeper.commit(*LATER)
    expected = shown(database)
    assert cli("backup", tmp_path / "new", *flags).status == 0
    reused_history.emptied()
    assert cli("restore", tmp_path / "new", "--json", *flags).json["erased"] == []
    assert_stays_out(database)
    assert shown(database) == expected


def test_an_older_backup_is_erased_again_where_it_replaces_the_history(database, flags, tmp_path):
    assert cli("backup", tmp_path / "old", *flags).status == 0
    erase(Keeper(database))
    restored = cli("restore", tmp_path / "old", "--replace", "--json", *flags).json
    assert (restored["erased"], restored["events"], restored["dead_letters"]) == ([PLUGIN], 2, 1)
    assert_stays_out(database)


@pytest.mark.parametrize("before_table", ["history", "erasure_requests", "erasures", "erasure_marks"])
@pytest.mark.system
def test_an_erasure_during_a_backup_holds_in_it(database, reused_history, flags, tmp_path, monkeypatch, before_table):
    keeper, stream_encoded = Keeper(database), database.stream_encoded
    request_erasure(database, PLUGIN)

    def erasing_first(sql, data_format):
        if f"private_{before_table} " in sql:
            erase(keeper)
        return stream_encoded(sql, data_format)

    monkeypatch.setattr(database, "stream_encoded", erasing_first)
    (tmp_path / "during").write_bytes(b"".join(backup.back_up(database)))
    BackupFile(tmp_path / "during").check_whole()
    reused_history.emptied()
    assert cli("restore", tmp_path / "during", *flags).status == 0
    assert_stays_out(database)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.system
def test_a_pods_events_with_no_uid_go_with_it_unless_its_name_was_shared(database, flags, is_shared):
    by_name = k8s_event("e", "Evicting", 5, 1, "marlin", involvedObject={"kind": "Pod", "namespace": "ns", "name": "p"})
    other = pod(1, "Pending", metadata={"uid": "u2", "name": "p" if is_shared else "q"})
    Keeper(database).commit(*as_events(pod(1, "Pending"), by_name, other))
    text = cli("erase", "pod.c.u1", "--yes", *flags).stdout.decode()
    gone, _, left = text.partition("It cannot reach")
    assert "pod_name.c.ns.p" in (left if is_shared else gone) and holds(database, "marlin") == is_shared
    assert cli("erase", "pod_name.c.ns.p", "--yes", *flags).status == 0 and not holds(database, "marlin")
