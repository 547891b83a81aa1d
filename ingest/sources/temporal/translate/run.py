"""A pipeline's run, in either dialect. Its lease is left to the pool's history, which shows the same signals."""

from typing import Any

from ingest.json_values import Json, at
from ingest.sources.temporal.translate import devices
from ingest.sources.temporal.translate.history import (
    HistoryEvent,
    failure_fields,
    items,
    members,
    message,
    name,
    positive,
    text,
)
from ingest.sources.temporal.translate.payloads import argument, search_attribute
from ingest.sources.temporal.translate.translator import CONTINUED, OUTCOMES, Activity, Facts, Translator, fact

_FLOW = "Run a mobile automation workflow"
_FLOW_OUTCOMES = {
    **{f"childW{kind[1:]}": outcome for kind, outcome in OUTCOMES.items()},
    "startChildWorkflowExecutionFailed": "failed",
}
# The runner dialect has no status attribute, so its phase follows from these.
_PHASES = {
    "avd.boot_started": "booting",
    "avd.ready": "running",
    "recording.started": "recording",
    "recording.stopping": "cleanup",
    "avd.stopping": "cleanup",
}


def _skipped(policy: Any) -> Facts:
    """That cleanup is skipped, and then each runner that this is limited to."""
    for flag in ("skip_runner_cleanup", "skip_device_cleanup"):
        if at(policy, flag) is True:
            yield fact("run.cleanup_skipped", reason=message(policy, "reason"))
            for runner in dict.fromkeys(name(each).strip("/") for each in items(policy, f"{flag}_ids")):
                if runner:
                    yield fact("run.cleanup_skipped", host=runner, part=runner)
            return


class Run(Translator):
    pipeline: str = ""
    phase: str = "running"
    runners: dict[str, str] = {}  # noqa: RUF012 (each with the key of its device, or none if it has several)

    def _json_event(self, event: HistoryEvent, number: int, fields: Json) -> Json:
        return {**super()._json_event(event, number, fields), "run_id": self.run_id}

    def happened(self, kind: str, attributes: Json) -> Facts:
        if kind == "workflowExecutionStarted":
            yield self._started(attributes)
        elif kind == "reset":
            yield fact("run.started", pipeline=self.pipeline, reason="reset")
        elif kind == "upsertWorkflowSearchAttributes":
            if status := name(search_attribute(attributes, "status")):
                self.dialect = "pool"
                yield fact("run.phase_changed", phase=status)
        elif kind == "workflowExecutionCancelRequested":
            yield fact("run.cancel_requested", reason=message(attributes, "cause"))
        elif kind == "workflowExecutionSignaled" and attributes.get("signalName") == "pipeline-cancellation-policy":
            yield from _skipped(argument(attributes, "input"))
        elif kind in OUTCOMES or kind == CONTINUED:
            yield from self._closed(kind, attributes)
        elif text(attributes, "workflowType", "name") == _FLOW:
            child = text(attributes, "workflowExecution", "workflowId") or text(attributes, "workflowId")
            step = name(child.removeprefix(f"{self.workflow_id}-"))
            if kind == "childWorkflowExecutionStarted":
                yield fact("flow.started", step=step)
            elif kind in _FLOW_OUTCOMES:
                failure = failure_fields(attributes.get("failure"))
                yield fact("flow.finished", step=step, outcome=_FLOW_OUTCOMES[kind], **failure)

    def scheduled(self, activity: Activity, attributes: Json) -> Facts:
        self.dialect = devices.recognise(activity, attributes, self.host) or self.dialect
        self._tell_apart(activity, attributes)
        if activity.action:
            for each in devices.began(activity):
                yield from self._with_phase(each, activity)
            if devices.is_runners_setup(activity) and "dropped" not in activity.fields:
                yield from devices.assigned(activity, attributes)
        elif activity.name == "Record failed cleanup":
            entry = at(argument(attributes, "input"), "payload")
            activity.action = "dead_letter"
            activity.fields = {
                "step": name(entry, "step_name"),
                "retry_count": positive(entry, "retry_count"),
                "message": message(entry, "error"),
            }

    def completed(self, activity: Activity, output: Any) -> Facts:
        if activity.action == "dead_letter":
            yield fact("cleanup.dead_lettered", record_id=name(output), **activity.fields)
        else:
            yield from self._with_phase(devices.succeeded(activity, output), activity)

    def failed(self, activity: Activity, failure: Json) -> Facts:
        if activity.action in devices.EVENTS and "dropped" not in activity.fields:
            yield devices.went_wrong(activity, failure)
        else:
            yield fact("step.failed", step=activity.name, **failure)

    def _started(self, attributes: Json) -> Json:
        given = argument(attributes, "input")
        has_ticket = at(given, "workflow_input", "config", "mobile_runner_semaphore_ticket_id")
        if has_ticket or "RunnerIdentifiers" in members(attributes, "searchAttributes", "indexedFields"):
            self.dialect = "runner"
        self.pipeline = name(given, "workflow_definition", "name")
        return fact("run.started", pipeline=self.pipeline)

    def _tell_apart(self, activity: Activity, attributes: Json) -> None:
        """Say which device is meant if the run has several runners, since they use the same serials and paths."""
        if devices.is_runners_setup(activity):
            if runner := devices.runner_of(attributes):
                self.runners[runner] = "" if runner in self.runners else activity.id
        elif activity.action and len(self.runners) > 1:
            activity.fields["meant"] = self.runners.get(devices.runner_of(attributes), "")

    def _with_phase(self, event: Json, activity: Activity) -> Facts:
        phase = _PHASES.get(event["type"], self.phase)
        if self.dialect == "runner" and self.phase not in (phase, "cleanup"):
            # Format 1 left these out. To remember them would renumber later events that it has stored.
            if activity.name not in devices.ADDED:
                self.phase = phase
            yield fact(
                "run.phase_changed", phase=phase, inferred=True, dropped="dropped" in event and phase != "cleanup"
            )
        yield event

    def _closed(self, kind: str, attributes: Json) -> Facts:
        # Temporal never ends an activity that outlasts its run, and the emulator would be booting for ever.
        for activity in self.activities.values():
            if activity.action in devices.EVENTS:
                failure = {"reason": "the run closed", "inferred": True, "added": activity.name in devices.ADDED}
                yield devices.went_wrong(activity, {**failure, "part": activity.id})
        reason = "continued as new" if kind == CONTINUED else message(attributes, "reason")
        failure = failure_fields(attributes.get("failure"))
        yield fact("run.closed", outcome=OUTCOMES.get(kind, "completed"), reason=reason, **failure)
