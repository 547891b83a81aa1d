"""Small histories, for what the recorded ones do not cover."""

import json

import pytest

from ingest.files.reading import Rejected
from tests.support.inputs.events import anomalies, at, entities, fold
from tests.support.inputs.histories import History, folded, holder, leases, one, payloads, pool, run, semaphore


def test_a_pool_that_continues_as_new_keeps_only_the_leases_that_it_carries():
    first = pool()
    first.acquire("kept", granted=True)
    first.acquire("dropped", granted=True)
    first.acquire("waiting")
    first.add("workflowExecutionContinuedAsNew")
    state = {"ActiveLeases": {"w-kept": holder("kept")}, "QueuedRequests": [holder("waiting")]}
    second = pool(state, run_id="r2", start=100, continuedExecutionRunId="r1")
    assert leases(first, second) == {"kept": "active", "dropped": "expired", "waiting": "queued"}
    assert leases(second) == {"kept": "active", "waiting": "queued"}
    assert one("pool", first, second).state == "open"


@pytest.mark.parametrize("how", [{}, {"continuedExecutionRunId": "r1", "initiator": "CONTINUE_AS_NEW_INITIATOR_RETRY"}])
def test_a_fresh_start_loses_the_leases(how):
    first = pool()
    first.acquire("a", granted=True)
    assert leases(first, pool(run_id="r2", start=100, **how)) == {"a": "lost"}


def test_refusals_and_a_resize():
    history = pool()
    history.acquire("full", granted=False, error_code="PoolExhausted")
    history.acquire("late", granted=False, error_code="PoolTimeout")
    history.signal("PoolUpdateCapacity", max_concurrent_emulators=5)
    history.signal("PoolUpdateCapacity", max_concurrent_emulators=0)
    assert leases(history) == {"full": "rejected", "late": "timed_out"}
    assert [one("pool", history).detail[name] for name in ("capacity", "max_queue")] == [5, 50]


def test_a_runner_is_paused_resumed_and_shut_down():
    history, states = semaphore(), []
    for name, fails in [
        ("PauseRunner", False),
        ("ResumeRunner", True),
        ("ResumeRunner", False),
        ("ShutdownRunner", False),
    ]:
        history.update(name, fails=fails, reason="why")
        states.append(one("pool", history).state)
    history.add("workflowExecutionCompleted")
    assert states == ["paused", "paused", "open", "closed"]
    assert one("pool", history).reason == "why"


def test_the_ends_of_a_ticket():
    history = semaphore()
    history.update("EnqueueRun", ticket_id="refused", fails=True)
    for ticket in ("unstarted", "running", "following"):
        history.update("EnqueueRun", ticket_id=ticket)
    history.activity("Start queued pipeline", {"ticket_id": "unstarted"}, fails=True)
    history.activity("Start queued pipeline", {"ticket_id": "running"}, {"workflow_id": "a", "run_id": "b"})
    history.update("EnqueueRun", ticket_id="running", fails=True)
    history.update("CancelRun", ticket_id="running", status="running")
    history.signal("RunGranted", sent=True, ticket_id="following")
    history.signal("RunStarted", ticket_id="following", workflow_id="c", run_id="d")
    history.signal("RunDoneSignal", ticket_id="following")
    assert leases(history) == {
        "refused": "rejected",
        "unstarted": "failed",
        "running": "active",
        "following": "released",
    }


def with_a_running_ticket(history):
    for ticket in ("running", "waiting"):
        history.update("EnqueueRun", ticket_id=ticket)
    history.activity("Start queued pipeline", {"ticket_id": "running"}, {"workflow_id": "a", "run_id": "b"})
    return history


@pytest.mark.parametrize(
    ("workflow", "pause"), [("mobile-runner-semaphore", "PauseRunner"), ("mobile-device-semaphore", "PauseDevice")]
)
def test_a_pause_that_cancels_the_running_frees_their_slots(workflow, pause):
    history = with_a_running_ticket(History(workflow))
    history.update(pause, cancel_running=True)
    assert leases(history) == {"running": "released", "waiting": "queued"}
    assert one("pool", history).state == "paused"


