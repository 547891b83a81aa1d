"""Workloads and nodes in the history, and their rows of the view `rollouts`."""

from random import Random

import pytest

from schemas.times import SECOND
from tests.support.inputs.events import START
from tests.support.inputs.pods import as_events
from tests.support.inputs.workload_lives import drawn_events, rollouts_of_each_outcome
from tests.support.inputs.workloads import SECRET, daemon_set, deployment, job, stateful_set
from tests.support.running.in_process import Keeper, shown


def rollouts(database, columns):
    second = f"intDiv(toUnixTimestamp64Nano({{}}) - {START}, {SECOND})".format
    return database.rows(f"SELECT {second('start')}, {second('end')}, {columns} FROM phaseline.rollouts ORDER BY start")


def test_each_change_of_template_is_a_rollout_and_scaling_is_none(database):
    Keeper(database).commit(*rollouts_of_each_outcome())
    why = "ProgressDeadlineExceeded in words"
    assert rollouts(database, "outcome, images_before['main'], images_after['main'], other_changes, message") == [
        (10, 15, "completed", "app:1", "app:2", False, ""),
        (20, 30, "rolled_back", "app:2", "bad", False, why),
        (30, 32, "completed", "bad", "app:2", False, ""),
        (40, 42, "superseded", "app:2", "app:3", False, ""),
        (42, 45, "stalled", "app:3", "app:4", False, why),
        (50, None, None, "app:4", "app:5", True, ""),
    ]
    named = rollouts(database, "id, cluster, namespace, workload, rollout, generation, duration_ns")[0][2:]
    assert named == ("workload.c.ns.Deployment.web.u-web", "c", "ns", "Deployment/web", "3", 3, 5 * SECOND)
    assert SECRET not in repr(shown(database))


def test_a_rollout_is_complete_once_the_pods_that_it_must_update_are_available(database):
    partition = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}
    on_delete, new = {"updateStrategy": {"type": "OnDelete"}}, {"image": "app:2", "generation": 2}
    steps = [
        *(stateful_set(), daemon_set(), deployment(), job(), job(2, 1, spec={"template": {}})),
        stateful_set(2, 10, spec=partition, **new, updatedReplicas=1, availableReplicas=2),
        stateful_set(3, 12, spec=partition, **new, updatedReplicas=1),
        daemon_set(2, 20, spec=on_delete, **new, updatedNumberScheduled=0),
        daemon_set(3, 29, spec=on_delete, **new),
        deployment(2, 30, **new, availableReplicas=2),
    ]
    Keeper(database).commit(*as_events(*steps))
    assert rollouts(database, "name, outcome") == [
        *((10, 12, "db", "completed"), (20, 29, "agent", "completed"), (30, 30, "web", "completed"))
    ]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.system
def test_shuffled_and_repeated_events_give_the_same_history(database, seed):
    """The same events go to one cluster in order and at once, and to another in any order, across evictions."""
    keeper, random = Keeper(database), Random(seed)
    events = [each for each in drawn_events(seed) if "kind" in each]
    keeper.commit(*sorted(({**each, "cluster": "a"} for each in events), key=lambda each: each["time"]))
    shuffled = [{**each, "cluster": "b"} for each in random.sample(events * 2, 2 * len(events))]
    for part in range(4):
        keeper.commit(*shuffled[part::4])
        keeper.evict()
    # Ids are digests of the cluster's name too, and they order the Events and Jobs of one second.
    for view, columns in {
        "events": "time, type, sequence",
        "transitions": "time, previous, state, reason, estimated",
        "intervals": "start, end, state, reason",
        "entities": "state, reason, since, opened, closed, JSONExtractInt(detail, 'ready')",
        "verdict_intervals": "probe, start, end, passed, reason",
        "rollouts": "start, end, outcome, images_before, images_after",
    }.items():
        query = f"SELECT name, {columns} FROM phaseline.{view} WHERE cluster = "
        in_order, in_any = (sorted(map(repr, database.rows(f"{query}'{cluster}'"))) for cluster in "ab")
        assert in_order == in_any != [], view
    assert keeper.differences() == []
