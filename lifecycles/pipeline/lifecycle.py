"""A pipeline's stream: all its cores, and the phase that they add up to."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, Sketch, clipped, ranked
from lifecycles.pipeline import machine
from lifecycles.pipeline.aggregate import AGGREGATED_PHASES, Aggregate, aggregate
from lifecycles.pipeline.cores import Core, Instance, advance, may_hold_text, new_instance, settle, with_sole
from lifecycles.pipeline.policy import engine_policy
from schemas.keys import stream_names
from schemas.records.pipeline import PipelineRecord
from schemas.times import MINUTE, format_time

NAMES = ("engine", "group", "pipeline")
MAX_CORES = 1024
_SURELY_SMALL = 14  # cores with text
_RANKS = ranked(
    ["InstanceReset", *machine.EVENT_TYPES, "PhaseObserved", "GenerationSelected", "PolicyObserved", "InstanceGone"]
)
_OF_INSTANCES = ("InstanceReset", "GenerationSelected", "InstanceGone")
_CORE_FIELDS = {"core": int, "generation": int, "delete_pending": bool}
_STUCK_AFTER = dict.fromkeys(["Pending", "Starting", "Updating", "RollingBack", "Draining", "Deleting"], 10 * MINUTE)


class Pipeline(Struct, frozen=True, array_like=True, gc=False):
    opened: int = 0
    since: int = 0
    aggregate: Aggregate | None = None  # None until an event says something about it
    cores: dict[int, Core] = {}
    expected_cores: int = 0
    selected: int | None = None  # the generation for cores that are not heard yet
    policy: str = ""  # the engine's own, as `engine_policy` reads it

    def unheard(self, at_least: int = 0) -> int:
        """How many expected cores have not reported. `at_least` is what a policy expects."""
        deleted = self.cores and self.aggregate and self.aggregate.phase == "Deleted"
        return max(0, max(self.expected_cores, 0 if deleted else at_least) - len(self.cores))


@lru_cache(maxsize=1 << 17)
def _names(stream: str) -> dict[str, Any]:
    return dict(zip(NAMES, stream_names(stream), strict=True))


def _other_generation(other: Instance) -> dict[str, Any]:
    return {"generation": other.generation, "state": other.status.phase, "reason": other.status.reason}


def _core_detail(core: Core) -> dict[str, Any]:
    serving = core.serving
    return {
        "conditions": [serving.accepted.show("Accepted"), serving.ready.show("Ready")],
        "error": serving.error and msgspec.to_builtins(serving.error),
        "last_seen": format_time(serving.last_seen),
        "other_generations": list(map(_other_generation, core.others)),
    }


@lru_cache(maxsize=1 << 16)
def _core_names(stream: str, number: int, generation: int, delete_pending: bool) -> tuple[str, dict[str, Any]]:
    fields = {**_names(stream), "core": number, "generation": generation, "delete_pending": delete_pending}
    return f"{stream}.core.{number}", fields


def _core_sketch(stream: str, core: Core) -> Sketch:
    phase, reason, delete_pending = core.serving.status
    core_id, fields = _core_names(stream, core.number, core.serving.generation, delete_pending)
    return Sketch(
        "core", core_id, phase, reason, core.since, core.opened, phase == "Deleted", fields, _core_detail, core
    )


def core_entity(stream: str, core: Core) -> Entity:
    return _core_sketch(stream, core).in_full()


def pipeline_entity(stream: str, pipeline: Pipeline, total: Aggregate) -> Entity:
    closed = total.phase == "Deleted"
    since, opened = pipeline.since, pipeline.opened
    return Entity("pipeline", stream, total.phase, total.reason, since, opened, closed, _names(stream), total.detail)


def _entities(stream: str, pipeline: Pipeline) -> Iterator[Entity]:
    if pipeline.aggregate:
        yield pipeline_entity(stream, pipeline, pipeline.aggregate)
    for core in pipeline.cores.values():
        yield core_entity(stream, core)


def _stays_sole(core: Core, record: PipelineRecord) -> bool:
    """Whether the core has one instance, and the record only moves that. Nearly every event does."""
    is_for_it = record.core is None or core.serving.generation == record.generation
    return is_for_it and not core.others and record.type not in _OF_INSTANCES


def _next_core(pipeline: Pipeline, number: int, record: PipelineRecord, effects: Effects) -> Core | None:
    core = pipeline.cores.get(number)
    if core and _stays_sole(core, record):
        return with_sole(core, advance(core.serving, number, record, effects), record.time)
    instances = core.instances() if core else {}
    selected = core.selected if core else pipeline.selected
    whole_pipeline = record.core is None
    generation = core.serving.generation if core and whole_pipeline else record.generation
    if record.type == "GenerationSelected":
        selected = record.generation
        instances = instances or {selected: new_instance(selected, record.time)}
    elif record.type in ("InstanceGone", "InstanceReset") and generation not in instances:
        return core
    elif record.type == "InstanceGone" and len(instances) > 1 and not whole_pipeline:
        del instances[generation]
    else:
        instance = instances.get(generation) or new_instance(generation, record.time)
        if whole_pipeline and record.type in ("InstanceGone", "InstanceReset"):
            instances, selected = {}, None
        elif core and core.serving.status.phase == "Deleted" and generation < min(instances):
            # A deleted core comes back: its old generation must not outrank the new one.
            del instances[core.serving.generation]
        flags = len(effects.anomalies)
        advanced = advance(instance, number, record, effects)
        if core and len(effects.anomalies) > flags and generation not in core.instances():
            return core  # An illegal event must not bring in a generation that would then stand for the core.
        instances[generation] = advanced
    return settle(core, number, instances, selected, record.time)


def _report_core(stream: str, old: Core | None, new: Core, effects: Effects) -> None:
    if old is None:
        effects.changed(_core_sketch(stream, new), None)
        return
    phase, reason, delete_pending = old.serving.status
    renamed = old.serving.generation != new.serving.generation or delete_pending != new.serving.status.delete_pending
    effects.changed(_core_sketch(stream, new), (phase, reason, old.since, phase == "Deleted"), renamed)


def _move_all(stream: str, before: Pipeline, record: PipelineRecord, effects: Effects) -> dict[int, Core]:
    """The cores that a whole-pipeline event changes. Most are like their neighbour, and take its result."""
    moved, like, result = {}, None, None
    for number, old in sorted(before.cores.items()):
        is_sole = _stays_sole(old, record)
        if is_sole and result and old.serving == like:
            new: Core | None = with_sole(old, result, record.time)
        else:
            new = _next_core(before, number, record, effects)
            # An anomaly names its core, so each must raise its own.
            like, result = (old.serving, new.serving) if is_sole and new and not effects.anomalies else (None, None)
        if new and (new != old or effects.anomalies):
            moved[number] = new
            _report_core(stream, old, new, effects)
    return moved


def _adopt_policy(before: Pipeline, policy: str, effects: Effects) -> Pipeline:
    try:
        engine_policy(policy)
    except ValueError as error:
        effects.anomalies.append(f"bad_policy: {clipped(str(error))}")
        policy = ""  # The one before it is no longer the engine's either.
    return replace(before, policy=policy)


def _apply(stream: str, before: Pipeline, record: PipelineRecord) -> tuple[Pipeline, Effects]:
    effects = Effects()
    event, whole_pipeline = record.type, record.core is None
    if event not in _RANKS:
        effects.unknown_type(event)
        return before, effects
    if event == "PolicyObserved":
        return _adopt_policy(before, record.policy, effects), effects
    if event == "PhaseObserved" and not machine.observed(record.phase, record.reason, False):
        effects.anomalies.append(f"unknown_phase: {machine.Status(record.phase, record.reason)}")
        return before, effects
    if not whole_pipeline and record.core not in before.cores and len(before.cores) >= MAX_CORES:
        effects.anomalies.append(f"too_many_cores: a pipeline has at most {MAX_CORES}")
        return before, effects

    cores = dict(before.cores)
    if record.core is None:
        cores |= _move_all(stream, before, record, effects)
    else:
        old, new = cores.get(record.core), _next_core(before, record.core, record, effects)
        if new and (new != old or effects.anomalies):
            cores[record.core] = new
            _report_core(stream, old, new, effects)

    expected, selected = before.expected_cores, before.selected
    policy = "" if whole_pipeline and event == "InstanceGone" else before.policy
    if whole_pipeline and event == "GenerationSelected":
        selected = record.generation
    elif whole_pipeline and event in ("InstanceGone", "InstanceReset"):
        selected = None
    if whole_pipeline and event in ("InstanceGone", "Deleted") and not effects.anomalies:
        expected = 0
    if record.expected_cores is not None and not effects.anomalies:
        expected = record.expected_cores
    if not (cores or expected or before.aggregate):
        if event in machine.EVENT_TYPES:
            effects.anomalies.append(f"no_cores: {event} is for the whole pipeline, and no core has reported")
        return Pipeline(selected=selected, policy=policy), effects

    total = aggregate([core.serving.status for core in cores.values()], max(0, expected - len(cores)))
    was = (before.aggregate.phase, before.aggregate.reason) if before.aggregate else None
    since = before.since if was == (total.phase, total.reason) else record.time
    after = Pipeline(before.opened or record.time, since, total, cores, expected, selected, policy)
    if total != before.aggregate:
        effects.changed(pipeline_entity(stream, after, total), was and (*was, before.since, was[0] == "Deleted"))
    return after, effects


def _with_beginnings(pipeline: Pipeline, known: Pipeline) -> Pipeline:
    # The cores are kept in the order in which they were first heard of.
    cores = {
        n: replace(pipeline.cores[n], opened=core.opened) for n, core in known.cores.items() if n in pipeline.cores
    }
    cores |= {number: core for number, core in pipeline.cores.items() if number not in cores}
    return replace(pipeline, opened=pipeline.opened and (known.opened or pipeline.opened), cores=cores)


def _may_be_large(pipeline: Pipeline) -> bool:
    """A core's texts are clipped to under 400 KiB in all, and a core with none takes a few hundred bytes."""
    return len(pipeline.cores) > _SURELY_SMALL and sum(map(may_hold_text, pipeline.cores.values())) > _SURELY_SMALL


PIPELINE = Lifecycle(
    name="pipeline",
    names=NAMES,
    topic="pipeline",
    kinds=[
        Kind("pipeline", "pipelines", AGGREGATED_PHASES),
        Kind(
            "core", "cores", machine.PHASES, fields=[*_CORE_FIELDS], field_types=_CORE_FIELDS, stuck_after=_STUCK_AFTER
        ),
    ],
    initial=Pipeline(),
    ranks=_RANKS,
    apply=_apply,
    entities=_entities,
    closed=lambda pipeline: not pipeline.aggregate or pipeline.aggregate.phase == "Deleted",
    lane=lambda record: record.core,
    pinned=_RANKS.keys() - machine.EVENT_TYPES,
    may_be_large=_may_be_large,
    with_beginnings=_with_beginnings,
)
