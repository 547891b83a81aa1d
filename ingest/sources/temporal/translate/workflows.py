"""The workflow types that say something of emulators. Flows and the cleanup verification only repeat their run."""

from ingest.sources.temporal.translate.history import HistoryEvent, text
from ingest.sources.temporal.translate.pool_manager import PoolManager
from ingest.sources.temporal.translate.reconciler import Reconciler
from ingest.sources.temporal.translate.run import Run
from ingest.sources.temporal.translate.semaphore import Semaphore
from schemas.errors import BadRecord

AnyTranslator = Run | PoolManager | Semaphore | Reconciler

TRANSLATORS: dict[str, type[AnyTranslator]] = {
    "Dynamic Pipeline Workflow": Run,
    "avd-pool-manager": PoolManager,
    "mobile-runner-semaphore": Semaphore,
    "mobile-device-semaphore": Semaphore,
    "Cleanup reconciliation workflow": Reconciler,
}


def translator_for(first: HistoryEvent, namespace: str, host: str, workflow_id: str = "") -> AnyTranslator | None:
    """Start a translator from a history's first event, or None for a workflow of no concern. Raises BadRecord."""
    if first.kind != "workflowExecutionStarted":
        raise BadRecord("the history does not begin with its workflow's start; export all of it")
    if not (translator := TRANSLATORS.get(text(first.attributes, "workflowType", "name"))):
        return None
    workflow_id = workflow_id or text(first.attributes, "workflowId")
    run_id = text(first.attributes, "originalExecutionRunId")
    if not (workflow_id and run_id):
        raise BadRecord("the history's first event has no `workflowId` or run id; use `phaseline collect temporal`")
    return translator(namespace=namespace, workflow_id=workflow_id, run_id=run_id, host=host)
