"""A pipeline's stream: all its cores, and the phase that they add up to."""

from msgspec.structs import replace

from lifecycles.engine.model import Effects, Kind, Lifecycle, clipped, ranked
from lifecycles.pipeline import machine
from lifecycles.pipeline.aggregate import AGGREGATED_PHASES, aggregate
from lifecycles.pipeline.conditions import errors_of
from lifecycles.pipeline.cores import may_hold_text
from lifecycles.pipeline.policy import engine_policy
from lifecycles.pipeline.roster import Roster
from lifecycles.pipeline.state import NAMES, Pipeline, entities, pipeline_entity
from lifecycles.pipeline.statements import OUTCOMES, POLLED, SINCE_START
from schemas.records.pipeline import PipelineRecord
from schemas.times import MINUTE, YEAR_2000, parse_time

MAX_CORES = 1024
_SURELY_SMALL = 14  # cores with text
_RANKS = ranked([
    "EngineStarted", "RolloutStarted", "InstanceReset", *machine.EVENT_TYPES, "RolloutEnded",
    "PhaseObserved", "GenerationSelected", "InstancesObserved", "PolicyObserved", "InstanceGone",
])  # fmt: skip
_OF_THE_WHOLE = ("RolloutStarted", "RolloutEnded", "InstancesObserved")
_CORE_FIELDS = {"core": int, "generation": int, "delete_pending": bool}
_ILLEGAL_WORDING = r"(?P<state>\w+) in (?P<previous>\w+).* \(core (?P<core>\d+), generation (?P<generation>\d+)"
_STUCK_AFTER = dict.fromkeys(["Pending", "Starting", "Updating", "RollingBack", "Draining", "Deleting"], 10 * MINUTE)


def _adopt_policy(before: Pipeline, record: PipelineRecord, effects: Effects) -> Pipeline:
    if before.redeployed and record.source == POLLED and SINCE_START not in record.attributes:
        return before  # The engine's configuration shows a policy that it will apply only after a restart.
    try:
        engine_policy(record.policy)
    except ValueError as error:
        effects.anomalies.append(f"bad_policy: {clipped(str(error))}")
        return replace(before, policy="")  # The one before it is no longer the engine's either.
    return replace(before, policy=record.policy)


def _is_time(text: str) -> bool:
    try:
        return YEAR_2000 <= parse_time(text) < 2**63
    except ValueError:
        return False


def _refusal(before: Pipeline, record: PipelineRecord) -> str | None:
    """The anomaly of a record that can say nothing of the pipeline."""
    event, core = record.type, record.core
    if event == "PhaseObserved" and not machine.observed(record.phase, record.reason, False):
        return f"unknown_phase: {machine.Status(record.phase, record.reason)}"
    if event == "RolloutEnded" and record.reason not in OUTCOMES:
        return f"bad_rollout: its `reason` must be one of {', '.join(OUTCOMES)}"
    if event == "RolloutEnded" and not _is_time(record.attributes.get("started", "")):
        return "bad_rollout: its attribute `started` must be the time of its RolloutStarted, as RFC 3339 text"
    if core is None or (core in before.cores and event not in _OF_THE_WHOLE):
        return None
    if event in _OF_THE_WHOLE:
        return f"unexpected_core: {event} is for the whole pipeline, so its `core` must be null"
    if core not in before.aside and len(before.cores.keys() | before.aside.keys()) >= MAX_CORES:
        return f"too_many_cores: a pipeline has at most {MAX_CORES}"
    return None


def _is_redeployed(before: Pipeline, record: PipelineRecord) -> bool:
    """An engine starts every pipeline at generation 0. What is listed when it is first seen is no news."""
    if record.type == "Admitted" and record.source == POLLED:
        return record.generation > 0 and before.has_selection()
    return before.redeployed


def _apply(stream: str, before: Pipeline, record: PipelineRecord) -> tuple[Pipeline, Effects]:
    effects = Effects()
    event, whole_pipeline = record.type, record.core is None
    if event not in _RANKS:
        effects.unknown_type(event)
        return before, effects
    if event == "PolicyObserved":
        return _adopt_policy(before, record, effects), effects
    if refusal := _refusal(before, record):
        effects.anomalies.append(refusal)
        return before, effects

    roster = Roster(stream, before, record, effects)
    roster.apply()
    cores, rollout = roster.cores, roster.rollout

    expected, selected, policy = before.expected_cores, before.selected, before.policy
    redeployed = _is_redeployed(before, record)
    if whole_pipeline and event == "InstanceGone":
        policy, redeployed = "", False
    if whole_pipeline and event == "GenerationSelected":
        selected = record.generation
    elif whole_pipeline and event in ("InstanceGone", "InstanceReset"):
        selected = None
    if whole_pipeline and event in ("InstanceGone", "Deleted") and not effects.anomalies:
        expected = 0
    if record.expected_cores is not None and not effects.anomalies:
        expected = record.expected_cores
    if not (cores or expected or before.aggregate):
        if whole_pipeline and event in machine.EVENT_TYPES:
            effects.anomalies.append(f"no_cores: {event} is for the whole pipeline, and no core has reported")
        return Pipeline(selected=selected, policy=policy, rollout=rollout), effects

    total = aggregate([core.serving.status for core in cores.values()], max(0, expected - len(cores)))
    was = (before.aggregate.phase, before.aggregate.reason) if before.aggregate else None
    since = before.since if was == (total.phase, total.reason) else record.time
    opened = before.opened or record.time
    after = Pipeline(opened, since, total, cores, expected, selected, policy, rollout, roster.aside, redeployed)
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
    if len(pipeline.cores) + len(pipeline.aside) <= _SURELY_SMALL:
        return False
    return len(pipeline.aside) + sum(map(may_hold_text, pipeline.cores.values())) > _SURELY_SMALL


PIPELINE = Lifecycle(
    name="pipeline",
    names=NAMES,
    topic="pipeline",
    kinds=[
        Kind(
            "pipeline",
            "pipelines",
            AGGREGATED_PHASES,
            ends=["Deleted"],
            routed_by=["engine", "pipeline"],
            errors=errors_of,
        ),
        Kind(
            "core",
            "cores",
            machine.PHASES,
            fields=[*_CORE_FIELDS],
            field_types=_CORE_FIELDS,
            member="core",
            moves={phase: machine.next_phases(phase) for phase in machine.PHASES},
            illegal_wording=_ILLEGAL_WORDING,
            ends=["Deleted"],
            stuck_after=_STUCK_AFTER,
            routed_by=["engine", "pipeline"],
            errors=errors_of,
        ),
    ],
    initial=Pipeline(),
    ranks=_RANKS,
    apply=_apply,
    entities=entities,
    closed=lambda pipeline: not pipeline.aggregate or pipeline.aggregate.phase == "Deleted",
    lane=lambda record: record.core,
    pinned=_RANKS.keys() - machine.EVENT_TYPES,
    may_be_large=_may_be_large,
    with_beginnings=_with_beginnings,
    version=2,
)
