"""The plugin topic's record: what the Waggle scheduler says of a plugin or a goal."""

from typing import ClassVar

from schemas.records.base import Int, Name, Record, RequiredName

SCHEDULER_LIFECYCLE = "scheduler"
GOAL_TYPES = GOAL_RECEIVED, GOAL_UPDATED, GOAL_REMOVED = ("goal.received", "goal.updated", "goal.removed")
GOAL_NAME = "goal_name"  # an attribute


class PluginRecord(Record, kw_only=True):
    topic: ClassVar[str] = "plugin"
    free_text = (*Record.free_text, "reason", "image", "args", "selector", "error_log")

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
        if self.plugin:
            return
        if self.type not in GOAL_TYPES:
            self._require("plugin")
        elif not self.goal:
            raise ValueError(f"`goal` is missing or empty, and a {self.type} is about a goal")

    @property
    def is_of_goal(self) -> bool:
        return not self.plugin and self.type in GOAL_TYPES

    def lifecycle_name(self) -> str:
        return SCHEDULER_LIFECYCLE if self.is_of_goal else self.topic

    def stream_names(self) -> tuple[str, ...]:
        return (self.node,) if self.is_of_goal else (self.node, self.goal, self.plugin)

    def content(self) -> tuple[object, ...]:
        return (
            Record.content(self),
            (self.node, self.goal, self.plugin, self.run, self.reason, self.job, self.image, self.args),
            (self.selector, self.device, self.pod_name, self.pod_status, self.return_code, self.error_log),
            self.pod_uid,
        )
