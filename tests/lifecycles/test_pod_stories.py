"""What several snapshots of a pod say together: how it ended, whose clock was wrong, and when it was in scope."""

from itertools import permutations
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from ingest.sources.kubernetes.translate import is_kubernetes, translate
from lifecycles.engine.fold import Point, advance, decode_point
from lifecycles.kubernetes.pod import POD
from schemas.times import SECOND
from tests.support.inputs.events import START, admitted, anomalies, at, entities, fold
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
from tests.support.running.in_process import Keeper, shown
from tests.support.running.with_clock import Watcher

DAY, FAR_AHEAD = 86_400, 40 * 365 * 86_400
RUNS = pod(1, "Running", [running(2)])
OOM = ended(2, 20, 137, "OOMKilled")
OF_A_JOB = {"ownerReferences": [{"kind": "Job", "name": "j", "controller": True}]}
RETRY = restarted(running(19, "c3"), 3, ended(5, 9, 1, container_id="c2"))
RETRY_KILLED = restarted(ended(19, 21, 143, container_id="c3"), 3, ended(5, 9, 1, container_id="c2"))
BACKING_OFF = restarted(waiting("CrashLoopBackOff"), 2, OOM)


def disrupted(second, reason="EvictionByEvictionAPI", status="True"):
    return [condition("DisruptionTarget", second, status, reason)]


def deleted(version, phase, apps, requested, **metadata):
    return changed("DELETED", pod(version, phase, apps, metadata=deleting(requested, 0) | metadata))


def asked(version, apps, requested=20, **metadata):
    return pod(version, "Running", apps, metadata=deleting(requested) | metadata)


def with_deadline(given, seconds):
    return {**given, "spec": {**given["spec"], "activeDeadlineSeconds": seconds}}


