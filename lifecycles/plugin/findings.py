"""Plugins and pods: crash loops, silent nodes, and runs on which the scheduler and Kubernetes disagree."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from lifecycles.builtin.heartbeats import EVERY_SUBJECT
from lifecycles.catalog import stream_of
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.generic import described
from lifecycles.findings.model import Limits, Rule, Suspicion
from lifecycles.plugin.links import run_key
from schemas.keys import stream_key
from schemas.times import HOUR, MINUTE, parse_time

NODE_KIND = "node"  # only a finding has it: a node is no stream


def last_success(plugin: Entity) -> int:
    return parse_time(plugin.detail["last_success"]) if plugin.detail["last_success"] else 0


def _looping_plugins(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    failed = defaultdict(list)
    for run in sorted(facts.all("plugin_run"), key=lambda run: run.since):
        if run.state == "failed" and not run.detail["interrupted"]:
            failed[stream_of(run.id)].append(run)
    for plugin in facts.all("plugin"):
        if (count := plugin.detail["consecutive_failures"]) < limits["failures"]:
            continue
        recovered = plugin.state == "running" and plugin.since + limits["recovery"] <= facts.seen_until(plugin)
        withdrawn = plugin.state == "inactive" and plugin.detail["last_outcome"] == "interrupted"
        if not recovered and not withdrawn:
            runs = [run for run in failed[plugin.id] if run.since >= last_success(plugin)][: limits["failures"]]
            message = f"{described(plugin)} has failed {count} times in a row"
            yield Suspicion(plugin, (runs or [plugin])[-1].since, message, runs, {"failures": count})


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
            message = f"{described(pod)} has restarted {restarts} times" + (f": {pod.reason}" if pod.reason else "")
            # A pod tells only of its last crash, and a grace counted from that would never end.
            due = pod.since + limits["grace"]
            yield Suspicion(pod, max(crashes, default=pod.since), message, detail={"restarts": restarts}, due=due)


def _disagreement(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    pods = defaultdict(list)
    for pod in facts.all("pod"):
        # One that left the collector's scope is out of sight, and has not ended.
        if (key := run_key(pod)) and (not pod.closed or pod.state in ("completed", "failed")):
            pods[key].append(pod)
    for run in facts.all("plugin_run"):
        candidates = pods.get(run_key(run) or (), [])
        last = max(candidates, key=lambda pod: (not pod.closed, pod.since), default=None)
        if last and last.closed != run.closed:
            message = f"the scheduler calls {described(run)} {run.state}, and {described(last)} is {last.state}"
            since = max(run.since, last.opened) if run.closed else max(last.since, run.opened)
            yield Suspicion(run, since, message, [last])


def _silent_node(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    latest = {plugin.fields["node"]: plugin for plugin in sorted(facts.all("plugin"), key=lambda each: each.since)}
    for node, plugin in latest.items():
        watchers = facts.watchers(plugin)
        if any(source.fields["source"] in ("", node) for source in watchers):
            continue  # It has heartbeats of its own, and `silent_source` judges those.
        # A collector of the whole fleet says nothing about a node that was only ever imported.
        if any(source.fields["subject"] != EVERY_SUBJECT or source.opened <= plugin.since for source in watchers):
            since, fields = plugin.since, {"node": node}
            entity = Entity(NODE_KIND, stream_key("plugin", node), "silent", None, since, since, False, fields, {})
            yield Suspicion(entity, since, f"no plugin on node {node} is changing state", [plugin, *watchers])


RULES = [
    Rule(
        "crash_loop",
        lambda facts, limits: chain(_looping_plugins(facts, limits), _looping_pods(facts, limits)),
        {"grace": 0, "failures": 3, "recovery": 10 * MINUTE},
    ),
    Rule("scheduler_disagrees_with_pod", _disagreement, {"grace": 5 * MINUTE}),
    Rule("silent_node", _silent_node, {"grace": 6 * HOUR}),
]
