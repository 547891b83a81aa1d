"""Judge a workload by how many of its desired pods are ready."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import Contact, Standing
from lifecycles.builtin.retirement import Retirements, covering
from lifecycles.engine.model import Entity
from lifecycles.kubernetes.objects import Snapshot, Tracked
from lifecycles.kubernetes.workload import BATCH, NAMES, WORKLOAD, available
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.policy import Policy, Probe, Terms
from lifecycles.verdicts.quorum import Quorum
from lifecycles.verdicts.verdict import Census, Member, Tally, Verdict, on_members, on_tally, under_contact
from schemas.times import MINUTE


class _AsItsControllerSays(Quorum):
    """A Deployment's Available condition, or else all. A policy that gives `All` asks for all of a Deployment's too."""

    def __str__(self) -> str:
        return "Available"


_USUAL = _AsItsControllerSays("All")
_READY = ("ready",)
DEFAULT_POLICY = Policy(
    Terms("workload", NAMES, "pod", ("ready", "available"), member_kind="workload"), _READY, _READY, ready_quorum=_USUAL
)


def _on_counts(snapshot: Snapshot, policy: Policy, probe: Probe) -> Verdict:
    """A policy's `expected_pods` is the least that counts as desired.

    One that desires no pod still counts as one active member, or roll-ups and availability would leave it out.
    """
    (states, quorum), desired = policy.rule(probe), max(snapshot.workload.desired, policy.expected)
    counts = {"ready": snapshot.workload.ready, "available": available(snapshot)}  # What is available is ready too.
    matching = min(desired, max((counts[state] for state in states), default=0))
    counted = f"{matching} of {desired} desired pods are {' or '.join(states)}"
    condition = snapshot.conditions.get("Available") if snapshot.kind == "Deployment" else None
    if not desired and (probe == "livez" or quorum.kind != "AtLeast"):
        return Verdict(True, "NoneDesired", "no pod is desired", states, quorum, 0, 0, 1, 0, ())
    if quorum == _USUAL and condition and states == _READY and not policy.expected:
        passed = condition.status == "True"
        required = min(matching, desired) if passed else min(matching + 1, desired)  # Its minimum is not published.
        message = f"its Available condition is {condition.status}; {counted}"
        reason = "Available" if passed else "Unavailable"
        return Verdict(passed, reason, message, states, quorum, matching, required, desired, 0, ())
    quorum = Quorum(quorum.kind, quorum.amount)
    passed = matching >= (required := quorum.required(desired))
    reason, message = "QuorumMet" if passed else "QuorumNotMet", f"{counted}; {quorum} needs {required}"
    return Verdict(passed, reason, message, states, quorum, matching, required, desired or 1, 0, ())


class WorkloadJudge(Judge[Tracked]):
    further_fields = MappingProxyType({"live": bool | None, "ready": bool | None})
    is_observed = True
    asked_by = ("cluster", "namespace", "name")

    def __init__(self, policies: Sequence[Policy] = ()) -> None:
        super().__init__(DEFAULT_POLICY, policies)

    def may_be_routine(self, probe: Probe, lasted: int) -> bool:
        """A rollout can lack one pod for hours, and all of them for as long as pods take to stop and start."""
        return probe == "readyz" or lasted < 15 * MINUTE

    def has_subject(self, state: Tracked) -> bool:
        return state.snapshot is not None and state.snapshot.kind not in BATCH

    def subject(self, stream: str, state: Tracked, policy: Policy) -> Entity:
        return next(iter(WORKLOAD.entities(stream, state)))

    def census(self, stream: str, state: Tracked, policy: Policy) -> Census:
        """Its pods are known only by number, so it is the whole that can be retired."""
        return Census(state.since, [Member(stream, state.state, state.since, state.closed)])

    def verdict(
        self, stream: str, state: Tracked, policy: Policy, probe: Probe, contact: Contact, retirements: Retirements
    ) -> Verdict:
        assert state.snapshot
        if retirements and covering(retirements, stream, state.since):
            return on_members(stream, self.census(stream, state, policy), policy, probe, contact, retirements)
        if state.closed:
            why = "it is deleted" if state.deleted_at else "it is no longer watched"
            return replace(on_tally(Tally(0, 0), policy, probe), message=why)
        return under_contact(_on_counts(state.snapshot, policy, probe), policy, probe, contact)

    def judged(self, stream: str, state: Tracked, standing: Standing, retirements: Retirements) -> Entity | None:
        if state.snapshot is None or self.has_subject(state):
            return super().judged(stream, state, standing, retirements)
        entity = self.subject(stream, state, self.default)
        return replace(entity, fields={**entity.fields, "live": None, "ready": None, "stale": standing.stale})

    def current(self, states: Mapping[str, Tracked]) -> Mapping[str, Any]:
        """A name has one workload at a time, so the earlier ones are gone, even if nobody saw them go."""

        def seniority(stream: str) -> tuple[int, bool, tuple[int, int], str]:
            snapshot = states[stream].snapshot
            assert snapshot
            return snapshot.created, not states[stream].closed, snapshot.version, stream

        newest = {stream.rpartition(".")[0]: stream for stream in sorted(states, key=seniority)}
        return {stream: states[stream] for stream in sorted(newest.values())}
