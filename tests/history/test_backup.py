"""`phaseline backup` and `restore`. test_operating.py takes one between a server and a data folder."""

import gzip
import zlib
from itertools import count

import pytest

from history.dead_letters import Fate, settle
from history.maintenance import backup
from history.maintenance.backup_file import BackupFile
from history.rows import COLUMNS
from history.schema import migrate
from history.schema.migrate import FORMAT_VERSION
from schemas.dead_letters import DeadLetter
from schemas.errors import UserError
from tests.processors.test_batch_fold import churn, wipe
from tests.processors.test_retention import keeping_after
from tests.support.inputs.events import START, admitted, core_event, plugin_event
from tests.support.running.in_process import Crash, Keeper, cli, folder_of, shown

EVERY_BYTE = DeadLetter("bytes", START, "plugin", "offset 0", "junk", raw=bytes(range(256)))


@pytest.fixture
def flags(database, tmp_path, monkeypatch):
    keeper = Keeper(database)
    keeper.commit(*churn(70), plugin_event(0, "failed", "r", reason="\\N\t'\n\\ é"), letters=[EVERY_BYTE])
    return folder_of(database, tmp_path, monkeypatch)


@pytest.fixture
def file(flags, tmp_path):
    assert cli("backup", tmp_path / "history.backup", *flags).status == 0
    return tmp_path / "history.backup"


def stored(database):
    tables = ("history", "dead_letters", "rebuilds")
    return [sorted(map(repr, database.rows(f"SELECT * FROM phaseline.private_{each} FINAL"))) for each in tables]


def unpacks_to(packed, text):
    try:
        return gzip.decompress(packed) == text
    except (OSError, EOFError, zlib.error):
        return False


def test_every_row_comes_back_and_nothing_is_overwritten_unasked(database, flags, file):
    keeper = Keeper(database)
    keeper.catch_up(keeping_after(9.5))
    keeper.rebuild()
    settle(database, ["dropped"], Fate.DROPPED)
    assert cli("backup", file, *flags).is_refusal("exists", "--replace")
    assert cli("backup", file, "--replace", *flags).status == 0
    assert (file.stat().st_mode & 0o777, len(list(file.parent.iterdir()))) == (0o600, 2)
    assert {*COLUMNS} <= {c for title, _ in BackupFile(file).batches() for c in title.columns}
    expected = stored(database)

    keeper.commit(core_event(99, "RuntimeError"))
    assert cli("restore", file, *flags).is_refusal("already holds 61 events", "--replace")
    assert cli("restore", file, "--url", "http://127.0.0.1:1").is_refusal("stopped", status=2)
    assert cli("restore", file, "--replace", "--json", *flags).json["events"] == 60
    assert (stored(database), Keeper(database).differing()) == (expected, set())


def test_a_damaged_foreign_or_newer_file_changes_nothing(database, flags, file, tmp_path):
    good, before = file.read_bytes(), stored(database)
    text = gzip.decompress(good)
    flips = [good[:at] + bytes([good[at] ^ 16]) + good[at + 1 :] for at in (*range(10, len(good), 199), len(good) - 5)]
    flips = [each for each in flips if not unpacks_to(each, text)]  # A flipped bit can spell the same text another way.
    for cause, files in {
        "damaged": [*flips, good[:-1], good[:500], good + b"x", gzip.compress(text[:-4]), good + good],
        "not a Phaseline backup": [b"", b"PK\3\4", gzip.compress(b'{"time": 1}\n')],
        "upgrade Phaseline": [
            gzip.compress(text.replace(b'"phaseline_backup":%d' % FORMAT_VERSION, b'"phaseline_backup":99'))
        ],
    }.items():
        for content in files:
            file.write_bytes(content)
            assert cli("restore", file, "--data-dir", tmp_path / "new").is_refusal(cause, file.name)
    assert not (tmp_path / "new").exists()

    for wrong, cause in (((b'"history"', b'"other"'), "does not fit"), ((b"\nevent\t", b"\nwhat\t"), "ClickHouse")):
        file.write_bytes(gzip.compress(text.replace(*wrong)))
        assert cli("restore", file, "--replace", *flags).is_refusal(cause)
    assert stored(database) == before
    assert not database.rows("SELECT name FROM system.tables WHERE name LIKE '%staged%'")


def test_it_is_consistent_whatever_is_written_meanwhile(database, flags, tmp_path, monkeypatch):
    """Before each table is read, a letter is redriven and an event loses its place to a rival."""
    keeper, stream_encoded, turns = Keeper(database), database.stream_encoded, count()
    rivals = [core_event(3, "Ready", event_id="same", message=f"rival {number}") for number in range(9)]
    rivals.sort(key=lambda event: admitted(event).digest)
    waiting = [DeadLetter(f"letter {n}", START, "pipeline", "", "") for n in range(9)]
    keeper.commit(rivals[-1], letters=waiting)

    def busy(sql, data_format):
        # These come last, so what is written by then is newer than the backup.
        if "private_erasure" not in sql and "private_declarations" not in sql:
            turn = next(turns)
            keeper.commit(rivals[-2 - turn], core_event(turn, "Ready", message=f"letter {turn}"))
            settle(database, [f"letter {turn}"], Fate.REDRIVEN)
        yield from stream_encoded(sql, data_format)

    monkeypatch.setattr(database, "stream_encoded", busy)
    (tmp_path / "file").write_bytes(b"".join(backup.back_up(database)))
    wipe(database)
    backup.restore(database, BackupFile(tmp_path / "file"), replace=False)
    everything = repr(shown(database, "events", "dead_letters"))
    assert all(letter.id in everything for letter in waiting)
    assert all(rival["message"] in everything for rival in rivals[-next(turns) :])
    assert Keeper(database).differing() == set()


def test_a_restore_that_stops_halfway_is_not_served(database, flags, file, monkeypatch):
    expected, command = stored(database), database.command
    Keeper(database).commit(core_event(99, "RuntimeError"))

    def dying(sql):
        command(sql)
        if sql.startswith("EXCHANGE"):
            raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(database, "command", dying)
        backup.restore(database, BackupFile(file), replace=True)
    assert cli("verify", *flags).is_refusal("has not finished")
    assert cli("restore", file, "--replace", *flags).status == 0
    assert (stored(database), cli("verify", *flags).status) == (expected, 0)


def test_an_older_backup_goes_through_the_later_migrations(database, file, monkeypatch):
    script = "ALTER TABLE phaseline.private_history ADD COLUMN added UInt8 DEFAULT 7"
    monkeypatch.setitem(migrate._MIGRATIONS, migrate.FORMAT_VERSION + 1, script)
    monkeypatch.setattr(backup, "FORMAT_VERSION", migrate.FORMAT_VERSION + 1)
    backup.restore(database, BackupFile(file), replace=True)
    assert database.rows("SELECT min(added), count() FROM phaseline.private_history WHERE role = 'event'") == [(7, 71)]


def test_an_answer_that_breaks_off_makes_no_backup(database, flags, monkeypatch):
    monkeypatch.setattr(database, "stream_encoded", lambda *_: [b"Code: 241. DB::Exception: out of memory\n"])
    with pytest.raises(UserError, match="broke off"):
        list(backup.back_up(database))
