"""What `temporal workflow show -o json` and `temporal workflow list -o json` print."""

from ingest.json_values import Json, at
from ingest.sources.temporal.translate.history import HistoryEvent, argument, history_event, items, text
from ingest.sources.temporal.translate.semaphore import Semaphore
from ingest.sources.temporal.translate.workflows import translator_for
from schemas.errors import BadRecord

# Credimi's workflows signal and start others only within their own namespace.
_NAME_THE_NAMESPACE = ("signalExternalWorkflowExecutionInitiated", "startChildWorkflowExecutionInitiated")
_SEMAPHORES_NAMESPACE = "default"


def is_history(value: Json) -> bool:
    return any(at(event, "eventId") for event in items(value, "events")[:1])


def is_listed_workflow(value: Json) -> bool:
    return bool(text(value, "execution", "workflowId"))


def _namespace_shown(events: list[HistoryEvent]) -> str:
    named = (text(event.attributes, "namespace") for event in events if event.kind in _NAME_THE_NAMESPACE)
    given = argument(events[0].attributes, "input")
    return next(filter(None, named), text(given, "workflow_input", "config", "namespace"))


def history_events(history: Json, namespace: str | None, host: str) -> list[Json]:
    """Translate a whole history. `namespace` is for one that does not show its own. Raises BadRecord."""
    events = [history_event(each) for each in history["events"]]
    if not (translator := translator_for(events[0], "", host)):
        return []
    fallback = _SEMAPHORES_NAMESPACE if isinstance(translator, Semaphore) else namespace or ""
    translator.namespace = _namespace_shown(events) or fallback
    if not translator.namespace:
        raise BadRecord("this history does not show its namespace; give --namespace NAME")
    return [fields for event in events for fields in translator.take(event)]
