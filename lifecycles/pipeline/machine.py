"""The state machine of one instance: a pipeline on one core, in one generation."""

from functools import lru_cache
from typing import NamedTuple

PHASES = (
    "Pending", "Starting", "Running", "Updating", "RollingBack", "Draining",
    "Stopped", "Rejected", "Failed", "Deleting", "Deleted",
)  # fmt: skip

# Each list runs from the reason that wins a tie for `top_reason` to the one that loses it.
REASONS = {
    "Failed": ("DeleteError", "RollbackFailed", "DrainError", "RuntimeError"),
    "Rejected": ("ConfigRejected", "AdmissionError"),
    "Deleting": ("Forced", "Graceful"),
}

# In the order of a normal life, which is how events that share a time are applied.
EVENT_TYPES = (
    "StartRequested", "Admitted", "AdmissionError", "Ready", "ConfigRejected",
    "UpdateAdmitted", "UpdateApplied", "UpdateFailed", "RollbackComplete", "RollbackFailed",
    "ShutdownRequested", "DeleteRequested", "IngressDrainStarted", "ReceiversDrained",
    "DownstreamShutdownStarted", "DrainDeadlineReached", "RuntimeError", "DrainError", "Drained",
    "ForceDeleteRequested", "DeleteError", "Deleted",
)  # fmt: skip

_RESTART = {"StartRequested": "Pending", "DeleteRequested": "Deleting"}
_LIVE = {"RuntimeError": "Failed", "DeleteRequested": "Draining"}
_NOT_YET_LIVE = {"RuntimeError": "Failed", "DeleteRequested": "Deleting"}
MOVES: dict[str, dict[str, str]] = {
    "Pending": {"Admitted": "Starting", "AdmissionError": "Rejected", **_NOT_YET_LIVE},
    "Starting": {"Ready": "Running", "ConfigRejected": "Rejected", **_NOT_YET_LIVE},
    "Running": {"UpdateAdmitted": "Updating", "ShutdownRequested": "Draining", "Drained": "Stopped", **_LIVE},
    "Updating": {"UpdateApplied": "Running", "UpdateFailed": "RollingBack", **_LIVE},
    "RollingBack": {"RollbackComplete": "Running", "RollbackFailed": "Failed", **_LIVE},
    "Draining": {"Drained": "Stopped", "DrainError": "Failed", **_LIVE},
    "Stopped": _RESTART,
    "Rejected": _RESTART,
    "Failed": _RESTART,
    "Deleting": {"Deleted": "Deleted", "DeleteError": "Failed"},
    "Deleted": {},
}
_NO_OPS: dict[str, set[str]] = {
    "Pending": {"StartRequested"},
    "Starting": {"Admitted", "IngressDrainStarted"},
    "Running": {"Ready", "IngressDrainStarted"},
    "Updating": {"UpdateAdmitted", "IngressDrainStarted"},
    "RollingBack": {"UpdateFailed", "IngressDrainStarted"},
    "Draining": {
        "ShutdownRequested", "IngressDrainStarted", "ReceiversDrained",
        "DownstreamShutdownStarted", "DrainDeadlineReached",
    },
    "Stopped": {"Drained"},
    "Rejected": set(),
    "Failed": set(),
    "Deleting": {"DeleteRequested", "ForceDeleteRequested"},
    "Deleted": set(EVENT_TYPES),
}  # fmt: skip


class Status(NamedTuple):
    phase: str = "Pending"
    reason: str | None = None
    delete_pending: bool = False

    def __str__(self) -> str:
        return f"{self.phase}({self.reason})" if self.reason else self.phase


@lru_cache(maxsize=1 << 12)
def step(status: Status, event: str) -> Status | None:
    """The status after an event, or None if the event is illegal there."""
    if event in _NO_OPS[status.phase]:
        return status
    if event == "ForceDeleteRequested":
        return Status("Deleting", "Forced")
    target = MOVES[status.phase].get(event)
    if target is None:
        return None
    if target == "Deleting" or (target == "Stopped" and status.delete_pending):
        return Status("Deleting", "Graceful")
    if target == "Pending":
        return Status()
    reason = event if target in REASONS else None
    return Status(target, reason, status.delete_pending or event == "DeleteRequested")


def next_phases(phase: str) -> list[str]:
    statuses = [step(Status(phase), event) for event in EVENT_TYPES]
    return [each for each in PHASES if each != phase and any(status and status.phase == each for status in statuses)]


def observed(phase: str, reason: str, delete_pending: bool) -> Status | None:
    """The status that a source states outright, or None if there is no such status."""
    if phase == "Failed" and reason in REASONS["Rejected"]:
        phase = "Rejected"  # The engine reports rejections as failures.
    if phase not in PHASES or (reason and reason not in REASONS.get(phase, ())):
        return None
    return Status(phase, reason or None, delete_pending)
