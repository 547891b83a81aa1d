"""What can be wrong above the pod: with workloads, their rollouts and Jobs, and nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled, Ended, Limits, Rule, Suspicion
from lifecycles.kubernetes.snapshot import moment
from schemas.times import HOUR, MINUTE

NODE_NOT_READY, DEGRADED, STALLED, JOB_FAILED = "node_not_ready", "workload_degraded", "rollout_stalled", "job_failed"

Name = tuple[str, str, str]  # a cluster, a namespace, and a workload as Kind/name


def name_of(entity: Entity, field: str = "workload") -> Name:
    return entity.fields["cluster"], entity.fields["namespace"], entity.fields[field] or ""


def by_workload(pods: Iterable[Entity]) -> dict[Name, list[Entity]]:
    grouped = defaultdict[Name, list[Entity]](list)
    for pod in pods:
        if pod.fields["workload"]:
            grouped[name_of(pod)].append(pod)
    return grouped


def _in_states(facts: Facts, *states: str) -> list[tuple[Entity, list[Entity]]]:
    """The open workloads in these states, each with its open pods."""
    workloads = [each for each in facts.open("workload") if each.state in states]
    pods = by_workload(facts.open("pod")) if workloads else {}
    return [(each, pods.get(name_of(each), [])) for each in workloads]


def _said(facts: Facts, workload: Entity, pods: list[Entity], what: str) -> str:
    reasons = sorted({pod.reason for pod in pods if pod.reason and not pod.detail["terminating"]})
    return f"{facts.described(workload)} {what}" + (f"; its pods show {', '.join(reasons[:3])}" if reasons else "")


def _counts(workload: Entity) -> dict[str, int]:
    return {name: workload.detail[name] for name in ("desired", "available", "updated")}


def _degraded(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for workload, pods in _in_states(facts, "degraded"):
        what = "has {available} of {desired} pods available".format(**workload.detail)
        yield Suspicion(workload, workload.since, partial(_said, facts, workload, pods, what), (), _counts(workload))


def _stalled(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for workload, pods in _in_states(facts, "stalled", "progressing"):
        detail, due = workload.detail, workload.since + limits["grace"]
        if workload.state == "progressing":  # A large rollout takes long, and is well while new pods become ready.
            due = max([workload.since, *(pod.opened for pod in pods if pod.detail["ready"])]) + limits["progressing"]
        how = f"has stalled ({workload.reason})" if workload.reason else "makes no progress"
        what = f"{how}, with {detail['updated']} of {detail['desired']} pods updated"
        shown = {**_counts(workload), "images": detail["images"], "revision": detail["revision"]}
        message = partial(_said, facts, workload, pods, what)
        yield Suspicion(workload, moment(detail["progressing_since"]), message, (), shown, due)


def _schedule_of(job: Entity) -> Name | None:
    return name_of(job, "owner") if (job.fields["owner"] or "").startswith("CronJob/") else None


def failed_jobs(facts: Facts, limits: Limits) -> Iterator[tuple[Entity, list[Entity]]]:
    """The failed Jobs that still count, oldest first, under their CronJob. Without one, they are under the newest."""
    failures = defaultdict[Name | str, list[Entity]](list)
    succeeded, cron_jobs = dict[Name | str, Entity](), dict[Name | str, Entity]()
    for each in sorted(facts.all("workload"), key=_created):
        if each.state == "failed" and facts.now < each.since + limits["recovery"]:
            failures[_schedule_of(each) or each.id].append(each)
        elif each.state == "completed" and (schedule := _schedule_of(each)):
            succeeded[schedule] = each
        elif each.fields["controller"] == "CronJob":
            cron_jobs[name_of(each)] = each
    for key, jobs in failures.items():
        success, cron_job = succeeded.get(key), cron_jobs.get(key)
        if success:
            jobs = [each for each in jobs if _created(each) >= _created(success)]
        # A CronJob may also tell of a success whose Job was never seen.
        if cron_job and (reported := moment(cron_job.detail["last_success"])) > (success.since if success else 0):
            jobs = [each for each in jobs if each.since >= reported]
        if jobs:
            yield cron_job or jobs[-1], jobs


def _created(workload: Entity) -> int:
    return moment(workload.detail["created"]) or workload.opened


def _job_failed(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    for subject, jobs in failed_jobs(facts, limits):
        last = jobs[-1]
        what = "has failed" if subject is last else f"has failed in {last.fields['workload']}"
        what += f" ({last.reason})" * bool(last.reason) + f", {len(jobs)} times in a row" * (len(jobs) > 1)
        since = min(each.since for each in jobs)
        yield Suspicion(subject, since, f"{facts.described(subject)} {what}", jobs[:-11:-1], {"failures": len(jobs)})


def _node_not_ready(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    for node in facts.open("node"):
        if since := moment(node.detail["not_ready_since"]):
            why = node.detail["message"] or node.reason
            yield Suspicion(
                node, since, f"{facts.described(node)} is {node.state.replace('_', ' ')}" + f": {why}" * bool(why)
            )


def recent_jobs(facts: Facts, enabled: Enabled) -> Iterator[Ended]:
    """The Jobs that have failed lately. Of each one's CronJob, the last success, and itself if it is deleted."""

    def of_their_cron_jobs(jobs: list[Entity]) -> Iterator[Ended]:
        if owners := {name[2] for name in map(_schedule_of, jobs) if name}:
            start = min(map(_created, jobs))
            yield Ended(
                "workload", "workload", start, ["completed"], {"owner": owners}, ["cluster", "namespace", "owner"]
            )
            yield Ended("workload", "workload", start, ["deleted"], {"workload": owners})

    if limits := enabled.get(JOB_FAILED):
        yield Ended("workload", "workload", max(0, facts.now - limits["recovery"]), ["failed"], then=of_their_cron_jobs)


CLUSTER_RULES = [
    Rule(DEGRADED, _degraded, {"grace": 15 * MINUTE}, may_be_effect=True),
    Rule(STALLED, _stalled, {"grace": 0, "progressing": 30 * MINUTE}, may_be_effect=True),
    Rule(JOB_FAILED, _job_failed, {"grace": 0, "recovery": 24 * HOUR}, may_be_effect=True),
    Rule(NODE_NOT_READY, _node_not_ready, {"grace": 2 * MINUTE, "recovery": 10 * MINUTE}),
]
