import json

import pytest

from ingest.sources.kubernetes.translate import translate
from lifecycles.kubernetes.pulls import read_pull
from schemas.errors import BadRecord
from schemas.times import SECOND
from tests.support.inputs.events import START, admitted, at, entities, fold
from tests.support.inputs.pods import (
    LOST,
    as_events,
    changed,
    condition,
    deleting,
    ended,
    k8s_event,
    pod,
    restarted,
    running,
    the_pod,
    timeline,
    waiting,
)

DRAINED = [condition("DisruptionTarget", 20, reason="EvictionByEvictionAPI")]
VANISHED = {"time": at(99), "type": "PodVanished", "cluster": "c", "uid": "u1"}


@pytest.mark.parametrize(
    ("given", "state", "reason"),
    [
        (
            pod(1, "Pending", conditions=[condition("PodScheduled", 0, "False", "Unschedulable")]),
            "scheduled",
            "Unschedulable",
        ),
        (pod(1, "Pending", [waiting("ContainerCreating")]), "initializing", None),
        (
            pod(1, "Pending", [waiting("ErrImagePull")], [waiting("CrashLoopBackOff")]),
            "initializing",
            "Init:CrashLoopBackOff",
        ),
        (pod(1, "Pending", [ended(2, 2, 128, "StartError")]), "initializing", "StartError"),
        (pod(1, "Unknown", [running(2)]), "running", None),
        (pod(1, "Running", [running(2), waiting("CrashLoopBackOff")]), "running", "CrashLoopBackOff"),
        (pod(1, "Succeeded", [ended(2, 5)], [ended(1, 9, 137)], sidecars=True), "completed", None),
        (
            pod(1, "Failed", [ended(2, 5, 137)], reason="DeadlineExceeded", conditions=DRAINED),
            "failed",
            "DeadlineExceeded",
        ),
        (pod(1, "Failed", [waiting("PodInitializing")], [ended(1, 2, 1)]), "failed", "Init:Error"),
        (pod(1, "Failed", [ended(2, 5, 1)], [ended(1, 3, 1, "Bad")], sidecars=True), "failed", "Error"),
        (pod(1, "Failed", [ended(2, 3, 1), ended(2, 9, 1, "OOMKilled")]), "failed", "OOMKilled"),
        (pod(1, "Failed", [ended(2, 9, 1, "Late"), ended(2, 3, 1, "Early")]), "failed", "Early"),
        (pod(1, "Failed"), "failed", "Unknown"),
    ],
)
def test_a_snapshots_state_and_reason(given, state, reason):
    entity = the_pod(given)
    assert (entity.state, entity.reason) == (state, reason)


def test_a_pod_with_no_events_gets_its_whole_timeline_from_one_snapshot():
    entity = the_pod(pod(1, "Succeeded", [ended(3, 8), ended(2, 5)], [ended(1, 30)], sidecars=True))
    assert timeline(entity) == {"scheduled": 0, "initializing": 1, "running": 2, "completed": 8}


def test_an_exact_start_beats_an_estimate_and_a_time_never_goes_back():
    looping = pod(9, "Running", [restarted(running(60, "c3"), 3, ended(40, 50, 1, container_id="c2"))])
    assert timeline(the_pod(looping))["running"] == -1
    assert timeline(the_pod(looping, pod(2, "Running", [running(4)])))["running"] == 4
    assert timeline(the_pod(pod(1, "Running", [running(4)], startTime=at(6))))["running"] == -6


def test_versions_compare_as_numbers_and_an_older_snapshot_only_adds_facts():
    older = pod(9, "Running", [restarted(waiting("CrashLoopBackOff"), 1, ended(2, 50, 137, "OOMKilled"))])
    entity = the_pod(older, pod(10, "Running", [running(3)]))
    assert (entity.reason, entity.detail["oom_kills"]) == (None, 1)
    [reborn] = as_events(pod(1, "Running", [waiting("AfterRestore")]))
    assert the_pod(older, {**reborn, "epoch": 1}).reason == "AfterRestore"


def test_state_only_moves_forward_and_an_end_is_final():
    rebooted = pod(2, "Pending", [waiting("PodInitializing")], [running(50)])
    assert the_pod(pod(1, "Running", [running(2)]), rebooted).state == "running"
    entity = the_pod(pod(1, "Failed", [ended(2, 5, 1)]), pod(2, "Succeeded", [ended(2, 9)]), pod(3, "Failed"))
    assert (entity.state, entity.reason) == ("failed", "Error")