# The snapshots, and then the state, the reason, the second of the end (negative if estimated) and `interrupted`.
ENDS = {
    "cleaned up in the second of its failure": (
        [pod(2, "Failed", [ended(2, 20, 143)]), deleted(3, "Failed", [ended(2, 20, 143)], 20)],
        ("failed", "Error", 20, False),
    ),
    "killed in the second of the request": (
        [asked(2, [running(2)]), deleted(3, "Failed", [ended(2, 20, 1)], 20)],
        ("failed", "Error", 20, True),
    ),
    "cleaned up, with only the last snapshot": (
        [deleted(3, "Failed", [ended(2, 20, 3)], 20)],
        ("failed", "Error", 20, False),
    ),
    "killed, with only the last snapshot": (
        [deleted(3, "Failed", [ended(2, 20, 143)], 20)],
        ("failed", "Error", 20, True),
    ),
    "crashed before the request, and reported after it": (
        [asked(2, [running(2)]), deleted(3, "Failed", [ended(2, 18, 1)], 20)],
        ("failed", "Error", 18, False),
    ),
    "killed on a node whose clock is behind": (
        [asked(2, [running(2)]), deleted(3, "Failed", [ended(2, 18, 143)], 20)],
        ("failed", "Error", 18, True),
    ),
    "stops cleanly when asked": (
        [asked(2, [running(2)]), deleted(3, "Succeeded", [ended(2, 21)], 21)],
        ("completed", None, 21, True),
    ),
    "completed and then cleaned up": ([deleted(3, "Succeeded", [ended(2, 20)], 20)], ("completed", None, 20, False)),
    "node shutdown": (
        [RUNS, pod(2, "Succeeded", [ended(2, 22)], conditions=disrupted(20, "TerminationByKubelet"))],
        ("completed", None, 22, True),
    ),
    "node shutdown under an older kubelet": (
        [RUNS, pod(2, "Failed", [ended(2, 22, 143)], reason="Terminated"), pod(3, "Failed", [ended(2, 22, 143)])],
        ("failed", "Terminated", 22, True),
    ),
    "drained after it had failed": (
        [pod(2, "Failed", [ended(2, 9, 1)]), pod(3, "Failed", [ended(2, 9, 1)], conditions=disrupted(20))],
        ("failed", "Error", 9, False),
    ),
    "drained after it had completed": (
        [pod(3, "Succeeded", [ended(2, 9)], conditions=disrupted(20))],
        ("completed", None, 9, False),
    ),
    "a disruption that was called off": (
        [
            pod(2, "Running", [running(2)], conditions=disrupted(5)),
            pod(3, "Failed", [ended(2, 300, 1)], conditions=disrupted(125, status="False")),
        ],
        ("failed", "Error", 300, False),
    ),
    "deleted while backing off": (
        [asked(2, [BACKING_OFF], 30), deleted(3, "Failed", [restarted(LOST, 2, OOM)], 31)],
        ("failed", "OOMKilled", 20, False),
    ),
    "deleted by its Job as it is retried": (
        [asked(2, [RETRY], **OF_A_JOB), deleted(3, "Failed", [RETRY_KILLED], 21, **OF_A_JOB)],
        ("failed", "Error", 21, False),
    ),
    "deleted by someone else as it is retried": (
        [asked(2, [RETRY]), deleted(3, "Failed", [RETRY_KILLED], 21)],
        ("failed", "Error", 21, True),
    ),
    "deleted with its Job long after a retry": (
        [deleted(2, "Running", [RETRY], 500, **OF_A_JOB)],
        ("failed", "Deleted", -500, True),
    ),
    "a failure that a lost status overwrites": (
        [pod(2, "Failed", [OOM]), pod(3, "Failed", [LOST])],
        ("failed", "OOMKilled", 20, False),
    ),
    "a success that a lost status overwrites": (
        [pod(2, "Succeeded", [ended(2, 20)]), pod(3, "Failed", [LOST])],
        ("completed", None, 20, False),
    ),
    "an exit that is lost before the pod ends": (
        [pod(2, "Running", [OOM]), pod(3, "Failed", [LOST])],
        ("failed", "OOMKilled", 20, False),
    ),
    "a later attempt that is lost": (
        [pod(2, "Running", [restarted(running(30, "c1"), 1, OOM)]), pod(3, "Failed", [restarted(LOST, 1, OOM)])],
        ("failed", "ContainerStatusUnknown", -30, False),
    ),
    "an error that turns out to be an OOM kill": (
        [pod(2, "Failed", [ended(2, 20, 137)]), pod(3, "Failed", [OOM])],
        ("failed", "OOMKilled", 20, False),
    ),
    "a deadline with no exit yet": (
        [with_deadline(pod(2, "Failed", [running(2)], reason="DeadlineExceeded"), 90)],
        ("failed", "DeadlineExceeded", -91, False),
    ),
    "a deadline, and then the exit": (
        [
            with_deadline(pod(n, "Failed", [now], reason="DeadlineExceeded"), 90)
            for n, now in enumerate([running(2), ended(2, 95, 137)])
        ],
        ("failed", "DeadlineExceeded", 95, False),
    ),
    **{
        f"a clock that is corrected from {lead} s ahead": (
            [
                pod(n, phase, [now], startTime=at(lead))
                for n, phase, now in [(1, "Running", running(lead + 4)), (2, "Succeeded", ended(lead + 4, 60))]
            ],
            ("completed", None, 60, False),
        )
        for lead in (DAY, FAR_AHEAD)
    },
}


def end_of(entity):
    return entity.state, entity.reason, timeline(entity)[entity.state], entity.detail["interrupted"]


@pytest.mark.parametrize(("story", "expected"), ENDS.values(), ids=ENDS)
def test_how_a_pod_ended_whichever_snapshot_is_folded_first(story, expected):
    """A snapshot's time is the latest inside it, so a newer one is often folded before an older one."""
    for events in permutations(map(admitted, as_events(*story))):
        point = Point(0, 0, (), POD.initial)
        for event in events:
            point = advance(POD, point, event).point
        [entity] = POD.entities(events[0].stream, point.state)
        assert end_of(entity) == expected


