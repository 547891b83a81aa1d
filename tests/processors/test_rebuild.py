"""A rebuild mends what `verify` finds, between commits and across crashes."""

from itertools import count

import pytest
from msgspec.structs import replace

from history.maintenance.rebuild_requests import latest_rebuild, request_rebuild
from history.read import chunks
from history.read.streams import heads_of
from history.rows import Rows
from history.writer import Writer
from lifecycles.engine import fold
from lifecycles.shipped import SHIPPED
from processors.fold import pages
from processors.fold.batch import BatchFold
from processors.fold.share import EVERYTHING
from schemas.errors import Unavailable, UserError
from tests.support.inputs.events import admitted, core_event, plugin_event
from tests.support.running.in_process import Keeper, crashing, plant, shown

STREAM = "pipeline.e.g.p"
WRONG_STATES = "'Stopped' AS next_state"
CORRUPTIONS = {
    "states": (WRONG_STATES, "position = 3 AND role = 'move'"),
    "uneven": ("'[' AS transitions", "position = 3 AND role = 'event'"),
    "position": ("99 AS position", "position = 3"),
    "topic": ("'plugin' AS topic", "position = 3"),
    "version": ("bitShiftLeft(toUInt64(7), 48) AS version", "position = 3"),
    "snapshot": ("'junk' AS snapshot", "position = 4"),
    "head": ("'junk' AS snapshot, version + 2 AS version", "role = 'head'"),
    "key": ("'planted' AS event_id", "position = 3 AND role = 'event'"),
    "doubled": ("'Stopped' AS next_state", "position IN (3, 8)"),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(fold, "SNAPSHOT_EVERY", 2)
    monkeypatch.setattr("processors.fold.tail.TAIL_EVENTS", 1)


def life(engine="e", length=8):
    types = ["Admitted", "Ready", *["UpdateAdmitted", "UpdateApplied"] * length]
    return [core_event(second, event_type, engine=engine) for second, event_type in enumerate(types[:length])]


def of(engine):
    return f"stream = 'pipeline.{engine}.g.p'"


def store_head(database, stream, **changes):
    head = heads_of(database, [stream])[stream]
    rows = Rows()
    rows.add_head(stream, replace(head, seen=head.seen + 1, **changes))
    Writer(database, [0], 1).write(rows)


def test_it_mends_every_kind_of_damage(database):
    keeper, others = Keeper(database), ["headless", "rules", "stale", "closed", "api"]
    keeper.commit(*(event for name in [*CORRUPTIONS, *others] for event in life(name)), plugin_event(0, "failed", "r"))
    keeper.evict()
    before = shown(database, "events", "transitions", "entities")
    for name, (replaced, where) in CORRUPTIONS.items():
        plant(database, replaced, f"{of(name)} AND {where}")
    plant(database, "'nonsense.x' AS stream", f"{of('api')} AND position = 1 AND role = 'event'")
    database.command(f"DELETE FROM phaseline.private_history WHERE {of('headless')} AND role = 'head'")
    earlier = SHIPPED.fold_stream(STREAM, map(admitted, life(length=3)))[-1].point
    store_head(database, "pipeline.rules.g.p", point=replace(earlier, state="another kind of state").encode())
    store_head(database, "pipeline.stale.g.p", point=earlier.encode())
    store_head(database, "pipeline.closed.g.p", closed=True)

    keeper = Keeper(database)
    keeper.view.heads["pipeline.api.g.p"] = replace(keeper.view.heads["pipeline.api.g.p"], point=earlier.encode())
    assert keeper.differing() == {"nonsense.x", *(f"pipeline.{name}.g.p" for name in [*CORRUPTIONS, *others])}
    progress = keeper.rebuild()
    assert (progress.streams, progress.rebuilt_streams, progress.set_aside) == (15, 15, 2)
    assert keeper.differing() == set()
    assert shown(database, *before) == before
    assert {(head.rebuilds, head.seen >= 8) for head in keeper.view.heads.values()} == {(8, True)}
    assert "plugin.N1.g.p" not in keeper.view.heads


def test_an_unreadable_record_becomes_a_dead_letter_and_a_vanished_stream_leaves_the_api(database):
    keeper = Keeper(database)
    keeper.commit(*life(), *life("gone"))
    plant(database, "'not json' AS record", f"{of('e')} AND position = 8 AND role = 'event'")
    database.command(f"DELETE FROM phaseline.private_history WHERE {of('gone')}")
    keeper.rebuild()
    assert (keeper.differing(), list(keeper.view.heads)) == (set(), [STREAM])
    assert database.rows("SELECT count() FROM phaseline.events") == [(7,)]
    assert database.rows("SELECT raw FROM phaseline.private_dead_letters") == [(b"not json",)]


def test_an_event_that_meets_damage_mends_its_stream(database):
    Keeper(database).commit(*life("head"), *life("snapshot"))
    plant(database, CORRUPTIONS["head"][0], f"{of('head')} AND role = 'head'")
    plant(database, "'junk' AS snapshot", f"{of('snapshot')} AND role = 'event'")
    keeper = Keeper(database)
    keeper.commit(core_event(9, "RuntimeError", engine="head"), core_event(4.5, "Ready", engine="snapshot"))
    assert keeper.differing() == set()
    assert database.rows("SELECT count() FROM phaseline.events") == [(18,)]


def test_a_long_stream_goes_page_by_page_while_late_events_arrive(database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 9)
    keeper, sizes, read_chunk = Keeper(database), [], chunks.read_chunk
    keeper.commit(*life("a", 3), *life(length=60), *(core_event(20, "Admitted", core) for core in range(1, 4)))
    plant(database, WRONG_STATES, "role = 'move'")
    monkeypatch.setattr(
        pages, "read_chunk", lambda *given: sizes.append(len((page := read_chunk(*given)).events)) or page
    )
    waiting, arrivals = ["pipeline.a.g.p", STREAM], [70, 40.5, 2.5, 71]
    keeper.view.apply(keeper.batch_fold.restart(waiting, 1, 0))
    assert waiting == []
    while keeper.refold_a_page():
        if arrivals:
            keeper.store(core_event(arrivals.pop(0), "RuntimeError"))
    assert keeper.differing() == set()
    assert len(sizes) > 7 and max(sizes) <= 9 + 4  # Events that share a time stay together.


@pytest.mark.system
def test_a_crash_after_any_write_loses_nothing_and_the_next_start_finishes(database, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_EVENTS", 5)
    rivals = sorted(
        (core_event(0.5, "Ready", event_id="same", message=str(number)) for number in range(30)),
        key=lambda event: admitted(event).digest,
    )
    Keeper(database).commit(*life(), rivals.pop())
    for writes in count(2):
        plant(database, "'planted' AS event_id", "position = 1 AND role = 'event' AND event_id != 'planted'")
        with crashing(database, writes) as crashed:
            Keeper(database).rebuild()
        keeper = Keeper(database)
        keeper.commit(winner := rivals.pop())  # It replaces a row that the rebuild may have written.
        keeper.catch_up()
        assert latest_rebuild(database).is_complete and keeper.differing() == set()
        assert database.rows("SELECT message FROM phaseline.events WHERE event_id = 'same'") == [(winner["message"],)]
        if not crashed:
            break
    assert writes > 5


def test_a_former_owners_rebuild_is_refused(database):
    former = Keeper(database)
    former.commit(*life())
    number = request_rebuild(database)
    owner = Keeper(database)
    owner.commit(core_event(9, "RuntimeError"))
    with pytest.raises(Unavailable):
        former.batch_fold.restart([STREAM], number, 0)
    assert not latest_rebuild(database).is_complete
    owner.catch_up()
    assert (owner.differing(), owner.view.heads[STREAM].rebuilds) == (set(), number)


def test_a_lost_head_is_no_lost_event_and_a_rebuild_hides_no_loss(database):
    table = {}
    BatchFold(database, table, 0).commit(map(admitted, life()), [], 0)
    changelog = dict(table)
    database.command("DELETE FROM phaseline.private_history WHERE role = 'head'")
    restarted = BatchFold(database, table, 0)
    for _ in range(2):
        assert restarted.reconcile(EVERYTHING, 0) == {}
    [head] = restarted.commit([admitted(core_event(9, "RuntimeError"))], [], 0).values()
    assert (head.rebuilds, head.seen, SHIPPED.decode_point(STREAM, head.point).position) == (1, 9, 9)

    database.command("TRUNCATE phaseline.private_history")
    older = Keeper(database)
    older.commit(*life()[:5])
    older.rebuild()
    with pytest.raises(UserError, match=r"changelog knows.*topics rewind"):
        BatchFold(database, changelog, 0).reconcile(EVERYTHING, 0)
