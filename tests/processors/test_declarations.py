"""Which declarations are in force as workers come and go, and what a change or a removal does to stored data."""

import asyncio
import json
import time
from contextlib import closing
from functools import partial
from random import Random

import pytest

from history.declarations import stored_declarations
from history.schema.migrate import fit_views
from history.user_sql.allow_list import AllowList
from history.user_sql.errors import QueryError
from history.user_sql.parser import Parser
from history.user_sql.runner import Query, QueryRunner
from history.user_sql.settings import Limits
from history.user_sql.statement import checked_statement
from lifecycles.declared.reading import read_declarations
from phaseline.runtime.services import adopt_stored, catalog_of
from phaseline.settings.model import Settings
from processors.declarations.changes import ANYTHING, put_in_force
from processors.declarations.following import Follower, InForce
from processors.fold import pages
from processors.fold.batch import BatchFold
from processors.fold.share import Share
from schemas.errors import Unavailable, UserError
from schemas.events import from_json_object
from schemas.keys import lifecycle_name
from schemas.times import SECOND, parse_time
from schemas.topics import Topics
from tests.lifecycles.declared_model import drawn_declaration, drawn_events
from tests.support.inputs.declarations import CHANGED_JOB, JOB, STORE, job_event, job_events, till_event
from tests.support.inputs.events import at, core_event, topic_of
from tests.support.inputs.mutation import FUZZ
from tests.support.running.in_process import VIEWS, Keeper, cli, crashing, folder_of, shown

PARTITION_OF = Topics("t", 2).partition
HEARTBEAT = {"time": at(0), "type": "Heartbeat", "lifecycle": "job", "names": {"repo": "r"}}
ROWS = "SELECT * FROM phaseline.private_history FINAL WHERE startsWith(stream, '{}')"


def admitted(catalog, events):
    return [from_json_object(each, topic_of(each), time.time_ns(), catalog.schemas) for each in events]


def rows_of(database, prefix):
    return sorted(map(repr, database.rows(ROWS.format(prefix))))


def in_force(database):
    return {name: each.to_plain() for name, each in stored_declarations(database).in_force.items()}


def plain(*declarations):
    return {each.name: each.to_plain() for each in read_declarations(list(declarations))}


class Alone(Keeper):
    """A server that has a history to itself."""

    def __init__(self, database, *declarations):
        settings, database = Settings(lifecycles=list(declarations)), database.with_catalog(database.catalog)
        put_in_force(database, settings.lifecycles, lambda _: ANYTHING)
        adopt_stored(database, settings)
        super().__init__(database)

    def store(self, *events, letters=()):
        self.view.apply(self.batch_fold.commit(admitted(self.database.catalog, events), letters, 0))


class Worker:
    def __init__(self, database, *declarations):
        settings, self.database = Settings(lifecycles=list(declarations)), database.with_catalog(database.catalog)
        self.in_force = InForce(self.database, partial(catalog_of, settings, ()))
        self.follower = Follower(self.database, self.in_force, settings.lifecycles)
        self.fold = BatchFold(self.database, {}, 0, follower=self.follower)

    def owns(self, *partitions):
        self.fold.reconcile(Share(set(partitions), 2, PARTITION_OF, lambda: True), 0)
        return self

    def read(self, *events):
        return admitted(self.in_force.refresh()[1], events)


def rebalance(first, second):
    """In either order, each takes over, and again if the other has changed the declarations."""
    first.owns(0), second.owns(1), first.owns(0)


def test_a_rolling_restart_changes_the_declaration_once_and_can_be_undone(database):
    one, other = Worker(database, JOB), Worker(database, JOB)
    rebalance(one, other)
    for old, new in [(JOB, CHANGED_JOB), (CHANGED_JOB, JOB)]:
        before = stored_declarations(database).revision
        other.owns(0, 1)
        rebalance(one := Worker(database, new), other)
        assert in_force(database) == plain(old)
        assert one.database.catalog.declarations["job"].to_plain() == plain(old)["job"]
        one.owns(0, 1)  # The last with the old config has stopped.
        assert in_force(database) == plain(new)
        for config in (old, new):  # It comes back as it was, before it is replaced.
            rebalance(other := Worker(database, config), one)
            rebalance(one, other)
        assert (in_force(database), stored_declarations(database).revision) == (plain(new), before + 1)


