"""A snapshot of a workload or a node that is dated too early takes nothing from the history."""

import pytest

from ingest.files.detection import Names, translate
from ingest.sources.kubernetes.changes import news
from schemas.times import SECOND, parse_time
from tests.support.inputs.events import START, at
from tests.support.inputs.pods import as_events
from tests.support.inputs.workload_lives import gone
from tests.support.inputs.workloads import node, stateful_set
from tests.support.running.in_process import Keeper

SECONDS = f"intDiv(toUnixTimestamp64Nano({{}}) - {START}, {SECOND})".format
NEW = {"image": "app:2", "generation": 2}
LIFE = [
    (stateful_set(1, 0), 0),
    (stateful_set(2, 10, availableReplicas=2), 10),
    (stateful_set(3, 20, **NEW, updatedReplicas=1), 20),
    (stateful_set(4, 30, **NEW), 30),
    (stateful_set(5, 40, **NEW, availableReplicas=1), 40),
]
STATES = [(0, "available"), (10, "degraded"), (20, "progressing"), (30, "available"), (40, "degraded")]
CORDON = node(2, 5, unschedulable=True, taints=[{"key": "unschedulable", "timeAdded": at(50)}])


def collected(*sightings):
    """What one collector publishes of an object, from each snapshot and the second at which it saw it."""
    known, published = None, []
    for value, second in sightings:
        events, known = news(as_events(value)[0], known, parse_time(at(second)))
        published += events
    return published


def as_kubectl_prints(value):
    return {**value, "metadata": {**value["metadata"], "managedFields": None}}


def history(database, *batches):
    keeper = Keeper(database)
    for batch in batches * 2:
        keeper.commit(*batch)
    assert keeper.differences() == []
    rows = database.rows(f"SELECT {SECONDS('time')}, state FROM phaseline.transitions WHERE kind != 'source'")
    return sorted(rows)


def rollouts(database):
    return database.rows(f"SELECT {SECONDS('start')}, {SECONDS('end')}, images_after['main'] FROM phaseline.rollouts")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("taken", [2, 4])
def test_a_dump_changes_nothing_that_the_collector_saw(database, order, taken):
    dump = as_events(as_kubectl_prints(LIFE[taken][0]))
    assert history(database, *[collected(*LIFE), dump][::order]) == STATES
    assert rollouts(database) == [(20, 30, "app:2")]


@pytest.mark.parametrize(
    ("second", "start", "estimated"),
    [(LIFE[2][0], 20, False), (as_kubectl_prints(LIFE[2][0]), 10, True), (LIFE[3][0], 30, True)],
    ids=["dated", "undated", "over when first seen"],
)
def test_a_rollout_between_two_dumps_says_whether_its_start_is_known(database, second, start, estimated):
    history(database, as_events(LIFE[1][0], second))
    assert database.rows(f"SELECT {SECONDS('start')}, estimated FROM phaseline.rollouts") == [(start, estimated)]


def test_a_deletion_with_no_time_hides_nothing_either(database):
    deletion = as_events(gone(as_kubectl_prints(stateful_set(6, **NEW))))
    assert set(history(database, collected(*LIFE), deletion)) >= set(STATES)


def test_a_dump_with_its_time_follows_a_collector_that_has_stopped(database):
    names = Names(cluster="c", at=parse_time(at(90)))
    dump = [fields for _, fields in translate(as_kubectl_prints(stateful_set(9, **NEW)), names)]
    assert history(database, collected(*LIFE), dump) == [*STATES, (90, "available")]


@pytest.mark.parametrize("again", [as_events(node(9, 5)), collected((node(9, 5), 100))], ids=["imported", "relisted"])
def test_an_uncordoned_node_keeps_its_cordon(database, again):
    watched = collected((node(1, 5), 10), (CORDON, 50), (node(3, 5), 70))
    assert history(database, watched, again) == [(5, "ready"), (50, "cordoned"), (70, "ready")]


def test_a_node_that_was_uncordoned_while_the_position_was_lost_is_ready(database):
    watched, relisted = collected((node(1, 5), 10), (CORDON, 50)), collected((node(9, 5), 100))
    assert history(database, watched, relisted) == [(5, "ready"), (50, "cordoned"), (100, "ready")]


def test_an_interval_is_estimated_if_its_start_is(database):
    history(
        database, collected((node(1, 5), 10), (node(2, 5, unschedulable=True), 20), (node(3, 30, ready="False"), 30))
    )
    rows = database.rows("SELECT state, estimated FROM phaseline.intervals ORDER BY start")
    assert rows == [("ready", False), ("cordoned", True), ("not_ready", False)]


def test_among_files_the_highest_version_decides_and_the_others_leave_a_trace(database):
    assert history(database, as_events(CORDON), as_events(node(3, 5))) == [
        (5, "ready"),
        (50, "cordoned"),
        (50, "ready"),
    ]
    assert database.rows("SELECT state FROM phaseline.entities") == [("ready",)]
    assert database.rows(f"SELECT {SECONDS('start')} FROM phaseline.intervals WHERE estimated AND end IS NULL") == [
        (50,)
    ]
