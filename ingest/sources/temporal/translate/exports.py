"""Histories and lists of workflows, as Temporal's command line, web UI and HTTP API give them."""

from operator import attrgetter
from typing import Any

from ingest.json_values import Json, at
from ingest.sources.temporal.translate.history import HistoryEvent, history_event, items, text
from ingest.sources.temporal.translate.payloads import argument
from ingest.sources.temporal.translate.semaphore import Semaphore
from ingest.sources.temporal.translate.workflows import translator_for
from schemas.errors import BadRecord

# Credimi's workflows signal and start others only within their own namespace.
_NAME_THE_NAMESPACE = ("signalExternalWorkflowExecutionInitiated", "startChildWorkflowExecutionInitiated")
_SEMAPHORES_NAMESPACE = "default"


def _events(history: Json) -> list[Any]:
    return items(history, "events") or items(history, "history", "events")


def is_history(value: Json) -> bool:
    # CloudWatch's logs have `events` with an `eventId` too.
    return any(at(event, "eventId") and "message" not in event for event in _events(value)[:1])


def is_listed_workflow(value: Json) -> bool:
    is_from_web_ui = any(text(each, "runId") for each in items(value, "workflows")[:1])
    return is_from_web_ui or bool(text(value, "execution", "workflowId"))


def _namespace_shown(events: list[HistoryEvent]) -> str:
    named = (text(event.attributes, "namespace") for event in events if event.kind in _NAME_THE_NAMESPACE)
    given = argument(events[0].attributes, "input")
    return next(filter(None, named), text(given, "workflow_input", "config", "namespace"))


def history_events(history: Json, namespace: str | None, host: str) -> list[Json]:
    """Translate a whole history. `namespace` is for one that does not show its own. Raises BadRecord."""
    events = sorted(map(history_event, _events(history)), key=attrgetter("id"))  # Some web UIs save the newest first.
    if not (translator := translator_for(events[0], "", host)):
        return []
    fallback = _SEMAPHORES_NAMESPACE if isinstance(translator, Semaphore) else namespace or ""
    translator.namespace = _namespace_shown(events) or fallback
    if not translator.namespace:
        raise BadRecord("this history does not show its namespace; give --namespace NAME")
    return [fields for event in events for fields in translator.take(event)]
