"""Probe policies: which phases count, and how many cores must be in them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

import msgspec

from lifecycles.engine.quorum import Quorum, parse_quorum
from lifecycles.pipeline.machine import PHASES

PROBE_SETTINGS = ("live_if", "ready_if", "live_quorum", "ready_quorum")
MAX_POLICY_LENGTH = 1024
_PHASE_BY_LOWER_CASE = {phase.lower(): phase for phase in PHASES}

Origin = Literal["config", "engine", "default"]


def parse_phases(value: object) -> tuple[str, ...]:
    """Read a list of phases, or the same joined by commas."""
    names = [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    if not isinstance(names, list):
        raise ValueError(f"{value!r} is not a list of phases")
    try:
        return tuple(_PHASE_BY_LOWER_CASE[str(name).strip().lower()] for name in names)
    except KeyError as error:
        raise ValueError(f"{error} is not a phase; the phases are {', '.join(PHASES)}") from None


def _parse_count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count")
    return value


_PARSERS: dict[str, Callable[[object], object]] = {
    "live_if": parse_phases,
    "ready_if": parse_phases,
    "live_quorum": parse_quorum,
    "ready_quorum": parse_quorum,
    "expected_cores": _parse_count,
    "engine": str,
    "group": str,
    "pipeline": str,
}


@dataclass(frozen=True)
class Policy:
    live_if: tuple[str, ...] = tuple(phase for phase in PHASES if phase != "Deleted")
    ready_if: tuple[str, ...] = ("Running", "Updating")
    live_quorum: Quorum = field(default=Quorum("AtLeast", 1))
    ready_quorum: Quorum = field(default=Quorum("All"))
    expected_cores: int = 0
    # Shell-style patterns for the pipelines that it covers.
    engine: str = "*"
    group: str = "*"
    pipeline: str = "*"

    def overridden(self, values: Mapping[str, object]) -> "Policy":
        """Raises ValueError, which names the setting at fault."""
        flat = dict(values)
        if isinstance(nested := flat.get("core_probe"), Mapping):
            del flat["core_probe"]
            flat.update(nested)
        changes: dict[str, Any] = {}
        for name, value in flat.items():
            if name not in _PARSERS:
                raise ValueError(f"`{name}` is not part of a policy; the parts are {', '.join(_PARSERS)}")
            try:
                changes[name] = _PARSERS[name](value)
            except ValueError as error:
                raise ValueError(f"`{name}`: {error}") from None
        return replace(self, **changes)


DEFAULT_POLICY = Policy()


@lru_cache(maxsize=1024)
def engine_policy(text: str) -> Policy:
    """Read the `policy` of a PolicyObserved event. Raises ValueError."""
    if len(text) > MAX_POLICY_LENGTH:
        raise ValueError(f"it has over {MAX_POLICY_LENGTH} characters")
    try:
        values = msgspec.json.decode(text or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("it is not a JSON object") from None
    if unknown := sorted(set(values) - {*PROBE_SETTINGS, "core_probe"}):
        raise ValueError(f"`{unknown[0]}` is not part of an engine's policy; the parts are {', '.join(PROBE_SETTINGS)}")
    return DEFAULT_POLICY.overridden(values)


def policy_for(policies: Sequence[Policy], names: Sequence[str], engines_own: str = "") -> tuple[Policy, Origin]:
    """The first configured policy that matches engine, group and pipeline applies whole, or else the engine's own."""
    for policy in policies:
        if all(map(fnmatchcase, names, (policy.engine, policy.group, policy.pipeline))):
            return policy, "config"
    return (engine_policy(engines_own), "engine") if engines_own else (DEFAULT_POLICY, "default")
