"""Very late events, very wide events and new rules cost what they change, in pages between commits."""

import asyncio
from dataclasses import replace
from itertools import count

import pytest
from msgspec import Struct

from history.read import chunks
from history.rows import EVENT
from history.writer import Writer
from lifecycles.catalog import Catalog
from lifecycles.engine import fold
from lifecycles.engine.model import Effects, Entity, Kind
from processors.fold import inserts, pages, refolding
from schemas.events import from_json_object
from schemas.times import SECOND
from tests.lifecycles.backups import BACKUP, BACKUPS
from tests.processors.test_batch_fold import story, wipe
from tests.processors.test_retention import keeping_after
from tests.support.inputs.events import START, at, core_event, plugin_event
from tests.support.running.in_process import Keeper, crashing, plant, shown
from tests.support.running.with_clock import LONG_AFTER, Watcher

LIFE = ["Admitted", "Ready", "UpdateAdmitted", "UpdateApplied", "ShutdownRequested", "Drained", "StartRequested"]


@pytest.fixture
def written(monkeypatch):
    """The rows of each insert."""
    inserted, write = [], Writer.write
    monkeypatch.setattr(Writer, "write", lambda writer, rows: inserted.append(rows) or write(writer, rows))
    return inserted


def events_in(written):
    return sum(rows.as_batch()["role"].to_pylist().count(EVENT) for rows in written)


def heartbeat(second, **fields):
    return {"time": at(second), "type": "Heartbeat", "engine": "e", **fields}


