import pytest

from lifecycles.plugin.runs import OPEN_STATES
from schemas.times import SECOND
from tests.support.inputs.events import START, anomalies, entities, fold
from tests.support.inputs.events import plugin_event as event


def runs(*events):
    return [(run.fields["run"], run.state) for run in entities(fold(*events), "plugin_run")]


def test_a_whole_run_has_its_phases_and_the_plugin_returns_to_inactive():
    times = (0, 1, 3, 6, 10, 15)
    folded = fold(
        *(event(second, state, "r") for second, state in zip(times, (*OPEN_STATES, "completed"), strict=True))
    )
    [run], [plugin] = entities(folded, "plugin_run"), entities(folded, "plugin")
    assert run.detail["phase_ns"] == {state: n * SECOND for n, state in enumerate(OPEN_STATES, start=1)}
    assert (run.detail["execution_ns"], run.detail["runtime_ns"]) == (12 * SECOND, 5 * SECOND)
    assert [m.state for each in folded for m in each.effects.transitions if m.id == plugin.id] == [
        *OPEN_STATES,
        "inactive",
    ]
    assert plugin.detail["last_success"] == "2024-05-01T10:00:15.000000000Z"


def test_a_registered_plugin_is_inactive_and_has_no_run():
    folded = fold(event(0, "registered"))
    assert [entity.state for entity in folded[0].effects.entities] == ["inactive"]


def test_registering_again_does_not_interrupt_a_run():
    assert entities(fold(event(0, "running", "r"), event(1, "registered")), "plugin")[0].state == "running"


def test_a_plugin_s_stay_begins_anew_with_a_run_that_follows_another_in_the_same_state():
    [plugin] = entities(fold(event(0, "queued", "a"), event(60, "queued", "b")), "plugin")
    assert (plugin.state, plugin.since, plugin.detail["run"]) == ("queued", START + 60 * SECOND, "b")


def test_legacy_names_mean_their_states():
    folded = fold(event(0, "promoted"), event(1, "launched", "r"), event(2, "complete", "r"))
    [run] = entities(folded, "plugin_run")
    assert list(run.detail["times"]) == ["queued", "scheduled", "completed"]


def test_a_repeated_launch_neither_opens_a_run_nor_restarts_its_clock():
    folded = fold(*(event(minutes * 60, "launched", "r") for minutes in (0, 30, 60)))
    [run] = entities(folded, "plugin_run")
    assert (run.state, run.since, anomalies(folded)) == ("scheduled", START, [])


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([event(0, "selected"), event(1, "scheduled", "a")], [("a", "scheduled")], id="a key adopts"),
        pytest.param([event(0, "scheduled"), event(9, "completed", "a")], [("a", "completed")], id="an end adopts"),
        pytest.param([event(0, "scheduled", "a"), event(9, "failed")], [("a", "failed")], id="a keyless end closes"),
        pytest.param([event(0, "selected"), event(9, "failed")], [("", "failed")], id="a failure before any pod"),
        pytest.param([event(0, "scheduled"), event(0.001, "launched")], [("", "scheduled")], id="keyless twins"),
        pytest.param(
            [event(0, "scheduled"), event(1800, "launched", pod_status="Running")], [("", "scheduled")], id="a live pod"
        ),
        pytest.param([event(0, "launched"), event(300, "launched")], [("", "unknown"), ("", "scheduled")], id="twice"),
        pytest.param(
            [event(0, "launched"), event(300, "launched", "a")], [("", "unknown"), ("a", "scheduled")], id="relaunch"
        ),
        pytest.param(
            [event(0, "running", "a"), event(9, "selected")], [("a", "unknown"), ("", "selected")], id="superseded"
        ),
        pytest.param(
            [event(0, "running", "a"), event(5, "queued", "b"), event(9, "completed", "a")],
            [("a", "completed"), ("b", "queued")],
            id="an end settles an unknown run",
        ),
        pytest.param(
            [event(0, "running", "a"), event(5, "failed", "b")], [("a", "running"), ("b", "failed")], id="a stray end"
        ),
        pytest.param([event(0, "selected"), event(1, "event", "a")], [("", "selected")], id="detail never adopts"),
        pytest.param(
            [event(0, "failed"), event(0.1, "failed"), event(9, "failed")], [("", "failed")] * 2, id="end twins"
        ),
        pytest.param([event(0, "event", "a")], [], id="detail never opens"),
        pytest.param([event(0, "completed", "a"), event(0, "queued", "a")], [("a", "completed")], id="a tie"),
    ],
)
def test_runs_are_assembled(events, expected):
    assert runs(*events) == expected


def test_an_end_without_a_start_has_no_duration():
    [run] = entities(fold(event(0, "completed", "r")), "plugin_run")
    assert (run.detail["execution_ns"], run.detail["runtime_ns"], run.detail["phase_ns"]) == (None, None, {})


def test_the_first_end_stands_and_later_ones_are_detail():
    folded = fold(
        event(0, "running", "r", device="d1"),
        event(1, "failed", "r", reason="FailedMount"),
        event(2, "failed", "r", reason="Error", return_code=0, device="d2"),
        event(3, "event", "r"),
    )
    [run] = entities(folded, "plugin_run")
    assert (run.reason, run.since, run.detail["later_end"]["reason"]) == ("FailedMount", START + SECOND, "Error")
    assert [run.detail[name] for name in ("return_code", "device", "kubernetes_events")] == [0, "d1", 1]


def test_a_step_back_is_flagged_and_moves_nothing():
    folded = fold(event(0, "running", "r"), event(1, "queued", "r"))
    assert anomalies(folded) == ["illegal_transition: queued in running (run r)"]
    assert not folded[-1].effects.transitions
    assert entities(folded, "plugin_run") == entities(folded[:1], "plugin_run")


def test_a_cancellation_is_interrupted_and_no_part_of_a_crash_loop():
    reason = "Cleaning up the plugin due to deletion of the goal"
    folded = fold(event(0, "failed", "a", reason="Error"), event(1, "failed", "b", reason=reason))
    assert [run.detail["interrupted"] for run in entities(folded, "plugin_run")] == [False, True]
    assert entities(folded, "plugin")[0].detail["consecutive_failures"] == 1


def test_old_runs_leave_the_state_and_a_straggler_does_not_reopen_one():
    events = [
        event(2 * n + step, state, f"r{n}") for n in range(30) for step, state in enumerate(["running", "completed"])
    ]
    folded = fold(*events, event(100, "failed", "r3"))
    assert len(folded[-1].point.state.runs) == 2
    assert [run.state for run in entities(folded, "plugin_run")] == ["completed"] * 30
