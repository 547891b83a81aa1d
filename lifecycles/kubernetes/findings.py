"""Pods that crash again and again or are not ready, and what a pod can be stuck in."""

from collections.abc import Iterator
from typing import Any

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.generic import CRASH_LOOP_LIMITS, crash_loop
from lifecycles.findings.model import Limits, Rule, Suspicion
from lifecycles.kubernetes.attempts import BACK_OFF, NOT_ITS_OWN
from lifecycles.kubernetes.snapshot import is_failure, moment
from schemas.times import MINUTE, SECOND

GATED, POD_NOT_READY = "SchedulingGated", "pod_not_ready"
# The kubelet restarts a container at once after one crash. After the second it waits, twice as long each time.
_FIRST_DELAY, _LONGEST_DELAY = 10 * SECOND, 5 * MINUTE
_LONGEST_PLACING, _LONGEST_START = 5 * MINUTE, 10 * MINUTE  # The second is a Deployment's usual progress deadline.

Shown = dict[str, Any]  # a container or an exit, as a pod's `detail` has it


def waiting(pod: Entity) -> tuple[str, int] | None:
    """What a pod is waiting in, and from when that counts. A scheduling gate holds it on purpose."""
    if pod.detail["terminating"]:
        # The kubelet cuts the grace period to nothing once the pod has ended, which moves the deadline back.
        return "terminating", max(moment(pod.detail["deletion_deadline"]), pod.since if pod.closed else 0)
    if pod.state == "scheduled":
        return None if pod.reason == GATED else (pod.state, max(pod.since, moment(pod.detail["ungated_at"])))
    return pod.state, pod.since


def ailment(pod: Entity) -> tuple[str, int] | None:
    """What troubles a pod whatever its state, and since when."""
    if not pod.reason or pod.reason == GATED:
        return None
    return pod.reason, moment(pod.detail.get("reason_since")) or pod.since


def _is_looping(container: Shown, opened: int, limits: Limits) -> bool:
    """Go back through its exits to the last attempt that lasted. Clean exits count, since it was started again."""
    exits, next_start, in_a_row = container["recent_exits"], moment(container["running_since"]), 0
    telling_delay = min(_FIRST_DELAY << max(0, limits["failures"] - 2), _LONGEST_DELAY)
    for each, older in reversed(list(zip(exits, [{"attempt": -1, "finished": None}, *exits], strict=False))):
        started, finished = moment(each["started"]), moment(each["finished"])
        is_crash = each["reason"] not in NOT_ITS_OWN
        if not finished or next_start - finished >= limits["recovery"] + _LONGEST_DELAY:
            break  # An attempt may have lasted unseen.
        if is_crash and each["backed_off"]:
            return True
        in_a_row += is_crash
        if started and finished - started >= limits["recovery"]:
            break
        if (unseen := each["attempt"] - older["attempt"] - 1) > 0:
            if not is_crash:
                break
            # They count if they must have been short too, or if the kubelet's delay shows that it counted them.
            room = (started or finished) - (moment(older["finished"]) or opened)
            if room >= unseen * limits["recovery"]:
                in_a_row += unseen if next_start - finished >= telling_delay else 0
                break
            in_a_row += unseen
        next_start = started
    return bool(min(in_a_row, container["restarts"]) >= limits["failures"])


def _has_recovered(container: Shown, now: int, limits: Limits) -> bool:
    last = container["last_exit"]
    if container["running_since"]:
        return moment(container["running_since"]) + limits["recovery"] <= now
    if is_failure(last["exit_code"], last["reason"]):
        return False
    return container["role"] == "init" or moment(last["finished"]) + limits["recovery"] <= now


def _is_backing_off(pod: Entity) -> bool:
    """Not if the kubelet only puts off containers that it found gone after a reboot."""
    if not (pod.reason or "").endswith(BACK_OFF):
        return False
    lasts = [
        last for each in pod.detail["containers"] if not each["running_since"] for last in each["recent_exits"][-1:]
    ]
    reasons = {last["reason"] for last in lasts if last["backed_off"]}
    return not reasons or not reasons.issubset(NOT_ITS_OWN)


