"""ClickHouse servers: replicas that lag (which are simulated), Cloud's settings, and the LTS release."""

import asyncio
import re
import threading
from contextlib import closing

import pytest

from history import writer
from history.database import Database
from history.errors import Refused
from history.maintenance import deletes
from history.maintenance.backup import restore
from history.maintenance.backup_file import BackupFile
from history.maintenance.topic_bindings import Binding, binding_of, record_binding
from history.outages import record_outage
from history.read import availability, state_stats, verdict_pages
from history.read.subjects import Subjects
from history.replicas import Topology, fitted
from history.schema.lock import tables_locked
from history.schema.migrate import _MIGRATIONS, fit_views, migrate
from history.schema.views import views_script
from history.user_sql.parser import Parser
from history.user_sql.runner import Query, QueryRunner
from history.user_sql.settings import Limits
from lifecycles.engine.selection import Selection
from lifecycles.shipped import SHIPPED
from lifecycles.verdicts.policy import PROBES
from processors.declarations.changes import ANYTHING, put_in_force
from processors.maintenance.after_migration import fold_migrated
from schemas.errors import Unavailable, UserError
from schemas.times import HOUR, SECOND
from tests.processors.test_erasing import LEAK, SECRET, erase, holds, letter
from tests.released import stored
from tests.support.inputs import workload_lives
from tests.support.inputs.events import START, at, core_event, plugin_event
from tests.support.inputs.pods import as_events, crashing_life
from tests.support.inputs.verdicts import drawn_events, drawn_outages
from tests.support.running.declaring import JUDGED, Declaring, of_every_judged_kind
from tests.support.running.in_process import VIEWS, Keeper, shown
from tests.support.services.clickhouse_replicas import simulated_cluster
from tests.support.services.infrastructure import running_front
from tests.support.services.programs import lts_engine

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def fronts(tmp_path_factory):
    with running_front(tmp_path_factory.mktemp("a")) as first, running_front(tmp_path_factory.mktemp("b")) as second:
        yield first, second


@pytest.fixture(params=["Replicated", "Shared"])
def cluster(request, fronts):
    with simulated_cluster(fronts, request.param) as cluster:
        yield cluster


replicated = pytest.mark.parametrize("cluster", ["Replicated"], indirect=True)


def opened(url):
    migrate(database := Database.remote(SHIPPED, url))
    return database


def verdicts_of(database, keeper):
    """The view, a page of intervals and sums by the step, of events that bear on verdicts in every way."""
    keeper.commit(*drawn_events(1), *workload_lives.rollouts_of_each_outcome())
    for outage in drawn_outages(1):
        record_outage(database, *outage)
    subjects = Subjects(Selection(*SHIPPED.kinds["pipeline"]), None, list(keeper.view.retirements))
    start, end = START + 10 * SECOND, START + 30 * SECOND
    intervals = verdict_pages.Question(PROBES, [True, False], start, end, START + HOUR, ("", "", 0))
    sums = availability.Question(PROBES, start, end, 7 * SECOND, START + HOUR, ("", ""))
    stays = state_stats.Question(Selection(*SHIPPED.kinds["core"]), [], [], start, end, SECOND, end, True, False, [])
    return {
        **shown(database, "verdict_intervals", "rollouts"),
        "stays": state_stats.state_stats(database, stays),
        "page": verdict_pages.verdict_page(database, subjects, intervals, 500),
        "sums": availability.summed_page(database, subjects, sums, 500),
    }


def a_working_life(database):
    """Restore format 1, fold, refold, erase and delete. Gives what the views show before and after the deletions."""
    restore(database, BackupFile(stored.HERE / "format-1.backup"), replace=True)
    fold_migrated(database)
    Keeper(database).commit(plugin_event(1, "queued", "r", node="X"), plugin_event(9, "completed", "r", node="X"))
    keeper = Keeper(database)
    keeper.commit(plugin_event(5, "running", "r", node="X"))
    keeper.commit(plugin_event(10, "queued", "s", node="X"), plugin_event(11, "goal.removed", node="X", plugin=""))
    keeper.commit(LEAK, letters=[bad := letter("bad", {**LEAK, "type": 1})])
    erase(keeper)
    keeper.commit(LEAK, letters=[bad])
    assert not holds(database, SECRET)
    keeper.commit(*as_events(*crashing_life()))
    of_pods = ("pod_runs", "pod_troubles", "container_exits", f"state_at(t = '{at(240)}')")
    whole = shown(database) | shown(database, *of_pods) | verdicts_of(database, keeper)
    keeper.catch_up(retention=1)
    assert keeper.differences() == []
    return whole, shown(database)


