"""Judge an entity of a declared lifecycle by the states of its members."""

from collections.abc import Sequence

from lifecycles.declared.declaration import Declaration
from lifecycles.declared.rules import Rules
from lifecycles.declared.state import Stream
from lifecycles.engine.model import Entity
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.outlook import Outlook, outlooks_on
from lifecycles.verdicts.policy import Policy, Terms
from lifecycles.verdicts.verdict import Census, Member


def default_policy(declaration: Declaration) -> Policy:
    """What has not ended is live, and it is ready unless its tone is `bad`."""
    name, states = declaration.name, declaration.states
    terms = Terms(
        name, declaration.names, declaration.member or name, tuple(states), member_kind=declaration.member_kind
    )
    live = tuple(each for each, state in states.items() if not state.end)
    return Policy(terms, live, tuple(each for each in live if states[each].tone != "bad"))


class DeclaredJudge(Judge[Stream]):
    def __init__(self, declaration: Declaration, rules: Rules) -> None:
        default = default_policy(declaration)
        super().__init__(default, [default.overridden(each) for each in declaration.probes or ()])
        self._rules = rules

    def has_subject(self, state: Stream) -> bool:
        return state.whole is not None

    def subject(self, stream: str, state: Stream, policy: Policy) -> Entity:
        return self._rules.whole(stream, state)

    def census(self, stream: str, state: Stream, policy: Policy) -> Census:
        assert state.whole
        things = {self._rules.member_id(stream, name): each for name, each in state.members.items()}
        members = [
            Member(key, each.state, each.since, self._rules.is_closed(each))
            for key, each in (things or {stream: state.whole}).items()
        ]
        return Census(state.whole.since, members, _unheard(policy, sum(not each.gone for each in members)))

    def outlooks(self, stream: str, state: Stream, policy: Policy) -> Sequence[Outlook]:
        is_closed = self._rules.is_closed
        states = [each.state for each in state.members.values() or [state.whole] if each and not is_closed(each)]
        return outlooks_on(policy, states, _unheard(policy, len(states)), "")


def _unheard(policy: Policy, open_members: int) -> int:
    """Once all its members have ended, so has the whole, and it expects none."""
    return max(0, policy.expected - open_members) if open_members else 0
