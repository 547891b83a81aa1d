"""How a CronJob's Jobs have ended, of which its own status tells only the last success."""

from typing import Any, NamedTuple

from msgspec import Struct

from lifecycles.engine.model import clipped
from lifecycles.kubernetes.attempts import shown_time
from schemas.records.kubernetes import KubernetesRecord

_KEPT_FAILURES = 32


class Failure(NamedTuple):
    time: int
    uid: str
    job: str
    reason: str


class JobEnds(Struct, frozen=True, array_like=True, gc=False):
    last_success: int = 0
    failures: tuple[Failure, ...] = ()  # the newest, oldest first
    earlier_failures: int = 0  # those that have left `failures` with no success after them


def with_job_end(ends: JobEnds, record: KubernetesRecord) -> JobEnds:
    holding = {each.type: each for each in record.object_conditions if each.status == "True"}
    if "Complete" in holding:
        return JobEnds(record.time, ends.failures)
    uid = record.event_uid[-256:] or record.event_name
    if "Failed" not in holding or any(each.uid == uid for each in ends.failures if uid):
        return ends
    failures = (*ends.failures, Failure(record.time, uid, record.event_name, clipped(holding["Failed"].reason)))
    dropped = sum(each.time > ends.last_success for each in failures[:-_KEPT_FAILURES])
    return JobEnds(ends.last_success, failures[-_KEPT_FAILURES:], ends.earlier_failures + dropped)


def show(ends: JobEnds, reported_success: int) -> dict[str, Any]:
    """The CronJob's own status may tell of a success whose Job was never seen."""
    success = max(ends.last_success, reported_success)
    since = sum(each.time > success for each in ends.failures)
    last = ends.failures[-1] if ends.failures else None
    return {
        "last_success": shown_time(success),
        "consecutive_failures": since + (ends.earlier_failures if since == len(ends.failures) else 0),
        "last_failure": last and {"job": last.job, "reason": last.reason or None, "at": shown_time(last.time)},
    }
