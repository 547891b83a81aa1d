"""End the runs for which the scheduler sends no end, by what it says of their goal. joins.sql does the same in SQL."""

from bisect import bisect_right
from operator import itemgetter

from msgspec.structs import replace

from lifecycles.engine.model import Entity, Surroundings
from lifecycles.plugin.goals import ACTIVE, goal_id
from schemas.times import MINUTE, format_time, parse_time

CANCELLED = "cancelled"
# A step that was under way when its goal went is reported after that. Any later one shows that the goal is back.
_STRAGGLING = MINUTE


def _goal_of(entity: Entity, surroundings: Surroundings) -> Entity | None:
    return surroundings.get(goal_id(entity.fields["node"], entity.fields["goal"]))


def _next_change(goal: Entity, since: int) -> tuple[int, str] | None:
    """When and how the goal ends a run whose last step was at `since`."""
    changes = goal.detail["changes"]
    passed = bisect_right(changes, format_time(since), key=itemgetter("time"))
    if passed and (last := changes[passed - 1])["state"] != ACTIVE and since - parse_time(last["time"]) <= _STRAGGLING:
        return since, last["state"]
    return (parse_time(changes[passed]["time"]), changes[passed]["state"]) if passed < len(changes) else None


def run_under_goal(run: Entity, surroundings: Surroundings) -> Entity:
    """The run, as `cancelled` if its goal has gone, or `unknown` if a scheduler that restarted has lost it."""
    goal = None if run.closed else _goal_of(run, surroundings)
    if not goal or not (change := _next_change(goal, run.since)):
        return run
    time, goal_state = change
    if goal_state == ACTIVE:
        return replace(run, state="unknown", reason="the scheduler restarted", since=time, closed=True)
    detail = {**run.detail, "interrupted": True}
    return replace(run, state=CANCELLED, reason=f"its goal was {goal_state}", since=time, closed=True, detail=detail)


def plugin_under_goal(plugin: Entity, surroundings: Surroundings) -> Entity:
    """The plugin, as `inactive` if its run has ended in that way, and `withdrawn` while its goal is gone."""
    if not (goal := _goal_of(plugin, surroundings)):
        return plugin
    if plugin.state != "inactive" and (change := _next_change(goal, plugin.since)):
        time, goal_state = change
        detail = {**plugin.detail, "run": None, "last_outcome": "unknown" if goal_state == ACTIVE else "interrupted"}
        plugin = replace(plugin, state="inactive", reason=None, since=time, detail=detail)
    if plugin.state == "inactive" and goal.closed:
        return replace(plugin, detail={**plugin.detail, "withdrawn": True})
    return plugin
