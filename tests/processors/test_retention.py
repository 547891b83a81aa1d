"""Retention deletes old events, and no state."""

import time
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.maintenance.deletes import delete_expired
from history.read import chunks
from history.read.evidence import unsettled_at
from lifecycles.engine import fold
from phaseline.settings.loading import load_settings
from processors.maintenance import retention
from processors.maintenance.retention import Expiring
from schemas.errors import Unavailable, WrongCall
from schemas.times import SECOND
from tests.processors.test_batch_fold import wipe
from tests.support.inputs.events import START, at, core_event, plugin_event
from tests.support.inputs.streams import STREAMS
from tests.support.running.in_process import Keeper, crashing, plant, shown
from tests.support.running.with_clock import Watcher

PLUGIN = "plugin.N1.g.p"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(fold, "SNAPSHOT_EVERY", 4)


def keeping_after(seconds):
    """The retention that reaches back to this time of the tests' events."""
    return (time.time_ns() - START) / SECOND - seconds


def runs(number):
    types = ["queued", "running", "completed"]
    return [plugin_event(60 * n, types[n % 3], f"r{n // 3}") for n in range(3 * number)]


def state(keeper):
    current = [
        each.state for _, each in sorted(unsettled_at(keeper.database, time.time_ns(), {}).items()) if not each.slots
    ]
    last = sorted(keeper.database.rows("SELECT id, state, since, closed FROM phaseline.state_at(t = now())"))
    return shown(keeper.database, "entities"), last, current, {s: head.point for s, head in keeper.view.heads.items()}


@pytest.mark.system
def test_every_lifecycle_ends_in_the_state_that_it_has_without_retention(database):
    @settings(max_examples=2)
    @given(st.tuples(*(st.lists(events, min_size=20, max_size=30) for events, _ in STREAMS.values())), st.randoms())
    def check(streams, random):
        sent = [event for events in streams for event in events]
        wipe(database)
        (keeper := Keeper(database)).commit(*sent)
        expected = state(keeper)

        wipe(database)
        keeper, waiting = Keeper(database), sent
        for second in (7, 16, 99):
            due = [int(event["time"][17:19]) <= second or random.random() < 0.5 for event in waiting]
            keeper.commit(*(event for event, now in zip(waiting, due, strict=True) if now))
            waiting = [event for event, now in zip(waiting, due, strict=True) if not now]
            job = Expiring(database, keeper.view.heads, START + second * SECOND)
            job.step(keeper.batch_fold, 0)
            delete_expired(database, job.base_times)
        assert keeper.differing() == set()
        assert database.rows("SELECT count() FROM phaseline.events") == [(0,)]
        assert state(keeper) == expected
        keeper.rebuild()
        assert (state(Keeper(database)), keeper.differing()) == (expected, set())

    check()


def test_the_past_reaches_back_to_the_base(database):
    watcher = Watcher(database)
    watcher.send(core_event(0, "Admitted"), core_event(1, "Ready"), core_event(600, "RuntimeError"))
    Keeper(database).catch_up(keeping_after(300))
    assert watcher.get("pipelines/e/g/p/readyz", at=at(400)).status_code == 200
    assert "retention has deleted" in watcher.get("cores", at=at(0.5)).json()["detail"]
    stays = watcher.get("intervals", kind="core").json()["items"]
    assert [(stay["state"], stay["start"]) for stay in stays] == [("Running", at(1)), ("Failed", at(600))]


def test_refolds_start_at_the_base_and_an_older_event_is_a_dead_letter(database):
    keeper = Keeper(database)
    keeper.commit(*runs(6), core_event(0, "DeleteRequested"), core_event(1, "Deleted"))
    keeper.evict()
    keeper.commit(plugin_event(1080, "queued", "r6"))
    keeper.catch_up(keeping_after(570))
    assert database.rows("SELECT min(position), count() FROM phaseline.events") == [(11, 9)]

    keeper.commit(plugin_event(540, "failed", "r3"), plugin_event(541, "scheduled", "r3"), core_event(0.5, "Ready"))
    keeper.commit(core_event(2, "Admitted", 1))
    causes = [cause for (cause,) in database.rows("SELECT cause FROM phaseline.dead_letters ORDER BY time")]
    assert [cause.split(",")[0][-20:] for cause in causes] == ["T10:00:01.000000000Z", "T10:09:00.000000000Z"]
    assert all(cause.startswith("expired") for cause in causes)
    assert database.rows(f"SELECT type FROM phaseline.events WHERE stream = '{PLUGIN}' AND position = 11") == [
        ("scheduled",)
    ]
    assert database.rows("SELECT state FROM phaseline.entities WHERE kind = 'core' ORDER BY id") == [
        ("Deleted",),
        ("Starting",),
    ]
    keeper.catch_up(keeping_after(9999))
    assert len(shown(database)["dead_letters"]) == 2 and keeper.differing() == set()


