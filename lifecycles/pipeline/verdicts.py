"""Judge a pipeline by the phases of its cores."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from lifecycles.engine.model import Entity
from lifecycles.pipeline.aggregate import aggregate
from lifecycles.pipeline.conditions import Condition, ConditionBody
from lifecycles.pipeline.policy import DEFAULT_POLICY, engine_policy
from lifecycles.pipeline.state import Pipeline, pipeline_entity
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.outlook import Outlook, outlooks_on
from lifecycles.verdicts.policy import Origin, Policy
from lifecycles.verdicts.verdict import Census, Member, Verdict


class PipelineJudge(Judge[Pipeline]):
    further_fields = MappingProxyType({"conditions": list[ConditionBody]})

    def __init__(self, policies: Sequence[Policy] = ()) -> None:
        super().__init__(DEFAULT_POLICY, policies)

    def has_subject(self, state: Pipeline) -> bool:
        return state.aggregate is not None

    def policy(self, stream: str, state: Pipeline) -> tuple[Policy, Origin]:
        """The engine's own comes before the default."""
        policy, origin = super().policy(stream, state)
        return (engine_policy(state.policy), "engine") if state.policy and origin == "default" else (policy, origin)

    def subject(self, stream: str, state: Pipeline, policy: Policy) -> Entity:
        """Its phase counts the cores that the policy expects."""
        cores = [core.serving.status for core in state.cores.values()]
        return pipeline_entity(stream, state, aggregate(cores, state.unheard(policy.expected)))

    def census(self, stream: str, state: Pipeline, policy: Policy) -> Census:
        members = [
            Member(f"{stream}.core.{number}", core.phase, core.since, core.phase == "Deleted")
            for number, core in sorted(state.cores.items())
        ]
        return Census(state.since, members, state.unheard(policy.expected), "Pending")

    def outlooks(self, stream: str, state: Pipeline, policy: Policy) -> Sequence[Outlook]:
        phases = [phase for core in state.cores.values() if (phase := core.serving.status.phase) != "Deleted"]
        return outlooks_on(policy, phases, state.unheard(policy.expected), "Pending")

    def further(self, state: Pipeline, readiness: Verdict) -> Mapping[str, Any]:
        if state.cores:
            acceptances = [core.serving.accepted for core in state.cores.values()]
            latest = max(acceptances, key=lambda condition: (not condition.holds, condition.time))
            accepted = Condition(True, "ConfigValid", time=latest.time) if latest.holds else latest
            ready = Condition(readiness.passed, readiness.reason, readiness.message)
        else:
            accepted = ready = Condition(None, "NoPipelineRuntime")
        return {"conditions": [accepted.show("Accepted"), ready.show("Ready")]}
