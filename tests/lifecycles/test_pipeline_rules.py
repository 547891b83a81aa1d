import pytest

from lifecycles.pipeline import cores
from lifecycles.pipeline.aggregate import aggregate
from lifecycles.pipeline.machine import Status
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.pipeline.state import Pipeline
from lifecycles.pipeline.verdicts import PipelineJudge
from lifecycles.verdicts.quorum import parse_quorum
from tests.support.inputs.events import START, anomalies, core_event, entities, fold

UP = ["Admitted", "Ready"]
JUDGE, STREAM = PipelineJudge(), "pipeline.e.g.p"


def life(*types, start=0, **fields):
    return [core_event(start + second, event_type, **fields) for second, event_type in enumerate(types)]


def core_states(folded):
    return [(core.state, core.fields["generation"]) for core in entities(folded, "core")]


@pytest.mark.parametrize(
    ("types", "status"),
    [
        (["StartRequested"], Status("Pending")),
        (["Admitted"], Status("Starting")),
        (["AdmissionError"], Status("Rejected", "AdmissionError")),
        (["Admitted", "ConfigRejected"], Status("Rejected", "ConfigRejected")),
        (["Admitted", "RuntimeError"], Status("Failed", "RuntimeError")),
        ([*UP, "UpdateAdmitted"], Status("Updating")),
        ([*UP, "UpdateAdmitted", "UpdateApplied"], Status("Running")),
        ([*UP, "UpdateAdmitted", "UpdateFailed"], Status("RollingBack")),
        ([*UP, "UpdateAdmitted", "UpdateFailed", "RollbackFailed"], Status("Failed", "RollbackFailed")),
        ([*UP, "Drained"], Status("Stopped")),
        ([*UP, "DeleteRequested"], Status("Draining", None, True)),
        ([*UP, "DeleteRequested", "Drained"], Status("Deleting", "Graceful")),
        ([*UP, "DeleteRequested", "DrainError"], Status("Failed", "DrainError", True)),
        ([*UP, "DeleteRequested", "DrainError", "StartRequested"], Status("Pending")),
        ([*UP, "ForceDeleteRequested", "DeleteRequested"], Status("Deleting", "Forced")),
        (["DeleteRequested", "DeleteError"], Status("Failed", "DeleteError")),
        (["DeleteRequested", "Deleted", "Admitted"], Status("Deleted")),
    ],
)
def test_a_core_reaches_each_phase(types, status):
    folded = fold(*life(*types))
    [core] = entities(folded, "core")
    assert (core.state, core.reason, core.fields["delete_pending"]) == status
    assert not anomalies(folded)


def test_an_illegal_event_is_flagged_and_only_moves_last_seen():
    folded = fold(*life("Admitted", "ShutdownRequested"))
    [core] = entities(folded, "core")
    assert (core.state, core.since, core.detail["last_seen"]) == ("Starting", START, "2024-05-01T10:00:01.000000000Z")
    assert anomalies(folded) == ["illegal_transition: ShutdownRequested in Starting (core 0, generation 0)"]


@pytest.mark.parametrize("repair", [core_event(0, "Admitted"), core_event(2, "PhaseObserved", phase="Running")])
def test_a_core_stuck_after_a_lost_event_is_repaired(repair):
    assert core_states(fold(core_event(1, "Ready"))) == [("Pending", 0)]
    [core] = entities(fold(core_event(1, "Ready"), repair), "core")
    assert core.state == "Running"
    assert [condition["status"] for condition in core.detail["conditions"]] == ["True", "True"]


def test_an_observed_rejection_is_not_a_failure():
    [core] = entities(fold(core_event(0, "PhaseObserved", phase="Failed", reason="ConfigRejected")), "core")
    assert (core.state, core.reason) == ("Rejected", "ConfigRejected")


@pytest.mark.parametrize(
    ("event", "flag"),
    [
        (core_event(0, "Exploded"), "unknown_type"),
        (core_event(0, "PhaseObserved", phase="Resting"), "unknown_phase"),
        (core_event(0, "Ready", core=None), "no_cores"),
    ],
)
def test_an_event_that_says_nothing_is_flagged_and_creates_nothing(event, flag):
    [folded] = fold(event)
    assert folded.effects.anomalies[0].startswith(flag)
    assert not folded.effects.entities


