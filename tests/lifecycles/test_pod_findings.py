"""`crash_loop` and `stuck` for pods."""

import pytest

from lifecycles.findings.config import read_findings
from lifecycles.findings.evaluation import assess
from lifecycles.findings.facts import Facts
from lifecycles.shipped import SHIPPED
from schemas.times import SECOND
from tests.support.inputs.events import START, at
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
    waiting,
)
from tests.support.running.with_clock import Watcher

DAY = 86_400
LATER = 50 * DAY


def findings(story, second, **setting):
    facts = Facts(SHIPPED.lifecycles, [the_pod(*story)], START + second * SECOND)
    return assess(SHIPPED, facts, read_findings(SHIPPED, setting)).findings


def rules(story, second, **setting):
    return [each.rule for each in findings(story, second, **setting)]


def after(restarts, start, end, code, then, reason=None):
    """A snapshot of a container whose last attempt ran from `start` to `end`, and which runs from `then`, or waits."""
    now = running(then, f"c{restarts}") if isinstance(then, int) else waiting(then)
    last = ended(start, end, code, reason, f"c{restarts - isinstance(then, int)}")
    return pod(2 * restarts + isinstance(then, str), "Running", [restarted(now, restarts, last)])


def crashes(count, lasting=5, before=0, since=10):
    step = lasting + 1
    return [
        after(before + n + 1, since + n * step, since + n * step + lasting, 1, since + (n + 1) * step)
        for n in range(count)
    ]


LOOPS = {
    "three quick crashes": (crashes(3), 60, True),
    "two quick crashes": (crashes(2), 60, False),
    "the last of them alone": (crashes(3)[-1:], 60, True),
    "more crashes than are kept": (crashes(20, since=LATER), LATER + 130, True),
    "a crash each day": (crashes(5, DAY), 5 * DAY + 60, False),
    "old restarts and one quick crash": (crashes(1, before=7, since=LATER), LATER + 60, False),
    "old restarts and three quick crashes": (crashes(3, before=7, since=LATER), LATER + 60, True),
    "a restart that the kubelet put off": ([after(9, LATER, LATER + 5, 1, LATER + 165)], LATER + 170, True),
    "a reboot": ([after(6, DAY, LATER, 255, LATER + 90, "Unknown")], LATER + 100, False),
    "a reboot that stopped it cleanly": ([after(6, DAY, LATER, 0, LATER + 90)], LATER + 100, False),
    "reboots of a young pod": ([after(4, 300, 400, 255, 490, "Unknown")], 500, False),
    "a back-off after a reboot": ([after(6, DAY, LATER, 255, "CrashLoopBackOff", "Unknown")], LATER + 5, False),
    "a reboot long after a loop": (
        [*crashes(3), pod(9, "Running", [restarted(running(LATER), 4, LOST)])],
        LATER + 5,
        False,
    ),
    "a restart with no exit, long after a loop": (
        [*crashes(3), pod(9, "Running", [{**running(LATER), "restartCount": 4}])],
        LATER + 5,
        False,
    ),
    "a back-off that was imported long ago": ([after(1, 5, 9, 0, "CrashLoopBackOff")], LATER, True),
    "a reboot in a loop": ([*crashes(3), after(4, 28, 40, 255, 90, "Unknown")], 100, True),
}


@pytest.mark.parametrize(("story", "second", "is_loop"), LOOPS.values(), ids=LOOPS)
def test_a_crash_loop_is_recent_crashes_in_a_row(story, second, is_loop):
    assert rules(story, second) == ["crash_loop"] * is_loop


def test_the_limits_say_what_is_in_a_row():
    assert rules(crashes(3, 900), 2800) == []
    assert rules(crashes(3, 900), 2800, crash_loop={"recovery": "30m"}) == ["crash_loop"]
    assert rules(crashes(3), 60, crash_loop={"failures": 4}) == []


