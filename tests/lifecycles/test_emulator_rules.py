import pytest

from lifecycles.emulator import machines
from lifecycles.emulator.placement import as_seen_on_host, host_id
from schemas.errors import BadRecord
from schemas.times import SECOND
from tests.support.inputs.events import START, admitted, anomalies, at, entities, fold, host_snapshot, pool_event
from tests.support.inputs.events import emulator_event as event

DEVICE = {"serial": "emulator-5580", "name": "clone-1"}
BOOTED = [event(0, "run.started"), event(1, "avd.boot_started", avd="1"), event(4, "avd.ready", avd="1", **DEVICE)]
RECORDING = [
    *BOOTED,
    event(5, "recording.starting", serial="emulator-5580"),
    event(6, "recording.started", serial="emulator-5580", video_path="/v.mp4"),
]


def one(folded, kind):
    [entity] = entities(folded, kind)
    return entity


def path(folded, kind):
    entity_id = one(folded, kind).id
    return [move.state for each in folded for move in each.effects.transitions if move.id == entity_id]


def cleanups(folded):
    return [(each.fields["step"], each.state) for each in entities(folded, "cleanup")]


def test_a_whole_run():
    phases = [
        (0.1, "queued"),
        (0.6, "booting"),
        (4.1, "running"),
        (6.1, "recording"),
        (10, "cleanup"),
        (15, "completed"),
    ]
    folded = fold(
        *RECORDING,
        *(event(second, "run.phase_changed", phase=phase) for second, phase in phases),
        event(0.9, "avd.cloned", avd="1"),
        event(4.5, "avd.app_installed", serial="emulator-5580"),
        event(7, "flow.started", step="login"),
        event(9, "flow.finished", step="login", outcome="completed"),
        event(11, "recording.stopping", video_path="/v.mp4"),
        event(12, "recording.stopped", video_path="/v.mp4"),
        event(13, "recording.uploaded", video_path="/v.mp4", urls=["https://files/v.mp4"]),
        event(14, "avd.stopping", **DEVICE),
        event(15, "avd.deleted", **DEVICE),
        event(16, "run.closed", outcome="completed"),
    )
    assert not anomalies(folded)
    assert path(folded, "emulator_run") == ["running", "queued", "booting", "running", "recording", "cleanup", "closed"]
    assert path(folded, "emulator") == ["cloned", "booting", "ready", "recording", "ready", "stopping", "deleted"]
    assert path(folded, "recording") == ["starting", "recording", "stopping", "stopped", "uploaded"]
    assert cleanups(folded) == [
        ("stop-recording:emulator-5580", "succeeded"),
        ("stop-emulator:emulator-5580", "succeeded"),
    ]
    run = one(folded, "emulator_run")
    facts = ("queue_wait_ms", "boot_ms", "flows", "artifacts", "cleanup", "first_failed_step")
    assert [run.detail[name] for name in facts] == [
        500,
        3000,
        {"login": "completed"},
        ["https://files/v.mp4"],
        "succeeded",
        None,
    ]
    assert run.fields["outcome"] == "completed"
    assert all(run.id in {e.id for e in each.effects.entities} for each in folded)


def test_the_outcome_is_the_close_events_and_not_the_status_attributes():
    run = one(
        fold(event(0, "run.phase_changed", phase="failed"), event(1, "run.closed", outcome="canceled")), "emulator_run"
    )
    assert (run.fields["outcome"], run.detail["status"]) == ("canceled", "failed")


def test_a_failed_boot_is_the_first_failed_step_and_gets_no_cleanup():
    folded = fold(*BOOTED[:2], event(9, "avd.boot_failed", avd="1", error_type="E1", message="no kvm", attempts=5))
    avd, run = one(folded, "emulator"), one(folded, "emulator_run")
    assert (avd.state, avd.reason, avd.detail["attempts"], cleanups(folded)) == ("boot_failed", "E1", 5, [])
    assert (run.detail["first_failed_step"], run.detail["error"]) == ("boot", "no kvm")


def failed_upload():
    tries = [
        event(10 * n + offset, f"recording.{state}", video_path="/v.mp4")
        for n in (1, 2, 3)
        for offset, state in enumerate(["stopping", "stopped", "upload_failed"])
    ]
    letter = event(40, "cleanup.dead_lettered", step="stop-recording:emulator-5580", record_id="d1", retry_count=3)
    return [*RECORDING, *tries, letter, event(41, "run.closed", outcome="completed")]


def test_a_step_retries_and_the_reconciler_finishes_its_work():
    folded = fold(*failed_upload())
    step, letter = entities(folded, "cleanup")
    assert (step.state, step.detail["tries"], letter.state) == ("dead_lettered", 3, "pending")
    later = [
        event(50 + n, f"recording.{s}", run_id="", video_path="/v.mp4") for n, s in enumerate(["stopping", "uploaded"])
    ]
    folded = fold(*failed_upload(), *later, event(52, "cleanup.resolved", run_id="", record_id="d1"))
    assert (one(folded, "recording").state, one(folded, "emulator_run").detail["cleanup"]) == ("uploaded", "resolved")
    assert not anomalies(folded)


