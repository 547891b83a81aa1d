"""Put pipelines' verdicts in words, for the probe routes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

from msgspec import Meta

from lifecycles.builtin.heartbeats import Contact, Standing
from lifecycles.pipeline.lifecycle import PIPELINE
from lifecycles.pipeline.state import NAMES, Pipeline, core_entity
from lifecycles.pipeline.verdicts import PipelineJudge
from lifecycles.verdicts.policy import Origin, Probe
from lifecycles.verdicts.verdict import RETIRED
from query_api.http.responses import show_entity, show_with_retirement
from query_api.state.freshness import Freshness, FreshnessBody
from query_api.state.live_view import LiveView
from schemas.keys import stream_key, stream_names

_Status = Literal["ok", "failed", "unknown"]


class Rule(TypedDict):
    phases: Annotated[Sequence[str], Meta(examples=[["Running", "Updating"]])]
    quorum: Annotated[str, Meta(examples=["All", "AtLeast(2)", "Percent(80)"])]
    policy: Origin
    overridden: NotRequired[list[str]]


class Counts(TypedDict):
    matching: int
    required: int
    active: int
    unheard: NotRequired[int]


class _Names(TypedDict, total=False):
    engine: str
    group: str
    pipeline: str


class _Judgement(_Names):
    probe: Probe
    status: _Status
    passed: Annotated[bool, Meta(description="Matches the status code")]
    reason: Annotated[str, Meta(examples=["QuorumMet"])]
    message: Annotated[str, Meta(examples=["2 of 2 active cores are Running or Updating; All needs 2"])]
    counts: Counts


class PipelineVerdict(_Judgement):
    rule: Rule
    failing: list[dict[str, Any]]  # cores


class Verdict(PipelineVerdict):
    freshness: FreshnessBody


class RolledUpVerdict(_Judgement):
    failing: list[PipelineVerdict]
    freshness: FreshnessBody


class BesideThePipeline(TypedDict):
    cores: list[dict[str, Any]]
    freshness: FreshnessBody


def _status(passed: bool, freshness: Freshness) -> _Status:
    if freshness.stale_because:
        return "unknown"
    return "ok" if passed else "failed"


def _all_retired(names: Mapping[str, str], freshness: Freshness) -> RolledUpVerdict:
    return {
        "probe": "livez",
        **cast(_Names, names),
        "status": _status(True, freshness),
        "passed": True,
        "reason": RETIRED,
        "message": "no pipeline is active, and what is retired needs no restart",
        "counts": {"matching": 0, "required": 0, "active": 0},
        "failing": [],
        "freshness": freshness.show(),
    }


@dataclass(frozen=True)
class Verdicts:
    view: LiveView

    @property
    def _judge(self) -> PipelineJudge:
        return cast(PipelineJudge, self.view.catalog.judges["pipeline"])

    def _remembered(
        self, stream: str, pipeline: Pipeline, probe: Probe, overrides: Mapping[str, str], freshness: Freshness
    ) -> tuple[PipelineVerdict, Freshness]:
        contact, freshness = self.view.contact_for_verdicts(stream, freshness)
        freshness = self.view.refolds.applied_to(freshness, stream)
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
    ) -> PipelineVerdict:
        policy, origin = self._judge.policy(stream, pipeline)
        policy = policy.overridden(overrides) if overrides else policy
        verdict = self._judge.verdict(stream, pipeline, policy, probe, contact, self.view.retirements)
        rule = Rule(phases=verdict.states, quorum=str(verdict.quorum), policy=origin)
        if overridden := sorted(name for name in overrides if name.startswith(probe.removesuffix("z"))):
            rule["overridden"] = overridden
        by_id = {each.id: each for each in PIPELINE.entities(stream, pipeline)} if verdict.failing else {}
        counts = Counts(
            matching=verdict.matching, required=verdict.required, active=verdict.active, unheard=verdict.unheard
        )
        return {
            "probe": probe,
            **cast(_Names, dict(zip(NAMES, stream_names(stream), strict=True))),
            # Liveness keeps its code when the engine is out of sight, but it is no longer known.
            "status": "unknown" if probe == "livez" and contact != "good" else _status(verdict.passed, freshness),
            "passed": verdict.passed,
            "reason": verdict.reason,
            "message": verdict.message,
            "rule": rule,
            "counts": counts,
            "failing": [show_entity(by_id[member]) for member in verdict.failing],
        }

    def of_pipeline(self, stream: str, pipeline: Pipeline, probe: Probe, overrides: Mapping[str, str]) -> Verdict:
        body, freshness = self._remembered(stream, pipeline, probe, overrides, self.view.freshness())
        return {**body, "freshness": freshness.show()}

    def of_many(
        self, pipelines: Mapping[str, Pipeline], probe: Probe, overrides: Mapping[str, str], names: Mapping[str, str]
    ) -> RolledUpVerdict:
        """Passes when every pipeline that is not deleted or retired does. With none, only what is retired is live."""
        freshness = overall = self.view.freshness()
        verdicts, has_retired = [], False
        for stream, pipeline in pipelines.items():
            verdict, own = self._remembered(stream, pipeline, probe, overrides, freshness)
            has_retired |= verdict["reason"] == RETIRED
            if verdict["counts"]["active"]:
                verdicts.append(verdict)
                overall = own if own.stale_because else overall
        if probe == "livez" and has_retired and not verdicts:
            return _all_retired(names, overall)
        failing = [verdict for verdict in verdicts if not verdict["passed"]]
        passing, passed = len(verdicts) - len(failing), bool(verdicts) and not failing
        unknown = passed and any(verdict["status"] == "unknown" for verdict in verdicts)
        return {
            "probe": probe,
            **cast(_Names, names),
            "status": "unknown" if unknown else _status(passed, overall),
            "passed": passed,
            "reason": "AllPipelinesPass" if passed else "PipelinesFail" if verdicts else "NoActivePipelines",
            "message": f"{passing} of {len(verdicts)} active pipelines pass; all must",
            "counts": {"matching": passing, "required": max(1, len(verdicts)), "active": len(verdicts)},
            "failing": failing,
            "freshness": overall.show(),
        }

    def of_retired(self, names: Mapping[str, str]) -> Verdict | RolledUpVerdict:
        """The liveness of retired pipelines that have left memory, for when history cannot be asked about them."""
        body = _all_retired(names, replace(self.view.freshness(), stale_because="history is not answering"))
        if len(names) < len(NAMES):
            return body
        policy, origin = self._judge.policy(stream_key(PIPELINE.name, *map(names.__getitem__, NAMES)), PIPELINE.initial)
        return cast(
            Verdict, {**body, "rule": Rule(phases=policy.live_if, quorum=str(policy.live_quorum), policy=origin)}
        )

    def in_full(self, stream: str, pipeline: Pipeline) -> dict[str, Any]:
        """A pipeline that has reported, with its verdicts and every core."""
        view = self.view
        contact, freshness = view.contact_for_verdicts(stream, view.freshness())
        freshness = view.refolds.applied_to(freshness, stream)
        entity = self._judge.judged(
            stream, pipeline, Standing(contact, bool(freshness.stale_because)), view.retirements
        )
        assert entity
        cores = [show_with_retirement(core_entity(stream, core), view) for _, core in sorted(pipeline.cores.items())]
        return {**show_with_retirement(entity, view), **BesideThePipeline(cores=cores, freshness=freshness.show())}
