"""Kubernetes Events that are made again after expiry, and those that give no pod uid."""

from random import Random

import pytest

from lifecycles.kubernetes.names import KEPT_OCCURRENCES
from tests.support.inputs.events import at, fold
from tests.support.inputs.pods import as_events, changed, deleting, k8s_event, pod, running, the_pod
from tests.support.running.with_clock import Watcher


def repeat(uid, name, second, count, message="", **more):
    metadata = {"uid": uid, "name": name, "namespace": "ns"}
    return k8s_event(uid, "Trouble", second, count, message, metadata=metadata, **{"firstTimestamp": at(5), **more})


def by_name(name, second, count=1, first=None):
    subject = {"kind": "Pod", "name": "p"}
    return repeat(f"{name}{count}", name, second, count, involvedObject=subject, firstTimestamp=at(first or second))


@pytest.mark.parametrize(
    ("events", "counts"),
    [
        ([repeat("a", "n", 9, 4, "one"), repeat("b", "n", 9000, 5, "two")], [5]),
        ([repeat("a", "n", 9, 4), repeat("b", "other", 10, 5)], [4, 5]),
        ([repeat("a", "n", 9, 4), repeat("b", "n", 9000, 2, firstTimestamp=at(8000))], [4, 2]),
        # Records of the first schema have no name.
        ([repeat("a", None, 9, 4), repeat("b", None, 9000, 5), repeat("c", "n", 20000, 6)], [6]),
        ([repeat("a", None, 9, 4, "one"), repeat("b", None, 10, 5, "two")], [4, 5]),
        ([repeat("a", None, 5, 1), repeat("b", None, 5, 1)], [1, 1]),
    ],
)
def test_an_event_that_is_made_again_is_the_same_event(events, counts):
    detail = the_pod(pod(1, "Pending"), *events).detail
    assert ([each["count"] for each in detail["events"]], detail["event_counts"]) == (counts, {"Trouble": sum(counts)})


def namesake(uid, created, **metadata):
    metadata = {"uid": uid, "creationTimestamp": at(created), **metadata}
    return pod(1, "Running", [running(created + 2)], metadata=metadata, startTime=at(created))


ONE_NAME = as_events(
    namesake("u1", 0),
    k8s_event("own", "Trouble", 3),
    by_name("early", -50),
    by_name("runs on", 10),
    changed("DELETED", namesake("u2", 100, **deleting(200, 0))),
    by_name("runs on", 150, 3, first=10),
    by_name("just after", 210),
    by_name("between", 500),
    namesake("u3", 1000),
    by_name("spans", 1100, 4, first=120),
)


@pytest.mark.parametrize("seed", range(2))
def test_an_event_with_no_uid_belongs_to_the_pod_that_had_the_name(database, seed):
    def counts(**parameters):
        return {
            each["uid"]: each["detail"]["event_counts"] for each in watcher.get("pods", **parameters).json()["items"]
        }

    watcher, events = Watcher(database), Random(seed).sample(2 * ONE_NAME, 2 * len(ONE_NAME))
    for start in range(0, len(events), 4):
        watcher.send(*events[start : start + 4])
    if seed:
        watcher.evict()
    expected = {"u1": {"Trouble": 2}, "u2": {"Trouble": 4}, "u3": {"Trouble": 3}}
    assert counts() == dict(database.rows("SELECT uid, event_counts FROM phaseline.pod_runs")) == expected
    assert counts(uid="u1", closed="false") == {"u1": expected["u1"]}
    assert counts(at=at(160)) == {"u1": {"Trouble": 2}, "u2": {"Trouble": 2}}
    assert [each["last_seen"] for each in watcher.get("pods/c/ns/p").json()["detail"]["events"]] == [at(1100)]
    story = watcher.get("timeline", id="pod.c.u2", type="Event").json()
    assert [each["time"] for each in story["items"]] == [at(150), at(210)]
    assert story["entities"][0]["detail"]["event_counts"] == expected["u2"]


def test_a_name_keeps_its_total_in_a_bounded_state():
    repeats = (by_name("n", 10 + count, count, first=11) for count in range(1, KEPT_OCCURRENCES + 20))
    kept = fold(*as_events(*repeats))[-1].point.state.occurrences
    assert (len(kept), sum(each.times for each in kept)) == (KEPT_OCCURRENCES, KEPT_OCCURRENCES + 19)
