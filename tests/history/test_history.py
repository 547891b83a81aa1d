import asyncio

import pytest

from history.maintenance import deletes
from history.read.entities import select_entities
from history.read.past import named_points_at
from history.schema import migrate
from lifecycles.engine.selection import Selection
from lifecycles.plugin.lifecycle import PLUGIN
from lifecycles.shipped import SHIPPED
from processors.fold.batch import BatchFold
from query_api.state import evicted
from query_api.state.evidence import gather
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable, UserError
from schemas.times import SECOND
from tests.support.inputs import pods
from tests.support.inputs.events import START, admitted, at, plugin_event
from tests.support.running.in_process import Keeper, shown
from tests.support.running.with_clock import Watcher


def test_migrating_again_changes_nothing_and_a_newer_format_is_refused(database):
    migrate.migrate(database)
    assert database.rows("SELECT number FROM phaseline.private_migrations ORDER BY number") == [(1,), (2,)]
    database.command("INSERT INTO phaseline.private_migrations (number) VALUES (99)")
    with pytest.raises(UserError, match="format 99"):
        migrate.migrate(database)


def test_every_column_of_every_public_view_has_a_comment(database):
    rows = database.rows(
        "SELECT table, countIf(comment = '') FROM system.columns"
        " WHERE database = 'phaseline' AND table NOT LIKE 'private%' GROUP BY table ORDER BY table"
    )
    views = [
        "container_exits",
        "dead_letters",
        "emulator_runs",
        "entities",
        "events",
        "intervals",
        "plugin_runs",
        "pod_runs",
    ]
    assert rows == [(view, 0) for view in [*views, "pod_troubles", "rollouts", "transitions", "verdict_intervals"]]


@pytest.mark.system
def test_a_large_commit_is_one_part_and_so_atomic(database):
    database.command("SYSTEM STOP MERGES phaseline.private_history")
    events = [admitted(plugin_event(n, "event", message="x" * 400)) for n in range(70_000)]
    BatchFold(database, {}, 0).commit(events, [], 0)
    assert database.rows("SELECT rows FROM system.parts WHERE table = 'private_history' AND active") == [(70_001,)]


@pytest.fixture
def reader(database):
    """Ten plugins, of which the odd ones have been evicted."""
    batch_fold, view = BatchFold(database, {}, 0), LiveView(SHIPPED)
    events = [plugin_event(0, "failed" if n % 2 else "running", "r", node=f"N{n}") for n in range(10)]
    view.apply(batch_fold.commit(map(admitted, events), [], 0))
    view.apply(batch_fold.evict(0))
    assert len(view.heads) == 5
    return Reader(view, database)


def nodes(reader, kind):
    found, freshness = asyncio.run(reader.select(Selection(PLUGIN, kind), 100))
    return "".join(entity.fields["node"][1] for _, entity in found), freshness.stale_because


@pytest.mark.parametrize("kind", PLUGIN.kinds, ids=lambda kind: kind.name)
def test_lists_include_evicted_streams_and_say_when_they_cannot(reader, monkeypatch, kind):
    monkeypatch.setattr(evicted, "_EVICTED_PER_QUERY", 2)
    assert nodes(reader, kind) == ("0123456789", None)

    def down(*_):
        raise Unavailable("down")

    monkeypatch.setattr(reader.database, "rows", down)
    listed, why = nodes(reader, kind)
    assert listed == "02468" and "history is not answering" in why


@pytest.mark.parametrize("room", [0, evicted.MAX_DORMANT_BYTES])
def test_findings_follow_a_stream_that_wakes_and_is_evicted_between_two_requests(database, monkeypatch, room):
    monkeypatch.setattr(evicted, "MAX_DORMANT_BYTES", room)
    batch_fold, reader = BatchFold(database, {}, 0), Reader(LiveView(SHIPPED), database)
    for failures in (1, 2):
        batch_fold.commit([admitted(plugin_event(failures * 10_000, "failed", f"r{failures}"))], [], 0)
        assert batch_fold.evict(0)
        for _ in range(2):
            facts, _ = asyncio.run(gather(reader, {}, None))
            assert [plugin.detail["consecutive_failures"] for plugin in facts.all("plugin")] == [failures]