def test_a_second_pause_cancels_nothing():
    history = with_a_running_ticket(semaphore())
    history.update("PauseRunner", cancel_running=False)
    history.update("PauseRunner", cancel_running=True)
    assert leases(history)["running"] == "active"


def test_a_leader_gives_up_a_ticket_that_waits_for_other_runners():
    history = with_a_running_ticket(semaphore())
    for ticket in ("running", "waiting"):
        history.signal("RunDoneSignal", sent=True, ticket_id=ticket)
    assert leases(history) == {"running": "active", "waiting": "canceled"}


@pytest.mark.parametrize(
    ("status", "state"),
    [("starting", "active"), ("running", "reclaimed"), ("failed", "failed"), ("not_found", "released")],
)
def test_a_follower_takes_over_what_its_leader_knows(status, state):
    history = semaphore()
    history.update("EnqueueRun", ticket_id="t")
    history.signal("RunGranted", sent=True, ticket_id="t")
    history.activity("Query mobile runner semaphore run status", {"ticket_id": "t"}, {"status": status, "run_id": "r"})
    history.activity("Check workflow closed", {"run_id": "r"}, {"closed": True})
    assert leases(history) == {"t": state}


def test_a_semaphore_that_continues_as_new_stays_paused():
    found = one("pool", semaphore({"paused": True, "pause_reason": "no heartbeat"}, continuedExecutionRunId="r0"))
    assert (found.state, found.reason) == ("paused", "no heartbeat")


def test_a_semaphore_knows_the_tickets_that_it_carries():
    tickets = {"a": {"status": "running", "run_id": "ra"}, "b": {"status": "queued"}, "c": {"status": "failed"}}
    history = semaphore({"run_tickets": tickets}, continuedExecutionRunId="r0")
    history.activity("Check workflow closed", {"run_id": "ra"}, {"closed": True})
    history.update("CancelRun", ticket_id="b")
    assert leases(history) == {"a": "reclaimed", "b": "canceled"}


@pytest.mark.parametrize(
    ("phone_type", "setup", "start"),
    [
        ("android_phone", "Setup mobile device", "Start recording device screen"),
        ("ios_phone", "Setup iOS simulator", "Start recording iOS device screen"),
    ],
)
def test_a_phone_is_no_emulator_and_is_still_recorded(phone_type, setup, start):
    history, phone = run(), {"serial": "R5C", "type": phone_type}
    history.activity(setup, phone, phone)
    history.activity(start, {"serial": "R5C"}, {"video_path": "/v"})
    history.activity("Cleanup mobile device", phone)
    assert entities(folded(history), "emulator") == []
    assert one("recording", history).state == "recording"


def test_a_simulator_whose_cleanup_is_skipped():
    history = run()
    history.activity("Setup iOS simulator", {"type": "ios_simulator"}, {"serial": "AB-12", "name": "sim"})
    history.signal("pipeline-cancellation-policy", skip_runner_cleanup=False)
    assert not one("emulator_run", history).detail["cleanup_skipped"]
    history.signal("pipeline-cancellation-policy", skip_runner_cleanup=True)
    avd = one("emulator", history)
    assert one("emulator_run", history).detail["cleanup_skipped"]
    assert (avd.state, avd.fields["serial"], avd.fields["host"]) == ("ready", "AB-12", "h")


def test_another_activity_that_fails_is_a_failed_step():
    history = run()
    history.activity("Make an HTTP request", {"url": "https://a/fetch", "body": "hunter2"}, fails=True)
    detail = one("emulator_run", history).detail
    assert (detail["first_failed_step"], detail["error"]) == ("step:Make an HTTP request", "broke")
    assert "hunter2" not in json.dumps(history.translated())


def test_an_upload_with_no_urls_has_failed():
    history, video = run(), {"video_path": "/v"}
    history.activity("Stop recording device screen", video)
    history.activity("Make an internal HTTP request", {"url": "https://a/credimi/pipeline-result", "body": video}, {})
    assert one("recording", history).state == "upload_failed"


