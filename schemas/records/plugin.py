"""The plugin topic's record: what the Waggle scheduler says of a plugin."""

from typing import ClassVar

from schemas.records.base import Int, Name, Record, RequiredName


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
