"""Handovers, added and removed cores, and policies, in the fold alone.

Most of these streams have no event of a rollout, as those of release 0.1.0 have none.
"""

import pytest
from msgspec.structs import astuple, replace

from lifecycles.engine.fold import decode_point
from lifecycles.pipeline.lifecycle import PIPELINE
from tests.support.inputs.events import anomalies, at, core_event, entities, fold

HALF, ONE = '{"ready_quorum": {"Percent": 50}}', '{"ready_quorum": {"AtLeast": 1}}'


def polled(second, event_type, core=0, generation=0, **fields):
    return core_event(second, event_type, core, generation=generation, source="otap", **fields)


def launched(second, core=0, generation=0):
    types = {"InstanceReset": 0, "Admitted": 0, "Ready": 1}
    return [polled(second + later, event_type, core, generation) for event_type, later in types.items()]


RUNNING = [*launched(0), *launched(0, 1), polled(5, "GenerationSelected", None)]


def after_running(*events):
    """The pipeline's later phases, and the cores that it counts in the end."""
    folded = fold(*RUNNING, *events)
    assert anomalies(folded) == []
    moves = [move for each in folded[len(RUNNING) :] for move in each.effects.transitions]
    cores = {core.fields["core"]: core.fields["generation"] for core in entities(folded, "core") if not core.closed}
    return [move.state for move in moves if move.id == "pipeline.e.g.p"], cores


def test_a_selected_instance_that_drains_yields_to_the_one_started_beside_it():
    drain = [polled(20, "ShutdownRequested"), polled(21, "GenerationSelected", None), polled(22, "Drained")]
    assert after_running(*launched(10, 0, 1), *drain) == ([], {0: 1, 1: 0})


def test_it_does_not_yield_to_an_older_one_whose_end_was_not_seen():
    events = [*launched(10, 0, 1), polled(15, "GenerationSelected", 0, 1), polled(20, "ShutdownRequested", 0, 1)]
    assert after_running(*events) == (["Draining"], {0: 1, 1: 0})


def test_a_failure_lasts_until_a_relaunch_is_ready_and_no_longer():
    events = [*launched(10, 0, 1), polled(20, "RuntimeError")]
    assert after_running(*events) == (["Failed"], {0: 0, 1: 0})
    assert after_running(*events, *launched(30, 0, 2)) == (["Failed", "RunningAll"], {0: 2, 1: 0})


def test_a_rollback_relaunches_the_old_generation_while_the_new_one_serves():
    assert after_running(*launched(10, 0, 1), *launched(20), polled(30, "GenerationSelected")) == ([], {0: 0, 1: 0})


def test_a_core_that_is_added_counts_once_it_is_ready():
    assert after_running(*launched(10, 2)[:2]) == ([], {0: 0, 1: 0})
    assert after_running(*launched(10, 2), polled(10, "GenerationSelected", 2)) == ([], {0: 0, 1: 0, 2: 0})


def test_a_core_of_another_producer_counts_from_its_first_event():
    assert after_running(core_event(10, "Admitted", 2)) == (["RunningDegraded"], {0: 0, 1: 0, 2: 0})


def test_a_core_that_comes_with_a_restart_counts_at_once():
    events = [polled(10, "Admitted", 2), polled(11, "RuntimeError", 2), *launched(12), *launched(12, 1)]
    phases, cores = after_running(*events)
    assert (phases[-1], sorted(cores)) == ("Failed", [0, 1, 2])


@pytest.mark.parametrize(
    "removal",
    [
        [polled(10, "Drained", 1), polled(10, "InstanceGone", 1)],
        [polled(10, "ShutdownRequested", 1, message="resize rollout drain"), polled(11, "Drained", 1)],
        [polled(10, "ShutdownRequested", 1, message="resize rollout drain"), polled(11, "GenerationSelected", 1)],
    ],
)
def test_a_core_that_is_removed_is_no_outage(removal):
    assert after_running(*removal) == ([], {0: 0})


def test_a_later_generation_that_is_launched_again_is_a_resize_and_generation_0_is_a_restart():
    replaced = [*launched(10, 0, 1), *launched(12, 1, 1), polled(15, "GenerationSelected", None, 1)]
    assert after_running(*replaced, *launched(20, 1, 1)) == ([], {0: 1, 1: 1})
    assert after_running(*launched(20, 1))[0] == ["RunningDegraded", "RunningAll"]


