"""Verdicts: is a pipeline live, is it ready, and why."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from lifecycles.builtin.heartbeats import Contact
from lifecycles.engine.model import Entity
from lifecycles.engine.quorum import Quorum
from lifecycles.pipeline.aggregate import aggregate
from lifecycles.pipeline.conditions import Condition, ConditionBody
from lifecycles.pipeline.cores import Core
from lifecycles.pipeline.policy import Policy
from lifecycles.pipeline.state import Pipeline, pipeline_entity

Probe = Literal["livez", "readyz"]

_LOST_CONTACT = {
    "unreachable": ("EngineUnreachable", "the engine cannot be reached"),
    "silent": ("EngineSilent", "the engine has stopped sending heartbeats"),
}


class Verdict(Struct, frozen=True):
    passed: bool
    reason: str
    message: str
    phases: Sequence[str]
    quorum: Quorum
    matching: int
    required: int
    active: int
    unheard: int
    failing: list[Core]


def judge(pipeline: Pipeline, policy: Policy, probe: Probe, contact: Contact = "good") -> Verdict:
    if probe == "livez":
        phases, quorum = policy.live_if, policy.live_quorum
    else:
        phases, quorum = policy.ready_if, policy.ready_quorum
    heard = [core for core in pipeline.cores.values() if core.serving.status.phase != "Deleted"]
    failing = [core for core in heard if core.serving.status.phase not in phases]
    unheard = pipeline.unheard(policy.expected_cores)
    active = len(heard) + unheard
    matching = len(heard) - len(failing) + (unheard if "Pending" in phases else 0)
    required = quorum.required(active)

    passed = matching >= required and (active > 0 or probe == "livez")
    reason = "QuorumMet" if passed else "QuorumNotMet"
    message = f"{matching} of {active} active cores are {' or '.join(phases)}; {quorum} needs {required}"
    if not active and not passed:
        reason, message = "NoActiveCores", "every core is deleted"
    elif probe == "readyz" and contact in _LOST_CONTACT:
        # Liveness keeps its last verdict: losing sight of an engine is no reason to restart it.
        passed, (reason, lost) = False, _LOST_CONTACT[contact]
        message = f"{lost}; when last seen, {message}"
    failing.sort(key=lambda core: core.number)
    return Verdict(passed, reason, message, phases, quorum, matching, required, active, unheard, failing)


def entity_under(stream: str, pipeline: Pipeline, policy: Policy) -> Entity:
    """The pipeline's entity, counting the cores that the policy expects."""
    cores = [core.serving.status for core in pipeline.cores.values()]
    return pipeline_entity(stream, pipeline, aggregate(cores, pipeline.unheard(policy.expected_cores)))


def pipeline_conditions(pipeline: Pipeline, readiness: Verdict) -> list[ConditionBody]:
    if pipeline.cores:
        acceptances = [core.serving.accepted for core in pipeline.cores.values()]
        latest = max(acceptances, key=lambda condition: (not condition.holds, condition.time))
        accepted = Condition(True, "ConfigValid", time=latest.time) if latest.holds else latest
        ready = Condition(readiness.passed, readiness.reason, readiness.message)
    else:
        accepted = ready = Condition(None, "NoPipelineRuntime")
    return [accepted.show("Accepted"), ready.show("Ready")]
