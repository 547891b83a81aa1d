"""What a goal's records do to its plugins and runs, in the API, in SQL and in findings."""

import json

import pytest

from lifecycles.plugin import goals
from schemas.errors import BadRecord
from tests.support.inputs.events import admitted, at, entities, fold
from tests.support.inputs.events import plugin_event as event
from tests.support.running.in_process import Keeper

HOUR = 3600
LIFE = ("running", "completed")
FAILURES = [event(second, "failed", f"f{second}", job="7") for second in (1, 2, 3)]


def goal(second, what, key="g", name="birds", node="N1", **fields):
    names = {"node": node, "goal": key, "attributes": {"goal_name": name}}
    return {"time": at(second), "type": f"goal.{what}", **names, **fields}


def listed(watcher, route, **parameters):
    return watcher.get(route, **parameters).json()["items"]


def in_api(watcher, route, **parameters):
    items = listed(watcher, route, **parameters)
    return sorted((each["id"], each["state"], each["reason"], each["since"], each["detail"]) for each in items)


def in_sql(database, kind):
    since = "concat(replaceOne(toString(since), ' ', 'T'), 'Z')"
    rows = database.rows(f"SELECT id, state, reason, {since}, detail FROM phaseline.entities WHERE kind = '{kind}'")
    return sorted((*row[:4], json.loads(row[4])) for row in rows)


CANCELLED, REPLACED = ("cancelled", "its goal was removed"), ("cancelled", "its goal was replaced")
LOST, OPEN = ("unknown", "the scheduler restarted"), ("initializing", None, 10)
# What else is said of a run that is initializing since second 10, and its state, reason and since.
ENDS = {
    "removed": ([goal(20, "removed")], (*CANCELLED, 20)),
    "removed at the same instant": ([goal(10, "removed")], (*CANCELLED, 10)),
    "removed just before its last step": ([goal(9, "removed")], (*CANCELLED, 10)),
    "removed a minute before": ([goal(-50, "removed"), goal(20, "received")], (*CANCELLED, 10)),
    "removed so long before that it must be back": ([goal(-51, "removed")], OPEN),
    "replaced by a goal that it had replaced": (
        [goal(-99, "received", "h"), goal(0, "updated"), goal(20, "updated", "h")],
        (*REPLACED, 20),
    ),
    "removed twice, and back": ([goal(20, "removed"), goal(30, "removed"), goal(40, "received")], (*CANCELLED, 20)),
    "replaced": ([goal(0, "received"), goal(20, "updated", "h")], (*REPLACED, 20)),
    "restarted": ([goal(0, "received"), goal(20, "received"), goal(30, "received")], (*LOST, 20)),
    "restarted, and then removed": ([goal(20, "received"), goal(30, "removed")], (*LOST, 20)),
    "received at the same instant": ([goal(10, "received")], OPEN),
    "back before the run": ([goal(1, "removed"), goal(2, "received")], OPEN),
    "another goal or node": ([goal(20, "removed", "h"), goal(20, "removed", node="N2")], OPEN),
    "another job's update": ([goal(0, "received"), goal(20, "updated", "h", "bats")], OPEN),
    "two jobs of one name": ([goal(0, "received"), goal(1, "received", "h"), goal(20, "updated", "i")], OPEN),
    "a fast clock's goal arrives after its run": ([goal(600, "received", received=11)], OPEN),
    "its own end stands": ([goal(20, "received"), event(30, "completed", 'a"b')], ("completed", None, 30)),
    "it moves on": ([goal(20, "received"), event(30, "running", 'a"b')], ("running", None, 30)),
}


def test_a_run_ends_by_its_goal_alike_in_the_api_and_in_sql(watcher, database):
    def on_own_node(case, fields):
        return {**fields, "node": f"{case}.{fields['node']}"}

    # The runs come first, so the goals are late for some of them.
    watcher.send(*(on_own_node(case, event(10, "initializing", 'a"b')) for case in ENDS))
    watcher.send(*(on_own_node(case, each) for case, (events, _) in ENDS.items() for each in events))
    runs = {run["node"]: run for run in listed(watcher, "plugin-runs")}
    plugins = {plugin["node"]: plugin for plugin in listed(watcher, "plugins")}
    for case, (_, (state, reason, since)) in ENDS.items():
        run, plugin = runs[f"{case}.N1"], plugins[f"{case}.N1"]
        assert (run["state"], run["reason"], run["since"]) == (state, reason, at(since)), case
        assert run["detail"]["interrupted"] == (state == "cancelled")
        assert (plugin["state"], plugin["since"]) == ("inactive" if run["closed"] else state, at(since)), case
    assert in_api(watcher, "plugin-runs") == in_sql(database, "plugin_run")
    assert in_api(watcher, "plugins") == in_sql(database, "plugin")
    entered = "SELECT id, state, reason, {} FROM phaseline.{} WHERE startsWith(stream, 'plugin.') ORDER BY ALL"
    stays = database.rows(entered.format("start", "intervals"))
    assert database.rows(entered.format("time", "transitions")) == stays
    assert len(listed(watcher, "intervals", kind="plugin,plugin_run", limit=1000)) == len(stays)
    for states in (["initializing"], ["completed", "running"], ["cancelled"], ["running", "unknown"]):
        assert listed(watcher, "plugin-runs", state=states) == [run for run in runs.values() if run["state"] in states]
    stuck = {finding["id"] for finding in watcher.findings()}
    assert stuck == {run["id"] for run in runs.values() if run["state"] == "initializing"}
    assert Keeper(database).differences() == []