def test_ties_in_time_follow_the_sequence_and_then_the_normal_order():
    assert core_states(fold(core_event(0, "Ready"), core_event(0, "Admitted"))) == [("Running", 0)]
    assert core_states(fold(core_event(0, "Ready"), core_event(0, "Admitted", sequence=1))) == [("Starting", 0)]


def test_a_rollout_keeps_the_running_generation_in_service():
    events = [*life(*UP), *life(*UP, start=10, generation=1), *life("ShutdownRequested", "Drained", start=20)]
    assert core_states(fold(*events[:3])) == [("Running", 0)]
    folded = fold(*events)
    assert core_states(folded) == [("Running", 1)]
    moves = [move.state for each in folded for move in each.effects.transitions]
    assert moves == ["Starting", "Starting", "Running", "RunningAll"]


def test_a_selection_beats_the_highest_generation_until_its_instance_is_gone():
    events = [*life(*UP), *life(*UP, start=10, generation=1), core_event(20, "GenerationSelected", core=None)]
    assert core_states(fold(*events)) == [("Running", 0)]
    assert core_states(fold(*events, core_event(21, "InstanceGone"))) == [("Running", 1)]


def test_a_core_whose_last_instance_is_gone_is_deleted_and_a_reset_starts_a_new_life():
    gone = [*life(*UP, generation=4), core_event(5, "InstanceGone", generation=4)]
    assert entities(fold(*gone), "pipeline")[0].state == "Deleted"
    assert core_states(fold(*gone, core_event(6, "Admitted"))) == [("Starting", 0)]
    assert core_states(fold(*gone, *life("InstanceReset", *UP, start=6, generation=4))) == [("Running", 4)]


def test_an_event_with_no_core_reaches_every_core():
    events = [*life(*UP), *life(*UP, core=1, generation=3), core_event(5, "ShutdownRequested", core=None)]
    assert core_states(fold(*events)) in ([("Draining", 0), ("Draining", 3)], [("Draining", 3), ("Draining", 0)])


def test_a_crash_loop_does_not_grow_the_state():
    events = [
        e for n in range(50) for e in life("Admitted", "RuntimeError", start=2 * n, generation=n, message="x" * 9999)
    ]
    point = fold(*events)[-1].point
    assert point.state.cores[0].serving.generation == 49
    assert len(point.state.cores[0].others) == cores.KEPT_IDLE_INSTANCES
    assert len(point.encode()) < 8000


def test_unheard_cores_count_as_pending():
    [by_event] = entities(fold(*life(*UP, expected_cores=3)), "pipeline")
    policy = DEFAULT_POLICY.overridden({"expected_cores": 3})
    state = fold(*life(*UP))[-1].point.state
    for pipeline in (by_event, JUDGE.subject(STREAM, state, policy)):
        assert (pipeline.state, pipeline.detail) == ("RunningDegraded", {"running": 1, "total_active": 3})
    verdict = JUDGE.verdict(STREAM, state, policy, "readyz", "good", {})
    assert (verdict.passed, verdict.matching, verdict.unheard) == (False, 1, 2)


RUNNING, STOPPED = Status("Running"), Status("Stopped")


@pytest.mark.parametrize(
    ("statuses", "phase", "detail"),
    [
        ([Status("Deleted")], "Deleted", {}),
        ([Status("Deleting", "Forced"), Status("Failed", "DrainError")], "Deleting", {"forced": True, "remaining": 2}),
        (
            [Status("Failed", "RuntimeError"), Status("Failed", "DrainError"), RUNNING],
            "Failed",
            {"failed": 2, "running": 1, "top_reason": "DrainError"},
        ),
        (
            [Status("Rejected", "AdmissionError")],
            "Rejected",
            {"rejected": 1, "running": 0, "top_reason": "AdmissionError"},
        ),
        ([Status("RollingBack"), Status("Updating")], "RollingBack", {"rolling_back": 1, "running": 0}),
        ([Status("Updating"), Status("Draining")], "Updating", {"updating": 1, "running": 0}),
        ([Status("Draining"), RUNNING], "Draining", {"draining": 1, "running": 1}),
        ([RUNNING, Status("Deleted")], "RunningAll", {}),
        ([RUNNING, STOPPED], "RunningDegraded", {"running": 1, "total_active": 2}),
        ([Status("Pending"), STOPPED], "Starting", {"pending": 1, "starting": 0}),
        ([STOPPED, STOPPED], "StoppedAll", {"stopped": 2}),
    ],
)
def test_aggregated_phases(statuses, phase, detail):
    total = aggregate(statuses)
    assert (total.phase, total.detail) == (phase, detail)


