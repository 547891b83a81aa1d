"""Pods that crash again and again."""

from collections.abc import Iterator

from lifecycles.findings.facts import Facts
from lifecycles.findings.generic import crash_loop
from lifecycles.findings.model import Limits, Suspicion
from schemas.times import parse_time


def _looping_pods(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for pod in facts.open("pod"):
        backs_off = (pod.reason or "").endswith("CrashLoopBackOff")
        crashes = [
            parse_time(last["finished"]) if last["finished"] else pod.since
            for container in pod.detail["containers"]
            if (last := container["last_exit"])
            and container["restarts"] >= limits["failures"]
            and (last["exit_code"] or last["reason"] == "OOMKilled")
        ]
        unsettled = crashes and (pod.reason or max(crashes) + limits["recovery"] > facts.seen_until(pod))
        if (backs_off or unsettled) and not pod.detail["terminating"]:
            restarts = pod.detail["restarts"]
            message = f"{facts.described(pod)} has restarted {restarts} times" + (
                f": {pod.reason}" if pod.reason else ""
            )
            # A pod tells only of its last crash, and a grace counted from that would never end.
            due = pod.since + limits["grace"]
            yield Suspicion(pod, max(crashes, default=pod.since), message, detail={"restarts": restarts}, due=due)


RULES = [crash_loop(_looping_pods)]
