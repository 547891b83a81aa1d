"""A scheduler's stream: the goals of one node. Their records name no plugin, so no plugin's stream can hold them."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, Sketch, clipped, ranked
from schemas.keys import entity_id, stream_key, stream_names
from schemas.records.plugin import GOAL_NAME, GOAL_REMOVED, GOAL_TYPES, GOAL_UPDATED, SCHEDULER_LIFECYCLE, PluginRecord
from schemas.times import format_time

ACTIVE, REMOVED, REPLACED = "active", "removed", "replaced"
KEPT_GOALS = 2_000
KEPT_CHANGES = 100


class Goal(Struct, frozen=True, array_like=True, gc=False):
    key: str
    opened: int
    name: str = ""
    state: str = ""
    since: int = 0
    changes: tuple[tuple[int, str], ...] = ()  # each time that the scheduler took it up afresh or let go of it


class Scheduler(Struct, frozen=True, array_like=True, gc=False):
    goals: dict[str, Goal] = {}  # by key, the last heard of last


def goal_id(node: str, goal: str) -> str:
    return entity_id(stream_key(SCHEDULER_LIFECYCLE, node), "goal", goal)


def _detail(goal: Goal) -> dict[str, Any]:
    return {"changes": [{"time": format_time(time), "state": state} for time, state in goal.changes]}


def _sketch(stream: str, goal: Goal) -> Sketch:
    [node] = stream_names(stream)
    fields, closed = {"node": node, "goal": goal.key, "name": goal.name}, goal.state != ACTIVE
    return Sketch(
        "goal", goal_id(node, goal.key), goal.state, None, goal.since, goal.opened, closed, fields, _detail, goal
    )


def _entities(stream: str, scheduler: Scheduler) -> Iterator[Entity]:
    return (_sketch(stream, goal).in_full() for goal in scheduler.goals.values())


def _entering(goal: Goal, state: str, record: PluginRecord) -> Goal:
    if state != ACTIVE and goal.state in (REMOVED, REPLACED):
        return goal  # The first end stands.
    # Under a fast clock a goal counts from its arrival, which may be after that of its own first run.
    may_precede_runs = state == ACTIVE and not goal.state and record.reported > record.time
    changes = () if may_precede_runs else (*goal.changes, (record.time, state))[-KEPT_CHANGES:]
    return replace(goal, state=state, since=goal.since if state == goal.state else record.time, changes=changes)


def _predecessor(scheduler: Scheduler, goal: Goal) -> Goal | None:
    """An update gives only the new goal's id. The old one has its name, which is no proof if two jobs share that."""
    namesakes = [each for each in scheduler.goals.values() if each.state == ACTIVE and each.name == goal.name]
    return namesakes[0] if goal.name and len(namesakes) == 1 and goal.state != ACTIVE else None


def _apply(stream: str, before: Scheduler, record: PluginRecord) -> tuple[Scheduler, Effects]:
    goal = before.goals.get(record.goal) or Goal(record.goal, record.time)
    goal = replace(goal, name=clipped(record.attributes.get(GOAL_NAME, "")) or goal.name)
    changed = [_entering(goal, REMOVED if record.type == GOAL_REMOVED else ACTIVE, record)]
    if record.type == GOAL_UPDATED and (older := _predecessor(before, goal)):
        changed.insert(0, _entering(older, REPLACED, record))

    goals, effects = dict(before.goals), Effects()
    for new in changed:
        old = goals.pop(new.key, None)
        goals[new.key] = new
        stay = (old.state, None, old.since, old.state != ACTIVE) if old else None
        effects.changed(_sketch(stream, new), stay, renamed=old is not None and old.name != new.name)
    if len(goals) > KEPT_GOALS:
        effects.forgotten = [_sketch(stream, goals.pop(next(iter(goals))))]
    return Scheduler(goals), effects


SCHEDULER = Lifecycle(
    name=SCHEDULER_LIFECYCLE,
    names=("node",),
    topic="plugin",
    # Findings need the goals that have ended, to know which plugins went with them.
    kinds=[
        Kind(
            "goal",
            "goals",
            [ACTIVE, REMOVED, REPLACED],
            ["goal", "name"],
            ends=[REMOVED, REPLACED],
            unsettled_states=[REMOVED, REPLACED],
            routed_by=["node"],
            shown_as=["node", "name", "goal"],
        )
    ],
    initial=Scheduler(),
    ranks=ranked(GOAL_TYPES),
    apply=_apply,
    entities=_entities,
    closed=lambda _: False,
    in_background=True,
)