@pytest.mark.parametrize(
    ("quorum", "active", "required"),
    [("Percent(28)", 25, 7), ("Percent(80)", 4, 4), ({"Percent": 80}, 5, 4), ("AtLeast(5)", 2, 5), ("All", 0, 1)],
)
def test_quorums(quorum, active, required):
    assert parse_quorum(quorum).required(active) == required


@pytest.mark.parametrize(
    "values",
    [
        {"ready_quorum": "Percent(101)"},
        {"live_quorum": "most"},
        {"ready_if": ["Up"]},
        {"redy_if": []},
        *({"objective": each} for each in (0, 100, "high", True, float("nan"))),
    ],
)
def test_a_bad_policy_names_the_setting(values):
    with pytest.raises(ValueError, match=next(iter(values))):
        DEFAULT_POLICY.overridden(values)


def test_the_first_matching_policy_applies_whole():
    first = DEFAULT_POLICY.overridden({"group": "log*", "core_probe": {"ready_if": ["Running"]}})
    second = DEFAULT_POLICY.overridden({"engine": "edge", "ready_quorum": "AtLeast(1)"})
    assert first.ready_if == ("Running",)
    judge = PipelineJudge([first, second])
    found = [judge.policy(f"pipeline.{names}.p", Pipeline()) for names in ("edge.logs", "edge.x", "y.x")]
    assert found == [(first, "config"), (second, "config"), (DEFAULT_POLICY, "default")]


def test_the_engines_policy_outlives_other_events_and_yields_to_a_configured_one():
    observed = core_event(0, "PolicyObserved", core=None, policy='{"ready_quorum": {"Percent": 50}}')
    events = [observed, core_event(1, "GenerationSelected", core=None), *life(*UP, start=2)]
    state = fold(*events)[-1].point.state
    policy, origin = JUDGE.policy(STREAM, state)
    assert (str(policy.ready_quorum), origin) == ("Percent(50)", "engine")
    assert PipelineJudge([DEFAULT_POLICY]).policy(STREAM, state) == (DEFAULT_POLICY, "config")
    assert fold(*events, core_event(9, "InstanceGone", core=None))[-1].point.state.policy == ""


@pytest.mark.parametrize(
    "bad", ["{", "[]", '{"ready_quorum": {"Percent": 101}}', '{"group": "*"}', '{"live_if": 3}', "[" * 1000, " " * 2000]
)
def test_a_bad_policy_from_an_engine_is_flagged_and_the_default_applies(bad):
    policies = ['{"ready_if": ["Running"]}', bad]
    folded = fold(*(core_event(time, "PolicyObserved", policy=policy) for time, policy in enumerate(policies)))
    assert [anomaly.partition(":")[0] for anomaly in anomalies(folded)] == ["bad_policy"]
    assert folded[-1].point.state.policy == ""


def test_resetting_an_unknown_instance_changes_nothing():
    assert entities(fold(core_event(0, "InstanceReset")), "core") == []


def test_a_pipelines_accepted_condition_copies_the_latest_refusal():
    state = fold(*life(*UP), core_event(5, "AdmissionError", core=1), core_event(6, "StartRequested", core=2))[
        -1
    ].point.state
    readiness = JUDGE.verdict(STREAM, state, DEFAULT_POLICY, "readyz", "good", {})
    accepted, ready = JUDGE.further(state, readiness)["conditions"]
    assert (accepted["status"], accepted["reason"]) == ("False", "StartRequested")
    assert (ready["status"], ready["reason"]) == ("False", "QuorumNotMet")


@pytest.mark.parametrize("fields", [{"expected_cores": 3}, {"generation": 1}])
def test_an_illegal_event_moves_neither_the_core_nor_the_pipeline(fields):
    folded = fold(*life(*UP, "RuntimeError"), core_event(9, "UpdateApplied", **fields))
    assert anomalies(folded) and not folded[-1].effects.transitions
    assert folded[-1].point.state.expected_cores == 0
