"""What the reader of an engine's status and the fold agree on."""

import re
from collections import defaultdict
from collections.abc import Iterable

POLLED = "otap"  # the `source` of what was read from an engine's status
OUTCOMES = ("completed", "failed", "rollback_failed")  # the `reason` of a RolloutEnded
SINCE_START = "since_start"  # an attribute of a PolicyObserved whose policy is known to be that of the engine's start
# What an instance may still report after the engine has pruned it, besides a RuntimeError.
LATE_EVENTS = (
    "Ready", "ShutdownRequested", "IngressDrainStarted", "ReceiversDrained",
    "DownstreamShutdownStarted", "DrainDeadlineReached", "Drained",
)  # fmt: skip

_LISTED = re.compile(r"(\d{1,10})/(\d{1,19})", re.ASCII)


def write_listing(instances: Iterable[tuple[int, int]]) -> str:
    """The attribute `instances` or `joining` of an InstancesObserved, from cores and generations."""
    return " ".join(f"{core}/{generation}" for core, generation in sorted(instances))


def read_listing(text: str | None) -> dict[int, set[int]]:
    """The generations of each core. Raises ValueError."""
    if text is None:
        raise ValueError("the attribute `instances` is missing")
    listed = defaultdict(set)
    for word in text.split():
        if not (match := _LISTED.fullmatch(word)):
            raise ValueError(f"{word[:40]!r} in a list of instances is not CORE/GENERATION")
        listed[int(match[1])].add(int(match[2]))
    return dict(listed)
