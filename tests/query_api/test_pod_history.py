"""Pods' troubles and exits, through the API and SQL."""

from random import Random

import pytest

from schemas.times import SECOND, parse_time
from tests.history.test_format_2 import as_format_1, upgrade
from tests.released import pods as released
from tests.support.inputs.events import START, at
from tests.support.inputs.pods import (
    LOST,
    as_events,
    changed,
    condition,
    crashing_life,
    deleting,
    ended,
    k8s_event,
    pod,
    restarted,
    running,
    served,
    waiting,
)
from tests.support.running.in_process import Keeper, shown
from tests.support.running.with_clock import Watcher


def second(time):
    return time and (parse_time(time) - START) // SECOND


def troubles(watcher, **parameters):
    response = watcher.get("pod-troubles", **parameters)
    assert response.status_code == 200, response.text
    return [(each["trouble"], second(each["start"]), second(each["end"])) for each in response.json()["items"]]


def watching(database, *values):
    watcher = Watcher(database)
    watcher.send(*as_events(*values))
    return watcher


def test_each_period_of_trouble_is_listed(database):
    watcher = watching(database, *crashing_life())
    everything = [
        ("NotReady", 0, 15), ("ImagePullBackOff", 1, 10), ("NotReady", 100, 130), ("NotReady", 200, 260),
        ("OOMKilled", 200, 201), ("CrashLoopBackOff", 230, 250), ("NotReady", 303, 305),
    ]  # fmt: skip
    assert troubles(watcher) == troubles(watcher, workload="Deployment/web", node="n1", name="web-u1") == everything
    assert troubles(watcher, trouble="CrashLoopBackOff") == [("CrashLoopBackOff", 230, 250)]
    assert troubles(watcher, **{"from": at(15), "to": at(200)}) == [("NotReady", 100, 130)]
    assert troubles(watcher, namespace="x' OR '1") == []
    assert troubles(watcher, cursor=watcher.get("pod-troubles", limit=4).json()["next"]) == everything[4:]
    assert watcher.get("pod-troubles", state="running").status_code == 400
    states = database.rows("SELECT state, reason FROM phaseline.intervals ORDER BY start")
    assert states == [("scheduled", None), ("initializing", None), ("running", None), ("failed", "Error")]


def test_a_trouble_that_lasts_has_no_end(database):
    watcher = watching(database, *crashing_life()[:9])
    assert troubles(watcher, **{"from": at(9000)}) == [("NotReady", 200, None), ("CrashLoopBackOff", 230, None)]
    detail = watcher.get("pods/c/ns/web-u1").json()["detail"]
    assert (detail["not_ready_since"], detail["reason_since"]) == (at(200), at(230))


def test_a_late_snapshot_dates_readiness_by_its_condition(database):
    looping = restarted(waiting("CrashLoopBackOff"), 9, ended(890, 900, 1))
    watcher = watching(database, served(1, running(10), True, 500), served(2, looping, False, 600))
    assert troubles(watcher) == [("NotReady", 600, None), ("CrashLoopBackOff", 900, None)]
    assert [len(watcher.get("pods", at=at(time), ready="true").json()["items"]) for time in (599, 600)] == [1, 0]


def test_a_lapse_between_two_snapshots_is_estimated(database):
    back = restarted(running(101, "c1"), 1, ended(10, 100, 1))
    watcher = watching(database, served(1, running(10), True, 15), served(9, back, True, 110))
    assert troubles(watcher) == [("NotReady", 100, 110)]
    assert database.rows("SELECT estimated FROM phaseline.pod_troubles") == [(True,)]


def test_a_trouble_lasts_until_a_deadline_that_no_event_is_dated_at(database):
    failed = pod(2, "Failed", [waiting("ImagePullBackOff")], reason="DeadlineExceeded")
    failed["spec"]["activeDeadlineSeconds"] = 600
    watcher = watching(database, pod(1, "Pending", [waiting("ImagePullBackOff")]), failed)
    assert troubles(watcher) == [("NotReady", 0, 601), ("ImagePullBackOff", 1, 601)]
    assert Keeper(database).differences() == []


def drawn_life(random, uid):
    """What a kubelet might report, less some snapshots that nobody saw."""
    named, time, last, count = {"uid": uid}, random.randint(2, 9), None, 0
    unplaced = [condition("PodScheduled", 0, "False", random.choice(["Unschedulable", "SchedulingGated"]))]
    life = [pod(1, "Pending", metadata=named, conditions=unplaced), k8s_event(uid, "FailedScheduling", 1, about=uid)]
    ready, since = False, 1

    def report(app, phase="Running", metadata=named):
        life.append(served(len(life), restarted(app, count, last) if last else app, ready, since, phase, metadata))

    report(waiting(random.choice(["ContainerCreating", "ErrImagePull"])), "Pending")
    for count in range(random.randint(1, 4)):
        start = time
        report(now := running(start, f"c{count}"))
        for _ in range(random.randrange(4)):
            ready, since = not ready, (time := time + random.randrange(4))
            report(now)
        time += random.randrange(4)
        ready, since = False, time if ready else since
        report(exited := ended(start, time, 1, random.choice(["Error", "OOMKilled"]), f"c{count}"))
        last = exited
        report(waiting("CrashLoopBackOff"))
        time += random.randrange(6)
    if ending := random.randrange(3):
        report(last, "Failed", named | deleting(time))
        life[-1] = (
            changed("DELETED", life[-1])
            if ending == 1
            else {"time": at(time), "type": "PodVanished", "cluster": "c", "uid": uid}
        )
    return [each for each in life if random.random() < 0.8]