def test_a_cancelled_run_has_ended_wherever_it_is_shown(watcher, database):
    watcher.send(goal(0, "received"), event(10, "queued", "a"), goal(25, "removed"))
    [run] = listed(watcher, "plugin-runs", state="cancelled", closed=True)
    assert listed(watcher, "plugin-runs", closed=False) == []
    assert [(each["state"], each["end"]) for each in listed(watcher, "intervals", id=run["id"])] == [
        ("queued", at(25)),
        ("cancelled", None),
    ]
    for start, states in ((24, ["queued", "cancelled"]), (25, ["cancelled"]), (26, [])):
        assert [each["state"] for each in listed(watcher, "intervals", id=run["id"], **{"from": at(start)})] == states
    moves = "SELECT previous, state FROM phaseline.transitions WHERE kind = 'plugin_run' ORDER BY time, position"
    assert [*map(tuple, database.rows(moves))] == [(None, "queued"), ("queued", "cancelled")]
    stays = database.rows("SELECT state, duration_ns, closed FROM phaseline.intervals WHERE kind = 'plugin_run'")
    assert sorted(map(tuple, stays)) == [("cancelled", None, True), ("queued", 15 * 10**9, False)]
    for second, state in ((24, "queued"), (25, "cancelled")):
        assert [each["state"] for each in listed(watcher, "plugin-runs", at=at(second))] == [state]
        then = database.rows(f"SELECT state FROM phaseline.state_at(t = '{at(second)}') WHERE kind = 'plugin_run'")
        assert [each for (each,) in then] == [state]
    [row] = database.rows("SELECT state, interrupted, dateDiff('second', opened, ended_at) FROM phaseline.plugin_runs")
    assert tuple(row) == ("cancelled", True, 15)
    assert listed(watcher, "timeline", id=run["id"])[-1]["type"] == "goal.removed"
    metrics = watcher.get("/metrics").text
    for state, count in (("queued", 0), ("failed", 0), ("cancelled", 1)):
        assert f'phaseline_entities{{kind="plugin_run",state="{state}"}} {count}' in metrics


def test_a_plugin_whose_run_its_goal_ended_leaves_memory_and_stays_ended(watcher):
    watcher.send(event(10, "selected", "a"), goal(25, "removed"), event(10, "running", "b", node="N2"))
    before = in_api(watcher, "plugin-runs"), in_api(watcher, "plugins")
    watcher.evict()
    assert sorted(watcher.view.heads) == ["plugin.N2.g.p", "scheduler.N1"]
    assert (in_api(watcher, "plugin-runs"), in_api(watcher, "plugins")) == before
    assert watcher.rules() == []


@pytest.fixture
def rows_read(database, monkeypatch):
    """How many rows each query has given."""
    counts, rows = [], database.rows

    def counted(*arguments):
        counts.append(len(found := rows(*arguments)))
        return found

    monkeypatch.setattr(database, "rows", counted)
    return counts


def test_a_list_of_runs_does_not_read_the_cancelled_ones_that_it_leaves_out(watcher, rows_read):
    old = [each for key in map(str, range(30)) for each in (event(1, "queued", "a", goal=key), goal(2, "removed", key))]
    watcher.send(*old, *FAILURES[:1], event(10, "queued", "b"))
    watcher.evict()
    for filters in ({"closed": False}, {"state": "queued"}, {"state": "failed"}, {"limit": 1}):
        rows_read.clear()
        assert len(listed(watcher, "plugin-runs", **filters)) == 1
        assert sum(rows_read) < 5, filters
    rows_read.clear()
    assert listed(watcher, "plugin-runs", closed=False) and not rows_read


