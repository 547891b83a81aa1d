"""A stream's verdicts as its own events give them: in good contact, and with nothing retired."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from lifecycles.engine.spells import FROM_THE_BEGINNING, Spell, Spells
from lifecycles.verdicts.policy import PROBES, Policy, Probe
from lifecycles.verdicts.verdict import Tally, Verdict, on_tally

PASSED, FAILED = "passed", "failed"


class Outlook(NamedTuple):
    """What the spell of one probe holds."""

    state: str
    reason: str
    inactive: bool
    # What SQL needs to count again without retired members: a digit for each of the terms' states that says whether
    # it counts, the quorum's kind and amount, how many members are unheard, and how many of those count.
    rule: str


def outlook_of(verdict: Verdict, policy: Policy, unheard_state: str) -> Outlook:
    counting = "".join(str(int(state in verdict.states)) for state in policy.terms.states)
    unheard = f"{verdict.unheard} {verdict.unheard * (unheard_state in verdict.states)}"
    rule = f"{counting} {verdict.quorum.kind} {verdict.quorum.amount} {unheard}"
    return Outlook(PASSED if verdict.passed else FAILED, verdict.reason, not verdict.active, rule)


def _on_states(policy: Policy, states: Sequence[str], unheard: int, unheard_state: str) -> tuple[Outlook, ...]:
    def verdict(probe: Probe) -> Verdict:
        good = policy.rule(probe)[0]
        matching = sum(map(states.count, set(good))) + unheard * (unheard_state in good)
        return on_tally(Tally(matching, len(states) + unheard, unheard), policy, probe)

    return tuple(outlook_of(verdict(probe), policy, unheard_state) for probe in PROBES)


_remembered = lru_cache(maxsize=1 << 12)(_on_states)


def outlooks_on(policy: Policy, states: Sequence[str], unheard: int, unheard_state: str) -> tuple[Outlook, ...]:
    """Of each probe, from the states of the members that are not gone. It costs far less than a census."""
    if len(states) > 16:
        return _on_states(policy, states, unheard, unheard_state)
    return _remembered(policy, tuple(states), unheard, unheard_state)


def _next_spell(spell: Spell, outlook: Outlook, time: int) -> Spell:
    """`since` is when `state` last changed. `earlier` is the spell before, for as long as a tie may bring it back."""
    if (spell.state, spell.reason, spell.flagged, spell.detail) == outlook:
        return replace(spell, earlier=()) if spell.earlier and time > spell.start else spell
    before = spell.earlier[0] if spell.earlier and time == spell.start else replace(spell, earlier=())
    since = before.since if before.state == outlook.state else time
    return Spell(spell.aspect, time, *outlook, since=since, earlier=(before,))


def verdict_spells(spells: Spells, outlooks: Sequence[Outlook], time: int) -> Spells:
    """The spell of each probe at a time."""
    if not spells:
        return tuple(Spell(probe, FROM_THE_BEGINNING, *each) for probe, each in zip(PROBES, outlooks, strict=True))
    live, ready = _next_spell(spells[0], outlooks[0], time), _next_spell(spells[1], outlooks[1], time)
    return spells if live is spells[0] and ready is spells[1] else (live, ready)
