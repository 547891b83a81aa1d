"""One core: its instances, one per generation, and which of them stands for it."""

from msgspec import Struct
from msgspec.structs import astuple, replace

from lifecycles.engine.model import Effects, clipped
from lifecycles.pipeline import conditions, machine
from lifecycles.pipeline.conditions import Condition
from lifecycles.pipeline.machine import Status
from schemas.records.pipeline import ErrorSummary, PipelineRecord

# Enough for a rollout and its rollback. Older ones are dropped so that a crash loop cannot grow the state.
KEPT_IDLE_INSTANCES = 2
KEPT_OTHER_INSTANCES = 8
_IDLE = ("Stopped", "Rejected", "Failed", "Deleted")


class Instance(Struct, frozen=True, array_like=True, gc=False):
    generation: int
    status: Status
    accepted: Condition
    ready: Condition
    last_seen: int
    error: ErrorSummary | None = None


class Core(Struct, frozen=True, array_like=True, gc=False):
    number: int
    opened: int
    since: int
    serving: Instance
    others: tuple[Instance, ...] = ()
    selected: int | None = None

    def instances(self) -> dict[int, Instance]:
        return {instance.generation: instance for instance in (self.serving, *self.others)}


def may_hold_text(core: Core) -> bool:
    serving = core.serving
    return bool(core.others or serving.error or serving.accepted.message or serving.ready.message)


def new_instance(generation: int, time: int) -> Instance:
    pending = Condition(False, "Pending", "", time)
    return Instance(generation, Status(), pending, pending, time)


def advance(instance: Instance, core: int, record: PipelineRecord, effects: Effects) -> Instance:
    event, time = record.type, record.time
    if event == "InstanceReset":
        return new_instance(instance.generation, time)
    reported = record.error and ErrorSummary(*map(clipped, astuple(record.error)))
    message = clipped(record.message) if record.message else reported.message if reported else ""
    accepted, ready = instance.accepted, instance.ready
    if event in ("PhaseObserved", "InstanceGone"):
        gone = event == "InstanceGone"
        status = Status("Deleted") if gone else machine.observed(record.phase, record.reason, record.delete_pending)
        if status and status != instance.status:
            accepted, ready = conditions.after_observation(accepted, ready, status, message, time)
    elif status := machine.step(instance.status, event):
        accepted, ready = conditions.after_event(accepted, ready, event, message, time)
    if status is None:
        effects.illegal(f"{event} in {instance.status} (core {core}, generation {instance.generation})")
        return replace(instance, last_seen=time)
    recovered = status != instance.status and status.phase in ("Pending", "Starting", "Running")
    error = reported or (None if recovered else instance.error)
    return Instance(instance.generation, status, accepted, ready, time, error)


def _since(before: Core | None, serving: Instance, time: int) -> int:
    return before.since if before and before.serving.status[:2] == serving.status[:2] else time


def with_sole(before: Core, serving: Instance, time: int) -> Core:
    """What `settle` gives for a core of one instance."""
    return Core(before.number, before.opened, _since(before, serving, time), serving, (), before.selected)


def settle(before: Core | None, number: int, instances: dict[int, Instance], selected: int | None, time: int) -> Core:
    """Choose the serving instance: the selected generation, else the highest Running, else the highest."""
    serving = None if selected is None else instances.get(selected)
    if serving is None:
        serving = max(instances.values(), key=lambda each: (each.status.phase == "Running", each.generation))
    others = [each for each in instances.values() if each is not serving]
    if len(others) > KEPT_IDLE_INSTANCES:
        others.sort(key=lambda each: (each.last_seen, each.generation))
        idle = [each for each in others if each.status.phase in _IDLE and each.generation != max(instances)]
        others = [each for each in others if each not in idle[:-KEPT_IDLE_INSTANCES]][-KEPT_OTHER_INSTANCES:]
    since = _since(before, serving, time)
    return Core(number, before.opened if before else time, since, serving, tuple(others), selected)