@pytest.mark.system
def test_a_crash_after_any_write_changes_no_state_and_the_disk_is_freed_in_the_end(database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 4)
    keeper = Keeper(database)
    keeper.commit(*runs(20))
    expected = state(keeper)
    for writes in count(1):
        with crashing(database, writes) as crashed:
            keeper.catch_up(keeping_after(360 * writes + 30))
        keeper = Keeper(database)
        assert (state(keeper), keeper.differing()) == (expected, set())
        if not crashed:
            break
    assert writes > 4
    keeper.catch_up(keeping_after(9999))
    database.command("OPTIMIZE TABLE phaseline.private_history FINAL")
    assert database.rows(
        "SELECT role, count() FROM phaseline.private_history WHERE NOT deleted GROUP BY role ORDER BY role"
    ) == [("head", 1), ("base", 1), ("form", 3), ("forgotten", 18)]


def test_damage_is_not_carried_into_a_base_and_a_damaged_base_is_reported(database):
    keeper = Keeper(database)
    keeper.commit(*runs(3), core_event(0, "Admitted"), core_event(1, "Ready"))
    expected = shown(database, "entities")
    plant(database, "'junk' AS snapshot", "topic = 'plugin'")
    plant(database, "'not json' AS record", "type = 'Ready' AND role = 'event'")
    keeper.catch_up(keeping_after(9999))
    assert shown(database, "entities") == expected
    assert database.rows("SELECT DISTINCT topic FROM phaseline.events") == [("pipeline",)]

    plant(database, "'junk' AS snapshot, version + 1 AS version", "role = 'base'")
    assert keeper.rebuild().not_rebuilt == [PLUGIN] and keeper.differing() == {PLUGIN}
    keeper.commit(plugin_event(1, "failed", "r0"))
    keeper.commit(plugin_event(9000, "running", "r9"))
    assert database.rows("SELECT count() FROM phaseline.dead_letters WHERE cause LIKE 'damaged%'") == [(1,)]
    assert database.rows("SELECT state FROM phaseline.entities WHERE run = 'r9' AND kind = 'plugin_run'") == [
        ("running",)
    ]


def test_a_worker_that_was_paused_in_a_sweep_cannot_write_its_base(database, monkeypatch):
    paused, fold_page = Keeper(database), retention.fold_page
    paused.commit(*runs(3))

    def overtaken(*arguments):
        page = fold_page(*arguments)
        Keeper(database).commit(plugin_event(1, "failed", "unseen"))
        return page

    monkeypatch.setattr(retention, "fold_page", overtaken)
    with pytest.raises(Unavailable):
        Expiring(database, [PLUGIN], START + 9999 * SECOND).step(paused.batch_fold, 0)
    monkeypatch.setattr(retention, "fold_page", fold_page)
    (owner := Keeper(database)).catch_up(keeping_after(9999))
    assert database.rows("SELECT state FROM phaseline.plugin_runs WHERE run = 'unseen'") == [("failed",)]
    assert (database.rows("SELECT count() FROM phaseline.events"), owner.differing()) == ([(0,)], set())


def test_the_setting_needs_a_unit(monkeypatch):
    assert load_settings().retention is None
    assert load_settings(retention="90d").retention == 90 * 86_400
    for wrong in ("30", "0d", "1.5d", "-1d", "1w"):
        monkeypatch.setenv("PHASELINE_RETENTION", wrong)
        with pytest.raises(WrongCall, match=r"PHASELINE_RETENTION: .*such as 90d"):
            load_settings()
