"""What explains the trouble of a pod or a workload: a node's outage, or else the workload's own finding."""

from collections.abc import Iterator

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Cause, Causes, Enabled, Ended
from lifecycles.kubernetes.cluster_findings import DEGRADED, STALLED, by_workload, name_of, recent_jobs
from lifecycles.kubernetes.findings import is_starting, is_unready, looping, template_of
from lifecycles.kubernetes.outages import by_outages, lost_lately
from lifecycles.kubernetes.snapshot import moment
from schemas.records.kubernetes import KubernetesRecord
from schemas.records.kubernetes_parts import NODE, WORKLOAD

_RULE_OF = {"degraded": DEGRADED, "progressing": STALLED, "stalled": STALLED}  # by the workload's state


def _is_short(workload: Entity) -> bool:
    is_batch = workload.fields["controller"] in ("Job", "CronJob")
    return workload.state in _RULE_OF or (not is_batch and workload.detail["available"] < workload.detail["desired"])


def _is_changing_pods(workload: Entity, pods: list[Entity], now: int) -> bool:
    """Whether it lacks only pods that are stopping or have just started, as in any rollout or drain."""
    missing = [pod for pod in pods if not pod.detail["ready"] or pod.detail["terminating"]]
    stopping = {
        pod.id for pod in missing if pod.detail["terminating"] and now <= moment(pod.detail["deletion_deadline"])
    }
    is_usual = all(pod.id in stopping or is_starting(pod, now) for pod in missing)
    return workload.state != "stalled" and bool(missing) and is_usual


def _of_the_rollout(workload: Entity, pods: list[Entity]) -> list[Entity]:
    """The newest pod has the new template, once the workload says that any has."""
    if not (pods and workload.detail["updated"]):
        return []
    newest = template_of(max(pods, key=lambda pod: pod.opened))
    return [pod for pod in pods if template_of(pod) == newest]


def _by_workload(facts: Facts, enabled: Enabled, workload: Entity, pods: list[Entity]) -> Iterator[tuple[str, Cause]]:
    rule = _RULE_OF[workload.state]
    yield workload.id, Cause(rule, workload, holds_back=_is_changing_pods(workload, pods, facts.now))
    own = pods if rule == DEGRADED else _of_the_rollout(workload, pods)
    limits = enabled.get("crash_loop")
    loops = [pod for pod in own if limits and looping(pod, facts.seen_until(pod), limits) is not None]
    for pod in (*filter(is_unready, own), *(pod for pod in loops if pod.detail["ready"])):
        yield pod.id, Cause(rule, workload)
    if rule == STALLED and loops:  # They crash long before the rollout counts as stalled, and all for one reason.
        first = min(loops, key=lambda pod: (pod.opened, pod.id))
        yield from ((pod.id, Cause("crash_loop", first)) for pod in loops if pod is not first)


def _by_collector(facts: Facts) -> Iterator[tuple[str, Cause]]:
    """A collector has a source for each part of its cluster, and they fall silent together."""
    for source in facts.all("source"):
        part, _, cluster = source.fields["subject"].partition("/")
        if source.fields["topic"] == KubernetesRecord.topic and part in (WORKLOAD, NODE):
            for of_pods in facts.sources.get((KubernetesRecord.topic, cluster), ()):
                if of_pods.fields["source"] == source.fields["source"]:
                    yield source.id, Cause("silent_source", of_pods)


def causes(facts: Facts, enabled: Enabled) -> Causes:
    workloads = list(filter(_is_short, facts.open("workload")))
    pods = by_workload(facts.open("pod")) if workloads else {}
    short = [(each, pods.get(name_of(each), [])) for each in workloads]
    found = by_outages(facts, enabled, short)
    for workload, own in short:
        for entity_id, cause in _by_workload(facts, enabled, workload, own) if workload.state in _RULE_OF else ():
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