@pytest.fixture(scope="module")
def embedded_life(reused_history):
    whole, cut = a_working_life(reused_history.emptied())
    assert len(whole["events"]) > 300 > len(cut["events"])
    assert all(
        whole[each] for each in ("verdict_intervals", "rollouts", "page", "sums", "pod_troubles", "container_exits")
    )
    return whole, cut


@pytest.fixture(scope="module")
def replicated_tables(tmp_path_factory):
    """Real ones, on the engine's Keeper for tests. They take no rows, but a deletion is checked before it fails."""
    folder = tmp_path_factory.mktemp("keeper")
    (config := folder / "config.xml").write_text(
        "<clickhouse><zookeeper><implementation>testkeeper</implementation></zookeeper>"
        "<default_replica_path>/{table}</default_replica_path><default_replica_name>r</default_replica_name>"
        "</clickhouse>"
    )
    with running_front(f"{folder}/data?config-file={config}") as port:
        database = Database.remote(SHIPPED, f"http://127.0.0.1:{port}")
        database.command("CREATE DATABASE phaseline")
        for statement in filter(str.strip, "".join([*_MIGRATIONS.values(), views_script(SHIPPED)]).split(";\n")):
            database.command(fitted(statement, Topology.REPLICATED))
        yield database


def test_replicas_give_what_the_embedded_engine_does(cluster, embedded_life):
    assert a_working_life(opened(cluster.url)) == embedded_life


@replicated
def test_deletions_list_their_rows_in_statements_that_replicated_tables_accept(cluster, replicated_tables, monkeypatch):
    database = opened(cluster.url)
    monkeypatch.setattr(deletes, "MANY_RETRACTIONS", 1)
    monkeypatch.setattr(deletes, "KEEPER_LIST_BYTES", 1)
    monkeypatch.setattr(deletes, "_ROWS_PER_SEARCH", 1)
    kept = [("event", "a", 9, 1, 0), ("form", "hiding", 0, 1, 0), ("form", "hiding", 0, 2, 1)]
    expired = [("event", stream, 5, version, 0) for stream in "ab" for version in (1, 2)]
    spent = [("form", stream, 0, 2, 1) for stream in "cd"]
    columns = "role, stream, time, version, deleted"
    database.command(  # As one part, which no merge will touch.
        f"INSERT INTO phaseline.private_history ({columns}) SETTINGS optimize_on_insert = 0"
        f" VALUES {', '.join(map(str, [*kept, *expired, *spent, ('head', 'e', 0, 1, 0)]))}"
    )
    deletes.delete_retractions(database)
    deletes.delete_expired(database, {"a": 5, "b": 5})
    deletes.delete_streams(database, ["e"])
    for replica in cluster.replicas:
        cluster.only = replica
        assert sorted(database.rows(f"SELECT {columns} FROM phaseline.private_history")) == kept
    assert ["cityHash64" in each for each in cluster.deletions] == [True, True, True, False, True, False, False]

    with pytest.raises(Refused, match="deterministic"):
        replicated_tables.command("DELETE FROM phaseline.private_history WHERE id IN (SELECT 'a')")
    for deletion in cluster.deletions:
        with pytest.raises(Unavailable, match=r"Cannot assign mutation|TABLE_IS_READ_ONLY"):
            replicated_tables.command(deletion)


@replicated
def test_replicated_tables_accept_an_erasures_deletions(cluster, replicated_tables):
    keeper = Keeper(opened(cluster.url))
    keeper.commit(LEAK, letters=[letter("bad", {**LEAK, "type": 1})])
    erase(keeper)
    assert len(cluster.deletions) >= 2 and not any("SELECT" in each or "N1" in each for each in cluster.deletions)
    for deletion in cluster.deletions:
        with pytest.raises(Unavailable, match=r"Cannot assign mutation|TABLE_IS_READ_ONLY"):
            replicated_tables.command(deletion)


def test_the_lts_release_gives_what_the_embedded_engine_does(tmp_path, embedded_life):
    with running_front(tmp_path, engine=lts_engine()) as port:
        lts = opened(f"http://127.0.0.1:{port}")
        assert lts.rows("SELECT version()")[0][0].startswith("25.8.")
        assert a_working_life(lts) == embedded_life


def test_the_lts_release_shows_declared_kinds_as_the_embedded_engine_does(tmp_path, database, monkeypatch):
    def views_of(history):
        Declaring(history, monkeypatch, JUDGED).send(*of_every_judged_kind())
        put_in_force(history, list(history.catalog.declarations.values()), lambda _: ANYTHING)
        fit_views(history)
        return shown(history, *VIEWS, "verdict_intervals", "store_entities", "rack_fan_entities")

    with running_front(tmp_path, engine=lts_engine()) as port:
        found = views_of(opened(f"http://127.0.0.1:{port}"))
    assert found == views_of(database) and found["verdict_intervals"] and found["rack_fan_entities"]