def test_the_past_is_folded_from_the_newest_form_of_each_row_before_any_merge(database):
    database.command("SYSTEM STOP MERGES phaseline.private_history")
    # The long gap makes the stream's pace a poor guide to how far back its last snapshot lies.
    events = [admitted(plugin_event(n * 2000 + (n > 20) * 10**6, "failed", f"r{n}")) for n in range(30)]
    batch_fold, stream = BatchFold(database, {}, 0), events[0].stream
    for batch in (events[::2], events[1::2]):
        batch_fold.commit(batch, [], 0)
    for folded in SHIPPED.fold_stream(stream, events)[::3]:
        assert named_points_at(database, [stream], folded.event.time)[stream].state == folded.point.state


def test_a_filter_on_time_spares_the_transitions_view_most_rows(database):
    events = [plugin_event(n * 1000, "completed", f"r{n}") for n in range(5_000)]
    BatchFold(database, {}, 0).commit(map(admitted, events), [], 0)
    database.command("OPTIMIZE TABLE phaseline.private_history FINAL")
    query = f"SELECT id FROM phaseline.transitions WHERE time = parseDateTime64BestEffort('{at(2_500_000)}', 9)"
    assert database.rows(query) == [("plugin.N1.g.p.run.r2500",)]
    assert 0 < sum(row[3] for row in database.rows(f"EXPLAIN ESTIMATE {query}")) < 2_000


def test_a_pods_transition_keeps_a_time_that_is_not_its_events(database):
    [event] = pods.as_events(pods.changed("ADDED", pods.pod(9, "Succeeded", [pods.ended(3, 7)])))
    BatchFold(database, {}, 0).commit([admitted(event)], [], 0)
    stored = database.rows("SELECT state, toUnixTimestamp64Nano(time) FROM phaseline.transitions")
    assert {("running", START + 3 * SECOND), ("completed", START + 7 * SECOND)} <= set(stored)
    assert len({time for _, time in stored}) > 2


def test_a_run_is_found_by_its_key_whatever_that_holds(database):
    keys = ["plain", 'a","run":"plain', "back\\", "\x00\n\u2028", "名前 😀", "{} %s {window}"]
    events = [plugin_event(n, "completed", key, node=f"N{n % 2}") for n, key in enumerate(keys)]
    BatchFold(database, {}, 0).commit(map(admitted, events), [], 0)
    database.command("OPTIMIZE TABLE phaseline.private_history FINAL")
    for key in keys:
        found = select_entities(database, Selection(PLUGIN, PLUGIN.kind("plugin_run"), {"run": key}), 10)
        assert [entity.fields["run"] for _, entity in found] == [key]


def test_an_id_that_comes_back_is_listed_by_its_last_life(database):
    watcher = Watcher(database)
    watcher.send(*(plugin_event(n, "failed", f"r{n}") for n in range(40)), plugin_event(50, "running", "r0"))
    assert database.rows("SELECT state FROM phaseline.plugin_runs WHERE run = 'r0'") == [("running",)]
    for when, state in ((45, "failed"), (55, "running")):
        rows = database.rows(f"SELECT state FROM phaseline.state_at(t = '{at(when)}') WHERE run = 'r0'")
        failed = {each["run"] for each in watcher.get("plugin-runs", state="failed", at=at(when)).json()["items"]}
        assert (rows, "r0" in failed) == ([(state,)], state == "failed")
    assert "r0" not in {each["run"] for each in watcher.get("plugin-runs", state="failed").json()["items"]}


def test_a_stay_is_shown_with_the_fields_that_were_learnt_after_it(database):
    watcher = Watcher(database)
    watcher.send(plugin_event(0, "queued"), plugin_event(1, "selected"), plugin_event(2, "scheduled", "r", job="7"))
    assert database.rows("SELECT run, job FROM phaseline.intervals WHERE kind = 'plugin_run'") == [("r", "7")] * 3
    assert len(watcher.get("intervals", kind="plugin_run", run="r").json()["items"]) == 3


def test_retractions_are_deleted_only_once_they_hide_nothing(database, monkeypatch):
    monkeypatch.setattr(deletes, "MANY_RETRACTIONS", 1)
    keeper, retractions = Keeper(database), "SELECT count() FROM phaseline.private_history WHERE deleted"
    for event in (plugin_event(0, "running", "a"), plugin_event(1, "completed", "a"), plugin_event(2, "running", "b")):
        keeper.commit(event)
    database.command("OPTIMIZE TABLE phaseline.private_history FINAL")
    keeper.commit(plugin_event(3, "completed", "b"))
    before = shown(database)
    assert database.rows(retractions) == [(2,)]
    keeper.catch_up()
    assert (database.rows(retractions)[0][0] < 2, shown(database), keeper.differences()) == (True, before, [])
