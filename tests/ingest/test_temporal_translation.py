"""Small histories, for what the recorded ones do not cover."""

import base64
import json
from io import BytesIO

import pytest

from ingest.files.detection import Names
from ingest.files.reading import Rejected
from ingest.sources.temporal.translate import history_events
from tests.support.inputs.events import anomalies, at, entities, fold
from tests.support.inputs.files import read_file

FAILURE = {"message": "outer", "cause": {"message": "broke", "applicationFailureInfo": {"type": "E1"}}}


def payloads(value, encoding=b"json/plain"):
    data = base64.b64encode(json.dumps(value).encode()).decode()
    return {"payloads": [{"metadata": {"encoding": base64.b64encode(encoding).decode()}, "data": data}]}


class History:
    def __init__(self, workflow_type, given=None, run_id="r1", start=0, **attributes):
        self.events, self._start = [], start
        names = {"workflowType": {"name": workflow_type}, "workflowId": "w", "originalExecutionRunId": run_id}
        self.add("workflowExecutionStarted", input=payloads(given), **names, **attributes)

    def add(self, kind, **attributes):
        number = len(self.events) + 1
        self.events.append(
            {"eventId": str(number), "eventTime": at(self._start + number), f"{kind}EventAttributes": attributes}
        )
        return str(number)

    def schedule(self, name, **payload):
        return self.add("activityTaskScheduled", activityType={"name": name}, input=payloads({"payload": payload}))

    def activity(self, activity_name, given, output=None, fails=False):
        scheduled = self.add(
            "activityTaskScheduled", activityType={"name": activity_name}, input=payloads({"payload": given})
        )
        if fails:
            self.add("activityTaskFailed", scheduledEventId=scheduled, failure=FAILURE)
        else:
            self.add("activityTaskCompleted", scheduledEventId=scheduled, result=payloads({"output": output}))

    def signal(self, name, sent=False, **given):
        kind = "signalExternalWorkflowExecutionInitiated" if sent else "workflowExecutionSignaled"
        self.add(kind, signalName=name, input=payloads(given))

    def update(self, name, status="", fails=False, **given):
        update_id, request = f"u{len(self.events)}", {"input": {"name": name, "args": payloads(given)}}
        self.add("workflowExecutionUpdateAccepted", protocolInstanceId=update_id, acceptedRequest=request)
        outcome = {"failure": FAILURE} if fails else {"success": payloads({"status": status})}
        self.add("workflowExecutionUpdateCompleted", meta={"updateId": update_id}, outcome=outcome)

    def acquire(self, lease, **answer):
        self.signal("PoolAcquireSlot", **holder(lease))
        if answer:
            self.signal("PoolSlotResponse", sent=True, **holder(lease), **answer)

    def translated(self):
        return history_events({"events": self.events}, "ns", "h")

    def read(self, **names):
        return list(read_file("f", BytesIO(json.dumps({"events": self.events}, indent=1).encode()), Names(**names)))


def holder(lease):
    return {"request_id": lease, "workflow_id": f"w-{lease}", "run_id": f"r-{lease}"}


def folded(*histories):
    events = [event for history in histories for event in history.translated()]
    assert len({event["event_id"] for event in events}) == len(events)
    result = fold(*events)
    assert not anomalies(result)
    return result


def leases(*histories):
    return {each.fields["lease"]: each.state for each in entities(folded(*histories), "lease")}


def one(kind, *histories):
    [entity] = entities(folded(*histories), kind)
    return entity


def pool(state=None, **options):
    return History("avd-pool-manager", {"payload": {"state": state}}, **options)


def semaphore(state=None, **options):
    return History("mobile-runner-semaphore", {"payload": {"capacity": 1, "state": state}}, **options)


def run():
    return History("Dynamic Pipeline Workflow")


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


def test_a_semaphore_knows_the_tickets_that_it_carries():
    tickets = {"a": {"status": "running", "run_id": "ra"}, "b": {"status": "queued"}, "c": {"status": "failed"}}
    history = semaphore({"run_tickets": tickets}, continuedExecutionRunId="r0")
    history.activity("Check workflow closed", {"run_id": "ra"}, {"closed": True})
    history.update("CancelRun", ticket_id="b")
    assert leases(history) == {"a": "reclaimed", "b": "canceled"}


def test_a_phone_is_no_emulator_and_is_still_recorded():
    history, phone = run(), {"serial": "R5C", "type": "android_phone"}
    history.activity("Setup mobile device", phone, phone)
    history.activity("Start recording device screen", {"serial": "R5C"}, {"video_path": "/v"})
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