def test_generation_0_is_a_restart_once_a_later_one_serves_every_core():
    replaced = [*launched(10, 0, 1), *launched(12, 1, 1), polled(15, "GenerationSelected", None, 1)]
    restarted = [*launched(20), *launched(20.5, 1)[:2], polled(22, "RuntimeError", 1)]
    assert after_running(*replaced, *restarted) == (
        ["RunningDegraded", "Starting", "RunningDegraded", "Failed"],
        {0: 0, 1: 0},
    )


def test_a_core_without_the_generation_that_serves_every_core_is_gone():
    events = [polled(8, "RuntimeError", 1), *launched(10, 0, 1), polled(15, "GenerationSelected", None, 1)]
    assert after_running(*events) == (["Failed", "RunningAll"], {0: 1})


def test_a_selection_does_not_outlive_its_instance():
    replaced = [*launched(10, 0, 1), polled(12, "GenerationSelected", 0, 1)]
    assert after_running(*replaced, polled(20, "InstanceGone", 0, 1), polled(30, "Admitted", 0, 1))[0] == []


def test_a_core_that_was_taken_for_gone_while_it_started_is_no_anomaly():
    started = [polled(20, "Admitted", 1, 3), polled(20, "InstanceGone", 1, 3), polled(25, "Ready", 1, 3)]
    events = [polled(10, "InstanceGone", 1), *started]
    assert after_running(*events) == ([], {0: 0, 1: 3})


def test_a_ready_does_not_bring_back_a_core_that_goes_at_the_same_instant():
    events = [polled(10, "RuntimeError", 1), polled(20, "Ready", 1), polled(20, "InstanceGone", 1)]
    assert after_running(*events)[1] == {0: 0}


def test_a_pruned_instance_is_not_made_again():
    late = [polled(20, "Drained"), polled(20, "PhaseObserved", phase="Pending"), polled(21, "Drained", 5)]
    state = fold(*RUNNING, *launched(10, 0, 1), *late)[-1].point.state
    assert {number: list(core.instances()) for number, core in state.cores.items()} == {0: [1], 1: [0]}


def test_a_pruned_instance_does_not_serve_again_when_two_imports_tell_of_it_differently():
    late = [polled(20, "Drained"), polled(20, "PhaseObserved", phase="Pending"), polled(20, "InstanceGone")]
    assert after_running(*launched(10, 0, 1), *late) == ([], {0: 1, 1: 0})


def test_a_listing_removes_what_it_lacks_but_for_what_has_only_just_begun():
    listing = polled(20, "InstancesObserved", None, attributes={"instances": "0/0"})
    events = [polled(19.9, "Admitted", 0, 1), listing, polled(21, "Ready", 0, 1), polled(22, "ShutdownRequested")]
    assert after_running(*events) == ([], {0: 1})


def test_a_policy_that_came_with_a_rollout_applies_only_after_a_restart():
    events = [*RUNNING, polled(5, "PolicyObserved", None, policy=HALF), *launched(10, 0, 1)]
    changed = [polled(second, "PolicyObserved", None, policy=ONE) for second in (15, 25)]
    assert fold(*events, changed[0])[-1].point.state.policy == HALF
    assert fold(*events, *changed, *launched(20))[-1].point.state.policy == ONE


@pytest.mark.parametrize(
    ("event", "flag"),
    [
        (polled(9, "InstancesObserved", None), "bad_listing"),
        (polled(9, "InstancesObserved", None, attributes={"instances": "0"}), "bad_listing"),
        (polled(9, "InstancesObserved", None, attributes={"instances": "", "joining": "0"}), "bad_listing"),
        (polled(9, "RolloutEnded", None, reason="done", attributes={"started": at(8)}), "bad_rollout"),
        (polled(9, "RolloutEnded", None, reason="failed", attributes={"started": "noon"}), "bad_rollout"),
        (polled(9, "RolloutStarted", 0), "unexpected_core"),
    ],
)
def test_a_malformed_statement_is_flagged_and_moves_nothing(event, flag):
    *_, before, after = fold(*RUNNING, event)
    assert [anomaly.partition(":")[0] for anomaly in after.effects.anomalies] == [flag]
    assert after.point.state == before.point.state


def test_a_state_of_the_first_rules_still_opens():
    point = fold(*launched(0))[-1].point
    stored = replace(point, state=astuple(point.state)[:7], version=1)
    assert decode_point(PIPELINE, stored.encode()) == point
