"""Put verdicts in words, for the probe routes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from lifecycles.builtin.heartbeats import Contact
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.policy import Probe
from lifecycles.verdicts.verdict import RETIRED, titled
from query_api.http.responses import show_entity
from query_api.state.freshness import Freshness
from query_api.state.live_view import LiveView
from query_api.verdicts.bodies import Counts, RolledUpVerdict, Rule, Status, SubjectVerdict, Verdict
from schemas.keys import owner_of, stream_key, stream_names
from schemas.times import format_time

Times = tuple[int, int]  # when `passed` last changed, and the latest event or heartbeat


def _status(passed: bool, freshness: Freshness) -> Status:
    if freshness.stale_because:
        return "unknown"
    return "ok" if passed else "failed"


@dataclass(slots=True)
class Answers:
    """To one probe of one kind."""

    view: LiveView
    judge: Judge[Any]
    probe: Probe
    overrides: Mapping[str, str] = field(default_factory=dict)  # parts of the policy, from the request

    @property
    def _overridden(self) -> list[str]:
        return sorted(name for name in self.overrides if name.startswith(self.probe.removesuffix("z")))

    def _shown(self, times: Times | None) -> dict[str, str | None]:
        if not times:
            return {"since": None, "last_heard": None}
        since = None if self.overrides and self._overridden else format_time(times[0])
        return {"since": since, "last_heard": format_time(times[1])}

    def _remembered(self, stream: str, state: Any, contact: Contact, freshness: Freshness) -> dict[str, Any]:
        # Most probes ask again about a subject that has not changed.
        memo = {} if self.overrides else self.view.memo(stream, state)
        question = (self.probe, contact, not freshness.stale_because)
        if question not in memo:
            memo[question] = self._answer(stream, state, contact, freshness)
        return memo[question]  # type: ignore[no-any-return]

    def _answer(self, stream: str, state: Any, contact: Contact, freshness: Freshness) -> dict[str, Any]:
        judge, probe = self.judge, self.probe
        policy, origin = judge.policy(stream, state)
        policy = policy.overridden(self.overrides) if self.overrides else policy
        verdict = judge.verdict(stream, state, policy, probe, contact, self.view.retirements)
        rule = Rule(phases=verdict.states, quorum=str(verdict.quorum), policy=origin)
        if self._overridden:
            rule["overridden"] = self._overridden
        entities = self.view.catalog.lifecycle_of(stream).entities(stream, state) if verdict.failing else ()
        by_id = {entity.id: entity for entity in entities}
        return {
            "probe": probe,
            "kind": judge.terms.kind,
            "id": stream,
            **dict(zip(judge.terms.names, stream_names(stream), strict=True)),
            # With the owner out of sight, liveness keeps its HTTP status code, but is reported as unknown.
            "status": "unknown" if judge.is_unknown(probe, contact) else _status(verdict.passed, freshness),
            "passed": verdict.passed,
            "reason": verdict.reason,
            "message": verdict.message,
            **self._shown(None),
            "rule": rule,
            "counts": Counts(
                matching=verdict.matching, required=verdict.required, active=verdict.active, unheard=verdict.unheard
            ),
            "failing": [show_entity(by_id[member]) for member in verdict.failing],
        }

    def of_one(self, stream: str, state: Any, times: Times | None = None) -> Verdict:
        contact, freshness = self.view.contact_for_verdicts(stream, self.view.freshness())
        freshness = self.view.refolds.applied_to(freshness, stream)
        body = self._remembered(stream, state, contact, freshness)
        return cast(Verdict, {**body, **self._shown(times), "freshness": freshness.show()})

    def _of_each(self, states: Mapping[str, Any]) -> tuple[list[dict[str, Any]], Freshness]:
        """Their verdicts, and how fresh those of the active ones are."""
        freshness = overall = self.view.freshness()
        verdicts, contacts = [], dict[str, tuple[Contact, Freshness]]()
        for stream, state in states.items():
            if (owner := owner_of(stream)) not in contacts:
                contacts[owner] = self.view.contact_for_verdicts(stream, freshness)
            contact, own = contacts[owner]
            own = self.view.refolds.applied_to(own, stream)
            verdicts.append(self._remembered(stream, state, contact, own))
            if own.stale_because and verdicts[-1]["counts"]["active"]:
                overall = own
        return verdicts, overall

    def of_many(
        self, states: Mapping[str, Any], names: Mapping[str, str], times: Mapping[str, Times]
    ) -> RolledUpVerdict:
        """Passes when every subject that is not deleted or retired does. With none, only what is retired is live."""
        every, freshness = self._of_each(states)
        active = [verdict for verdict in every if verdict["counts"]["active"]]
        failing = [verdict for verdict in active if not verdict["passed"]]
        changes = [times[each["id"]][0] for each in failing or active or every]
        overall = (min if failing else max)(changes), max(times[each["id"]][1] for each in active or every)
        if self.probe == "livez" and not active and any(verdict["reason"] == RETIRED for verdict in every):
            return self._all_retired(names, freshness, overall)
        passing, passed, kind = len(active) - len(failing), bool(active) and not failing, self.judge.terms.kind
        unknown = passed and any(verdict["status"] == "unknown" for verdict in active)
        if self.probe == "readyz" and failing:
            unknown = all(verdict["status"] == "unknown" for verdict in failing)
        reason = "All{}sPass" if passed else "{}sFail" if active else "NoActive{}s"
        body: dict[str, Any] = {
            "probe": self.probe,
            "kind": kind,
            **names,
            "status": "unknown" if unknown else _status(passed, freshness),
            "passed": passed,
            "reason": reason.format(titled(kind)),
            "message": f"{passing} of {len(active)} active {kind}s pass; all must",
            **self._shown(overall),
            "counts": Counts(matching=passing, required=max(1, len(active)), active=len(active)),
            "failing": [cast(SubjectVerdict, {**each, **self._shown(times[each["id"]])}) for each in failing],
            "freshness": freshness.show(),
        }
        return cast(RolledUpVerdict, body)

    def _all_retired(self, names: Mapping[str, str], freshness: Freshness, times: Times | None) -> RolledUpVerdict:
        body: dict[str, Any] = {
            "probe": "livez",
            "kind": self.judge.terms.kind,
            **names,
            "status": _status(True, freshness),
            "passed": True,
            "reason": RETIRED,
            "message": f"no {self.judge.terms.kind} is active, and what is retired needs no restart",
            **self._shown(times),
            "counts": Counts(matching=0, required=0, active=0),
            "failing": [],
            "freshness": freshness.show(),
        }
        return cast(RolledUpVerdict, body)

    def of_retired(self, names: Mapping[str, str]) -> Verdict | RolledUpVerdict:
        """The liveness of retired subjects that have left memory, for when history cannot be asked about them."""
        freshness = replace(self.view.freshness(), stale_because="history is not answering")
        body, (lifecycle, _) = self._all_retired(names, freshness, None), self.view.catalog.kinds[self.judge.terms.kind]
        if len(names) < len(lifecycle.names):
            return body
        stream = stream_key(lifecycle.name, *map(names.__getitem__, lifecycle.names))
        policy, origin = self.judge.policy(stream, lifecycle.initial)
        rule = Rule(phases=policy.live_if, quorum=str(policy.live_quorum), policy=origin)
        return cast(Verdict, {**body, "id": stream, "rule": rule})
