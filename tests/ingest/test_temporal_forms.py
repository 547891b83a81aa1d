"""A history gives the same events however Temporal's tools saved it."""

import json
from io import BytesIO

import pytest

from ingest.files.detection import Names
from ingest.files.reading import Rejected
from tests.support.inputs.files import read_file
from tests.support.inputs.histories import payloads, pool, run, semaphore
from tests.support.inputs.history_forms import FORMS


def read(value, indent=2):
    return list(read_file("f", BytesIO(json.dumps(value, indent=indent).encode()), Names(namespace="ns")))


def stored(value, indent=2):
    return [(event.event_id, event.digest) for event in read(value, indent)]


def a_run():
    history = run()
    for status in ("queued", "booting", "recording", "cleanup"):  # of each length that base64 tells apart
        fields = {"status": payloads(status)["payloads"][0]}
        history.add("upsertWorkflowSearchAttributes", searchAttributes={"indexedFields": fields})
    history.activity("Start emulator", {"metadata": {"a": 1}}, {"serial": "emulator-5580", "clone_name": "città"})
    history.activity("Record failed cleanup", {"step_name": "stop-emulator:emulator-5580"}, "record-1")
    timeout = {"message": "late", "timeoutFailureInfo": {"timeoutType": "TIMEOUT_TYPE_START_TO_CLOSE"}}
    scheduled = history.schedule("Stop emulator", clone_name="città")
    history.add("activityTaskTimedOut", scheduledEventId=scheduled, failure=timeout)
    return history


def a_semaphore():
    history = semaphore()
    history.update("EnqueueRun", ticket_id="t")
    history.update("CancelRun", ticket_id="t", status="running")
    return history


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("build", "count"), [(a_run, 10), (a_semaphore, 3)])
def test_each_form_gives_the_same_events(build, count, form):
    events = build().events
    expected = stored({"events": events})
    assert len(expected) == count
    assert stored({"events": FORMS[form](events)}) == expected


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "wrap", [lambda events: {"history": {"events": events}, "nextPageToken": None}, list], ids=["API", "JSON view"]
)
def test_the_events_may_stand_alone_or_in_an_answer_of_the_api(wrap, indent):
    events = a_run().events
    assert stored(wrap(events), indent) == stored({"events": events})


def test_a_readable_payload_may_hold_numbers_of_any_usual_size():
    history = a_run()
    expected = stored({"events": history.events})
    history.events[0]["workflowExecutionStartedEventAttributes"]["input"] = {
        "payloads": [{"seed": 2**70, "share": 0.5}]
    }
    assert stored({"events": history.events}) == expected


@pytest.mark.parametrize(("number", "cause"), [("9" * 2**19, "must be an object"), ("1e" + "9" * 20, "range")], ids=len)
def test_a_number_that_python_cannot_hold_is_rejected(number, cause):
    [rejected] = read_file("f", BytesIO(f"[[], {number}]".encode()))
    assert cause in rejected.cause


def test_the_web_uis_list_of_workflows_is_ignored():
    assert read({"workflows": [{"name": "Dynamic Pipeline Workflow", "id": "w", "runId": "r"}]}) == [None]


@pytest.mark.parametrize(
    ("payload", "advice"),
    [
        (payloads(1, b"binary/encrypted")["payloads"][0], '"Decoded"'),
        ({"metadata": {"encoding": "binary/encrypted"}, "data": "AAAA"}, '"Decoded"'),
        ({**payloads(1)["payloads"][0], "data": "eyJ…"}, '"Encoded"'),
    ],
)
def test_a_payload_that_cannot_be_read_says_how_to_save_the_history(payload, advice):
    history = pool()
    history.add("workflowExecutionSignaled", signalName="PoolHeartbeat", input={"payloads": [payload]})
    [rejected] = read({"events": history.events})
    assert isinstance(rejected, Rejected) and advice in rejected.cause