def test_an_abandoned_entry_abandons_its_recording():
    folded = fold(*failed_upload(), event(50, "cleanup.abandoned", run_id="", record_id="d1", retry_count=10))
    assert one(folded, "recording").state == one(folded, "emulator_run").detail["cleanup"] == "abandoned"


def test_a_runner_step_fails_at_once_and_a_closing_run_ends_its_steps():
    stop = [event(9, "avd.stopping", **DEVICE)]
    assert cleanups(fold(*BOOTED, *stop, event(10, "avd.stop_failed", dialect="runner", **DEVICE)))[0][1] == "failed"
    assert cleanups(fold(*BOOTED, *stop, event(10, "run.closed", outcome="terminated")))[0][1] == "failed"


def test_a_reused_serial_means_the_newest_emulator():
    again = [
        event(6, "avd.boot_started", avd="2"),
        event(7, "avd.ready", avd="2", serial="emulator-5580", name="clone-2"),
    ]
    folded = fold(
        *BOOTED, event(5, "avd.stop_failed", **DEVICE), *again, event(8, "avd.deleted", serial="emulator-5580")
    )
    assert [avd.state for avd in entities(folded, "emulator")] == ["stop_failed", "deleted"]


@pytest.mark.parametrize(
    ("last", "flag"),
    [
        (event(9, "avd.boot_started", avd="1"), "illegal_transition: emulator cannot go from ready to booting"),
        (event(9, "run.phase_changed", phase="resting"), "unknown_phase: resting"),
        (event(9, "run.closed"), "unknown_outcome: "),
        (event(9, "avd.melted"), "unknown_type: avd.melted"),
    ],
)
def test_what_cannot_be_is_flagged_and_moves_nothing(last, flag):
    folded = fold(*BOOTED, last)
    assert (anomalies(folded), folded[-1].effects.transitions) == ([flag], [])


@pytest.mark.parametrize(
    ("event_type", "outcome", "is_flagged"),
    [("run.closed", "completed", False), ("run.closed", "failed", True), ("run.started", "", True)],
)
def test_a_closed_run_neither_starts_nor_ends_in_another_way(event_type, outcome, is_flagged):
    folded = fold(event(0, "run.closed", outcome="completed"), event(1, event_type, outcome=outcome))
    assert [each.partition(":")[0] for each in anomalies(folded)] == ["illegal_transition"] * is_flagged
    assert one(folded, "emulator_run").fields["outcome"] == "completed"


@pytest.mark.parametrize("event_type", ["avd.ready", "run.started", "lease.granted"])
def test_a_host_does_not_stand_in_for_a_missing_namespace(event_type):
    with pytest.raises(BadRecord, match="`namespace` is missing"):
        admitted(event(0, event_type, namespace="", host="h"))


def test_settled_runs_leave_the_state_and_a_leak_stays():
    runs = [
        event(10 + 2 * n + i, t, run_id=f"r{n}", outcome="completed")
        for n in range(9)
        for i, t in enumerate(["run.started", "run.closed"])
    ]
    state = fold(*BOOTED, event(5, "run.closed", outcome="terminated"), *runs)[-1].point.state
    assert sorted(each.fields["run_id"] for each in state.by_id.values()) == ["r", "r", "r7", "r8"]


def test_a_producer_can_report_every_state():
    stories = [
        *([event(0, t, avd="1")] for t in ("avd.cloned", "avd.boot_started", "avd.ready", "avd.boot_failed")),
        *([event(0, f"avd.{t}", avd="1")] for t in ("stopping", "stop_failed", "deleted", "vanished")),
        *([event(0, f"recording.{state}")] for state in machines.RECORDING.sources if state != "recording"),
        *([event(0, "cleanup.step", step="s", phase=state)] for state in machines.STEP.sources),
        *([event(0, f"cleanup.{t}", record_id="d")] for t in ("dead_lettered", "resolved", "abandoned")),
        *(
            [pool_event(0, "lease.requested", "a"), pool_event(1, "lease.ended", "a", outcome=s)]
            for s in machines.LEASE.closed
        ),
        *(
            [pool_event(0, "lease.granted", "a"), pool_event(1, "lease.ended", "a", outcome=s)]
            for s in machines.LEASE.closed
        ),
        RECORDING,
    ]
    reached = {(e.kind, e.state) for story in stories for each in fold(*story) for e in each.effects.entities}
    kinds = (machines.AVD, machines.RECORDING, machines.STEP, machines.LETTER, machines.LEASE)
    assert {(machine.kind, state) for machine in kinds for state in machine.sources} <= reached


