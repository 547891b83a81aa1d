"""Rollouts of a stand-in engine, as its status shows them to an import and to the collector."""

import random
from itertools import islice

import pytest

from ingest.sources.otap.status import read_status
from ingest.sources.otap.told import Told
from ingest.sources.otap.translate import news, snapshot_events
from lifecycles.shipped import SHIPPED
from schemas.times import parse_time
from tests.support.inputs.events import admitted, anomalies, at, entities
from tests.support.running.in_process import Keeper
from tests.support.services.otap_controller import Controller
from tests.support.services.otap_engine import Engine

STREAM = "pipeline.e.g.p"


def imported(documents):
    return [event for document in documents for event in snapshot_events(document, "e")]


def collected(documents):
    told, events = Told(), []
    for snapshot in map(read_status, documents):
        found, told = news(("e", "g", "p"), told, snapshot.pipelines["g", "p"], snapshot.time)
        assert news(("e", "g", "p"), told, snapshot.pipelines["g", "p"], snapshot.time + 1)[0] == []
        events += found
    return events


either_way = pytest.mark.parametrize("read", [imported, collected])


def history(events):
    return SHIPPED.fold_stream(STREAM, {(each.time, each.event_id): each for each in map(admitted, events)}.values())


def phases(folded):
    """The pipeline's, from when it was first running on all its cores."""
    states = [move.state for each in folded for move in each.effects.transitions if move.id == STREAM]
    return states[states.index("RunningAll") :]


def counted(folded):
    cores = [core for core in entities(folded, "core") if not core.closed]
    return {core.fields["core"]: (core.state, core.fields["generation"]) for core in cores}


@either_way
def test_rollouts_and_clean_rollbacks_are_no_outage_whenever_the_status_is_read(read):
    for seed in range(60):
        chance, engine = random.Random(seed), Engine()
        controller = Controller(engine, 0, 1, late_drains=chance.random() < 0.5)
        documents, often = [engine.status()], chance.choice([0, 0.3, 1])
        for _ in range(3):
            cores = chance.sample(range(4), chance.randint(1, 3))
            rollout = chance.choice([controller.replace, controller.resize])
            steps = rollout(*cores, failing=chance.choice([None, None, *cores]))
            documents += [engine.status() for _ in steps if chance.random() < often]
            documents.append(engine.status())
        folded = history(read(documents))
        assert (phases(folded), anomalies(folded)) == (["RunningAll"], []), seed
        assert counted(folded) == dict.fromkeys(controller.cores, ("Running", engine.active_generation)), seed


@either_way
def test_a_crash_during_a_rollout_and_a_shutdown_after_it_are_outages(read):
    engine = Engine()
    controller, documents = Controller(engine, 0, 1), [engine.status()]
    for step, _ in enumerate(controller.replace(0, 1)):
        if step == 0:
            engine.emit("RuntimeError", core=1)
        documents.append(engine.status())
    for core in (0, 1):
        engine.emit("ShutdownRequested", "Drained", core=core, generation=1, why="pipeline shutdown")
    folded = history(read([*documents, engine.status()]))
    assert phases(folded)[:2] == ["RunningAll", "Failed"]
    assert phases(folded)[-5:] == ["RunningAll", "Draining", "RunningDegraded", "Draining", "StoppedAll"]


@either_way
def test_a_rollout_that_the_engine_died_in_hides_no_later_shutdown(read):
    engine = Engine()
    controller, documents = Controller(engine, 0, 1), [engine.status()]
    next(controller.replace(0, 1))
    documents.append(engine.status())
    engine.restart()
    engine.start(0, 1)
    documents.append(engine.status())
    engine.emit("ShutdownRequested", core=1)
    assert counted(history(read([*documents, engine.status()]))) == {0: ("Running", 0), 1: ("Draining", 0)}


@either_way
@pytest.mark.parametrize("steps", [1, 5, 99], ids=["early in a rollout", "midway", "after it"])
@pytest.mark.parametrize("core", [1, 2], ids=["known", "new"])
def test_a_core_that_fails_to_build_after_a_restart_is_an_outage_from_then_on(read, steps, core):
    engine = Engine()
    controller, documents = Controller(engine, 0, 1), [engine.status()]
    documents += [engine.status() for _ in islice(controller.replace(0, 1), steps)]
    engine.restart()
    engine.start(0)
    engine.emit("Admitted", "RuntimeError", core=core)
    failed = parse_time(at(engine.clock))
    folded = history(read([*documents, engine.status()]))
    assert phases(folded)[:3] == ["RunningAll", "RunningDegraded", "RunningAll"]
    assert [(each.state, each.since) for each in entities(folded, "pipeline")] == [("Failed", failed)]
    assert counted(folded) == {0: ("Running", 0), core: ("Failed", 0)}


