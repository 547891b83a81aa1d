"""What a node's outage explains: its pods, the pods that replace them, and their workloads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Cause, Enabled, Ended, Limits
from lifecycles.kubernetes.cluster_findings import JOB_FAILED, NODE_NOT_READY, Name, failed_jobs, name_of
from lifecycles.kubernetes.findings import crashed_before, is_starting, is_unready, template_of
from lifecycles.kubernetes.snapshot import moment
from schemas.times import MINUTE, SECOND

_SKEW = 2 * SECOND  # Kubernetes rounds times down to seconds, and writes a node and its pods in no fixed order.
_UNNOTICED = MINUTE  # A node is dead, or back, for about this long before all that depends on it says so.


class Outage(NamedTuple):
    node: Entity
    start: int
    end: int  # 0 while it lasts
    holds_back: bool  # Not once its finding is overdue, as it stays if the node has gone out of sight

    @property
    def cause(self) -> Cause:
        return Cause(NODE_NOT_READY, self.node, self.holds_back)


def _outage_of(node: Entity, now: int, limits: Limits) -> Outage | None:
    """Its last, until the recovery is over. One that follows soon on another that was reported continues that."""
    spans = [(moment(each["start"]), moment(each["end"])) for each in node.detail["outages"]]
    if since := moment(node.detail["not_ready_since"]):
        spans.append((since, 0))
    if not spans or 0 < spans[-1][1] <= now - limits["recovery"]:
        return None
    start, end = spans.pop()
    holds_back = bool(end) or now < start + limits["grace"] + _UNNOTICED
    for earlier_start, earlier_end in reversed(spans):
        if start - earlier_end < limits["recovery"] and earlier_end - earlier_start >= limits["grace"]:
            start = earlier_start
    return Outage(node, start, end, holds_back)


def _outages(nodes: Iterable[Entity], now: int, limits: Limits) -> dict[tuple[str, str], Outage]:
    """By cluster and name. Of the nodes that have had one name, the last counts."""
    found = (_outage_of(node, now, limits) for node in sorted(nodes, key=lambda each: each.opened))
    return {(each.node.fields["cluster"], each.node.fields["name"]): each for each in found if each}


def lost_lately(facts: Facts, enabled: Enabled) -> Iterator[Ended]:
    """The nodes that were just deleted, and the pods that have ended on a node since its outage began."""

    def their_pods(nodes: Iterable[Entity]) -> Iterator[Ended]:
        if outages := _outages(nodes, facts.now, enabled[NODE_NOT_READY]):
            start = min(each.start for each in outages.values()) - _SKEW
            yield Ended("pod", "pod", start, having={"node": {name for _, name in outages}})

    if (limits := enabled.get(NODE_NOT_READY)) and (facts.all("workload") or facts.all("pod")):
        yield Ended("node", "node", max(0, facts.now - limits["recovery"]), then=their_pods)
        yield from their_pods(facts.all("node"))


def _was_hit(pod: Entity, outage: Outage) -> bool:
    """Whether a pod on the node was well until the outage, or has been told to stop and cannot."""
    start, detail = outage.start - _SKEW, pod.detail
    if outage.end and pod.opened > outage.end + _UNNOTICED:
        return False
    if detail["terminating"]:
        return moment(detail["deletion_deadline"]) >= start - _UNNOTICED
    if pod.closed:
        return pod.since >= start and (pod.state == "failed" or bool(detail["interrupted"]))
    if crashed_before(pod, start):
        return False
    if detail["ready"]:
        return True
    since = moment(detail["not_ready_since"]) or pod.opened
    if pod.opened >= start - _UNNOTICED and not pod.reason:  # It was still starting.
        return True
    return since >= start and not 0 < outage.end < since - _UNNOTICED


def _replaces(pod: Entity, outage: Outage, now: int) -> bool:
    """Whether a pod like one that was lost is newer than the outage, and has no place or has only just found one."""
    is_waiting = (pod.state == "scheduled" and not pod.fields["node"]) or is_starting(pod, now)
    return pod.opened >= outage.start - _SKEW and is_unready(pod) and is_waiting


class _Losses:
    """The pods that outages explain."""

    def __init__(self, facts: Facts, outages: dict[tuple[str, str], Outage]) -> None:
        self.now = facts.now
        self.of_pods: dict[str, Outage] = {}  # by id
        self.of_owners: dict[Name, Outage] = {}  # the first that hit each workload or Job
        of_templates: dict[tuple[str, ...], Outage] = {}
        pods = [(outages.get((pod.fields["cluster"], pod.fields["node"])), pod) for pod in facts.all("pod")]
        hit = [(outage, pod) for outage, pod in pods if outage and _was_hit(pod, outage)]
        # An outage that lasts comes before one that has ended.
        for outage, pod in sorted(hit, key=lambda pair: (bool(pair[0].end), pair[0].start, pair[0].node.id)):
            has_recovered = outage.end and pod.detail["ready"] and not pod.detail["terminating"]
            if pod.detail["held"] or not (pod.closed or has_recovered):
                self.of_pods[pod.id] = outage
            if pod.fields["workload"]:
                self.of_owners.setdefault(name_of(pod), outage)
                self.of_owners.setdefault(name_of(pod, "owner"), outage)
                of_templates.setdefault(template_of(pod), outage)
        for pod in facts.open("pod"):
            if (of_its_like := of_templates.get(template_of(pod))) and _replaces(pod, of_its_like, facts.now):
                self.of_pods.setdefault(pod.id, of_its_like)

    def of_workload(self, workload: Entity, pods: list[Entity], limits: Limits) -> Outage | None:
        """None if it was in trouble before, or if any pod that it lacks has a trouble of its own."""
        if not (outage := self.of_owners.get(name_of(workload))):
            return None
        if workload.state in ("degraded", "stalled") and workload.since < outage.start - _UNNOTICED:
            return None
        missing = [pod for pod in pods if is_unready(pod)]
        if any(pod.id not in self.of_pods and not is_starting(pod, self.now) for pod in missing):
            return None
        if workload.fields["controller"] != "Deployment":  # The others replace no pod before it has gone.
            missing += [pod for pod in pods if pod.detail["terminating"]]
        # Its status lags behind its pods, as the outage begins and as it ends.
        is_recent = self.now < max(outage.start, outage.end) + limits["recovery"]
        return outage if is_recent or any(pod.id in self.of_pods for pod in missing) else None


def by_outages(
    facts: Facts, enabled: Enabled, short: Iterable[tuple[Entity, list[Entity]]]
) -> defaultdict[str, list[Cause]]:
    """`short` has the workloads that lack pods, each with its open ones."""
    causes = defaultdict[str, list[Cause]](list)
    if not (limits := enabled.get(NODE_NOT_READY)) or not (outages := _outages(facts.all("node"), facts.now, limits)):
        return causes
    losses = _Losses(facts, outages)
    explained: dict[str, Outage | None] = {**losses.of_pods}
    explained |= {workload.id: losses.of_workload(workload, pods, limits) for workload, pods in short}
    for subject, jobs in failed_jobs(facts, enabled[JOB_FAILED]) if JOB_FAILED in enabled else ():
        hits = [it if (it := losses.of_owners.get(name_of(job))) and it.start <= job.since else None for job in jobs]
        explained[subject.id] = hits[0] if all(hits) else None
    for entity_id, outage in explained.items():
        if outage:
            causes[entity_id].append(outage.cause)
    return causes
