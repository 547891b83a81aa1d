"""A declaration's states as the tables that the fold looks moves up in."""

from collections.abc import Mapping
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, TypeVar

from lifecycles.declared.declaration import MAX_STATES, Declaration, State
from lifecycles.engine.tones import TONES

T = TypeVar("T")


def followers(states: Mapping[str, State], name: str) -> tuple[str, ...]:
    """The states that may come straight after this one."""
    state = states[name]
    allowed = state.next if state.next is not None else () if state.end else states
    return tuple(each for each in allowed if each != name)


def _skipped(states: Mapping[str, State], start: str) -> dict[str, int]:
    """For each state that can be reached, the fewest that lie between. Empty if `start` is no state."""
    if start not in states:
        return {}
    found, edge, between = {start: 0}, {start}, 0
    while edge and len(found) < len(states):
        edge = {each for name in edge for each in followers(states, name) if each not in found}
        found |= dict.fromkeys(edge, between)
        between += 1
    return found


class _ByType(dict[str, T]):
    """`get` also finds a type in another letter case, or with spaces around it."""

    def __init__(self, values: Mapping[str, T]) -> None:
        super().__init__({each.lower(): value for each, value in values.items()} | dict(values))

    def get(self, event_type: str, default: Any = None, /) -> Any:
        return self[event_type] if event_type in self else super().get(event_type.strip().lower(), default)


class Moves:
    """All that the fold knows of a declaration's states."""

    def __init__(self, declaration: Declaration) -> None:
        states = declaration.states
        leads_to = {each: name for name, state in states.items() for each in (name, *state.on)}
        self._leads_to = _ByType(leads_to)
        self.skipped_from = lru_cache(MAX_STATES)(partial(_skipped, states))
        self.ends = {name: state.end for name, state in states.items()}
        places = {name: place for place, name in enumerate(states)}
        self.ranks = _ByType({each: places[name] for each, name in leads_to.items()})
        worst_first = sorted(states, key=lambda name: TONES.index(states[name].tone)) if declaration.member else []
        self.severity = {name: place for place, name in enumerate(worst_first)}

    def state_after(self, event_type: str) -> str | None:
        """None if the type is unknown."""
        return self._leads_to.get(event_type) if self._leads_to else event_type


def digest_of(declaration: Declaration, moves: Moves) -> str:
    """Stands for all that the fold's result depends on. Limits, `read` and most tones are no part of that."""
    states = [(it.name, it.next and sorted(it.next), sorted(it.on), it.end) for it in declaration.states.values()]
    named = (declaration.names, declaration.member, declaration.fields)
    return sha256(ascii((named, states, moves.severity)).encode()).hexdigest()[:16]
