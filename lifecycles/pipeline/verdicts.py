"""Judge a pipeline under its policy, its engine's heartbeats and the retirements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from lifecycles.builtin.heartbeats import Contact, Standing
from lifecycles.builtin.retirement import Retirements, covering
from lifecycles.engine.model import Entity
from lifecycles.pipeline.conditions import ConditionBody
from lifecycles.pipeline.policy import Origin, Policy, policy_for
from lifecycles.pipeline.probes import Probe, Verdict, entity_under, judge, pipeline_conditions
from lifecycles.pipeline.state import Pipeline, core_entity
from schemas.keys import stream_names

RETIRED = "Retired"  # a verdict's reason


def verdict_of(
    stream: str, pipeline: Pipeline, policy: Policy, probe: Probe, contact: Contact, retirements: Retirements
) -> Verdict:
    """One probe's verdict, in which retired cores are neither counted nor expected.

    What is retired is not ready, but passes for live: nobody should restart it.
    """
    if not retirements:
        return judge(pipeline, policy, probe, contact)
    cores = {
        number: core
        for number, core in pipeline.cores.items()
        if not covering(retirements, core_entity(stream, core).id, core.since)
    }
    whole = None if cores else covering(retirements, stream, pipeline.since)
    expected = 0 if whole else len(cores) + pipeline.unheard(policy.expected_cores)
    remaining = structs.replace(pipeline, cores=cores, expected_cores=expected)
    verdict = judge(remaining, replace(policy, expected_cores=0), probe, contact)
    if whole or (len(cores) < len(pipeline.cores) and not verdict.active):
        why = f"it is retired: {whole.reason}" if whole else f"every core is {'deleted or ' * bool(cores)}retired"
        required = 0 if probe == "livez" else verdict.required
        return structs.replace(verdict, passed=probe == "livez", reason=RETIRED, message=why, required=required)
    return verdict


class PipelineJudge:
    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = policies
        self.further_fields: Mapping[str, Any] = {"conditions": list[ConditionBody]}

    def policy(self, stream: str, pipeline: Pipeline) -> tuple[Policy, Origin]:
        return policy_for(self._policies, stream_names(stream), pipeline.policy)

    def judged(self, stream: str, state: Pipeline, standing: Standing, retirements: Retirements) -> Entity | None:
        if not state.aggregate:
            return None
        policy, _ = self.policy(stream, state)
        entity = entity_under(stream, state, policy)
        readiness = verdict_of(stream, state, policy, "readyz", standing.contact, retirements)
        fields = {
            **entity.fields,
            "live": verdict_of(stream, state, policy, "livez", standing.contact, retirements).passed,
            "ready": readiness.passed,
            "stale": standing.stale,
            "conditions": pipeline_conditions(state, readiness),
        }
        return structs.replace(entity, fields=fields)

    def is_active(self, stream: str, state: Pipeline, retirements: Retirements) -> bool:
        """Whether it has or expects a core that is neither deleted nor retired."""
        return verdict_of(stream, state, self.policy(stream, state)[0], "livez", "good", retirements).active > 0