def test_an_overwritten_exit_stays_the_last_one_and_counts_once():
    rebooted = ended(2, 90, 255, "Unknown")
    detail = the_pod(
        pod(1, "Failed", [ended(2, 20, 137)]), pod(2, "Failed", [OOM]), pod(3, "Failed", [rebooted])
    ).detail
    [container] = detail["containers"]
    assert (container["last_exit"], detail["oom_kills"]) == (
        {"reason": "OOMKilled", "exit_code": 137, "finished": at(20)},
        1,
    )


def test_a_time_that_was_ahead_is_not_believed_when_its_hour_has_come():
    [early], [later] = (as_events(pod(n, "Running", [running(DAY)], startTime=at(DAY))) for n in (1, 2))
    assert timeline(the_pod({**early, "time": at(5)}, later)) == {"scheduled": 0, "initializing": 0, "running": 0}


def test_an_event_from_a_clock_that_is_ahead_is_dated_by_the_api_server():
    event = k8s_event("e", "Started", FAR_AHEAD, metadata={"uid": "e", "creationTimestamp": at(3)})
    assert [each["last_seen"] for each in the_pod(RUNS, event).detail["events"]] == [at(3)]


LEAVES = {**as_events(changed("DELETED", pod(2, "Running", [running(2)])))[0], "time": at(50)}
AWAY = [("running", "OutOfScope", at(50))]
SCOPES = {
    "for good": ([RUNS, LEAVES], AWAY, True),
    "and is seen to return": (
        [RUNS, LEAVES, pod(3, "Running", [running(2)], conditions=[condition("Ready", 70)])],
        [*AWAY, ("running", None, at(70))],
        False,
    ),
    "and returns unchanged": (
        [RUNS, LEAVES, pod(3, "Running", [running(2)])],
        [*AWAY, ("running", None, at(50))],
        False,
    ),
    "and returns at its end": (
        [RUNS, LEAVES, pod(3, "Succeeded", [ended(2, 80)])],
        [*AWAY, ("running", None, at(80)), ("completed", None, at(80))],
        True,
    ),
    "after its end": ([pod(1, "Succeeded", [ended(2, 9)]), LEAVES], [("completed", None, at(9))], True),
}


@pytest.mark.parametrize(("story", "stays", "closed"), SCOPES.values(), ids=SCOPES)
@pytest.mark.system
def test_a_pod_that_leaves_the_scope_has_a_transition(database, story, stays, closed):
    watcher = Watcher(database)
    for event in as_events(*story):
        watcher.send(event)
    intervals, [entity] = (watcher.get(route).json()["items"] for route in ("intervals", "pods"))
    assert [(each["state"], each["reason"], each["start"]) for each in intervals[3:]] == stays
    assert (entity["state"], entity["since"]) == (intervals[-1]["state"], intervals[-1]["start"])
    assert entity["closed"] == intervals[-1]["closed"] == closed
    [before] = watcher.get("pods", at=at(5)).json()["items"]
    assert (before["state"], before["reason"], before["closed"]) == ("running", None, False)


def test_every_story_gives_the_same_history_shuffled_repeated_and_in_parts(reused_history):
    def history(events, part):
        keeper = Keeper(reused_history.emptied())
        for start in range(0, len(events), part):
            keeper.commit(*events[start : start + part])
        assert keeper.differences() == []
        return shown(keeper.database, "entities", "transitions", "intervals", "pod_runs")

    stories = [story for story, *_ in (*ENDS.values(), *SCOPES.values())]
    events = [{**event, "uid": f"u{n}"} for n, story in enumerate(stories) for event in as_events(*story)]
    assert history(Random(1).sample(2 * events, 2 * len(events)), 20) == history(events, len(events))


NAMED = {"name": "x", "uid": "u", "resourceVersion": "1", "creationTimestamp": at(0)}


