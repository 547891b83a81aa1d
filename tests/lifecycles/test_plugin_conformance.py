"""Recordings of the real Waggle scheduler and its cluster, against the results that come with them."""

import random

import pytest

from ingest.files.detection import Names
from schemas.events import to_json_object
from schemas.times import SECOND
from tests.support.inputs.files import read_file
from tests.support.running.in_process import shown
from tests.support.running.with_clock import Watcher

CLEAN_UP = "Cleaning up the plugin due to deletion of the goal"
COMPLETED, DELETED = ("completed", None, False), ("failed", "Deleted", True)
# In the order in which they began: each run's state, reason and `interrupted`, and the same of its pod.
# Where a pod has only two values, the recording's notes do not say whether it was interrupted.
SCENARIOS = {
    "completed": [(COMPLETED, ("completed",))] * 2,
    "nonzero-exit": [(("failed", "Error", False), ("failed", "Error", False))],
    "image-pull": [(("failed", "Failed", False), DELETED[:2])],
    "deleted-forced": [(("failed", "plugin deleted from external", False), DELETED)],
    "deleted-graceful": [(("failed", "Error", False), ("failed", "Error", True))],
    "goal-removed": [(("failed", CLEAN_UP, True), DELETED)],
    "goal-updated": [(("failed", CLEAN_UP, True), DELETED), (COMPLETED, ("completed",))],
    "restart": [(("unknown", "a newer run started", False), DELETED[:2]), (COMPLETED, ("completed",))],
    "restart-no-rerun": [(("unknown", "the scheduler restarted", False), DELETED[:2])],
    "removed-while-queued": [(COMPLETED, None), (("cancelled", "its goal was removed", True), None)],
    "too-quick": [(("initializing", None, False), ("completed",))],
    "create-failed": [(("failed",), None)],
    "unschedulable": [(("initializing", None, False), ("scheduled", "Unschedulable"))],
}


@pytest.fixture(scope="module")
def files(conformance):
    """The events of each file of every scenario. They were recorded on one node, under different names."""
    folder, events = conformance / "recorded/waggle", {}
    assert {each.name for each in folder.iterdir() if each.is_dir()} >= SCENARIOS.keys()
    for path in sorted(path for name in SCENARIOS for path in (folder / name).iterdir()):
        with path.open("rb") as file:
            read = read_file(path.name, file, Names(cluster="W000"))
            events[path.parent.name, path.name] = [to_json_object(each) for each in read if each]
    return events


@pytest.fixture
def watcher(database, files):
    watcher = Watcher(database)
    watcher.send(*(event for events in files.values() for event in events))
    return watcher


def runs_by_scenario(watcher):
    runs = sorted(watcher.get("plugin-runs").json()["items"], key=lambda run: run["opened"])
    owner = {"gpu-holder": "removed-while-queued"}
    return {name: [run for run in runs if owner.get(run["plugin"], run["plugin"]) == name] for name in SCENARIOS}


def outcome(entity, expected):
    return (entity["state"], entity["reason"], entity["detail"]["interrupted"])[: len(expected)]


def test_each_run_ends_as_recorded(watcher, files):
    runs = runs_by_scenario(watcher)
    for name, expected in SCENARIOS.items():
        for run, (right, _) in zip(runs[name], expected, strict=True):
            assert outcome(run, right) == right, name
    runtimes = [run["detail"]["runtime_ns"] / SECOND for run in runs["completed"] + runs["nonzero-exit"]]
    assert runtimes == pytest.approx([8.0, 4.2, 5.0], abs=0.05)
    exited, stopped, unpulled = (runs[name][0]["detail"] for name in ("nonzero-exit", "deleted-graceful", "image-pull"))
    assert (exited["return_code"], stopped["return_code"]) == (3, 143) and exited["error_log"]
    assert "pull" in unpulled["message"] and unpulled["later_end"]["state"] == "failed"
    assert "nodeSelector" in runs["create-failed"][0]["reason"]
    for name in ("restart-no-rerun", "removed-while-queued"):
        last_of_goal = max(each["time"] for each in files[name, "scheduler.ndjson"] if each["type"].startswith("goal."))
        assert (runs[name][-1]["closed"], runs[name][-1]["since"]) == (True, last_of_goal)


def test_each_run_links_to_its_pod_which_ends_as_recorded(watcher):
    runs, found = runs_by_scenario(watcher), {}
    for name, expected in SCENARIOS.items():
        for run, (_, right) in zip(runs[name], expected, strict=True):
            _, *pods = watcher.get("timeline", id=run["id"]).json()["entities"]
            assert [pod["uid"] for pod in pods] == ([run["detail"]["pod_uid"]] if right else []), name
            for pod in pods:
                assert watcher.get("timeline", id=pod["id"]).json()["entities"] == [pod, run]
            found.setdefault(name, []).append(right and outcome(pods[0], right))
    assert found == {name: [pod for _, pod in expected] for name, expected in SCENARIOS.items()}
    assert len(watcher.get("pods").json()["items"]) == sum(bool(pod) for pods in found.values() for pod in pods)


def test_only_real_failures_count_and_only_open_runs_have_findings(watcher):
    plugins = watcher.get("plugins").json()["items"]
    failing = {each["plugin"] for each in plugins if each["detail"]["consecutive_failures"]}
    assert failing == {"nonzero-exit", "image-pull", "deleted-forced", "deleted-graceful", "create-failed"}
    assert {each["plugin"] for each in plugins if each["state"] != "inactive"} == {"too-quick", "unschedulable"}
    findings = {(each["rule"], each["id"].split(".")[3]) for each in watcher.findings() if each["kind"] != "pod"}
    assert findings == {
        ("scheduler_disagrees_with_pod", "too-quick"),
        ("stuck", "too-quick"),
        ("stuck", "unschedulable"),
    }


def shuffled_and_repeated(files):
    events = [event for events in files.values() for event in events] * 2
    random.Random(0).shuffle(events)
    return [events[start::5] for start in range(5)]


def pods_last(files):
    return [[each for key in files if key[1].startswith(kind) for each in files[key]] for kind in ("sched", "kube")]


def thirds_backwards(files):
    by_time = [sorted(events, key=lambda event: event["time"]) for events in files.values()]
    return [
        [each for events in by_time for each in events[len(events) * part // 3 : len(events) * (part + 1) // 3]]
        for part in (2, 1, 0)
    ]


@pytest.mark.parametrize("parts", [shuffled_and_repeated, pods_last, thirds_backwards])
@pytest.mark.system
def test_any_order_gives_the_same_result(watcher, database, reused_history, files, parts):
    def result(watcher):
        lists = [watcher.get(route).json()["items"] for route in ("goals", "plugins", "plugin-runs", "pods")]
        return lists, watcher.findings(), shown(database, "entities", "intervals", "transitions", "plugin_runs")

    expected, other = result(watcher), Watcher(reused_history.emptied())
    for part in parts(files):
        other.send(*part)
    assert result(other) == expected
