"""Plugins' findings: crash loops, silent nodes, and runs on which the scheduler and Kubernetes disagree."""

from collections import defaultdict
from collections.abc import Iterator

from lifecycles.builtin.heartbeats import EVERY_SUBJECT
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.generic import crash_loop
from lifecycles.findings.model import Enabled, Limits, Lookup, Rule, Suspicion
from lifecycles.kubernetes.pod import POD
from lifecycles.plugin.goals import ACTIVE, goal_id
from lifecycles.plugin.lifecycle import PLUGIN
from lifecycles.plugin.links import run_key
from schemas.keys import stream_key
from schemas.times import HOUR, MINUTE, parse_time

NODE_KIND = "node"  # of a finding on a Waggle node, which has no entity. Kubernetes' nodes have this kind too
_FIRST_FAILURES = 200


def _last_success(plugin: Entity) -> int:
    return parse_time(plugin.detail["last_success"]) if plugin.detail["last_success"] else 0


def _last_withdrawal(facts: Facts, plugin: Entity) -> int:
    """When the plugin's goal last went away, or 0."""
    goal = facts.get(goal_id(plugin.fields["node"], plugin.fields["goal"]))
    times = [each["time"] for each in goal.detail["changes"] if each["state"] != ACTIVE] if goal else []
    return parse_time(times[-1]) if times else 0


def _loop_start(facts: Facts, plugin: Entity) -> int:
    return max(_last_success(plugin), _last_withdrawal(facts, plugin))


def _withdrawn(facts: Facts) -> set[str]:
    """The ids of the plugins whose goal is gone. Where no record of the goal says so, other plugins may."""
    gone, newest_goal = dict[tuple[str, str], int](), dict[tuple[str, str], tuple[int, str]]()
    plugins = [(each, each.fields["node"], each.fields["goal"], each.fields["job"]) for each in facts.all("plugin")]
    for plugin, node, goal, job in plugins:
        if plugin.state == "inactive" and plugin.detail["last_outcome"] == "interrupted":
            gone[node, goal] = max(plugin.since, gone.get((node, goal), 0))
        if job:  # A job has one goal at a time.
            newest_goal[node, job] = max((plugin.opened, goal), newest_goal.get((node, job), (0, "")))
    found = set()
    for plugin, node, goal, job in plugins:
        began, newest = newest_goal.get((node, job), (0, goal))
        ended = max(gone.get((node, goal), 0), 0 if newest == goal else began)
        if plugin.detail.get("withdrawn") or plugin.since <= ended:
            found.add(plugin.id)
    return found


def _looping_plugins(facts: Facts, limits: Limits) -> Iterator[Suspicion]:
    failed, withdrawn = defaultdict(list), _withdrawn(facts)
    for run in sorted(facts.all("plugin_run"), key=lambda run: run.since):
        if run.state == "failed" and not run.detail["interrupted"]:
            failed[facts.stream_of(run)].append(run)
    for plugin in facts.all("plugin"):
        if (count := plugin.detail["consecutive_failures"]) < limits["failures"]:
            continue
        recovered = plugin.state == "running" and plugin.since + limits["recovery"] <= facts.seen_until(plugin)
        lost = plugin.state == "inactive" and plugin.detail["last_outcome"] == "unknown"
        if recovered or lost or plugin.id in withdrawn:
            continue
        start = _loop_start(facts, plugin)
        runs = [run for run in failed[plugin.id] if run.since >= start][: limits["failures"]]
        # A goal that has come back starts afresh.
        if start == _last_success(plugin) or len(runs) == min(limits["failures"], _FIRST_FAILURES):
            message = f"{facts.described(plugin)} has failed {count} times in a row"
            yield Suspicion(plugin, (runs or [plugin])[-1].since, message, runs, {"failures": count})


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
            message = (
                f"the scheduler calls {facts.described(run)} {run.state}, and {facts.described(last)} is {last.state}"
            )
            since = max(run.since, last.opened) if run.closed else max(last.since, run.opened)
            yield Suspicion(run, since, message, [last])


def _silent_node(facts: Facts, _: Limits) -> Iterator[Suspicion]:
    latest = {plugin.fields["node"]: plugin for plugin in sorted(facts.all("plugin"), key=lambda each: each.since)}
    withdrawn = _withdrawn(facts)
    for node in {plugin.fields["node"] for plugin in facts.all("plugin") if plugin.id not in withdrawn}:
        plugin = latest[node]
        watchers = facts.watchers(plugin)
        if any(source.fields["source"] in ("", node) for source in watchers):
            continue  # It has heartbeats of its own, and `silent_source` judges those.
        # A collector of the whole fleet says nothing about a node that was only ever imported.
        if any(source.fields["subject"] != EVERY_SUBJECT or source.opened <= plugin.since for source in watchers):
            since, fields = plugin.since, {"node": node}
            entity = Entity(NODE_KIND, stream_key("plugin", node), "silent", None, since, since, False, fields, {})
            yield Suspicion(entity, since, f"no plugin on node {node} is changing state", [plugin, *watchers])


def lookups(facts: Facts, enabled: Enabled) -> Iterator[Lookup]:
    """The closed runs and pods that these rules need."""
    runs, pods = ({key for each in facts.open(kind) if (key := run_key(each))} for kind in ("plugin_run", "pod"))
    yield Lookup(POD.name, "pod", {"run": {key[-1] for key in runs - pods}})
    yield Lookup(PLUGIN.name, "plugin_run", {"run": {key[-1] for key in pods - runs}})
    if limits := enabled.get("crash_loop"):
        looping = [each for each in facts.all("plugin") if each.detail["consecutive_failures"] >= limits["failures"]]
        starts = {plugin.id: _loop_start(facts, plugin) for plugin in looping}
        yield Lookup(PLUGIN.name, "plugin_run", {"stream": starts}, starts, _FIRST_FAILURES)


RULES = [
    crash_loop(_looping_plugins),
    Rule("scheduler_disagrees_with_pod", _disagreement, {"grace": 5 * MINUTE}),
    Rule("silent_node", _silent_node, {"grace": 6 * HOUR}),
]
