"""A declaration's states as the tables that the fold looks moves up in."""

from collections.abc import Mapping
from hashlib import sha256

from lifecycles.declared.declaration import Declaration, State
from lifecycles.engine.tones import TONES


def followers(states: Mapping[str, State], name: str) -> tuple[str, ...]:
    """The states that may come straight after this one."""
    state = states[name]
    allowed = state.next if state.next is not None else () if state.end else states
    return tuple(each for each in allowed if each != name)


def _skipped(following: Mapping[str, tuple[str, ...]], start: str) -> dict[str, int]:
    """For each state that can be reached, the fewest that lie between."""
    found, edge, between = {start: 0}, [start], 0
    while edge and len(found) < len(following):
        edge = sorted({each for name in edge for each in following[name]} - found.keys())
        found |= dict.fromkeys(edge, between)
        between += 1
    return found


class Moves:
    """All that the fold knows of a declaration's states."""

    def __init__(self, declaration: Declaration) -> None:
        states = declaration.states
        following = {name: followers(states, name) for name in states}
        self.leads_to = {each: name for name, state in states.items() for each in (name, *state.on)}  # by type
        self._in_any_case = {each.lower(): name for each, name in self.leads_to.items()}
        self.skipped = {name: _skipped(following, name) for name in states}  # from one state to another
        self.ends = {name: state.end for name, state in states.items()}
        places = {name: place for place, name in enumerate(states)}
        self.ranks = {each: places[name] for each, name in self.leads_to.items()}
        worst_first = sorted(states, key=lambda name: TONES.index(states[name].tone)) if declaration.member else []
        self.severity = {name: place for place, name in enumerate(worst_first)}

    def state_after(self, event_type: str) -> str | None:
        """None if the type is unknown."""
        if not self.leads_to:
            return event_type
        return self.leads_to.get(event_type) or self._in_any_case.get(event_type.strip().lower())


def digest_of(declaration: Declaration, moves: Moves) -> str:
    """Stands for all that the fold's result depends on. Limits, `read` and most tones are no part of that."""
    skipped = [(name, sorted(reached.items())) for name, reached in moves.skipped.items()]
    named = (declaration.names, declaration.member, declaration.fields)
    tables = (sorted(moves.leads_to.items()), skipped, moves.ends, moves.severity)
    return sha256(ascii((named, tables)).encode()).hexdigest()[:16]
