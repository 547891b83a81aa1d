"""A pipeline's default policy, and the one that its engine states."""

from functools import lru_cache
from typing import Any

import msgspec

from lifecycles.pipeline.machine import PHASES
from lifecycles.pipeline.state import NAMES
from lifecycles.verdicts.policy import PROBE_SETTINGS, Policy, Terms

MAX_POLICY_LENGTH = 1024

DEFAULT_POLICY = Policy(
    Terms("pipeline", NAMES, "core", PHASES, "phase"),
    live_if=tuple(phase for phase in PHASES if phase != "Deleted"),
    ready_if=("Running", "Updating"),
)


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