@pytest.mark.parametrize(
    "other",
    [
        {"spec": {"group": "example.org"}, "status": {"storedVersions": ["v1"]}},
        {"spec": {"accessModes": []}, "status": {"phase": "Pending"}},
        {"spec": {"containers": [{"name": "a"}]}, "status": {"observedGeneration": 1}},
        {"data": {"a": "b"}},
        {**RUNS, "apiVersion": "example.org/v1"},
    ],
)
def test_an_object_of_another_kind_is_ignored(other):
    value = {**other, "metadata": NAMED}
    assert is_kubernetes(value) and translate(value, "c") is None


def test_a_pod_is_known_without_its_kind():
    assert translate({**RUNS, "kind": None}, "c") == translate(RUNS, "c")


BARE = {"time": at(0), "type": "PodObserved", "cluster": "c", "uid": "u", "created": at(0)}


@pytest.mark.parametrize("phase", ["Bound", "Pending"])
def test_another_kind_that_was_stored_as_a_snapshot_makes_no_pod(phase):
    folded = fold({**BARE, "phase": phase, "source": "kubernetes"})
    assert entities(folded, "pod") == [] and anomalies(folded)[0].startswith("not_a_pod")


def test_a_producer_may_leave_out_a_pending_pods_containers():
    assert the_pod({**BARE, "phase": "Pending"}).state == "scheduled"


@pytest.mark.parametrize("between", ["nothing", "eviction", "eviction of a long stream"])
def test_a_repeat_with_the_fields_of_version_2_takes_the_place_of_one_without(database, monkeypatch, between):
    [full] = as_events(with_deadline(pod(2, "Failed", [running(2)], reason="DeadlineExceeded"), 90))
    keeper, bare = Keeper(database), {**full, "active_deadline": 0, "received": 50}
    for event in (bare, {**full, "received": 500}, bare):
        keeper.commit(event)
        if between != "nothing":
            keeper.evict()
        if "long" in between:
            monkeypatch.setattr("processors.fold.late_events.MAX_LOADED_EVENTS", 0)
    after_start = "dateDiff('second', toDateTime64(%(start)s, 0, 'UTC'), {})"
    for query, rows in {
        f"SELECT {after_start.format('since')} FROM phaseline.entities": [(91,)],
        f"SELECT {after_start.format('received_at')} FROM phaseline.events": [(50,)],
        "SELECT cause FROM phaseline.dead_letters": [],
    }.items():
        assert database.rows(query, {"start": START // SECOND}) == rows
    assert keeper.differences() == []


def test_events_alone_leave_nothing_in_memory(database):
    keeper, by_name = Keeper(database), k8s_event("n", "Evicting", 5, involvedObject={"kind": "Pod", "name": "p"})
    keeper.commit(*as_events(k8s_event("e", "Scheduled", 5), by_name))
    assert len(keeper.view.heads) == 2
    keeper.evict()
    assert (keeper.view.heads, database.rows("SELECT id FROM phaseline.entities")) == ({}, [])


def test_a_state_of_version_1_opens_and_goes_on():
    last = {
        "state": "terminated",
        "id": "c0",
        "reason": "OOMKilled",
        "exit_code": 137,
        "started": at(2),
        "finished": at(20),
    }
    entries = {
        state: [state, START + n * SECOND, False] for n, state in enumerate(["scheduled", "initializing", "running"])
    }
    fields, facts = {"namespace": "ns", "name": "p", "owner": None}, {"ready": False}
    containers, events = {"app0": ["app", "", 2, 1, 1, ["c0"], last, True]}, [[], [], {"e": 4}, {"BackOff": 4}, 0]
    state = [[0, 1], fields, facts, entries, containers, events, "CrashLoopBackOff", None, False, False, 0, 0, 0, False]
    point = decode_point(POD, msgspec.msgpack.encode(replace(Point(1, START, (), state), version=1)))
    for event in as_events(k8s_event("e", "BackOff", 25, 5), deleted(3, "Failed", [restarted(LOST, 2, OOM)], 31)):
        point = advance(POD, point, admitted(event)).point
    [entity] = POD.entities("pod.c.u1", point.state)
    assert end_of(entity) == ("failed", "OOMKilled", 20, False)
    assert (entity.detail["oom_kills"], entity.detail["event_counts"]) == (1, {"BackOff": 5})