def test_a_new_lifecycle_counts_at_once_and_outlives_the_worker_that_brought_it(database):
    old = Worker(database, STORE).owns(0, 1)
    Worker(database, STORE, JOB).owns(0)
    assert in_force(database) == plain(STORE, JOB)
    old.owns(0, 1).fold.commit(old.read(job_event(0, "queued")), [], 0)
    assert database.rows("SELECT state FROM phaseline.job_entities") == [("queued",)]
    Worker(database, STORE).owns(0, 1)
    assert in_force(database) == plain(STORE)


def test_a_worker_that_has_not_heard_of_a_change_cannot_write(database):
    first, unaware = Worker(database, JOB), Worker(database, JOB)
    rebalance(first, unaware)
    number = next(each for each in range(9) if PARTITION_OF(f"job.r.{each}") == 1)
    events = unaware.read(job_event(0, "crashed", number))
    put_in_force(database, read_declarations([CHANGED_JOB]), lambda _: ANYTHING)  # and then its author crashed
    Worker(database, CHANGED_JOB).owns(0)
    unaware.follower.is_behind = lambda: False  # Only its gate stands in the way.
    with pytest.raises(Unavailable, match="another writer has taken over"):
        unaware.fold.commit(events, [], 0)
    unaware.fold.commit(events, [], 0)
    assert database.rows("SELECT state FROM phaseline.job_entities") == [("failed",)]


def test_events_that_were_read_by_other_declarations_are_checked_again(database):
    worker = Worker(database, JOB).owns(0, 1)
    of_removed = worker.read(job_event(0, "queued"))
    put_in_force(database, read_declarations([STORE]), lambda _: ANYTHING)
    of_added = worker.read(till_event(0, "online"))
    with pytest.raises(Unavailable, match="the declarations have changed"):
        worker.fold.commit(of_added, [], 0)
    Worker(database, STORE).owns(0, 1).fold.commit([*of_added, *of_removed], [], 0)
    assert database.rows("SELECT stream FROM phaseline.events") == [("store.s",)]
    [(cause,)] = database.rows("SELECT cause FROM phaseline.dead_letters")
    assert "`job` is not declared" in cause


@pytest.mark.system
def test_a_change_gives_what_a_new_import_does_wherever_it_crashes(reused_history):
    events, views = job_events(range(12), 3), ("transitions", "intervals", "job_entities")
    Alone(database := reused_history.emptied(), CHANGED_JOB).commit(*events)
    wanted = shown(database, *views)
    Alone(database := reused_history.emptied(), JOB, STORE).commit(
        *events, till_event(0, "online"), core_event(0, "Ready")
    )
    others, unchanged = (rows_of(database, "store."), rows_of(database, "pipeline.")), shown(database, "job_entities")
    for writes in (1, 2, 12):  # once it is stored, and among the views
        with crashing(database, writes) as crashed:
            Alone(database, CHANGED_JOB, STORE)
        assert crashed
    keeper = Alone(database, CHANGED_JOB, STORE)
    keeper.catch_up()
    assert keeper.differences() == []
    found = shown(database, *views)
    assert {view: [row for row in rows if "'job.r." in row] for view, rows in found.items()} == wanted
    assert (rows_of(database, "store."), rows_of(database, "pipeline.")) == others
    Alone(database, JOB, STORE).catch_up()
    assert shown(database, "job_entities") == unchanged


