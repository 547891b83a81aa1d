"""Build small Temporal histories of Credimi's workflows."""

import base64
import json
from io import BytesIO

from ingest.files.detection import Names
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

    def activity(self, activity_name, given, output=None, fails=False, runner=None):
        named = {
            "activityType": {"name": activity_name},
            "taskQueue": {"name": f"{runner}-TaskQueue" if runner else "Main"},
        }
        scheduled = self.add("activityTaskScheduled", **named, input=payloads({"payload": given}))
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

    def translated(self, host="h"):
        return history_events({"events": self.events}, "ns", host)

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
