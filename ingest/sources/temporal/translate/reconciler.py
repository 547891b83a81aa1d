"""The workflow that retries `failed_cleanups` entries. Each names the workflow whose events these become."""

from typing import Any

from ingest.json_values import Json, at
from ingest.sources.temporal.translate import devices
from ingest.sources.temporal.translate.history import items, message, name, positive, text
from ingest.sources.temporal.translate.payloads import argument
from ingest.sources.temporal.translate.translator import Activity, Facts, Translator, fact


class Reconciler(Translator):
    dialect: str = "pool"
    entries: dict[str, dict[str, str]] = {}  # noqa: RUF012 (those of the latest fetch that are yet to be tried)

    def scheduled(self, activity: Activity, attributes: Json) -> Facts:
        devices.recognise(activity, attributes, self.host)
        if activity.action:
            # It does not say which entry it is for. Entries are tried in order, and name the same device.
            names = {(key, value) for key, value in activity.fields.items() if key != "host"}
            if entry := next((each for each in self.entries.values() if names <= each.items()), None):
                activity.fields["workflow_id"] = entry["workflow_id"]
                yield from devices.began(activity)
            else:
                activity.action = ""
        elif activity.name == "Fetch failed cleanups":
            activity.action = "fetch"
        elif activity.name in ("Update failed cleanup", "Delete failed cleanup"):
            self._settle(activity, at(argument(attributes, "input"), "payload"))

    def completed(self, activity: Activity, output: Any) -> Facts:
        if activity.action in devices.EVENTS:
            yield devices.succeeded(activity, output)
        elif activity.action == "fetch":
            self.entries = {
                name(row, "id"): {
                    "workflow_id": row["workflow_id"],
                    "step": name(row, "step_name"),
                    **devices.device_names(row.get("payload")),
                }
                for row in items(output)
                if text(row, "workflow_id")
            }
        else:
            yield fact(activity.action, **activity.fields)

    def failed(self, activity: Activity, failure: Json) -> Facts:
        if activity.action in devices.EVENTS:
            yield devices.went_wrong(activity, failure)

    def _settle(self, activity: Activity, change: Any) -> None:
        if not (entry := self.entries.pop(name(change, "record_id"), None)):
            return
        if activity.name == "Delete failed cleanup":
            activity.action = "cleanup.resolved"
        else:
            activity.action = "cleanup.abandoned" if at(change, "status") == "ABANDONED" else "cleanup.retried"
        activity.fields = {
            "workflow_id": entry["workflow_id"],
            "step": entry["step"],
            "record_id": name(change, "record_id"),
            "retry_count": positive(change, "retry_count"),
            "message": message(change, "error"),
        }