def test_going_back_undoes_what_the_other_declaration_folded_meanwhile(database):
    Alone(database, JOB).commit(job_event(0, "running"))
    Alone(database, CHANGED_JOB).commit(job_event(1, "crashed"))  # It stops before any refold.
    keeper = Alone(database, JOB)
    keeper.catch_up()
    assert (database.rows("SELECT state FROM phaseline.job_entities"), keeper.differences()) == ([("running",)], [])


def test_a_removed_lifecycle_is_left_alone_and_comes_back(database, caplog):
    retired = job_event(20, "Retired") | {"attributes": {"id": "job.r.1"}}  # Its stream is still folded.
    Alone(database, JOB, STORE).commit(*job_events(range(9), 3), HEARTBEAT, retired, till_event(0, "online"))
    rows, listed = rows_of(database, "job."), shown(database, "job_entities")
    keeper = Alone(database, STORE)
    progress = keeper.rebuild()
    assert (progress.streams, progress.not_rebuilt, progress.set_aside, keeper.differences()) == (2, [], 0, [])
    keeper.catch_up(retention=1)
    keeper.evict()
    assert rows_of(database, "job.") == rows
    assert {lifecycle_name(stream) for stream in keeper.view.heads} == {"store", "retirement"}
    assert not database.rows("SELECT 1 FROM system.tables WHERE name = 'job_entities'")
    assert "ERROR" not in caplog.text
    keeper = Alone(database, JOB, STORE)
    assert (shown(database, "job_entities"), keeper.differences()) == (listed, [])
    assert "source" in map(lifecycle_name, keeper.view.heads)


def test_a_base_outlives_the_states_that_it_was_made_with(database):
    keeper = Alone(database, JOB)
    keeper.commit(job_event(0, "queued", 1), job_event(100, "done", 1), job_event(0, "running", 2, branch="b"))
    keeper.catch_up(retention=(time.time_ns() - parse_time(at(50))) / SECOND)
    assert database.rows("SELECT count() FROM phaseline.events") == [(1,)]
    keeper = Alone(database, JOB | {"states": {"busy": {"next": ["over"]}, "over": {"end": True, "on": ["done"]}}})
    keeper.catch_up()
    states = "SELECT number, state, closed, branch FROM phaseline.job_entities ORDER BY number"
    assert database.rows(states) == [("1", "over", True, None), ("2", "running", False, "b")]
    keeper.commit(job_event(200, "busy", 2))
    assert (database.rows(states)[1], keeper.differences()) == (("2", "busy", False, "b"), [])


def test_a_stale_process_leaves_the_views_of_newer_declarations(database):
    stale = Alone(database, JOB).database
    Alone(database, CHANGED_JOB)
    fit_views(stale)
    assert database.rows("SELECT count(runner) FROM phaseline.job_entities") == [(0,)]


@pytest.fixture
def on_folder(database, tmp_path, monkeypatch):
    """Runs a command on a data folder, with a config of these declarations or with none."""
    flags = folder_of(database, tmp_path, monkeypatch)

    def run(*arguments, config=()):
        (tmp_path / "config.yaml").write_text(json.dumps({"lifecycles": config}))
        with monkeypatch.context() as patch:
            if config:
                patch.setenv("PHASELINE_CONFIG", str(tmp_path / "config.yaml"))
            return cli(*arguments, *flags)

    return run


@pytest.mark.system
def test_commands_need_no_config_and_remove_nothing(database, on_folder, tmp_path):
    keeper = Alone(database, JOB, STORE)
    keeper.commit(
        job_event(0, "running"), job_event(1, "crashed"), till_event(0, "online"), till_event(1, "offline", "t2")
    )
    rows = rows_of(database, "")
    assert on_folder("verify", "--json").json["streams"] == 2
    assert on_folder("status").status == 0
    tills = on_folder("sql", "--format", "csv", "SELECT store, till, state FROM store_till_entities ORDER BY till")
    assert tills.stdout.split() == [b'"store","till","state"', b'"s","t1","online"', b'"s","t2","offline"']
    assert rows_of(database, "") == rows
    state = partial(on_folder, "sql", "--json", "SELECT state FROM job_entities")
    assert [state().json, state(config=[CHANGED_JOB]).json, state().json] == [
        {"state": each} for each in ("running", "failed", "failed")
    ]
    assert in_force(database) == plain(CHANGED_JOB, STORE)


