"""The emulator topic's record: an event of a workflow's run, of a pool, or of a host."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct, to_builtins

from schemas.keys import stream_key
from schemas.records.base import HEARTBEAT, SOURCE_LIFECYCLE, WATCH_GAP, Count, Name, Record

HOST_LIFECYCLE = "host"
# Hosts and namespaces share a topic, and both are often called `default`. This goes before a host's name as a subject.
HOST_SUBJECT = "host:"
# Runs and snapshots meet only if they name the same host.
DEFAULT_HOST = "default"
PLATFORMS = ("android", "ios")
_LIFECYCLES = {  # by what comes before the dot in a type
    "host": HOST_LIFECYCLE,
    **dict.fromkeys(["pool", "lease"], "pool"),
    **dict.fromkeys(["run", "flow", "step", "avd", "recording", "cleanup"], "workflow"),
}

# A workflow's id often holds another's, such as a semaphore's holds its runner's.
WorkflowId = Annotated[str, Meta(max_length=1000)]
Milliseconds = Annotated[int, Meta(ge=0, le=10**12)]


def platform_of(serial: str) -> str:
    """Tell from a serial that avdctl lists whether it is `android`'s, or the UDID of an `ios` simulator."""
    return "ios" if serial and not serial.startswith("emulator-") else "android"


class Device(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    serial: Name = ""
    name: Name = ""
    booted: bool = False


class EmulatorRecord(Record, kw_only=True):
    topic: ClassVar[str] = "emulator"
    free_text = (*Record.free_text, "reason", "urls", "video_path")

    namespace: Name = ""
    workflow_id: WorkflowId = ""
    run_id: Name = ""
    host: Name = ""
    dialect: Name = ""
    inferred: bool = False
    pipeline: Name = ""
    phase: Name = ""
    outcome: Name = ""
    reason: str = ""
    error_type: Name = ""
    attempts: Count = 0
    avd: Name = ""
    serial: Name = ""
    name: Name = ""
    video_path: str = ""
    urls: list[str] = []  # noqa: RUF012 (msgspec copies these)
    step: Name = ""
    record_id: Name = ""
    retry_count: Count | None = None
    capacity: Count | None = None
    max_queue: Count | None = None
    timeout_ms: Milliseconds | None = None
    lease: WorkflowId = ""
    leases: list[WorkflowId] = []  # noqa: RUF012
    holder_namespace: Name = ""
    holder_workflow_id: WorkflowId = ""
    holder_run_id: Name = ""
    ok: bool = True
    devices: Annotated[list[Device], Meta(max_length=1024)] = []  # noqa: RUF012

    def __post_init__(self) -> None:
        if not self.stream_names()[0]:
            raise ValueError(
                f"`{'host' if self.lifecycle_name() == HOST_LIFECYCLE else 'namespace'}` is missing or empty"
            )
        if self.lifecycle_name() != HOST_LIFECYCLE and not self.workflow_id:
            self._require("workflow_id")

    def lifecycle_name(self) -> str:
        otherwise = HOST_LIFECYCLE if self.host and not self.namespace else "workflow"
        return _LIFECYCLES.get(self.type.partition(".")[0], otherwise)

    def stream_names(self) -> tuple[str, ...]:
        return (self.host,) if self.lifecycle_name() == HOST_LIFECYCLE else (self.namespace, self.workflow_id)

    def stream(self) -> str:
        if self.type in (HEARTBEAT, WATCH_GAP) and self.lifecycle_name() == HOST_LIFECYCLE:
            return stream_key(SOURCE_LIFECYCLE, self.topic, HOST_SUBJECT + self.host, self.source)
        return Record.stream(self)

    def content(self) -> tuple[object, ...]:
        return (
            Record.content(self),
            (self.namespace, self.workflow_id, self.run_id, self.host, self.dialect, self.inferred, self.pipeline),
            (self.phase, self.outcome, self.reason, self.error_type, self.attempts, self.avd, self.serial, self.name),
            (self.video_path, self.urls, self.step, self.record_id, self.retry_count, self.capacity, self.max_queue),
            (self.timeout_ms, self.lease, self.leases, self.holder_namespace, self.holder_workflow_id),
            (self.holder_run_id, self.ok, to_builtins(self.devices)),
        )
