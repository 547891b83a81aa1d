"""Join a pipeline's state with its policy and its engine's heartbeats, and put the verdict in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from msgspec import structs

from lifecycles.builtin.heartbeats import Contact
from lifecycles.builtin.retirement import covering
from lifecycles.engine.model import Entity
from lifecycles.pipeline.lifecycle import NAMES, Pipeline, core_entity
from lifecycles.pipeline.policy import Origin, Policy, policy_for
from lifecycles.pipeline.probes import Probe, Verdict, entity_under, judge, pipeline_conditions
from query_api.http.responses import show_entity, show_with_retirement
from query_api.state.live_view import Freshness, LiveView
from schemas.keys import stream_names


def _status(passed: bool, freshness: Freshness) -> str:
    if freshness.stale_because:
        return "unknown"
    return "ok" if passed else "failed"


class Standing(NamedTuple):
    """All that the clock and the heartbeats add to the verdicts of one engine's pipelines."""

    contact: Contact
    stale: bool


@dataclass(frozen=True)
class Verdicts:
    view: LiveView
    policies: Sequence[Policy]

    def _policy(self, stream: str, pipeline: Pipeline) -> tuple[Policy, Origin]:
        return policy_for(self.policies, stream_names(stream), pipeline.policy)

    def _contact(self, engine: str, freshness: Freshness) -> tuple[Contact, Freshness]:
        source, contact = self.view.contact("pipeline", engine, freshness.as_of)
        if source and contact == "observer_silent":
            # The last word stands, whichever it was.
            contact = "good" if source.state == "reachable" else "unreachable"
            because = freshness.stale_because or f"no word of engine {engine} has been able to reach Phaseline"
            freshness = replace(freshness, stale_because=because)
        return contact, freshness

    def _verdict(self, stream: str, pipeline: Pipeline, policy: Policy, probe: Probe, contact: Contact) -> Verdict:
        """Retired cores are neither counted nor expected."""
        retirements = self.view.retirements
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
        if whole or (pipeline.cores and not expected):
            why = f"it is retired: {whole.reason}" if whole else "every core is retired"
            return structs.replace(verdict, reason="Retired", message=why)
        return verdict

    def _judge(
        self, stream: str, pipeline: Pipeline, probe: Probe, overrides: Mapping[str, str], freshness: Freshness
    ) -> tuple[dict[str, Any], Freshness]:
        contact, freshness = self._contact(stream_names(stream)[0], freshness)
        # Most probes ask again about a pipeline that has not changed.
        memo = {} if overrides else self.view.memo(stream, pipeline)
        question = (probe, contact, not freshness.stale_because)
        if question not in memo:
            memo[question] = self._answer(stream, pipeline, probe, overrides, contact, freshness)
        return memo[question], freshness

    def _answer(
        self,
        stream: str,
        pipeline: Pipeline,
        probe: Probe,
        overrides: Mapping[str, str],
        contact: Contact,
        freshness: Freshness,
    ) -> dict[str, Any]:
        policy, origin = self._policy(stream, pipeline)
        verdict = self._verdict(stream, pipeline, policy.overridden(overrides) if overrides else policy, probe, contact)
        provenance: dict[str, Any] = {"policy": origin}
        if overridden := sorted(name for name in overrides if name.startswith(probe.removesuffix("z"))):
            provenance["overridden"] = overridden
        # Liveness keeps its code when the engine is out of sight, but it is no longer known.
        status = "unknown" if probe == "livez" and contact != "good" else _status(verdict.passed, freshness)
        names = dict(zip(NAMES, stream_names(stream), strict=True))
        return {"probe": probe, **names, "status": status, **_explained(stream, verdict, provenance)}

    def of_pipeline(
        self, stream: str, pipeline: Pipeline, probe: Probe, overrides: Mapping[str, str]
    ) -> dict[str, Any]:
        body, freshness = self._judge(stream, pipeline, probe, overrides, self.view.freshness())
        return {**body, "freshness": freshness.show()}

    def of_many(
        self, pipelines: Mapping[str, Pipeline], probe: Probe, overrides: Mapping[str, str], names: Mapping[str, str]
    ) -> dict[str, Any]:
        """Passes when there is a pipeline that is not deleted or retired, and every such pipeline passes."""
        freshness = overall = self.view.freshness()
        verdicts = []
        for stream, pipeline in pipelines.items():
            verdict, own = self._judge(stream, pipeline, probe, overrides, freshness)
            if verdict["counts"]["active"]:
                verdicts.append(verdict)
                overall = own if own.stale_because else overall
        failing = [verdict for verdict in verdicts if not verdict["passed"]]
        passing, passed = len(verdicts) - len(failing), bool(verdicts) and not failing
        unknown = passed and any(verdict["status"] == "unknown" for verdict in verdicts)
        return {
            "probe": probe,
            **names,
            "status": "unknown" if unknown else _status(passed, overall),
            "passed": passed,
            "reason": "AllPipelinesPass" if passed else "PipelinesFail" if verdicts else "NoActivePipelines",
            "message": f"{passing} of {len(verdicts)} active pipelines pass; all must",
            "counts": {"matching": passing, "required": max(1, len(verdicts)), "active": len(verdicts)},
            "failing": failing,
            "freshness": overall.show(),
        }

    def standing(self, engine: str, freshness: Freshness) -> Standing:
        contact, freshness = self._contact(engine, freshness)
        return Standing(contact, freshness.stale_because is not None)

    def judged(self, stream: str, pipeline: Pipeline, standing: Standing) -> Entity:
        """The pipeline's entity with its verdicts."""
        policy, _ = self._policy(stream, pipeline)
        entity = entity_under(stream, pipeline, policy)
        readiness = self._verdict(stream, pipeline, policy, "readyz", standing.contact)
        fields = {
            **entity.fields,
            "live": self._verdict(stream, pipeline, policy, "livez", standing.contact).passed,
            "ready": readiness.passed,
            "stale": standing.stale,
            "conditions": pipeline_conditions(pipeline, readiness),
        }
        return structs.replace(entity, fields=fields)

    def is_active(self, stream: str, pipeline: Pipeline) -> bool:
        """Whether it has or expects a core that is neither deleted nor retired."""
        return self._verdict(stream, pipeline, self._policy(stream, pipeline)[0], "livez", "good").active > 0

    def listed(self, stream: str, pipeline: Pipeline) -> list[Entity]:
        standing = self.standing(stream_names(stream)[0], self.view.freshness())
        return [self.judged(stream, pipeline, standing)] if pipeline.aggregate else []

    def in_full(self, stream: str, pipeline: Pipeline) -> dict[str, Any]:
        contact, freshness = self._contact(stream_names(stream)[0], self.view.freshness())
        entity = self.judged(stream, pipeline, Standing(contact, freshness.stale_because is not None))
        cores = [core_entity(stream, core) for _, core in sorted(pipeline.cores.items())]
        return {
            **show_with_retirement(entity, self.view),
            "cores": [show_with_retirement(core, self.view) for core in cores],
            "freshness": freshness.show(),
        }


def _explained(stream: str, verdict: Verdict, provenance: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "passed": verdict.passed,
        "reason": verdict.reason,
        "message": verdict.message,
        "rule": {"phases": verdict.phases, "quorum": str(verdict.quorum), **provenance},
        "counts": {
            "matching": verdict.matching,
            "required": verdict.required,
            "active": verdict.active,
            "unheard": verdict.unheard,
        },
        "failing": [show_entity(core_entity(stream, core)) for core in verdict.failing],
    }