@pytest.mark.system
def test_a_backup_keeps_declarations_and_removed_data_and_erasing_reaches_both(database, on_folder, tmp_path):
    Alone(database, JOB, STORE).commit(job_event(0, "queued", 1), job_event(0, "queued", 2), till_event(0, "online"))
    Alone(database, STORE)
    assert on_folder("backup", tmp_path / "copy").status == 0
    Alone(database, CHANGED_JOB)
    assert on_folder("restore", "--replace", tmp_path / "copy").status == 0
    assert in_force(database) == plain(STORE)
    assert database.rows("SELECT state FROM phaseline.store_entities") == [("online",)]
    for stream in ("job.r.1", "store.s"):
        assert on_folder("erase", stream, "--yes", "--json").json["events"] == 1
    assert Alone(database, JOB, STORE).differences() == []
    assert database.rows("SELECT stream FROM phaseline.entities") == [("job.r.2",)]


@pytest.mark.parametrize("change", [{"names": ["number", "repo"]}, {"names": ["repo"], "member": "number"}])
@pytest.mark.parametrize("event", [job_event(0, "queued"), HEARTBEAT])
@pytest.mark.system
def test_names_cannot_change_under_stored_data(database, on_folder, change, event):
    Alone(database, JOB | change)
    Alone(database, JOB).commit(event)  # With no data, they could.
    Alone(database)
    refusal = on_folder("verify", config=[JOB | change])
    assert refusal.is_refusal("`names: [repo, number]` and no `member`", "job_v2", status=2)
    assert in_force(database) == {}


def test_a_field_may_have_the_name_of_a_function_that_sql_may_not_call(database, tmp_path):
    fields = ["file", "hostname", "currentRequestURL"]
    Alone(database, JOB | {"fields": fields}).commit(job_event(0, "queued", file="a", hostname="h"))
    (tmp_path / "own").write_text("text")

    def ask(query):
        with closing(QueryRunner(database, Limits(60, 1 << 30, 10))) as runner:
            return asyncio.run(runner.run(Query(query))).content

    assert ask("SELECT file, upper(hostname) FROM job_entities WHERE file = 'a'") == b"a\tH\n"
    assert ask("SELECT file, names['repo'] FROM job_entities JOIN events USING (stream)") == b"a\tr\n"
    assert ask("SELECT job_entities.currentRequestURL FROM job_entities") == b"\\N\n"
    for use in ("file({})", "arrayMap(file, [{}])", "file AS f, arrayMap(f, [{}])", "currentRequestURL"):
        with pytest.raises(QueryError, match="not allowed"):
            ask("SELECT " + use.format(repr(str(tmp_path / "own"))))


@pytest.mark.system
def test_no_name_of_a_column_is_taken_for_a_function_by_this_engine(database, engine):
    parser, names = Parser(engine.connect()), [name for (name,) in database.rows("SELECT name FROM system.functions")]
    allow_list, let_through = AllowList(parser.functions, (), (), False, lambda: names), 0
    assert not allow_list.allows_function("blockSize")
    for name in names:
        text = f"SELECT `{name}`(blockSize, 'a')" if allow_list.allows_function(name) else f"SELECT `{name}`"
        try:
            checked_statement(text, {}, None, parser, allow_list)
        except QueryError:
            continue
        let_through += 1
        with pytest.raises(UserError, match="UNKNOWN_IDENTIFIER" if "(" in text else None):
            database.rows(text)
    assert let_through > 1000


def test_a_kind_that_removed_data_has_is_refused(database, on_folder):
    Alone(database, STORE).commit(till_event(0, "online"))
    Alone(database)
    assert on_folder("verify", config=[JOB | {"name": "store_till"}]).is_refusal("`store_till`", "`store`", status=2)


