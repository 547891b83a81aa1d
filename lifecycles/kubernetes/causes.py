"""What explains the trouble of a pod or a workload: a node's outage, the workload's finding, or its first pod's."""

from collections.abc import Iterator

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Cause, Causes, Enabled, Ended
from lifecycles.kubernetes.cluster_findings import DEGRADED, STALLED, by_workload, name_of, recent_jobs
from lifecycles.kubernetes.findings import (
    POD_NOT_READY,
    is_new,
    is_starting,
    is_unready,
    looping,
    template_of,
    unready_since,
)
from lifecycles.kubernetes.outages import by_outages, lost_lately
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes import KubernetesRecord
from schemas.records.kubernetes_parts import NODE, WORKLOAD
from schemas.times import MINUTE

_RULE_OF = {"degraded": DEGRADED, "progressing": STALLED, "stalled": STALLED}  # by the workload's state
_REMOVAL = MINUTE  # The kubelet kills a pod at its deadline, and takes a little longer to remove it.


def _is_short(workload: Entity) -> bool:
    is_batch = workload.fields["controller"] in ("Job", "CronJob")
    return workload.state in _RULE_OF or (not is_batch and workload.detail["available"] < workload.detail["desired"])


def _in_trouble(pods: list[Entity], now: int) -> list[Entity]:
    """Those that do not serve, and are not just stopping or starting."""

    def is_overdue(pod: Entity) -> bool:
        return now > moment(pod.detail["deletion_deadline"]) + _REMOVAL

    return [
        pod
        for pod in pods
        if (is_overdue(pod) if pod.detail["terminating"] else is_unready(pod) and not is_starting(pod, now))
    ]


def _is_changing_pods(workload: Entity, pods: list[Entity], now: int) -> bool:
    """As in any rollout, scaling or drain. A new pod that is ready may still have to stay so for `minReadySeconds`."""
    has_change = any(pod.detail["terminating"] or is_new(pod, now) for pod in pods)
    return workload.state != "stalled" and has_change and not _in_trouble(pods, now)


def _of_the_rollout(workload: Entity, pods: list[Entity]) -> list[Entity]:
    """The newest pod has the new template, once the workload says that any has."""
    if not (pods and workload.detail["updated"]):
        return []
    newest = template_of(max(pods, key=lambda pod: pod.opened))
    return [pod for pod in pods if template_of(pod) == newest]


def _by_workload(now: int, workload: Entity, pods: list[Entity], loops: list[Entity]) -> Iterator[tuple[str, Cause]]:
    rule = _RULE_OF.get(workload.state, DEGRADED)  # A paused one has no finding, but its pods change too.
    yield workload.id, Cause(rule, workload, holds_back=_is_changing_pods(workload, pods, now))
    if workload.state in _RULE_OF:
        own = pods if rule == DEGRADED else _of_the_rollout(workload, pods)
        crashing = {pod.id for pod in loops}
        yield from ((pod.id, Cause(rule, workload)) for pod in own if is_unready(pod) or pod.id in crashing)


def _by_first_pod(now: int, workload: Entity, pods: list[Entity], loops: list[Entity]) -> Iterator[tuple[str, Cause]]:
    """Pods fail long before their workload has a finding, and as a rule all for one reason. One stands for them."""
    if loops:
        cause = Cause("crash_loop", min(loops, key=lambda pod: (pod.opened, pod.id)))
    elif unready := list(filter(unready_since, pods)):
        cause = Cause(POD_NOT_READY, min(unready, key=lambda pod: (unready_since(pod), pod.id)))
    else:
        return
    like = template_of(cause.entity)
    alike = {pod.id for pod in loops} | {pod.id for pod in pods if unready_since(pod) and template_of(pod) == like}
    yield from ((each, cause) for each in alike - {cause.entity.id})
    if _is_short(workload) and all(pod.id in alike for pod in _in_trouble(pods, now)):
        yield workload.id, cause


def _by_collector(facts: Facts) -> Iterator[tuple[str, Cause]]:
    """A collector has a source for each part of its cluster, and they fall silent together."""
    for source in facts.all("source"):
        part, _, cluster = source.fields["subject"].partition("/")
        if source.fields["topic"] == KubernetesRecord.topic and part in (WORKLOAD, NODE):
            for of_pods in facts.sources.get((KubernetesRecord.topic, cluster), ()):
                if of_pods.fields["source"] == source.fields["source"]:
                    yield source.id, Cause("silent_source", of_pods)


def causes(facts: Facts, enabled: Enabled) -> Causes:
    workloads, limits = facts.open("workload"), enabled.get("crash_loop")
    pods = by_workload(facts.open("pod")) if workloads else {}
    loops = by_workload(
        pod
        for own in pods.values()
        for pod in own
        if limits and looping(pod, facts.seen_until(pod), limits) is not None
    )
    ailing = [(each, pods.get(name_of(each), [])) for each in workloads if _is_short(each) or name_of(each) in loops]
    found = by_outages(facts, enabled, [(workload, own) for workload, own in ailing if _is_short(workload)])
    lost = set(found)
    for workload, own in ailing:
        own_loops = [pod for pod in loops.get(name_of(workload), ()) if pod.id not in lost]
        suggested = [*_by_workload(facts.now, workload, own, own_loops)] if _is_short(workload) else []
        suggested += _by_first_pod(facts.now, workload, [pod for pod in own if pod.id not in lost], own_loops)
        for entity_id, cause in suggested:
            found[entity_id].append(cause)
    for entity_id, cause in _by_collector(facts):
        found[entity_id].append(cause)
    return found


def _successors(facts: Facts) -> Iterator[Ended]:
    """What had the name of something in trouble after it, and is deleted too."""
    in_trouble = (
        ("workload", "workload", [each for each in facts.open("workload") if each.state in _RULE_OF]),
        ("node", "name", [each for each in facts.open("node") if each.detail["not_ready_since"]]),
    )
    for kind, field, entities in in_trouble:
        if entities:
            names = {field: {each.fields[field] for each in entities}}
            yield Ended(
                kind, kind, min(each.since for each in entities), ["deleted"], names, facts.kinds[kind].unique_by
            )


def lookups(facts: Facts, enabled: Enabled) -> list[Ended]:
    return [*recent_jobs(facts, enabled), *lost_lately(facts, enabled), *_successors(facts)]