def looping(pod: Entity, now: int, limits: Limits) -> list[Shown] | None:
    """None if an open pod is in no crash loop, or else those of its containers whose exits show the loop."""
    if pod.detail["terminating"]:
        return None
    containers = [
        each
        for each in pod.detail["containers"]
        if each["recent_exits"] and not _has_recovered(each, now, limits) and _is_looping(each, pod.opened, limits)
    ]
    return containers if containers or _is_backing_off(pod) else None


def crashed_before(pod: Entity, time: int) -> bool:
    """Whether an open pod is in a crash loop that had begun by a time."""
    if (containers := looping(pod, time, CRASH_LOOP_LIMITS)) is None:
        return False
    ends = [
        moment(it["finished"]) for each in containers for it in each["recent_exits"] if it["reason"] not in NOT_ITS_OWN
    ]
    lately = time - CRASH_LOOP_LIMITS["recovery"] - _LONGEST_DELAY
    return any(lately <= end < time for end in ends) or max(ends, default=pod.since) < time


def is_unready(pod: Entity) -> bool:
    return not (pod.detail["ready"] or pod.detail["terminating"])


def is_new(pod: Entity, now: int) -> bool:
    """Whether it was made or placed lately, and shows no trouble. It may be waiting for the cluster to add a node."""
    if pod.state == "scheduled" and not pod.fields["node"]:
        return now < pod.opened + _LONGEST_PLACING
    return not pod.reason and now < max(pod.opened, moment(pod.detail["bound_at"])) + _LONGEST_START


def is_starting(pod: Entity, now: int) -> bool:
    """Whether it is new, and has not been ready yet."""
    return is_new(pod, now) and is_unready(pod) and moment(pod.detail["not_ready_since"]) <= pod.since


def template_of(pod: Entity) -> tuple[str, ...]:
    """The same for the pods that one revision of a workload makes."""
    revision = pod.detail["labels"].get("controller-revision-hash", "")
    return pod.fields["cluster"], pod.fields["namespace"], pod.fields["owner"], revision


def _looping_pods(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for pod in facts.open("pod"):
        if (containers := looping(pod, facts.seen_until(pod), limits)) is not None:
            restarts = pod.detail["restarts"]
            message = f"{facts.described(pod)} has restarted {restarts} times" + (
                f": {pod.reason}" if pod.reason else ""
            )
            since = max((moment(each["last_exit"]["finished"]) for each in containers), default=0) or pod.since
            # A grace that was counted from the last crash would never end.
            yield Suspicion(pod, since, message, detail={"restarts": restarts}, due=pod.since + limits["grace"])


def _is_finishing(pod: Entity) -> bool:
    """A Job's pod is not ready from when the first of its containers has done its work."""
    return (
        (pod.fields["owner"] or "").startswith("Job/")
        and not pod.reason
        and any(
            each["role"] == "app" and each["last_exit"] and not each["running_since"]
            for each in pod.detail["containers"]
        )
    )


def unready_since(pod: Entity) -> int:
    """Of a running pod that should be ready, or else 0. Snapshots without a Ready condition say nothing of that."""
    if pod.state != "running" or not is_unready(pod) or not pod.detail["ready_changed"] or _is_finishing(pod):
        return 0
    return max(moment(pod.detail["not_ready_since"]), pod.since)


def _unready_pods(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for pod in facts.open("pod"):
        if (since := unready_since(pod)) and looping(pod, facts.seen_until(pod), CRASH_LOOP_LIMITS) is None:
            message = f"{facts.described(pod)} is running and not ready" + (f": {pod.reason}" if pod.reason else "")
            yield Suspicion(pod, since, message)


RULES = [crash_loop(_looping_pods), Rule(POD_NOT_READY, _unready_pods, {"grace": 15 * MINUTE}, may_be_effect=True)]