def test_every_table_is_replicated(replicated_tables):
    database = replicated_tables
    tables = database.rows("SELECT engine_full FROM system.tables WHERE database = 'phaseline' AND engine != 'View'")
    assert {bool(re.match("Replicated.* replicated_deduplication_window = 0", each)) for (each,) in tables} == {True}
    with pytest.raises(UserError, match="MergeTree, but its database is not Replicated"):
        migrate(database)


def test_a_takeover_sees_what_its_replica_had_not_fetched_and_shuts_out_the_former_writer(cluster):
    former = Keeper(opened(cluster.url))
    for engine in "abc":
        former.store(core_event(0, "Admitted", engine=engine))
    assert any(replica.queue for replica in cluster.replicas)
    keeper = Keeper(database := opened(cluster.url))
    assert keeper.batch_fold.memory.table == former.batch_fold.memory.table != {}
    with pytest.raises(Unavailable, match="another writer has taken over"):
        former.store(core_event(1, "Ready", engine="a"))
    for resets in range(3):
        record_binding(database, "p", Binding(8, resets))
        assert binding_of(database, "p") == binding_of(database, "p") == Binding(8, resets)
    assert (len(shown(database, "events")["events"]), keeper.differences()) == (3, [])


def test_a_replica_that_cannot_catch_up_gives_no_answer(cluster, engine):
    keeper = Keeper(database := opened(cluster.url))
    keeper.store(core_event(0, "Admitted"))
    [behind] = [
        replica for replica in cluster.replicas if any(each.table == "private_history" for each in replica.queue)
    ]
    cluster.is_stopped = True
    with closing(QueryRunner(database, Limits(60, 1 << 30, 1000))) as runner, asyncio.Runner() as loop:
        runner._parser = Parser(engine.connect())  # This process can hold only one embedded engine.
        reads = [
            lambda: len(Keeper(database).batch_fold.memory.table),
            lambda: database.rows("SELECT count() FROM phaseline.events")[0][0],
            lambda: int(loop.run(runner.run(Query("SELECT count() FROM events"))).content),
        ]
        cluster.only = behind
        for read in reads:
            with pytest.raises(UserError, match="timed out") as raised:
                read()
            assert not isinstance(raised.value, Refused)
        cluster.is_stopped = False
        assert [read() for read in reversed(reads)] == [1, 1, 1]


@replicated
def test_nothing_is_built_on_an_insert_that_lacks_its_quorum_and_deletions_wait_for_all(cluster, monkeypatch):
    database = opened(cluster.url)
    monkeypatch.setattr(writer, "QUORUM_SECONDS", 0)
    cluster.without_quorum, cluster.active = ["all_7_7_0"], 1
    with pytest.raises(Unavailable, match="still lack the part all_7_7_0"):
        Keeper(database)
    with pytest.raises(Unavailable, match="deletions wait"):
        deletes.delete_streams(database, ["pipeline.e.g.p"])
    assert cluster.deletions == []


@replicated
def test_one_process_at_a_time_holds_the_lock(cluster, monkeypatch):
    first, second = opened(cluster.url), opened(cluster.url)
    order, has_waited = [], threading.Event()
    monkeypatch.setattr("history.schema.lock.time.sleep", lambda _: has_waited.set())

    def follow():
        with tables_locked(second):
            order.append("second")
            has_waited.set()

    with tables_locked(first):
        (follower := threading.Thread(target=follow)).start()
        assert has_waited.wait(60)
        order.append("first")
    follower.join(60)
    assert order == ["first", "second"]


@replicated
def test_a_database_that_is_replicated_in_part_is_refused(cluster):
    cluster.shards = 2
    with pytest.raises(UserError, match="has 2 shards"):
        opened(cluster.url)
    cluster.shards = 1
    Database.remote(SHIPPED, cluster.url).command("CREATE TABLE phaseline.private_log (n UInt8) ORDER BY n")
    with pytest.raises(UserError, match=r"private_log .* is a MergeTree, but its database is Replicated"):
        opened(cluster.url)


@pytest.mark.parametrize("cluster", ["Atomic"], indirect=True)
def test_servers_that_share_an_address_but_no_database_are_refused(cluster):
    with pytest.raises(UserError, match="several ClickHouse servers answer"):
        opened(cluster.url)
