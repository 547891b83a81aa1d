"""What a kind supplies to get probes, verdict history and availability."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import Contact, Standing
from lifecycles.builtin.retirement import Retirements
from lifecycles.engine.model import Entity
from lifecycles.engine.spells import Spells
from lifecycles.verdicts.outlook import Outlook, outlook_of, verdict_spells
from lifecycles.verdicts.policy import PROBES, Origin, Policy, Probe, first_covering
from lifecycles.verdicts.verdict import Census, Verdict, on_members
from schemas.keys import stream_names

S = TypeVar("S")


class Judge(ABC, Generic[S]):
    """Gives verdicts to a stream's subject, which is the entity that has the stream's key as its id."""

    further_fields: Mapping[str, Any] = MappingProxyType({})  # the types of what `further` gives
    is_observed = False  # Only an observer speaks for its owner, so lost contact says nothing of its readiness.
    asked_by: Sequence[str] = ()  # fewer names than its stream has, which as a rule still mean one subject

    def may_be_routine(self, probe: Probe, lasted: int) -> bool:
        """Whether an ordinary change can fail a probe for so long, so that a past failure alone is no news."""
        return False

    def __init__(self, default: Policy, policies: Sequence[Policy] = ()) -> None:
        self.default, self.terms = default, default.terms
        policies = [each for each in policies if each.terms.kind == self.terms.kind]
        self.policies = judging = [each for each in policies if not each.only_objective]
        self._with_objectives = [each for each in policies if each.objective]
        self._covering = lru_cache(maxsize=1 << 17)(lambda stream: first_covering(judging, stream_names(stream)))

    @property
    def digest(self) -> str:
        """Stands for all the configuration that its verdicts depend on."""
        return sha256(repr((self.terms, self.default, *self.policies)).encode()).hexdigest()[:16]

    @abstractmethod
    def has_subject(self, state: S) -> bool:
        """False while there is nothing to judge. Only `policy` may then be asked about that state."""

    @abstractmethod
    def subject(self, stream: str, state: S, policy: Policy) -> Entity:
        """The entity that is judged, without its verdicts. It is `opened` when there is first something to judge."""

    @abstractmethod
    def census(self, stream: str, state: S, policy: Policy) -> Census:
        """The members, in the order in which failing ones are listed. A subject may be its own sole member."""

    def policy(self, stream: str, state: S) -> tuple[Policy, Origin]:
        """The first configured policy that covers the subject applies whole."""
        configured = self._covering(stream) if self.policies else None
        return (configured, "config") if configured else (self.default, "default")

    def objective(self, stream: str) -> float | None:
        """That of the first configured policy that covers the subject and has one."""
        return (first_covering(self._with_objectives, stream_names(stream)) or self.default).objective

    def is_unknown(self, probe: Probe, contact: Contact) -> bool:
        """Whether a verdict, passed or not, is no longer known for want of contact."""
        return contact != "good" and (probe == "livez" or self.is_observed)

    def current(self, states: Mapping[str, S]) -> Mapping[str, S]:
        """By stream, those of some subjects that no other of them has replaced."""
        return states

    def further(self, state: S, readiness: Verdict) -> Mapping[str, Any]:
        """What else the subject shows beside its verdicts."""
        return {}

    def verdict(
        self, stream: str, state: S, policy: Policy, probe: Probe, contact: Contact, retirements: Retirements
    ) -> Verdict:
        """A kind that knows its members only by number overrides this."""
        return on_members(stream, self.census(stream, state, policy), policy, probe, contact, retirements)

    def outlooks(self, stream: str, state: S, policy: Policy) -> Sequence[Outlook]:
        """Of each probe. The fold asks at every event, so a busy kind overrides this, with `outlooks_on`."""
        unheard_state = self.census(stream, state, policy).unheard_state
        verdicts = (self.verdict(stream, state, policy, probe, "good", {}) for probe in PROBES)
        return [outlook_of(verdict, policy, unheard_state) for verdict in verdicts]

    def spells(self, stream: str, before: Spells, state: S, time: int) -> Spells:
        """What the fold stores of its verdicts."""
        if not self.has_subject(state):
            return before
        return verdict_spells(before, self.outlooks(stream, state, self.policy(stream, state)[0]), time)

    def judged(self, stream: str, state: S, standing: Standing, retirements: Retirements) -> Entity | None:
        """The subject with its verdicts among its fields, or None if the stream has none."""
        if not self.has_subject(state):
            return None
        policy, _ = self.policy(stream, state)
        entity = self.subject(stream, state, policy)
        readiness = self.verdict(stream, state, policy, "readyz", standing.contact, retirements)
        fields = {
            **entity.fields,
            "live": self.verdict(stream, state, policy, "livez", standing.contact, retirements).passed,
            "ready": readiness.passed,
            "stale": standing.stale,
            **self.further(state, readiness),
        }
        return replace(entity, fields=fields)

    def is_active(self, stream: str, state: S, retirements: Retirements) -> bool:
        """Whether it has or expects a member that is neither gone nor retired."""
        if not self.has_subject(state):
            return False
        return self.verdict(stream, state, self.policy(stream, state)[0], "livez", "good", retirements).active > 0