def test_a_worker_with_no_config_removes_nothing(database):
    Worker(database, JOB).owns(0, 1)
    worker = Worker(database)
    worker.fold = BatchFold(worker.database, {}, 0, follower=Follower(worker.database, worker.in_force, None))
    worker.owns(0, 1)
    assert in_force(database) == plain(JOB)


@pytest.mark.parametrize("later", [0, 40])
def test_a_copy_with_further_fields_adds_them_and_no_event(database, later):
    """In the tail, and behind it."""
    following = [job_event(second, "queued") for second in range(1, 1 + later)]
    Alone(database, JOB).commit(job_event(0, "queued", branch="a"), *following)
    keeper = Alone(database, CHANGED_JOB)
    keeper.catch_up()
    for fields in ({"runner": "r"}, {"branch": "a"}, {}):
        keeper.commit(job_event(0, "queued", **fields))
        assert database.rows("SELECT branch, runner FROM phaseline.job_entities") == [("a", "r")]
    counts = database.rows("SELECT count(), (SELECT count() FROM phaseline.dead_letters) FROM phaseline.events")
    assert (counts, keeper.differences()) == ([(1 + later, 0)], [])


@pytest.mark.system
@pytest.mark.parametrize("seed", range(FUZZ))
def test_any_changes_among_late_events_and_restarts_give_what_a_new_import_does(reused_history, seed):
    random = Random(seed)

    def drawn_like(model):
        """Other states and fields under the same names."""
        drawn = drawn_declaration(random, model["name"])
        kept = {key: value for key, value in model.items() if key in ("names", "member")}
        return {key: drawn[key] for key in drawn.keys() - {"member"}} | kept | {"fields": drawn["fields"][seed % 2 :]}

    final = [drawn_declaration(random, f"kind{number}") for number in range(5)]
    configs = [[drawn_like(each) for each in final], final, [drawn_like(each) for each in final], final]
    events = [each for config in configs for one in config for each in drawn_events(random, one, 20)]
    events = [{"time": at(each.pop("second")), **each, "sequence": random.choice([0, 0, 1])} for each in events]
    views = (*VIEWS, "verdict_intervals")
    Alone(database := reused_history.emptied(), *final).commit(*events)
    wanted, database = shown(database, *views), reused_history.emptied()
    random.shuffle(events)
    for number, config in enumerate(configs):
        keeper, own = Alone(database, *config), events[number :: len(configs)] + random.sample(events, 20)
        for part in (own[:5], own[5:60], own[60:]):
            keeper.store(*part)
            random.choice([keeper.refold, keeper.refold_a_page, keeper.evict, keeper.catch_up, lambda: None])()
    keeper.refold()
    keeper.catch_up()
    assert (shown(database, *views), keeper.differences()) == (wanted, [])


@pytest.mark.parametrize("last", [JOB, JOB | {"states": ["queued", "running", "crashed"]}], ids=["back", "onward"])
@pytest.mark.parametrize("pages_first", [False, True])
@pytest.mark.system
def test_a_refold_that_another_change_interrupts_starts_again(reused_history, monkeypatch, last, pages_first):
    events, views = job_events(range(60), 1), ("events", "transitions", "intervals", "job_entities")
    Alone(database := reused_history.emptied(), last).commit(*events)
    wanted = shown(database, *views)
    Alone(database := reused_history.emptied(), JOB).commit(*events)
    keeper = Alone(database, CHANGED_JOB)
    with monkeypatch.context() as patch:
        patch.setattr(pages, "PAGE_BYTES", 8000)
        keeper.batch_fold.restart(["job.r.0"], 0, 0)
    assert keeper.batch_fold.memory.table["job.r.0"].pending
    keeper = Alone(database, last)
    if pages_first:
        keeper.refold()
    keeper.catch_up()
    keeper.refold()
    assert (shown(database, *views), keeper.differences()) == (wanted, [])