def test_a_loop_of_clean_exits_stands_until_an_attempt_lasts():
    exited = restarted(
        ended(LATER + 80, LATER + 140, container_id="c2"), 2, ended(LATER, LATER + 60, container_id="c1")
    )
    story = [
        after(1, LATER, LATER + 60, 0, "CrashLoopBackOff"),
        after(2, LATER, LATER + 60, 0, LATER + 80),
        pod(5, "Running", [exited]),
        after(3, LATER + 80, LATER + 140, 0, LATER + 180),
    ]
    for seen, second in enumerate([70, 100, 141, 779], start=1):
        assert rules(story[:seen], LATER + second) == ["crash_loop"]
    assert rules(story, LATER + 780) == []


def test_an_init_container_that_got_through_is_no_loop():
    init = restarted(ended(50, 52, container_id="c4"), 4, ended(20, 21, 1, container_id="c3"))
    assert rules([pod(1, "Running", [running(53)], [init])], 60) == []


def unplaced(version, reason, second=0):
    return pod(version, "Pending", conditions=[condition("PodScheduled", second, "False", reason)])


@pytest.mark.parametrize(
    "release",
    [
        [unplaced(2, "Unschedulable"), k8s_event("e", "FailedScheduling", DAY)],
        [unplaced(2, "Unschedulable", DAY)],
        [pod(2, "Pending", conditions=[condition("PodScheduled", DAY)])],
    ],
)
def test_the_time_behind_a_scheduling_gate_does_not_count(release):
    gated = unplaced(1, "SchedulingGated")
    assert rules([gated], LATER) == []
    assert (rules([gated, *release], DAY + 1799), rules([gated, *release], DAY + 1800)) == ([], ["stuck"])


def test_a_pod_was_not_stuck_before_its_gate_was_lifted(database):
    watcher, tried = Watcher(database), k8s_event("e", "FailedScheduling", DAY)
    watcher.send(*as_events(unplaced(1, "SchedulingGated"), unplaced(2, "Unschedulable"), tried))
    assert [watcher.rules(at=at(DAY + second)) for second in (-1, 0, 1800)] == [[], [], ["stuck"]]
    assert watcher.get("pods", at=at(DAY - 1)).json()["items"][0]["reason"] == "SchedulingGated"


def test_a_pod_was_not_stuck_if_a_much_later_snapshot_shows_that_it_ran(database):
    watcher, later = Watcher(database), pod(2, "Running", [running(2)], conditions=[condition("Ready", LATER)])
    watcher.send(*as_events(pod(1, "Pending"), later))
    assert watcher.rules(at=at(DAY)) == []


def test_a_pod_is_stuck_terminating_from_the_end_of_its_grace_period():
    story = [pod(1, "Running", [running(2)], metadata=deleting(100, 3600))]
    [finding] = findings(story, 4600)
    assert (finding.rule, finding.message) == ("stuck", "pod c/ns/p is still terminating")
    assert rules(story, 4599) == rules(story, LATER, stuck={"pod": "off"}) == []
    assert rules(story, 3760, stuck={"pod": {"terminating": "1m"}}) == ["stuck"]


def ended_while_deleted(version, finalizers):
    return pod(version, "Failed", [ended(2, 1000, 143)], metadata=deleting(100, 0) | {"finalizers": finalizers})


def test_a_pod_that_has_ended_is_stuck_while_a_finalizer_holds_it(database):
    watcher = Watcher(database)
    watcher.send(*as_events(ended_while_deleted(1, ["example.org/keep"])))
    watcher.evict()
    assert (watcher.rules(1899), watcher.rules(1900)) == ([], ["stuck"])
    assert (watcher.rules(at=at(1599)), watcher.rules(at=at(DAY))) == ([], ["stuck"])
    [gone] = as_events(changed("DELETED", ended_while_deleted(2, ["example.org/keep"])))
    watcher.send({**gone, "time": at(2 * DAY)})
    watcher.evict()
    assert (watcher.rules(), watcher.view.heads) == ([], {})
    assert (watcher.rules(at=at(DAY)), watcher.rules(at=at(2 * DAY))) == (["stuck"], [])


def test_the_last_snapshot_of_a_pod_that_nothing_holds_is_not_stuck():
    """`kubectl get --watch` prints it, and does not say that the pod is gone."""
    assert rules([ended_while_deleted(1, ["example.org/keep"]), ended_while_deleted(2, [])], LATER) == []