CONFIGURED = pool_event(0, "pool.started", capacity=1, timeout_ms=60_000)


def holds(second, lease, run=None):
    holder = {"holder_workflow_id": "w", "holder_run_id": run or lease}
    return [pool_event(second, "lease.requested", lease, **holder), pool_event(second + 1, "lease.granted", lease)]


def by_holder(second, event_type, run):
    return pool_event(second, event_type, holder_workflow_id="w", holder_run_id=run)


def pool_after(*events):
    folded = fold(CONFIGURED, *events)
    assert not anomalies(folded)
    detail = one(folded, "pool").detail
    return [lease.state for lease in entities(folded, "lease")], [
        detail[n] for n in ("available", "queued", "active", "expired")
    ]


@pytest.mark.parametrize(
    ("events", "leases", "counts"),
    [
        pytest.param([*holds(1, "a"), holds(3, "b")[0]], ["active", "queued"], [0, 1, 1, 0], id="full"),
        pytest.param(
            [
                *holds(1, "a"),
                *(by_holder(n, t, "a") for n, t in [(5, "lease.ended"), (6, "lease.ended"), (7, "lease.heartbeat")]),
            ],
            ["released"],
            [1, 0, 0, 0],
            id="a second release and a late heartbeat are ignored",
        ),
        pytest.param([*holds(1, "a"), *holds(3, "b", "a")], ["active", "active"], [0, 0, 1, 0], id="one slot a holder"),
        pytest.param(
            [*holds(1, "a"), *holds(100, "b")], ["expired", "active"], [0, 0, 1, 1], id="a grant shows an expiry"
        ),
        pytest.param(
            [*holds(1, "a"), by_holder(50, "lease.heartbeat", "a"), *holds(100, "b")],
            ["active", "active"],
            [0, 0, 2, 0],
            id="over capacity",
        ),
        pytest.param(
            [*holds(1, "a"), pool_event(9, "pool.carried_over", leases=["a"])], ["active"], [0, 0, 1, 0], id="kept"
        ),
        pytest.param([*holds(1, "a"), pool_event(9, "pool.carried_over")], ["expired"], [1, 0, 0, 1], id="not kept"),
        pytest.param([*holds(1, "a"), pool_event(9, "pool.started")], ["lost"], [1, 0, 0, 0], id="a reset"),
        pytest.param(
            [holds(1, "a")[0], by_holder(2, "lease.ended", "a")], ["queued"], [1, 1, 0, 0], id="release while queued"
        ),
        pytest.param(
            [holds(1, "a")[0], pool_event(2, "lease.ended", holder_run_id="a", outcome="canceled")],
            ["canceled"],
            [1, 0, 0, 0],
            id="canceled by its holder while queued",
        ),
        pytest.param(
            [pool_event(1, "lease.denied", "a", outcome="timed_out")], ["timed_out"], [1, 0, 0, 0], id="denied"
        ),
    ],
)
def test_pools_count_their_leases(events, leases, counts):
    assert pool_after(*events) == (leases, counts)


@pytest.mark.parametrize(("dialect", "first"), [("runner", "released"), ("pool", "active")])
def test_a_runners_grant_shows_that_its_pause_freed_the_slot(dialect, first):
    pause = [pool_event(5, "pool.paused", dialect=dialect), pool_event(6, "pool.resumed")]
    assert pool_after(*holds(1, "a"), *pause, *holds(7, "b"), *holds(9, "c"))[0] == [first, "active", "active"]


def as_seen_on(avd, host):
    return as_seen_on_host(avd, {host_id(avd): host})


def test_an_emulator_has_vanished_only_if_a_later_good_snapshot_lacks_it():
    avd = one(fold(*BOOTED), "emulator")

    def seen(*snapshots):
        return as_seen_on(avd, one(fold(*snapshots), "host"))

    assert seen(host_snapshot(3)).state == "ready"
    assert seen(host_snapshot(9, "clone-1"), host_snapshot(20, ok=False)).state == "ready"
    gone = seen(host_snapshot(9, "clone-1"), host_snapshot(20), host_snapshot(30), host_snapshot(40, ok=False))
    assert (gone.state, gone.since) == ("vanished", START + 20 * SECOND)
    assert one(fold(host_snapshot(9, "a"), host_snapshot(20, "a")), "host").detail["devices"][0]["first_seen"] == at(9)


def test_an_emulator_with_no_name_or_serial_vanishes_only_from_an_empty_host():
    avd = one(fold(event(0, "avd.ready", avd="1")), "emulator")
    hosts = [one(fold(snapshot), "host") for snapshot in (host_snapshot(9, "any"), host_snapshot(9))]
    assert [as_seen_on(avd, host).state for host in hosts] == ["ready", "vanished"]
