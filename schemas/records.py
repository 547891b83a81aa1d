"""Each topic's newest record as a typed value.

A new schema version only adds fields with defaults, so filling in the defaults is the whole upcast.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from schemas.keys import stream_key
from schemas.masking import mask, mask_attributes

HEARTBEAT = "Heartbeat"
WATCH_GAP = "WatchGap"
_ABOUT_THE_SOURCE = (HEARTBEAT, WATCH_GAP)
SOURCE_LIFECYCLE = "source"
RETIRED = "Retired"
RETIREMENT_LIFECYCLE = "retirement"
_MAX_ID_LENGTH = 16_384

Name = Annotated[str, Meta(max_length=256)]
RequiredName = Annotated[str, Meta(min_length=1, max_length=256)]
Long = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Int = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class Record(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The fields of every event."""

    topic: ClassVar[str]

    time: Long
    type: RequiredName
    event_id: Name = ""
    sequence: Long = 0
    source: Name = ""
    message: str = ""
    attributes: dict[str, str] = {}
    ttl: Count = 0
    reachable: bool = True

    def lifecycle(self) -> str:
        return self.topic

    def names(self) -> tuple[str, ...]:
        """What names this record's stream. The first is the system that a heartbeat speaks for."""
        raise NotImplementedError

    def stream(self) -> str:
        if self.type in _ABOUT_THE_SOURCE:
            return stream_key(SOURCE_LIFECYCLE, self.topic, self.names()[0], self.source)
        if self.type == RETIRED and self._retires():
            return stream_key(RETIREMENT_LIFECYCLE, self.attributes["id"])
        return stream_key(self.lifecycle(), *self.names())

    def content(self) -> tuple[object, ...]:
        """What a derived id hashes. Frozen: a later field may join only where it is not at its default."""
        return (self.time, self.type, self.sequence, self.message, self.attributes, self.ttl, self.reachable)

    def mask_secrets(self) -> None:
        if self.message:
            self.message = mask(self.message)
        if self.attributes:
            self.attributes = mask_attributes(self.attributes)

    def _retires(self) -> bool:
        """An id has a lifecycle and a name at least, so no one event can retire a whole lifecycle."""
        entity_id = self.attributes.get("id", "")
        return self.type == RETIRED and "." in entity_id and len(entity_id) <= _MAX_ID_LENGTH

    def _require(self, name: str) -> None:
        if self.type not in _ABOUT_THE_SOURCE and not self._retires():
            raise ValueError(f"`{name}` is missing or empty; only a Heartbeat may leave it out")


class ErrorSummary(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    error_kind: str = ""
    message: str = ""
    source: str = ""
    node: str = ""
    node_kind: str = ""


class PipelineRecord(Record, kw_only=True):
    topic: ClassVar[str] = "pipeline"

    engine: RequiredName
    group: Name = ""
    pipeline: Name = ""
    core: Count | None = None
    generation: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    error: ErrorSummary | None = None
    expected_cores: Count | None = None
    phase: Name = ""
    reason: Name = ""
    delete_pending: bool = False
    policy: str = ""

    def __post_init__(self) -> None:
        if not (self.group and self.pipeline):
            self._require("pipeline" if self.group else "group")

    def names(self) -> tuple[str, ...]:
        return (self.engine, self.group, self.pipeline)

    def content(self) -> tuple[object, ...]:
        error = self.error
        return (
            Record.content(self),
            (self.engine, self.group, self.pipeline, self.core, self.generation, self.expected_cores),
            (self.phase, self.reason, self.delete_pending),
            error and (error.error_kind, error.message, error.source, error.node, error.node_kind),
            *([self.policy] if self.policy else []),
        )

    def mask_secrets(self) -> None:
        Record.mask_secrets(self)
        if self.phase or self.reason or self.policy:
            self.phase, self.reason, self.policy = mask(self.phase), mask(self.reason), mask(self.policy)
        if error := self.error:
            self.error = ErrorSummary(
                mask(error.error_kind), mask(error.message), mask(error.source), error.node, error.node_kind
            )


class PluginRecord(Record, kw_only=True):
    topic: ClassVar[str] = "plugin"

    node: RequiredName
    goal: Name = ""
    plugin: Name = ""
    run: Name = ""
    reason: str = ""
    job: Name = ""
    image: str = ""
    args: str = ""
    selector: str = ""
    device: Name = ""
    pod_name: Name = ""
    pod_status: Name = ""
    return_code: Int | None = None
    error_log: str = ""
    pod_uid: Name = ""

    def __post_init__(self) -> None:
        if not self.plugin:
            self._require("plugin")

    def names(self) -> tuple[str, ...]:
        return (self.node, self.goal, self.plugin)

    def content(self) -> tuple[object, ...]:
        return (
            Record.content(self),
            (self.node, self.goal, self.plugin, self.run, self.reason, self.job, self.image, self.args),
            (self.selector, self.device, self.pod_name, self.pod_status, self.return_code, self.error_log),
            self.pod_uid,
        )

    def mask_secrets(self) -> None:
        Record.mask_secrets(self)
        self.args, self.image = mask(self.args), mask(self.image)
        if self.reason or self.error_log:
            self.reason, self.error_log = mask(self.reason), mask(self.error_log)
