"""What the pool manager and the runner semaphore share."""

from typing import Any

from ingest.json_values import Json
from ingest.sources.temporal.translate.history import message, name, text
from ingest.sources.temporal.translate.translator import OUTCOMES, fact


def is_continued(started: Json) -> bool:
    """Whether a run inherits from the one before. A retry or a cron run also names that one, and does not."""
    is_fresh = any(word in text(started, "initiator").upper() for word in ("RETRY", "CRON"))
    return bool(text(started, "continuedExecutionRunId")) and not is_fresh


def holder(payload: Any) -> Json:
    return {
        "holder_namespace": name(payload, "workflow_namespace") or name(payload, "owner_namespace"),
        "holder_workflow_id": text(payload, "workflow_id"),
        "holder_run_id": name(payload, "run_id"),
    }


def carried(event_type: str, lease: str, payload: Any) -> Json:
    """Restate an inherited lease, in case the run before has passed its retention. Otherwise it changes nothing."""
    return fact(event_type, lease=lease, part=lease, inferred=True, **holder(payload))


def closed(kind: str, attributes: Json) -> Json:
    return fact("pool.closed", reason=OUTCOMES[kind], message=message(attributes, "reason"))
