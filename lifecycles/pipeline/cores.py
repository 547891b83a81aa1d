"""One core: its instances, one per generation, and which of them stands for it."""

from msgspec import Struct
from msgspec.structs import astuple, replace

from lifecycles.engine.model import Effects, clipped
from lifecycles.pipeline import conditions, machine
from lifecycles.pipeline.conditions import Condition
from lifecycles.pipeline.machine import Status
from lifecycles.pipeline.statements import LATE_EVENTS, POLLED
from schemas.records.pipeline import ErrorSummary, PipelineRecord

# Enough for a rollout and its rollback. Older ones are dropped so that a crash loop cannot grow the state.
KEPT_IDLE_INSTANCES = 2
KEPT_OTHER_INSTANCES = 8
_IDLE = ("Stopped", "Rejected", "Failed", "Deleted")
_OF_INSTANCES = ("InstanceReset", "GenerationSelected", "InstanceGone")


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

    @property
    def phase(self) -> str:
        return self.serving.status.phase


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
        if event == "Drained" and instance.status.phase == "Running" and record.source == POLLED:
            # The request and the drain are missing. A tied InstanceGone explains that, and so goes first.
            effects.assumed += 2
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


def successor(instances: dict[int, Instance], after: int) -> Instance | None:
    """Of the Running instances that became ready after a time, the last."""
    running = [each for each in instances.values() if each.status.phase == "Running" and each.ready.time > after]
    return max(running, key=lambda each: (each.ready.time, each.generation), default=None)


def standing_for(instances: dict[int, Instance], selected: Instance) -> Instance:
    """The instance that does the work of a selected one.

    An engine changes its selection without an event, and only once the old instance has drained. So one that is on
    its way out yields to one that was started beside it, and one that has failed yields to its relaunch.
    """
    phase = selected.status.phase
    if phase in ("Draining", "Stopped"):
        return successor(instances, selected.accepted.time) or selected
    return (successor(instances, selected.ready.time) if phase in _IDLE else None) or selected


def _likeliest(instances: dict[int, Instance]) -> Instance:
    return max(instances.values(), key=lambda each: (each.status.phase == "Running", each.generation))


def settle(before: Core | None, number: int, instances: dict[int, Instance], selected: int | None, time: int) -> Core:
    """Choose the serving instance: the selected generation, else the highest Running, else the highest."""
    if selected is not None and selected in instances:
        serving = standing_for(instances, instances[selected])
        selected = serving.generation
    else:
        serving = _likeliest(instances)
    others = [each for each in instances.values() if each is not serving]
    if len(others) > KEPT_IDLE_INSTANCES:
        others.sort(key=lambda each: (each.last_seen, each.generation))
        idle = [each for each in others if each.status.phase in _IDLE and each.generation != max(instances)]
        others = [each for each in others if each not in idle[:-KEPT_IDLE_INSTANCES]][-KEPT_OTHER_INSTANCES:]
    since = _since(before, serving, time)
    return Core(number, before.opened if before else time, since, serving, tuple(others), selected)


def stays_sole(core: Core, record: PipelineRecord) -> bool:
    """Whether the core has one instance, and the record only moves that. Nearly every event does."""
    is_for_it = record.core is None or core.serving.generation == record.generation
    return is_for_it and not core.others and record.type not in _OF_INSTANCES


def _is_left_over(core: Core, record: PipelineRecord) -> bool:
    """Whether this reports the `pending` instance that an engine makes again from a pruned one's last event.

    Release 0.1.0 reported those. A report that must be believed has a `sequence`.
    """
    if (record.type, record.phase, record.source, record.sequence) != ("PhaseObserved", "Pending", POLLED, 0):
        return False
    others = (each for each in core.instances().values() if each.generation != record.generation)
    return any(each.status.phase == "Running" for each in others)


def _needs_an_instance(record: PipelineRecord) -> bool:
    """Whether the record says nothing of an instance that is not known.

    An engine's status lists such events of pruned instances too. If the instance matters, a PhaseObserved follows.
    """
    return record.type == "InstanceReset" or (record.source == POLLED and record.type in LATE_EVENTS)


def next_core(
    core: Core | None, number: int, selected: int | None, record: PipelineRecord, effects: Effects
) -> Core | None:
    """The core after a record. `selected` is the generation for a core that is not known yet."""
    if core and stays_sole(core, record):
        return with_sole(core, advance(core.serving, number, record, effects), record.time)
    instances = core.instances() if core else {}
    selected = core.selected if core else selected
    whole_pipeline = record.core is None
    generation = core.serving.generation if core and whole_pipeline else record.generation
    is_gone = record.type == "InstanceGone" or bool(core and _is_left_over(core, record))
    if record.type == "GenerationSelected":
        selected = record.generation
        instances = instances or {selected: new_instance(selected, record.time)}
    elif generation not in instances and (is_gone or _needs_an_instance(record)):
        return core
    elif is_gone and len(instances) > 1 and not whole_pipeline:
        del instances[generation]
        if selected == generation and record.source == POLLED:  # After a restart, a rollout may use the number again.
            selected = _likeliest(instances).generation
    else:
        instance = instances.get(generation) or new_instance(generation, record.time)
        if whole_pipeline and record.type in ("InstanceGone", "InstanceReset"):
            instances, selected = {}, None
        elif core and core.phase == "Deleted" and generation < min(instances):
            # A deleted core comes back: its old generation must not outrank the new one.
            del instances[core.serving.generation]
        flags = len(effects.anomalies)
        advanced = advance(instance, number, record, effects)
        if core and len(effects.anomalies) > flags and generation not in core.instances():
            return core  # An illegal event must not bring in a generation that would then stand for the core.
        instances[generation] = advanced
    return settle(core, number, instances, selected, record.time)
