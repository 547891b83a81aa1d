"""The pipeline topic's record: what an engine says of a pipeline or of one of its cores."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from schemas.records.base import Count, Name, Record, RequiredName


class ErrorSummary(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    free_text: ClassVar[tuple[str, ...]] = ("error_kind", "message", "source", "node", "node_kind")

    error_kind: str = ""
    message: str = ""
    source: str = ""
    node: str = ""
    node_kind: str = ""


class PipelineRecord(Record, kw_only=True):
    topic: ClassVar[str] = "pipeline"
    free_text = (*Record.free_text, "error", "phase", "reason", "policy")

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

    def stream_names(self) -> tuple[str, ...]:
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