def test_an_exit_counts_once_and_unseen_attempts_are_reported():
    oom = ended(2, 5, 137, "OOMKilled")
    entity = the_pod(
        pod(1, "Running", [oom]),
        pod(2, "Running", [restarted(running(6, "c1"), 1, oom)]),
        pod(3, "Running", [restarted(running(60, "c4"), 4, ended(40, 50, 137, container_id="c3"))]),
    )
    [container] = entity.detail["containers"]
    assert (entity.detail["restarts"], entity.detail["oom_kills"], container["unseen_attempts"]) == (4, 1, 2)


@pytest.mark.parametrize(
    ("story", "reason", "interrupted"),
    [
        ([pod(2, "Failed", [ended(2, 25, 1)])], "Error", False),
        ([pod(2, "Failed", [ended(2, 25, 143)], metadata=deleting(20))], "Error", True),
        ([changed("DELETED", pod(2, "Failed", [ended(2, 9, 1)], metadata=deleting(20, 0)))], "Error", False),
        ([changed("DELETED", pod(2, "Running", [running(2)], metadata=deleting(20, 0)))], "Deleted", True),
        (
            [changed("DELETED", pod(2, "Running", [running(2)], metadata=deleting(20), conditions=DRAINED))],
            "EvictionByEvictionAPI",
            True,
        ),
        ([VANISHED], "Vanished", False),
        ([VANISHED, pod(2, "Failed", [ended(2, 200, 1)])], "Error", False),
    ],
)
def test_interruptions_are_told_from_crashes(story, reason, interrupted):
    entity = the_pod(pod(1, "Running", [running(2)]), *story)
    assert (entity.state, entity.reason, entity.detail["interrupted"]) == ("failed", reason, interrupted)


def test_a_forced_delete_keeps_the_first_request_time():
    entity = the_pod(*(pod(n, "Running", [running(2)], metadata=deleting(10 * n, 30 * (2 - n))) for n in (1, 2)))
    assert (entity.detail["deletion_requested"], entity.detail["terminating"]) == (at(10), True)


def test_a_pod_that_leaves_the_selector_has_not_failed_and_may_return():
    story = [pod(1, "Running", [running(2)]), changed("DELETED", pod(2, "Running", [running(2)]))]
    assert (the_pod(*story).state, the_pod(*story).closed) == ("running", True)
    assert not the_pod(*story, pod(3, "Running", [running(2)])).closed


def test_events_and_absence_never_invent_a_run():
    assert entities(fold(*as_events(k8s_event("e", "BackOff", 5), VANISHED)), "pod") == []


def test_updates_to_an_event_are_one_event_with_the_highest_count():
    story = [("ADDED", 1, 5), ("MODIFIED", 4, 9), ("MODIFIED", 4, 9), ("DELETED", 4, 9), ("MODIFIED", 2, 10)]
    events = [changed(how, k8s_event("e", "BackOff", second, count)) for how, count, second in story]
    detail = the_pod(pod(1, "Running", [running(20)]), *events).detail
    assert detail["event_counts"] == {"BackOff": 4}
    assert [(event["count"], event["last_seen"]) for event in detail["events"]] == [(4, at(9))]


def test_an_old_event_with_a_series_was_last_seen_now():
    series = {"series": {"count": 7, "lastObservedTime": at(3600)}, "eventTime": at(0), "lastTimestamp": None}
    [event] = the_pod(pod(1, "Pending"), k8s_event("e", "FailedScheduling", 0, None, **series)).detail["events"]
    assert (event["count"], event["first_seen"], event["last_seen"]) == (7, at(0), at(3600))