def lives(length):
    return [core_event(n, LIFE[n // 2 % len(LIFE)], n % 2) for n in range(length)]


def plugin_runs(length):
    return [plugin_event(n, ["queued", "running", "completed"][n % 3], f"r{n // 3}") for n in range(length)]


def test_an_old_heartbeat_rewrites_a_few_rows_and_moves_every_later_position(database, written):
    keeper = Keeper(database)
    keeper.commit(*map(heartbeat, range(5_000)))
    written.clear()
    for second in (10.5, 2_000.5, 9.5):
        keeper.commit(heartbeat(second))
    assert events_in(written) <= 3 * (1 + 2 * fold.SNAPSHOT_EVERY)
    keeper.commit(heartbeat(4_900.5), heartbeat(5_001))
    positions = database.rows("SELECT position FROM phaseline.events ORDER BY time")
    assert (positions, keeper.differences()) == ([(n,) for n in range(1, 5_006)], [])


def test_a_slightly_late_event_does_not_widen_the_refold_of_a_very_late_one(database, written):
    keeper = Keeper(database)
    keeper.commit(*map(heartbeat, range(3_000)))
    written.clear()
    keeper.commit(heartbeat(10.5), heartbeat(2_998.5))
    assert events_in(written) < 30 and keeper.differences() == []


def test_a_refold_gets_past_unreadable_rows(database, monkeypatch):
    keeper = Keeper(database)
    keeper.commit(*map(heartbeat, range(3_000)))
    plant(database, "'not json' AS record", "role = 'event' AND position BETWEEN 12 AND 13")
    keeper.commit(heartbeat(10.5))
    assert (database.rows("SELECT max(position) FROM phaseline.events"), keeper.differences()) == ([(2_999,)], [])

    wipe(database)
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 4)
    (keeper := Keeper(database)).commit(*map(heartbeat, range(12)))
    plant(database, "'not json' AS record", "role = 'event'")
    keeper.rebuild()
    keeper.commit(heartbeat(0))
    assert (database.rows("SELECT count() FROM phaseline.events"), keeper.differences()) == ([(1,)], [])


def test_shifts_do_not_pile_up(database, monkeypatch):
    monkeypatch.setattr(refolding, "MAX_SHIFTS", 2)
    keeper, shifts = Keeper(database), []
    keeper.commit(*map(heartbeat, range(3_000)))
    for second in (300.5, 200.5, 100.5):
        keeper.commit(heartbeat(second))
        shifts += [len(head.shifts) for head in keeper.view.heads.values()]
    assert (shifts, keeper.differences()) == ([1, 2, 1], [])


@pytest.mark.system
@pytest.mark.parametrize(("events", "name"), [(lives, "e"), (plugin_runs, "N1")])
def test_a_backfill_that_comes_newest_first_rewrites_each_event_a_few_times(database, written, events, name):
    sent, answers = events(6_000), []
    for batches in ([sent], [sent[start : start + 500] for start in range(5_500, -1, -500)]):
        wipe(database)
        watcher = Watcher(database)
        written.clear()
        for batch in batches:
            watcher.send(*batch)
        past = [watcher.get(route, at=at(4_321)).json()["items"] for route in ("cores", "pipelines", "plugins")]
        answers.append((story(database, name), past))
    assert answers[0] == answers[1] and any(past)
    assert events_in(written) <= 3 * len(sent)
    assert Keeper(database).differences() == []


def test_a_refold_waits_while_ever_older_events_keep_coming(database):
    keeper = Keeper(database)
    keeper.commit(*map(heartbeat, range(100, 3_000)))
    keeper.store(heartbeat(50))
    assert list(keeper.batch_fold.memory.pending.values()) == [0]
    keeper.store(heartbeat(40))
    assert keeper.batch_fold.next_page(0) is None and keeper.batch_fold.next_page(inserts.QUIET_SECONDS)


@pytest.mark.system
def test_wide_events_are_folded_in_pages_of_bounded_weight_between_commits(database, monkeypatch, written):
    monkeypatch.setattr(inserts, "SLACK_BYTES", 200_000)
    monkeypatch.setattr(pages, "PAGE_BYTES", 400_000)
    keeper = Keeper(database)
    keeper.commit(*(core_event(n, event_type, core) for n, event_type in enumerate(LIFE[:2]) for core in range(64)))
    keeper.commit(core_event(1.5, "Ready", message="large " * 15_000))  # which must not raise the bound
    written.clear()
    keeper.store(*(core_event(2 + n // 10, LIFE[2 + n % 2], None, sequence=n) for n in range(60)))
    for pages_taken in count():
        keeper.store(core_event(pages_taken, "Admitted", engine="other"))
        assert keeper.view.point("pipeline.other.g.p").position == pages_taken + 1
        if not keeper.refold_a_page():
            break
    keeper.rebuild()
    assert pages_taken > 5 and max(rows.weight for rows in written) < 1_000_000
    assert database.rows("SELECT count() FROM phaseline.transitions WHERE kind = 'core' AND engine = 'e'") == [
        (62 * 64,)
    ]
    assert keeper.differences() == []


def test_a_chunk_is_bounded_in_bytes(database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    Keeper(database).commit(*(plugin_event(n, "event", message="x" * 30_000) for n in range(20)))
    assert len(chunks.read_chunk(database, ["plugin.N1.g.p"], 0).events) == 4


@pytest.mark.system
def test_a_crash_after_any_write_of_a_refold_loses_nothing(database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 400)
    monkeypatch.setattr("processors.fold.batch.SHORT_STREAM_EVENTS", 0)
    sent = [heartbeat(n) for n in range(1_300)]
    late = {"time": at(5.5), "type": "WatchGap", "engine": "e"}  # which every later state counts
    Keeper(database).commit(*sent, late)
    expected = shown(database)
    for writes in count(1):
        wipe(database)
        (keeper := Keeper(database)).commit(*sent)
        with crashing(database, writes) as crashed:
            keeper.commit(late)
        (keeper := Keeper(database)).refold()
        assert (shown(database), keeper.differences()) == (expected, [])
        if not crashed:
            break
    assert writes > 4


def test_answers_about_a_stream_are_stale_until_its_refold_is_done(database):
    watcher = Watcher(database)
    watcher.send(*lives(3_000), core_event(0, "Admitted", engine="other"))
    assert not watcher.get("cores").json()["freshness"]["stale"]
    keeper = Keeper(database)
    keeper.store(core_event(0.5, "Ready"))
    watcher.view.apply(keeper.view.heads)
    routes = ["pipelines/e/g/p/readyz", "pipelines/e/g/p", "cores", "findings", "intervals", "refolds"]
    reasons = {watcher.get(route).json()["freshness"]["reason"] for route in routes}
    assert reasons == {"pipeline.e.g.p is being folded again"}
    assert watcher.get("cores", LONG_AFTER + 9).json()["freshness"]["as_of"] == at(LONG_AFTER)
    assert not any(watcher.get(route).json()["freshness"]["stale"] for route in ("pipelines/other/g/p/readyz", "pods"))
    assert [(each["lifecycle"], each["under_way"]) for each in watcher.get("refolds").json()["items"]] == [
        ("pipeline", 1)
    ]
    keeper.refold()
    watcher.view.apply(keeper.view.heads)
    assert not any(watcher.get(route).json()["freshness"]["stale"] for route in routes)


class Tally(Struct, frozen=True, array_like=True):
    copies: int = 0
    since: int = 0


def _tallied(stream, tally):
    yield Entity(
        "backup", f"{stream}.tally.all", "counted", None, tally.since, tally.since, False, {}, {"copies": tally.copies}
    )


def _tally(stream, before, record):
    after, effects = Tally(before.copies + (record.type == "copying"), before.since or record.time), Effects()
    effects.changed(next(_tallied(stream, after)), ("counted", None, before.since, False) if before.since else None)
    return after, effects


# Other entities, and a state of another shape. Of what retention deleted, it knows that there was one copy at least.
SECOND_VERSION = replace(
    BACKUP,
    kinds=[Kind("backup", "backups", ["counted"])],
    initial=Tally(),
    apply=_tally,
    entities=_tallied,
    closed=lambda _: True,
    version=2,
    upgrades={1: lambda state: [1, min(entity["opened"] for entity in state[0].values())]},
)


def under(database, monkeypatch, lifecycle):
    monkeypatch.setattr(database, "catalog", Catalog([replace(BACKUPS, lifecycles=[lifecycle])]))
    return Keeper(database)


def back_up(keeper, name, *seconds):
    records = [{"time": at(n), "type": ["copying", "done"][n % 2], "database": name} for n in seconds]
    events = [
        from_json_object(each, "backup", START + 9999 * SECOND, keeper.database.catalog.schemas) for each in records
    ]
    keeper.view.apply(keeper.batch_fold.commit(events, [], 0))


@pytest.mark.system
def test_new_rules_fold_every_stream_again_unasked_and_through_crashes(database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 10)
    old = under(database, monkeypatch, BACKUP)
    back_up(old, "cut", 0, 1, 100, 101)
    back_up(old, "evicted", 100, 101)
    back_up(old, "long", *range(100, 141))
    old.catch_up(keeping_after(50))
    old.evict()

    keeper, progress = under(database, monkeypatch, SECOND_VERSION), []
    back_up(keeper, "long", 142)
    while True:
        asyncio.run(keeper.view.refolds.count(database))
        progress.append(keeper.view.refolds.why_stale("backup."))
        with crashing(database, 1) as crashed:
            keeper.catch_up()
        keeper = Keeper(database)
        if not crashed:
            break
    assert progress[0] == "the backup rules have changed, and 3 of 3 streams have yet to be folded again"
    assert progress[-1] is None and len(progress) > 4
    copies = database.rows("SELECT id, JSONExtractInt(detail, 'copies') FROM phaseline.entities ORDER BY id")
    assert copies == [(f"backup.{name}.tally.all", n) for name, n in (("cut", 2), ("evicted", 1), ("long", 22))]
    assert (database.rows("SELECT DISTINCT state FROM phaseline.intervals"), keeper.differences()) == (
        [("counted",)],
        [],
    )


def test_a_change_of_settings_counts_as_new_rules(database, monkeypatch, written):
    back_up(under(database, monkeypatch, BACKUP), "a", 0, 1)
    for settings, rewritten in (("", 0), ("strict", 2), ("strict", 0)):
        written.clear()
        under(database, monkeypatch, replace(BACKUP, settings=settings)).catch_up()
        assert events_in(written) == rewritten
