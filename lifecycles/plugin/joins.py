"""End the runs for which the scheduler sends no end, by what it says of their goal. joins.sql does the same in SQL."""

from msgspec.structs import replace

from lifecycles.engine.model import Entity, Surroundings
from lifecycles.plugin.goals import ACTIVE, goal_id
from schemas.times import format_time, parse_time

CANCELLED = "cancelled"


def _goal_of(entity: Entity, surroundings: Surroundings) -> Entity | None:
    return surroundings.get(goal_id(entity.fields["node"], entity.fields["goal"]))


def _next_change(goal: Entity, since: int) -> tuple[int, str] | None:
    """The goal's first change after a run's last step. At one instant, a goal comes before its runs and goes after."""
    step = format_time(since)
    for change in goal.detail["changes"]:
        if change["time"] > step or (change["time"] == step and change["state"] != ACTIVE):
            return parse_time(change["time"]), change["state"]
    return None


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
