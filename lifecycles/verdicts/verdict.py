"""One probe's verdict on a group of members, under lost contact and retirements."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lifecycles.builtin.heartbeats import Contact
from lifecycles.builtin.retirement import Retirements, covering
from lifecycles.verdicts.policy import Policy, Probe
from lifecycles.verdicts.quorum import Quorum

RETIRED = "Retired"  # a verdict's reason
NO_ACTIVE = "NoActive"  # how the reason starts when every member is deleted
LOST_CONTACT = {
    "unreachable": ("Unreachable", "cannot be reached"),
    "silent": ("Silent", "has stopped sending heartbeats"),
}


class Member(Struct, frozen=True, array_like=True, gc=False):
    id: str
    state: str
    since: int  # its last sign of life, which undoes an earlier retirement
    gone: bool = False  # it is not counted


class Census(Struct, frozen=True, array_like=True, gc=False):
    """All that a verdict needs of a stream's state."""

    since: int  # of the whole
    members: Sequence[Member]
    unheard: int = 0  # further members that are expected
    unheard_state: str = ""  # what those count as


class Tally(NamedTuple):
    matching: int
    active: int
    unheard: int = 0
    failing: Sequence[str] = ()  # the ids of members


class Verdict(Struct, frozen=True):
    passed: bool
    reason: str
    message: str
    states: Sequence[str]
    quorum: Quorum
    matching: int
    required: int
    active: int  # With none, the subject is deleted or retired. Roll-ups and availability leave it out
    unheard: int
    failing: Sequence[str]  # the ids of members


def titled(word: str) -> str:
    """A word as part of a reason: `ci_job` gives `CiJob`."""
    return word.title().replace("_", "")


def under_contact(verdict: Verdict, policy: Policy, probe: Probe, contact: Contact) -> Verdict:
    """Liveness keeps its last verdict: losing sight of something is no reason to restart it."""
    if probe == "livez" or contact not in LOST_CONTACT:
        return verdict
    (how, lost), owner = LOST_CONTACT[contact], policy.terms.names[0]
    message = f"the {owner} {lost}; when last seen, {verdict.message}"
    return replace(verdict, passed=False, reason=titled(owner) + how, message=message)


def on_tally(tally: Tally, policy: Policy, probe: Probe, contact: Contact = "good") -> Verdict:
    """The verdict on members that have been counted."""
    (states, quorum), member = policy.rule(probe), policy.terms.member
    matching, active, unheard, failing = tally
    required = quorum.required(active)
    passed = matching >= required and (active > 0 or probe == "livez")
    reason = "QuorumMet" if passed else "QuorumNotMet"
    message = f"{matching} of {active} active {member}s are {' or '.join(states)}; {quorum} needs {required}"
    verdict = Verdict(passed, reason, message, states, quorum, matching, required, active, unheard, failing)
    if not active and not passed:
        return replace(verdict, reason=f"{NO_ACTIVE}{titled(member)}s", message=f"every {member} is deleted")
    return under_contact(verdict, policy, probe, contact)


def on_members(
    stream: str, census: Census, policy: Policy, probe: Probe, contact: Contact, retirements: Retirements
) -> Verdict:
    """The verdict in which retired members are neither counted nor expected.

    What is retired is not ready, but passes for live: nobody should restart it.
    """
    states, left = policy.rule(probe)[0], census.members
    if retirements:
        left = [member for member in left if not covering(retirements, member.id, member.since)]
    whole = None if left else covering(retirements, stream, census.since)
    heard, unheard = [member for member in left if not member.gone], 0 if whole else census.unheard
    failing = [member.id for member in heard if member.state not in states]
    matching = len(heard) - len(failing) + (unheard if census.unheard_state in states else 0)
    verdict = on_tally(Tally(matching, len(heard) + unheard, unheard, failing), policy, probe, contact)
    if whole or (len(left) < len(census.members) and not verdict.active):
        each = f"every {policy.terms.member} is {'deleted or ' * bool(left)}retired"
        why = f"it is retired: {whole.reason}" if whole else each
        required = 0 if probe == "livez" else verdict.required
        return replace(verdict, passed=probe == "livez", reason=RETIRED, message=why, required=required)
    return verdict