def test_a_run_that_has_left_memory_is_open_again_if_a_late_record_takes_its_end_back(watcher):
    watcher.send(goal(0, "received"), event(10, "selected", "a"), goal(20, "updated", "i"))
    watcher.evict()
    assert list(watcher.view.heads) == ["scheduler.N1"]
    assert listed(watcher, "plugin-runs", closed=False) == watcher.rules() == []
    watcher.send(goal(1, "received", "h"))  # which has the same name, and so may be the one that was replaced
    assert [run["state"] for run in listed(watcher, "plugin-runs", closed=False)] == ["selected"]
    assert watcher.rules() == ["stuck"]


def test_a_retired_run_that_has_left_memory_is_still_listed_as_open(watcher):
    watcher.send({"time": at(20), "type": "Retired", "node": "N1", "attributes": {"id": "plugin.N1"}})
    assert listed(watcher, "plugin-runs", closed=False) == []
    watcher.send(event(10, "selected", "a"))
    watcher.evict()
    assert "plugin.N1.g.p" not in watcher.view.heads
    assert [bool(run["retired"]) for run in listed(watcher, "plugin-runs", closed=False)] == [True]


def test_a_run_that_is_queued_again_after_a_restart_is_open(watcher):
    watcher.send(event(10, "queued", "a"), goal(20, "received"), event(30, "queued", "b"))
    assert [run["state"] for run in listed(watcher, "plugin-runs")] == ["unknown", "queued"]
    assert [plugin["state"] for plugin in listed(watcher, "plugins")] == ["queued"]


CLEAN_UP = "Cleaning up the plugin due to deletion of the goal"
GOAL_IS_BACK = [goal(20, "removed"), goal(30, "received")]
MORE_FAILURES = [event(second, "failed", f"f{second}") for second in (41, 42, 43)]


@pytest.mark.parametrize(
    ("later", "still_loops"),
    [
        pytest.param([goal(20, "removed")], False, id="removed between runs"),
        pytest.param([goal(0, "received"), goal(20, "updated", "h")], False, id="replaced"),
        pytest.param([event(10, "running", "r"), goal(HOUR, "received")], False, id="recovered, and then lost"),
        pytest.param([event(20, "completed", "r", goal="h", job="7")], False, id="its job has a newer goal"),
        pytest.param([event(20, "failed", "r", plugin="q", reason=CLEAN_UP)], False, id="a sibling was cleaned up"),
        pytest.param([event(20, "completed", "r", goal="h", job="8")], True, id="another job"),
        pytest.param([goal(20, "received")], True, id="a restart between runs"),
        pytest.param([*GOAL_IS_BACK, *MORE_FAILURES[:2]], False, id="the goal is back"),
        pytest.param([*GOAL_IS_BACK, *MORE_FAILURES], True, id="the goal is back, and so is the loop"),
    ],
)
@pytest.mark.system
def test_a_crash_loop_ends_with_its_goal(watcher, later, still_loops):
    watcher.send(*FAILURES, *later)
    watcher.evict()
    assert watcher.rules(at=at(5)) == ["crash_loop"]
    assert watcher.rules() == ["crash_loop"] * still_loops


def watched(*seconds):
    return [{"time": at(second), "type": "Heartbeat", "node": "*", "source": "waggle"} for second in seconds]


def test_a_node_with_no_goal_left_is_not_silent(watcher):
    watcher.send(*watched(0, 7 * HOUR), event(10, "completed", "a"))
    assert watcher.rules(7 * HOUR) == ["silent_node"]
    watcher.send(goal(20, "removed"))
    assert watcher.rules(7 * HOUR) == []


def test_a_node_that_uploads_days_late_is_right_from_then_on_and_in_hindsight(watcher):
    now = 72 * HOUR
    watcher.send(*watched(0, 48 * HOUR, now), *FAILURES, event(10, "scheduled", "a"))
    assert watcher.rules(now) == ["crash_loop", "silent_node", "stuck"]
    backlog = [event(n * HOUR + step, state, f"r{n}") for n in range(1, 72) for step, state in enumerate(LIFE)]
    watcher.send(*({**each, "received": now} for each in [event(20, "completed", "a"), *backlog]))
    assert watcher.rules(now) == watcher.rules(now, at=at(48 * HOUR)) == []


def test_a_scheduler_remembers_a_bounded_number_of_goals_and_changes(monkeypatch):
    monkeypatch.setattr(goals, "KEPT_GOALS", 2)
    monkeypatch.setattr(goals, "KEPT_CHANGES", 3)
    folded = fold(*(goal(second, "received", key) for second, key in enumerate("abaaaac")))
    assert {key: len(each.changes) for key, each in folded[-1].point.state.goals.items()} == {"a": 3, "c": 1}
    assert [each.fields["goal"] for each in entities(folded, "goal")] == ["a", "b", "c"]


def test_a_record_of_a_goal_must_name_one():
    with pytest.raises(BadRecord, match="`goal` is missing"):
        admitted(goal(0, "removed", ""))
