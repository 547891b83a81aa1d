"""What the translators of all workflow types share."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from ingest.json_values import Json, at
from ingest.sources.temporal.translate.history import HistoryEvent, failure_fields, finished, name, positive, text
from ingest.sources.temporal.translate.payloads import argument

SOURCE = "temporal"
OUTCOMES = {
    "workflowExecutionCompleted": "completed",
    "workflowExecutionFailed": "failed",
    "workflowExecutionCanceled": "canceled",
    "workflowExecutionTerminated": "terminated",
    "workflowExecutionTimedOut": "timed_out",
}
CONTINUED = "workflowExecutionContinuedAsNew"
# A server also shows these while they are tentative, and may then give their ids to other events.
_TENTATIVE = ("workflowTaskScheduled", "workflowTaskStarted")
_FACTS_PER_EVENT = 100_000

Facts = Iterator[Json]


def fact(event_type: str, **fields: Any) -> Json:
    return {"type": event_type, **fields}


class Activity(Struct, omit_defaults=True):
    """What is remembered of an open activity, since only the event that schedules it has its name and input."""

    id: str
    name: str
    action: str = ""  # what it does, if that is of concern
    fields: Json = {}
    attempts: int = 0


class Translator(Struct, kw_only=True, omit_defaults=True, tag=True):
    """Takes one history's events in order, and never looks ahead, so reading on changes no earlier event.

    Its fields are all that it remembers. A collector saves them, so they hold no payload. It saves the
    name of the class too, so a subclass must keep its name.
    """

    namespace: str
    workflow_id: str
    run_id: str
    host: str
    dialect: str = ""
    last_id: int = 0
    closed_at: str = ""
    activities: dict[str, Activity] = {}

    def take(self, event: HistoryEvent) -> list[Json]:
        """The JSON events that this one gives. Raises BadRecord."""
        if event.id <= self.last_id or event.kind in _TENTATIVE:
            return []
        self.last_id = event.id
        if event.kind in OUTCOMES or event.kind == CONTINUED:
            self.closed_at = event.time
        # A fact keeps the number that format 1 stored it with: `added` ones go before, and `dropped` ones leave a gap.
        facts = sorted(self._facts(event), key=lambda each: not each.get("added"))
        numbered = enumerate(facts, -sum(each.pop("added", False) for each in facts))
        return [finished(self._json_event(event, *pair)) for pair in numbered if not pair[1].pop("dropped", False)]

    def happened(self, kind: str, attributes: Json) -> Facts:
        """Translate an event that is not an activity's."""
        yield from ()

    def scheduled(self, activity: Activity, attributes: Json) -> Facts:
        """Sets the activity's `action` and `fields`, if it is of concern."""
        yield from ()

    def completed(self, activity: Activity, output: Any) -> Facts:
        """Translate the result of an activity that has an `action`."""
        yield from ()

    def failed(self, activity: Activity, failure: Json) -> Facts:
        yield from ()

    def _facts(self, event: HistoryEvent) -> Facts:
        kind, attributes = event.kind, event.attributes
        scheduled_id = str(attributes.get("scheduledEventId"))
        if kind == "activityTaskScheduled":
            activity = self.activities[str(event.id)] = Activity(
                str(event.id), name(attributes, "activityType", "name")
            )
            yield from self.scheduled(activity, attributes)
        elif not kind.startswith("activityTask"):
            # A reset copies a history up to here, and goes on as another run.
            if kind == "workflowTaskFailed" and text(attributes, "newRunId"):
                self.run_id, kind = attributes["newRunId"], "reset"
            yield from self.happened(kind, attributes)
        elif scheduled_id not in self.activities or kind == "activityTaskCancelRequested":
            return
        elif kind == "activityTaskStarted":
            self.activities[scheduled_id].attempts = positive(attributes, "attempt") or 1
        elif kind == "activityTaskCompleted":
            if (activity := self.activities.pop(scheduled_id)).action:
                yield from self.completed(activity, at(argument(attributes, "result"), "output"))
        elif (activity := self.activities.pop(scheduled_id)).action or kind != "activityTaskCanceled":
            canceled = kind == "activityTaskCanceled"
            failure = {"error_type": "Canceled"} if canceled else failure_fields(attributes.get("failure"))
            yield from self.failed(activity, {**failure, "attempts": activity.attempts})

    def _json_event(self, event: HistoryEvent, number: int, fields: Json) -> Json:
        # One history event can give the same type for several leases or activities.
        identity = "\0".join([self.namespace, self.run_id, str(event.id), fields["type"], fields.pop("part", "")])
        envelope = {
            "time": event.time,
            "event_id": blake2b(identity.encode(errors="replace"), digest_size=12).hexdigest(),
            "sequence": event.id * _FACTS_PER_EVENT + number,
            "source": SOURCE,
            "namespace": self.namespace,
            "workflow_id": self.workflow_id,
            "dialect": self.dialect,
        }
        return {key: value for key, value in (envelope | fields).items() if value not in ("", None)}
