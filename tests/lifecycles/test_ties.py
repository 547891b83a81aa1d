"""Events that share an instant are applied in a legal order, if there is one."""

from itertools import permutations
from random import Random

import pytest

from lifecycles.engine import ties
from lifecycles.pipeline import machine
from tests.support.inputs.events import anomalies, core_event, entities, fold, plugin_event

STOP = ["ShutdownRequested", "IngressDrainStarted", "ReceiversDrained", "DownstreamShutdownStarted", "Drained"]
START = ["StartRequested", "Admitted", "Ready"]


def running(cores=1):
    return [core_event(n, each, core) for core in range(cores) for n, each in enumerate(["Admitted", "Ready"])]


def in_one_second(types, core=0):
    return [core_event(9, each, core, event_id=f"{core}-{n}") for n, each in enumerate(types)]


def flags(folded):
    return [each.partition(":")[0] for each in anomalies(folded)]


def applied(folded):
    return [each.event.record.type for each in folded]


def test_a_stop_and_a_start_in_one_second_leave_the_pipeline_running():
    later = [core_event(10, "Admitted"), core_event(11, "Ready")]
    for order in permutations(["ShutdownRequested", "Drained", "StartRequested"]):
        folded = fold(*running(), *in_one_second(order), *later)
        assert (entities(folded, "pipeline")[0].state, flags(folded)) == ("RunningAll", [])


@pytest.mark.parametrize("cores", [1, 3, 40])
@pytest.mark.parametrize("whole", [(), ("ShutdownRequested", "StartRequested")], ids=["by core", "as a whole"])
def test_a_whole_restart_in_one_second_ends_running(cores, whole):
    own = [each for each in STOP + START if each not in whole]
    events = [event for core in range(cores) for event in in_one_second(own, core)]
    folded = fold(*running(cores), *events, *in_one_second(whole, None))
    assert {core.state for core in entities(folded, "core")} == {"Running"}
    assert "illegal_transition" not in flags(folded)


def walk(random, length):
    """The types of a legal life."""
    status, types = machine.Status(), []
    while len(types) < length:
        if after := machine.step(status, event := random.choice(machine.EVENT_TYPES[:-3])):
            status, types = after, [*types, event]
    return types


def test_any_stretch_of_a_legal_life_is_legal_in_one_second():
    random = Random(1)
    for _ in range(300):
        before = random.randrange(6)
        types = walk(random, before + random.randrange(2, 13))
        earlier = [core_event(n, each) for n, each in enumerate(types[:before])]
        assert "illegal_transition" not in flags(fold(*earlier, *in_one_second(types[before:]))), (before, types)


def test_legal_orders_that_end_differently_are_flagged_once_and_the_usual_one_stands():
    folded = fold(*in_one_second(["RuntimeError", "StartRequested"]))
    assert (applied(folded), flags(folded)) == (["StartRequested", "RuntimeError"], ["ambiguous_order"])


def test_an_observation_ends_its_instant_and_a_reset_begins_it_unless_that_is_illegal():
    observed = core_event(9, "PhaseObserved", phase="Pending")
    folded = fold(*running(), observed, *in_one_second(["StartRequested", "ShutdownRequested", "Drained"]))
    assert (applied(folded)[2:], flags(folded)) == (
        ["ShutdownRequested", "Drained", "StartRequested", "PhaseObserved"],
        [],
    )
    folded = fold(core_event(0, "DeleteRequested"), *in_one_second(["InstanceReset", "Admitted", "Deleted"]))
    assert (applied(folded)[1:], flags(folded)) == (["Deleted", "InstanceReset", "Admitted"], ["ambiguous_order"])


def test_a_sequence_is_obeyed_even_where_it_is_illegal():
    folded = fold(*running(), core_event(9, "StartRequested", sequence=1), core_event(9, "Drained", sequence=2))
    assert (entities(folded, "core")[0].state, flags(folded)) == ("Stopped", ["illegal_transition"])


def test_an_event_that_fits_nowhere_is_the_only_one_flagged():
    folded = fold(*running(), *in_one_second(["StartRequested", "RollbackComplete", "ShutdownRequested", "Drained"]))
    assert [each.event.record.type for each in folded if each.effects.anomalies] == ["RollbackComplete"]
    assert entities(folded, "core")[0].state == "Pending"


@pytest.mark.parametrize("first_state", ["queued", "launched"])
def test_a_run_without_an_id_may_begin_in_the_second_in_which_the_last_one_failed(first_state):
    events = [plugin_event(0, first_state), plugin_event(1, "running"), plugin_event(9, "failed")]
    folded = fold(*events, plugin_event(9, first_state), plugin_event(10, "running"), plugin_event(11, "completed"))
    assert ([run.state for run in entities(folded, "plugin_run")], flags(folded)) == (["failed", "completed"], [])


def test_a_run_without_an_id_may_begin_and_fail_in_one_second():
    folded = fold(
        plugin_event(0, "queued"),
        plugin_event(1, "completed"),
        *(plugin_event(9, each) for each in ("failed", "queued")),
    )
    assert ([run.state for run in entities(folded, "plugin_run")], flags(folded)) == (["completed", "failed"], [])


@pytest.mark.parametrize("count", [30, 600])
def test_the_work_for_one_instant_grows_no_faster_than_its_events(count, monkeypatch):
    steps, step = [], ties._Instant._step
    monkeypatch.setattr(ties._Instant, "_step", lambda *arguments: steps.append(1) or step(*arguments))
    folded = fold(*running(), *in_one_second(Random(count).choices(machine.EVENT_TYPES, k=count)))
    assert len(folded) == count + 2
    assert count < len(steps) < 700 * count