@pytest.mark.system
def test_every_way_to_ask_agrees_whatever_the_order_of_arrival(database):
    random, views = Random(17), ("pod_troubles", "container_exits")
    events = as_events(*(value for number in range(40) for value in drawn_life(random, f"u{number}")))
    Watcher(database).send(*events)
    in_order = shown(database, *views)
    database.command("TRUNCATE phaseline.private_history")
    watcher, shuffled = Watcher(database), random.sample(events + events[::5], len(events + events[::5]))
    for part in range(4):
        watcher.send(*shuffled[part::4])
        if part % 2:
            watcher.evict()
    assert shown(database, *views) == in_order
    assert Keeper(database).differences() == []
    counted = database.rows(
        "SELECT id, countIf(reason = 'OOMKilled') AS n FROM phaseline.container_exits GROUP BY id HAVING n"
    )
    assert dict(counted) == dict(database.rows("SELECT id, oom_kills FROM phaseline.pod_runs WHERE oom_kills > 0"))

    periods, seen = watcher.get("pod-troubles").json()["items"], set()
    for time in map(at, (0, 1, *range(2, 40, 3))):
        pods = watcher.get("pods", at=time).json()["items"]
        rows = database.rows(f"SELECT id, state, reason, closed FROM phaseline.state_at(t = '{time}')")
        assert sorted(rows) == sorted((each["id"], each["state"], each["reason"], each["closed"]) for each in pods)
        for each in (each for each in pods if not each["closed"]):
            own = [p for p in periods if p["id"] == each["id"] and p["start"] <= time < (p["end"] or "9")]
            assert [p["trouble"] for p in own if p["trouble"] != "NotReady"] == [each["reason"]] * bool(each["reason"])
            unready = [p["start"] for p in own if p["trouble"] == "NotReady"]
            assert not unready or (unready, each["detail"]["ready"]) == ([each["detail"]["not_ready_since"]], False)
            seen |= {each["reason"], each["detail"]["ready"]}
    assert seen >= {"CrashLoopBackOff", "ErrImagePull", "Unschedulable", "SchedulingGated", True, False}


def exits(database):
    return database.rows(
        f"SELECT intDiv(toUnixTimestamp64Nano(time) - {START}, {SECOND}) AS second, container, attempt, exit_code,"
        f" reason, runtime_ns / {SECOND}, estimated FROM phaseline.container_exits ORDER BY second, container"
    )


def test_an_exit_has_one_row_however_many_snapshots_show_it(database):
    watching(database, *crashing_life())
    assert exits(database) == [
        (200, "app0", 0, 137, "OOMKilled", 190, False),
        (230, "app0", 1, 137, "OOMKilled", 29, False),
        (305, "app0", 2, 143, "Error", 55, False),
    ]
    names = database.rows("SELECT DISTINCT id, pod, workload, node, role FROM phaseline.container_exits")
    assert names == [("pod.c.u1", "web-u1", "Deployment/web", "n1", "app")]


def test_the_more_telling_report_of_an_exit_stands_and_one_with_no_time_is_estimated(database):
    never_ran = ended(0, 5, 128, "StartError", "c9")
    watching(
        database,
        pod(1, "Running", [ended(2, 9, 137), running(2), never_ran]),
        pod(2, "Running", [ended(2, 9, 137, "OOMKilled"), LOST, never_ran]),
        pod(3, "Failed", [ended(2, 9, 137), LOST, never_ran]),
    )
    assert exits(database) == [
        (5, "app2", 0, 128, "StartError", None, False),
        (9, "app0", 0, 137, "OOMKilled", 7, False),
        (9, "app1", 0, 137, "ContainerStatusUnknown", None, True),
    ]


def test_the_releases_pods_gain_all_this_and_a_second_import_adds_nothing(database):
    views = ("transitions", "intervals", "pod_runs", "pod_troubles", "container_exits")
    watching(database, *released.OBJECTS)
    afresh = shown(database, *views)
    as_format_1(database, released.BACKUP)
    upgrade(database)
    assert shown(database, *views) == afresh
    workloads = database.rows("SELECT workload FROM phaseline.pod_runs ORDER BY uid")
    assert workloads == [("Deployment/web",), ("CronJob/backup",), ("",)]
    keeper = Keeper(database)
    keeper.commit(*as_events(*released.OBJECTS))
    assert database.rows("SELECT count() FROM phaseline.events") == [(len(released.OBJECTS),)]
    assert keeper.differences() == []
