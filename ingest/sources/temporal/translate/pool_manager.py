"""The pool dialect's admission: one workflow for each namespace, driven by signals."""

from typing import Any

from ingest.json_values import Json, at
from ingest.sources.temporal.translate import pools
from ingest.sources.temporal.translate.history import items, members, message, milliseconds, name, positive, text
from ingest.sources.temporal.translate.payloads import argument
from ingest.sources.temporal.translate.translator import OUTCOMES, Facts, Translator, fact

# What the pool manager takes when its input leaves them out.
_CAPACITY, _MAX_QUEUE, _LEASE_TIMEOUT_MS = 3, 50, 15 * 60_000


def _started(attributes: Json) -> Facts:
    given = at(argument(attributes, "input"), "payload")
    if not pools.is_continued(attributes):
        yield fact("pool.started")
    yield fact(
        "pool.configured",
        capacity=positive(given, "config", "max_concurrent_emulators") or _CAPACITY,
        max_queue=positive(given, "config", "max_queue_depth") or _MAX_QUEUE,
        timeout_ms=milliseconds(given, "config", "lease_timeout") or _LEASE_TIMEOUT_MS,
    )
    if pools.is_continued(attributes):
        active = members(given, "state", "ActiveLeases").values()
        # The run ids keep a holder's second request, which the state does not list.
        names = [text(each, key) for each in active for key in ("request_id", "run_id")]
        yield fact("pool.carried_over", leases=list(filter(None, names)))
        for each in active:
            yield pools.carried("lease.granted", text(each, "request_id"), each)
        for each in items(given, "state", "QueuedRequests"):
            yield pools.carried("lease.requested", text(each, "request_id"), each)


def _requested(signal: Any) -> Facts:
    timeout = milliseconds(signal, "timeout")
    yield fact("lease.requested", lease=text(signal, "request_id"), timeout_ms=timeout, **pools.holder(signal))


def _answered(signal: Any) -> Facts:
    names, code = {"lease": text(signal, "request_id"), **pools.holder(signal)}, name(signal, "error_code")
    if at(signal, "granted") is True:
        yield fact("lease.granted", **names)
    else:
        outcome = "timed_out" if code == "PoolTimeout" else "rejected"
        yield fact("lease.denied", outcome=outcome, reason=code, message=message(signal, "error_message"), **names)


def _heartbeat(signal: Any) -> Facts:
    yield fact("lease.heartbeat", **pools.holder(signal))


def _released(signal: Any) -> Facts:
    yield fact("lease.ended", outcome="released", **pools.holder(signal))


def _resized(signal: Any) -> Facts:
    if capacity := positive(signal, "max_concurrent_emulators"):
        yield fact("pool.configured", capacity=capacity)


_SIGNALS = {
    ("workflowExecutionSignaled", "PoolAcquireSlot"): _requested,
    ("workflowExecutionSignaled", "PoolHeartbeat"): _heartbeat,
    ("workflowExecutionSignaled", "PoolReleaseSlot"): _released,
    ("workflowExecutionSignaled", "PoolUpdateCapacity"): _resized,
    ("signalExternalWorkflowExecutionInitiated", "PoolSlotResponse"): _answered,
}


class PoolManager(Translator):
    dialect: str = "pool"

    def happened(self, kind: str, attributes: Json) -> Facts:
        if kind == "workflowExecutionStarted":
            yield from _started(attributes)
        elif kind == "reset":
            yield fact("pool.started", reason="reset")
        elif kind in OUTCOMES:
            yield pools.closed(kind, attributes)
        elif translate := _SIGNALS.get((kind, text(attributes, "signalName"))):
            yield from translate(argument(attributes, "input"))