@either_way
def test_a_new_instance_that_crashes_before_its_rollout_ends_is_an_outage_from_then_on(read):
    engine = Engine()
    controller, documents = Controller(engine, 0, 1), [engine.status()]
    steps = controller.replace(0, 1)
    list(islice(steps, 5))
    engine.emit("RuntimeError", generation=1)
    failed = parse_time(at(engine.clock))
    list(steps)
    folded = history(read([*documents, engine.status()]))
    assert [(each.state, each.since) for each in entities(folded, "pipeline")] == [("Failed", failed)]


@either_way
@pytest.mark.parametrize("rollout", ["replace", "resize"])
def test_a_failed_core_that_was_removed_unseen_is_not_counted_while_it_is_added_again(read, rollout):
    engine = Engine()
    controller = Controller(engine, 0, 1)
    engine.emit("RuntimeError", core=1)
    documents = [engine.status()]
    list(controller.resize(0))
    steps = getattr(controller, rollout)(0, 1)
    next(steps)
    documents.append(engine.status())
    assert counted(history(read(documents))) == {0: ("Running", 0)}
    list(steps)
    folded = history(read([*documents, engine.status()]))
    assert anomalies(folded) == []
    assert counted(folded) == dict.fromkeys((0, 1), ("Running", engine.active_generation))


@either_way
@pytest.mark.parametrize(("state", "why"), [("running", "global shutdown"), ("abandoned", None)])
def test_a_shutdown_is_not_taken_for_the_removal_of_a_core(read, state, why):
    engine = Engine()
    Controller(engine, 0, 1)
    engine.begin_rollout(1)
    engine.end_rollout(state)
    documents = [engine.status()]
    engine.emit("ShutdownRequested", core=1, why=why)
    assert phases(history(read([*documents, engine.status()]))) == ["RunningAll", "Draining"]


@either_way
def test_a_core_that_a_failed_rollback_leaves_stopped_counts_again(read):
    engine = Engine()
    controller, documents = Controller(engine, 0, 1), [engine.status()]
    steps = controller.resize(0)
    next(steps), next(steps)
    documents.append(engine.status())
    assert counted(history(read(documents))) == {0: ("Running", 0)}
    engine.end_rollout("rollback_failed")
    assert counted(history(read([*documents, engine.status()]))) == {0: ("Running", 0), 1: ("Stopped", 0)}


@either_way
def test_a_pipeline_that_fails_to_be_created_counts_every_core(read):
    engine = Engine()
    engine.begin_rollout(0)
    engine.start(0)
    engine.emit("Admitted", "RuntimeError", core=1)
    engine.emit("ShutdownRequested", "Drained", why="candidate cleanup")
    engine.end_rollout("failed")
    assert counted(history(read([engine.status()]))) == {0: ("Stopped", 0), 1: ("Failed", 0)}


@either_way
@pytest.mark.parametrize("last_word", ["Drained", "RuntimeError", "Ready"])
@pytest.mark.parametrize(("core", "generation"), [(0, 1), (1, 0)])
def test_what_the_engine_makes_again_after_pruning_is_no_core(read, last_word, core, generation):
    engine = Engine()
    Controller(engine, 0)
    engine.emit(last_word, core=core, generation=generation)
    folded = history(read([engine.status()]))
    [only] = entities(folded, "core")
    assert (only.state, only.detail["other_generations"]) == ("Running", [])
    assert (phases(folded), anomalies(folded)) == (["RunningAll"], [])


@either_way
def test_a_late_event_does_not_bring_back_a_deleted_pipeline(read):
    engine = Engine()
    engine.start(0, 1)
    documents = [engine.status()]
    engine.instances.clear()
    engine.emit("Drained", core=1)
    folded = history(read([*documents, engine.status()]))
    assert (phases(folded)[-1], counted(folded), anomalies(folded)) == ("Deleted", {}, [])


def test_the_view_has_one_row_for_each_rollout(database):
    engine = Engine()
    controller = Controller(engine, 0, 1)
    documents = [engine.status() for _ in controller.replace(0, 1)]
    documents += [engine.status() for _ in controller.replace(0, 1, failing=1)]
    engine.begin_rollout(3)
    documents.append(engine.status())
    engine.end_rollout("rollback_failed", failureReason="cannot reach db://me:hunter2@db")
    documents.append(engine.status())
    engine.begin_rollout(4)
    Keeper(database).commit(*imported([*documents, engine.status()]), *collected(documents))
    columns = "generation, outcome, intDiv(duration_ns, 1000000000), message != '', message LIKE '%hunter2%'"
    assert database.rows(f"SELECT id, engine, `group`, pipeline, {columns} FROM phaseline.rollouts ORDER BY start") == [
        (STREAM, "e", "g", "p", 1, "completed", 17, False, False),
        (STREAM, "e", "g", "p", 2, "failed", 21, True, False),
        (STREAM, "e", "g", "p", 3, "rollback_failed", 2, True, False),
        (STREAM, "e", "g", "p", 4, None, None, False, False),
    ]