def test_boots_that_outlast_their_run_have_failed():
    history = run()
    history.schedule("Start emulator")
    history.schedule("Start emulator")
    history.add("workflowExecutionTerminated")
    assert [each.state for each in entities(folded(history), "emulator")] == ["boot_failed"] * 2
    assert one("emulator_run", history).fields["outcome"] == "terminated"


def test_a_reset_goes_on_as_another_run():
    history = run()
    history.add("workflowTaskFailed", newRunId="r2")
    history.add("workflowExecutionCompleted")
    outcomes = {each.fields["run_id"]: each.fields["outcome"] for each in entities(folded(history), "emulator_run")}
    assert outcomes == {"r1": None, "r2": "completed"}


def test_a_reset_run_takes_over_the_emulator_and_may_boot_another_under_its_key():
    first, second = run(), run()
    for history, own in [(first, "b"), (second, "c")]:
        history.activity("Start emulator", {}, {"serial": "emulator-5580", "clone_name": "a"})
        history.add("workflowTaskFailed", newRunId="r2" if history is second else "")
        history.activity("Start emulator", {}, {"serial": f"emulator-{own}", "clone_name": own})
    first.add("workflowExecutionTerminated")
    second.activity("Stop emulator", {"clone_name": "a"})
    for number, event in enumerate(second.events[3:]):
        event["eventTime"] = at(100 + number)
    result = fold(*first.translated(), *second.translated()[3:])
    found = {each.fields["name"]: (each.fields["run_id"], each.state) for each in entities(result, "emulator")}
    assert found == {"a": ("r2", "deleted"), "b": ("r2", "ready"), "c": ("r2", "ready")}
    assert not anomalies(result)


def test_the_reconciler_tells_apart_entries_that_share_a_serial():
    history = History("Cleanup reconciliation workflow")
    devices = {name: {"emulator_serial": "emulator-5580", "clone_name": f"clone-{name}"} for name in "ab"}
    rows = [{"id": name, "workflow_id": f"w-{name}", "payload": device} for name, device in devices.items()]
    history.activity("Fetch failed cleanups", {}, rows)
    history.activity("Stop emulator", devices["b"])
    history.activity("Update failed cleanup", {"record_id": "a", "status": "PENDING", "retry_count": 4})
    assert [(each["type"], each["workflow_id"], each.get("run_id")) for each in history.translated()] == [
        ("avd.stopping", "w-b", None),
        ("avd.deleted", "w-b", None),
        ("cleanup.retried", "w-a", None),
    ]


def test_the_namespace_is_the_historys_own_or_else_the_flags():
    history = pool()
    [rejected] = history.read()
    assert "--namespace" in rejected.cause
    assert {event.record.namespace for event in history.read(namespace="flag")} == {"flag"}
    history.add("signalExternalWorkflowExecutionInitiated", namespace="own")
    assert {event.record.namespace for event in history.read(namespace="flag")} == {"own"}
    assert {event.record.namespace for event in semaphore().read(namespace="flag")} == {"default"}
    assert History("Run a mobile automation workflow").read() == [None]


def test_a_history_may_be_larger_than_other_records():
    history = pool()
    for _ in range(20):
        history.add("markerRecorded", details="x" * (1 << 20))
    history.acquire("a")
    assert history.read(namespace="ns")[-1].record.type == "lease.requested"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda events: events.pop(0), "does not begin"),
        (lambda events: events.append(7), "eventId"),
        (
            lambda events: events[1]["workflowExecutionSignaledEventAttributes"].update(
                input=payloads(1, b"binary/encrypted")
            ),
            "codec",
        ),
    ],
)
def test_a_history_that_cannot_be_read_is_rejected_whole(spoil, cause):
    history = pool()
    history.acquire("a")
    spoil(history.events)
    [rejected] = history.read(namespace="ns")
    assert isinstance(rejected, Rejected) and cause in rejected.cause
