"""A database of format 1, with the rows that the release of that format wrote, becomes one of format 2."""

from itertools import count

import pytest

from history.maintenance.backup_file import ROW_FORMAT, BackupFile
from history.schema import format_2, migrate
from processors.maintenance.after_migration import fold_migrated
from schemas.errors import Unavailable, UserError
from tests.released import stored
from tests.support.running.in_process import Keeper, crashing, shown

OLD_WRITE = "INSERT INTO phaseline.private_log (role, stream) VALUES ('head', 'pipeline.late.g.p')"


def as_format_1(database, backup=stored.HERE / "format-1.backup"):
    database.command("DROP DATABASE phaseline SYNC")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrate, "FORMAT_VERSION", 1)
        patch.setattr(migrate, "views_script", lambda _: "")
        migrate.migrate(database)
    for title, rows in BackupFile(backup).batches():
        database.insert_encoded(f"private_{title.table}", title.columns, rows, ROW_FORMAT)


def upgrade(database):
    migrate.migrate(database)
    fold_migrated(database)


@pytest.mark.system
def test_a_crash_after_any_write_leaves_a_migration_that_the_next_start_finishes(database, monkeypatch, caplog):
    as_format_1(database)
    upgrade(database)
    expected = shown(database)
    assert len(expected["events"]) > 300 and "moving to format 2: folded 0 of about" in caplog.text

    monkeypatch.setattr(format_2, "_STREAMS_PER_COPY", 8)
    monkeypatch.setattr("history.read.chunks.CHUNK_EVENTS", 100)
    as_format_1(database)
    for writes in count(1):  # Each start gets one write further than the last.
        with crashing(database, writes) as crashed:
            upgrade(database)
        if not crashed:
            break
    assert writes > 10 and shown(database) == expected
    assert Keeper(database).differences() == []
    tables = {name for (name,) in database.rows("SELECT name FROM system.tables WHERE database = 'phaseline'")}
    assert not {name for name in tables if "log" in name or name == format_2.UNFOLDED}


def test_sending_it_all_again_adds_nothing(database):
    as_format_1(database)
    upgrade(database)
    before, keeper = shown(database), Keeper(database)
    records = database.rows("SELECT topic, schema_version, record FROM phaseline.events")
    keeper.batch_fold.commit([database.catalog.stored_event(*each) for each in records], [], 0)
    assert (shown(database), keeper.batch_fold.memory.pending) == (before, {})


def test_too_little_disk_is_refused_before_anything_changes(database, monkeypatch):
    as_format_1(database)
    monkeypatch.setattr(format_2, "free_bytes", lambda _: 1_000)
    with pytest.raises(UserError, match=r"needs 1 MiB of free disk, and there are 0; make room"):
        upgrade(database)
    database.command(OLD_WRITE)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_worker_of_format_1_can_write_nothing_once_the_migration_has_begun(database, monkeypatch, is_shared):
    def copy(*arguments, copy_events=format_2._copy_events):
        with pytest.raises(Unavailable):
            database.command(OLD_WRITE)
        copy_events(*arguments)

    as_format_1(database)
    monkeypatch.setattr(database, "is_shared", is_shared)
    monkeypatch.setattr(format_2, "_copy_events", copy)
    upgrade(database)
    with pytest.raises(Unavailable):
        database.command(OLD_WRITE)
    assert len(shown(database, "events")["events"]) > 300
