"""One phase for a whole pipeline, from the phases of its cores."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from lifecycles.pipeline.machine import REASONS, Status

AGGREGATED_PHASES = (
    "Starting", "RunningAll", "RunningDegraded", "Updating", "RollingBack", "Draining",
    "StoppedAll", "StoppedPartial", "Rejected", "Failed", "Deleting", "Deleted",
)  # fmt: skip


class Aggregate(Struct, frozen=True, array_like=True, gc=False):
    phase: str
    detail: dict[str, Any]

    @property
    def reason(self) -> str | None:
        return self.detail.get("top_reason")


def _top_reason(cores: Sequence[Status], phase: str) -> str | None:
    counts = Counter(core.reason for core in cores if core.phase == phase and core.reason)
    return max(REASONS[phase], key=counts.__getitem__) if counts else None


def aggregate(cores: Sequence[Status], unheard: int = 0) -> Aggregate:
    """`unheard` cores are expected and have not reported. They count as Pending."""
    return _remembered(tuple(cores), unheard) if len(cores) <= 16 else _aggregate(cores, unheard)


def _aggregate(cores: Sequence[Status], unheard: int) -> Aggregate:
    count = [core.phase for core in cores].count
    active = len(cores) + unheard - count("Deleted")
    running = count("Running")
    if not active:
        return Aggregate("Deleted", {})
    if running == active:
        return Aggregate("RunningAll", {})
    if count("Deleting"):
        return Aggregate("Deleting", {"forced": any(core.reason == "Forced" for core in cores), "remaining": active})
    for phase, field in (("Failed", "failed"), ("Rejected", "rejected")):
        if number := count(phase):
            return Aggregate(phase, {field: number, "running": running, "top_reason": _top_reason(cores, phase)})
    for phase, field in (("RollingBack", "rolling_back"), ("Updating", "updating"), ("Draining", "draining")):
        if number := count(phase):
            return Aggregate(phase, {field: number, "running": running})
    if running:
        return Aggregate("RunningDegraded", {"running": running, "total_active": active})
    pending, starting = count("Pending") + unheard, count("Starting")
    if pending or starting:
        return Aggregate("Starting", {"pending": pending, "starting": starting})
    # Every other phase is spoken for, which is why StoppedPartial never occurs.
    return Aggregate("StoppedAll", {"stopped": active})


_remembered = lru_cache(maxsize=1 << 12)(_aggregate)