def test_both_event_apis_give_one_record_even_with_null_times():
    core = k8s_event("e", "Pulled", 9, 2, "text", firstTimestamp=at(5), source={"component": "kubelet"})
    newer = {
        **{name: core[name] for name in ("metadata", "reason")},
        **{"regarding": core["involvedObject"], "note": "text", "eventTime": None, "reportingController": ""},
        **{"deprecatedCount": 2, "deprecatedFirstTimestamp": at(5), "deprecatedLastTimestamp": at(9)},
        "deprecatedSource": {"component": "kubelet"},
    }
    assert translate(newer, "c") == translate(core, "c")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('Successfully pulled image "i"', ("i", False, None, None, None)),
        ('Successfully pulled image "i" in 49.657983991s', ("i", False, None, 49_657_983_991, None)),
        (
            'Successfully pulled image "i" in 850ms(1m2.5s including waiting)',
            ("i", False, 850 * 10**6, 625 * 10**8, None),
        ),
        (
            'Successfully pulled image "i" in 7µs (1h0m1s including waiting). Image size: 42 bytes.',
            ("i", False, 7000, 3601 * SECOND, 42),
        ),
        ('Container image "i" already present on machine and can be accessed', ("i", True, None, None, None)),
        ("Image geladen", (None, False, None, None, None)),
    ],
)
def test_each_wording_of_a_pull(message, expected):
    pull = read_pull("app", message)
    assert (pull.image, pull.cached, pull.pull_ns, pull.total_ns, pull.size_bytes) == expected


@pytest.mark.parametrize(("count", "total"), [(1, 7 * SECOND), (2, None)])
def test_a_pull_is_estimated_only_from_single_events(count, total):
    events = [k8s_event("a", "Pulling", 2, count), k8s_event("b", "Pulled", 9, 1, 'Successfully pulled image "i"')]
    [pull] = the_pod(pod(1, "Pending"), *events).detail["image_pulls"]
    assert (pull["total_ns"], pull["estimated"]) == (total, total is not None)


def test_env_commands_and_annotations_stay_behind():
    given = pod(
        1, "Failed", [ended(2, 5, 1)], metadata={"annotations": {"applied": "hunter2"}, "managedFields": ["hunter2"]}
    )
    given["spec"]["containers"][0] |= {
        "env": [{"name": "A", "value": "hunter2"}],
        "command": ["hunter2"],
        "args": ["hunter2"],
    }
    given["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = "hunter2"
    assert "hunter2" not in json.dumps(translate(given, "c"))
    probe = k8s_event("e", "Unhealthy", 5, message="Get http://me:hunter2@10.0.0.1/ failed")
    assert b"hunter2" not in admitted(translate(probe, "c")).to_json()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (pod(1, "Pending", metadata={"uid": None}), "manifest"),
        (pod("abc", "Pending"), "resourceVersion"),
        (pod(1, "Pending", startTime="noon"), "a time is wrong"),
        (pod(1, "Pending", conditions=["Ready"]), "not shaped like"),
    ],
)
def test_a_bad_object_names_its_cause(given, cause):
    with pytest.raises(BadRecord, match=cause):
        translate(given, "c")


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ('Liveness probe failed: command "cli -a "hunter2" ping" timed out after 1s', "timed out after 1s"),
        (
            "Exec lifecycle hook ([register hunter2]) for Container x: command 'register hunter2' exited with 1",
            "with 1",
        ),
        ('starting container: exec: "run hunter2": executable file not found in $PATH', "not found"),
        ('exec: "/run hunter2": stat /run hunter2: no such file or directory', "no such file"),
        ('Readiness probe failed: command "cli hunter2 cut sho', "Readiness probe failed"),
    ],
)
def test_commands_that_an_event_quotes_stay_behind(message, kept):
    text = translate(k8s_event("e", "Unhealthy", 5, message=message), "c")["message"]
    assert "hunter2" not in text and kept in text


def test_deleting_a_stuck_pod_is_an_interruption_that_ends_no_sooner_than_the_request():
    stuck = pod(2, "Pending", [waiting("ContainerCreating")], metadata=deleting(600))
    entity = the_pod(stuck, pod(3, "Failed", [LOST], metadata=deleting(600, 0)))
    assert (entity.detail["interrupted"], timeline(entity)["failed"]) == (True, -600)


def test_the_total_pull_time_outlasts_the_list_of_pulls():
    pulls = [k8s_event(f"e{n}", "Pulled", n, message=f'Successfully pulled image "i" in {n}s') for n in range(1, 41)]
    assert the_pod(pod(1, "Pending"), *pulls).detail["image_pull_ns"] == 820 * SECOND


def test_a_time_from_a_wrong_clock_does_not_get_the_snapshot_refused():
    given = pod(1, "Running", [running(2)], conditions=[condition("Ready", 10**9)])
    assert admitted(translate(given, "c")).time == START + 2 * SECOND
