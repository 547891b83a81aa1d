"""Probe policies: which states count, and how many members must be in them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from lifecycles.verdicts.quorum import Quorum, parse_quorum

Probe = Literal["livez", "readyz"]
Origin = str  # of a policy: `config`, `default`, or the name of an owner that states its own

PROBES: tuple[Probe, ...] = ("livez", "readyz")
PROBE_SETTINGS = ("live_if", "ready_if", "live_quorum", "ready_quorum")


def _parse_count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value


def _parse_objective(value: object) -> float:
    if not isinstance(value, int | float) or isinstance(value, bool) or not 0 < value < 100:
        raise ValueError(f"{value!r} is not a percentage above 0 and below 100, such as 99.9")
    return float(value)


@dataclass(frozen=True)
class Terms:
    """The words of one kind's policies and verdicts."""

    kind: str
    names: tuple[str, ...]  # its naming fields. The first is its owner, which heartbeats speak for
    member: str  # what a quorum counts
    states: tuple[str, ...]  # of a member
    state_word: str = "state"
    member_kind: str = field(default="", repr=False)  # if that is not the word for a member

    @property
    def expected_setting(self) -> str:
        return f"expected_{self.member}s"

    @property
    def settings(self) -> dict[str, Callable[[object], object]]:
        """The parts of a policy, each with what reads it."""
        return {
            "live_if": self._parse_states,
            "ready_if": self._parse_states,
            "live_quorum": parse_quorum,
            "ready_quorum": parse_quorum,
            self.expected_setting: _parse_count,
            "objective": _parse_objective,
            **dict.fromkeys(self.names, str),
        }

    def _parse_states(self, value: object) -> tuple[str, ...]:
        """Read a list of states, or the same joined by commas."""
        word, by_lower_case = self.state_word, {state.lower(): state for state in self.states}
        names = value
        if isinstance(value, str):
            names = [value] if value.lower() in by_lower_case else [name for name in value.split(",") if name.strip()]
        if not isinstance(names, list):
            raise ValueError(f"{value!r} is not a list of {word}s")
        try:
            return tuple(by_lower_case[str(name).strip().lower()] for name in names)
        except KeyError as error:
            raise ValueError(f"{error} is not a {word}; the {word}s are {', '.join(self.states)}") from None


@dataclass(frozen=True)
class Policy:
    terms: Terms = field(repr=False)
    live_if: tuple[str, ...]
    ready_if: tuple[str, ...]
    live_quorum: Quorum = field(default=Quorum("AtLeast", 1))
    ready_quorum: Quorum = field(default=Quorum("All"))
    expected: int = 0  # members
    objective: float | None = field(default=None, repr=False)  # in per cent. No verdict depends on it
    only_objective: bool = field(default=False, repr=False)  # Then it leaves the verdicts to other policies
    patterns: tuple[tuple[str, str], ...] = ()  # shell-style, by naming field, for the subjects that it covers

    def rule(self, probe: Probe) -> tuple[tuple[str, ...], Quorum]:
        """The states that count for a probe, and how many members must be in them."""
        return (self.live_if, self.live_quorum) if probe == "livez" else (self.ready_if, self.ready_quorum)

    def covers(self, names: Sequence[str]) -> bool:
        return all(fnmatchcase(names[self.terms.names.index(name)], pattern) for name, pattern in self.patterns)

    def overridden(self, values: Mapping[str, object]) -> "Policy":
        """Raises ValueError, which names the setting at fault."""
        flat, parsers, group = dict(values), self.terms.settings, f"{self.terms.member}_probe"
        if isinstance(nested := flat.get(group), Mapping):
            del flat[group]
            flat.update(nested)
        changes: dict[str, Any] = {}
        patterns: dict[str, Any] = dict(self.patterns)
        for name, value in flat.items():
            if name not in parsers:
                raise ValueError(f"`{name}` is not part of a policy; the parts are {', '.join(parsers)}")
            target = patterns if name in self.terms.names else changes
            try:
                target["expected" if name == self.terms.expected_setting else name] = parsers[name](value)
            except ValueError as error:
                raise ValueError(f"`{name}`: {error}") from None
        only_objective = changes.keys() == {"objective"}
        return replace(self, **changes, only_objective=only_objective, patterns=tuple(sorted(patterns.items())))


def first_covering(policies: Iterable[Policy], names: Sequence[str]) -> Policy | None:
    return next((policy for policy in policies if policy.covers(names)), None)
