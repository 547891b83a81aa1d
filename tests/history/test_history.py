import asyncio

import pytest

from history.read.entities import select_entities
from history.schema import migrate
from history.writer import write_log
from lifecycles.engine.head import UNSEEN
from lifecycles.engine.model import Transition
from lifecycles.engine.selection import Selection
from lifecycles.plugin.lifecycle import PLUGIN
from lifecycles.shipped import SHIPPED
from processors.fold.batch import BatchFold
from query_api.state import reader as reader_module
from query_api.state.live_view import LiveView
from query_api.state.reader import Reader
from schemas.errors import Unavailable, UserError
from tests.support.inputs import pods
from tests.support.inputs.events import admitted, at, fold, plugin_event


def test_migrating_again_changes_nothing_and_a_newer_format_is_refused(database):
    migrate.migrate(database)
    assert database.rows("SELECT number FROM phaseline.private_migrations") == [(1,)]
    database.command("INSERT INTO phaseline.private_migrations (number) VALUES (99)")
    with pytest.raises(UserError, match="format 99"):
        migrate.migrate(database)


def test_every_column_of_every_public_view_has_a_comment(database):
    rows = database.rows(
        "SELECT table, countIf(comment = '') FROM system.columns"
        " WHERE database = 'phaseline' AND table NOT LIKE 'private%' GROUP BY table ORDER BY table"
    )
    views = ["dead_letters", "emulator_runs", "entities", "events", "intervals", "plugin_runs", "pod_runs"]
    assert rows == [(view, 0) for view in [*views, "transitions"]]


def test_a_large_commit_is_one_part_and_so_atomic(database):
    database.command("SYSTEM STOP MERGES phaseline.private_log")
    events = [admitted(plugin_event(n, "event", message="x" * 4000)) for n in range(70_000)]
    BatchFold(database, {}, 0).commit(events, [], 0)
    assert database.rows("SELECT rows FROM system.parts WHERE table = 'private_log' AND active") == [(70_001,)]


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
    monkeypatch.setattr(reader_module, "_EVICTED_PER_QUERY", 2)
    assert nodes(reader, kind) == ("0123456789", None)

    def down(*_):
        raise Unavailable("down")

    monkeypatch.setattr(reader.database, "rows", down)
    listed, why = nodes(reader, kind)
    assert listed == "02468" and "history is not answering" in why


def test_a_filter_on_time_spares_the_transitions_view_most_rows(database):
    events = [plugin_event(n, "completed", f"r{n}") for n in range(5_000)]
    BatchFold(database, {}, 0).commit(map(admitted, events), [], 0)
    database.command("OPTIMIZE TABLE phaseline.private_log FINAL")
    query = f"SELECT id FROM phaseline.transitions WHERE time = parseDateTime64BestEffort('{at(2_500)}', 9)"
    assert database.rows(query) == [("plugin.N1.g.p.run.r2500",)]
    assert 0 < sum(row[3] for row in database.rows(f"EXPLAIN ESTIMATE {query}")) < 3_000


def test_a_pods_transition_keeps_a_time_that_is_not_its_events(database):
    [folded] = fold(*pods.as_events(pods.changed("ADDED", pods.pod(9, "Pending", []))))
    pod = folded.effects.entities[0]
    folded.effects.transitions[:] = [Transition(pod.id, pod.since - n, None, "running", None) for n in (2, 1, 0)]
    write_log(database, [folded], {folded.event.stream: UNSEEN})
    stored = database.rows("SELECT toUnixTimestamp64Nano(time) FROM phaseline.transitions ORDER BY time")
    assert stored == [(pod.since - n,) for n in (2, 1, 0)]


def test_a_run_is_found_by_its_key_whatever_that_holds(database):
    keys = ["plain", 'a","run":"plain', "back\\", "\x00\n\u2028", "名前 😀", "{} %s {window}"]
    events = [plugin_event(n, "completed", key, node=f"N{n % 2}") for n, key in enumerate(keys)]
    BatchFold(database, {}, 0).commit(map(admitted, events), [], 0)
    database.command("OPTIMIZE TABLE phaseline.private_log FINAL")
    for key in keys:
        found = select_entities(database, Selection(PLUGIN, PLUGIN.kind("plugin_run"), {"run": key}), 10)
        assert [entity.fields["run"] for _, entity in found] == [key]
