"""The Accepted and Ready conditions. They explain; they never decide a probe."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from lifecycles.pipeline.machine import Status
from schemas.bodies import Time, published_as
from schemas.times import format_time

_Type = Literal["Accepted", "Ready"]
_Status = Literal["True", "False", "Unknown"]
_STATUSES: dict[bool | None, _Status] = {True: "True", False: "False", None: "Unknown"}


@published_as("Condition")
class ConditionBody(TypedDict):
    type: _Type
    status: _Status
    reason: Annotated[str, Meta(examples=["ConfigValid"])]
    message: NotRequired[str]
    lastTransitionTime: NotRequired[Time]


class Condition(Struct, frozen=True, array_like=True, gc=False):
    holds: bool | None
    reason: str
    message: str = ""
    time: int = 0

    def becomes(self, holds: bool, reason: str, message: str, time: int) -> "Condition":
        if reason == self.reason and holds == self.holds and message == self.message:
            return self
        return Condition(holds, reason, message, time)

    def show(self, condition_type: _Type) -> ConditionBody:
        shown: ConditionBody = {"type": condition_type, "status": _STATUSES[self.holds], "reason": self.reason}
        if self.message:
            shown["message"] = self.message
        if self.time:
            shown["lastTransitionTime"] = format_time(self.time)
        return shown


_REFUSALS = ("AdmissionError", "ConfigRejected", "Deleted")
_ACCEPTED = {"Admitted": (True, "ConfigValid"), **{event: (False, event) for event in ("StartRequested", *_REFUSALS)}}
_NOT_READY = (
    "ShutdownRequested", "DeleteRequested", "ForceDeleteRequested", "Drained",
    "UpdateFailed", "RollbackFailed", "DrainError", "RuntimeError", "DeleteError", *_REFUSALS,
)  # fmt: skip
_READY = {
    "Ready": (True, "Running"),
    "RollbackComplete": (True, "Running"),
    "UpdateApplied": (True, "UpdateApplied"),
    "UpdateAdmitted": (True, "Updating"),
    **{event: (False, event) for event in _NOT_READY},
}


def after_event(
    accepted: Condition, ready: Condition, event: str, message: str, time: int
) -> tuple[Condition, Condition]:
    if event in _ACCEPTED:
        accepted = accepted.becomes(*_ACCEPTED[event], message, time)
    if event in _READY and not (event == "UpdateAdmitted" and ready.holds):
        ready = ready.becomes(*_READY[event], message, time)
    return accepted, ready


def after_observation(
    accepted: Condition, ready: Condition, status: Status, message: str, time: int
) -> tuple[Condition, Condition]:
    """The conditions that a phase implies, when the events that led to it were missed."""
    reason = status.reason or status.phase
    if status.phase in ("Pending", "Rejected", "Deleted"):
        accepted = accepted.becomes(False, reason, message, time)
    elif not accepted.holds:
        accepted = Condition(True, "ConfigValid", "", time)
    return accepted, ready.becomes(status.phase in ("Running", "Updating"), reason, message, time)


def errors_of(fields: Mapping[str, Any], detail: Mapping[str, Any]) -> list[str | None]:
    """What a core or a judged pipeline says is wrong with it."""
    conditions = detail.get("conditions") or fields.get("conditions", ())
    said = [each.get("message") for each in conditions if each["status"] == "False"]
    return [error.get("message"), *said, *error.values()] if (error := detail.get("error")) else said
