"""Audit logs under the usual policy, which keeps no answers to kubelets, and as the clouds export them."""

import json
import random

import pytest
import yaml

from ingest.files.reading import Rejected
from schemas.events import Event, to_json_object
from tests.ingest.test_import_formats import joined, read
from tests.support.inputs.events import at
from tests.support.inputs.pods import condition, deleting, ended, pod, pod_status, running, the_pod, timeline
from tests.support.inputs.wrappers import audited

DONE = {"kind": "Status", "metadata": {}, "status": "Success"}


def entry(second, verb, subresource=None, request=None, answer=None, **more):
    names = {"resource": "pods", "namespace": "ns", "name": "p"} | ({"subresource": subresource} if subresource else {})
    level = "RequestResponse" if answer else "Request" if request else "Metadata"
    times = {"requestReceivedTimestamp": at(second + 0.25), "stageTimestamp": at(second + 0.5)}
    return audited(verb, answer, level=level, objectRef=names, requestObject=request, **more) | times


def reported(second, uid="u1", **status):
    return entry(second, "patch", "status", {"metadata": {"uid": uid}, "status": status})


def evicted(second, **options):
    return entry(second, "create", "eviction", {"kind": "Eviction", "deleteOptions": options}, DONE)


CREATED = entry(0, "create", answer=pod(10, "Pending"))
STARTED = [
    CREATED,
    reported(0.1, conditions=[condition("PodScheduled", 0, "False", "Unschedulable")]),
    entry(1, "create", "binding", {"kind": "Binding", "target": {"name": "n1"}}, DONE),
    reported(2, **pod_status("Running", [running(2)]), conditions=[condition("Ready", 2, "False", "NotYet")]),
    reported(3, conditions=[condition("Ready", 3)], **{"$setElementOrder/conditions": [{"type": "Ready"}]}),
]
KILLED = pod_status("Failed", [ended(2, 21, 143)])
DRAINED = [
    *STARTED,
    evicted(20),
    reported(22, **KILLED),
    entry(23, "delete", answer=pod(90, "Failed", [ended(2, 21, 143)], metadata=deleting(20, 0))),
]


def events(text, **names):
    results = read(text, **names)
    assert not [each for each in results if isinstance(each, Rejected)]
    return sorted((each for each in results if each), key=lambda each: each.digest)


def folded(*entries):
    return the_pod(*map(to_json_object, events(joined(entries))))


def test_the_kubelets_patches_are_applied_to_the_last_answer():
    found = folded(*STARTED)
    assert (found.state, found.reason, found.fields["node"], found.detail["ready"]) == ("running", None, "n1", True)
    assert timeline(found) == {"scheduled": 0, "initializing": 1, "running": 2}
    assert found.detail["bound_at"] == at(1)


def test_a_pod_that_is_evicted_from_its_node_is_interrupted():
    assert folded(*STARTED, evicted(20)).detail["terminating"]
    found = folded(*DRAINED)
    assert (found.state, found.detail["interrupted"], found.closed) == ("failed", True, True)


def test_the_order_of_entries_and_their_repeats_do_not_matter():
    mixed = DRAINED * 2
    random.Random(1).shuffle(mixed)
    assert {each.digest for each in events(joined(mixed))} == {each.digest for each in events(joined(DRAINED))}


@pytest.mark.parametrize("removal", [evicted(9), entry(9, "delete")], ids=["eviction", "deletion"])
def test_a_pod_with_no_node_goes_at_once_unless_it_has_a_finalizer(removal):
    assert folded(CREATED, removal).detail["deleted_at"] == at(9)
    held = folded(entry(0, "create", answer=pod(10, "Pending", metadata={"finalizers": ["job"]})), removal)
    assert (held.closed, held.detail["terminating"]) == (False, True)


@pytest.mark.parametrize(
    "noise",
    [
        evicted(9, dryRun=["All"]),
        evicted(9) | {"responseStatus": {"code": 429}},
        evicted(9) | {"stage": "RequestReceived", "responseStatus": None},
        evicted(-5),
    ],
    ids=["dry run", "refused", "only arrived", "of an earlier pod"],
)
def test_a_removal_that_did_not_touch_the_pod_changes_nothing(noise):
    assert folded(CREATED, noise) == folded(CREATED)


def test_a_read_that_is_logged_late_undoes_no_patch():
    late = entry(2.5, "get", answer=CREATED["responseObject"])
    assert folded(*STARTED, late).detail == folded(*STARTED).detail


@pytest.mark.parametrize(
    ("change", "advice"),
    [(entry(2, "patch", "status"), "`level: RequestResponse`"), (reported(2, "u2", phase="Running"), "cat audit")],
)
def test_a_change_that_cannot_be_applied_is_reported_unless_a_later_answer_makes_up_for_it(change, advice):
    event, rejected = filter(None, read(joined([CREATED, change, change])))
    assert isinstance(event, Event) and "the pod ns/p" in rejected.cause and advice in rejected.cause
    assert folded(CREATED, change, entry(5, "get", answer=pod(20, "Running", [running(2)]))).state == "running"


def test_only_the_status_of_a_request_is_read():
    spec = {"containers": [{"name": "app0", "image": "hunter2", "env": [{"name": "A", "value": "hunter2"}]}]}
    whole = {"metadata": {"labels": {"a": "hunter2"}}, "spec": spec, "status": pod_status("Running", [running(2)])}
    found = folded(CREATED, entry(2, "update", "status", whole))
    assert found.state == "running" and "hunter2" not in repr(found)


def test_a_patch_of_the_wrong_shape_costs_only_itself():
    [rejected] = [each for each in read(joined([*STARTED, reported(9, conditions=[5])])) if isinstance(each, Rejected)]
    assert rejected.position == "line 6"


def cloudwatch(each):
    return {"logStreamName": "kube-apiserver-audit-1", "timestamp": 1, "message": json.dumps(each), "eventId": "3" * 56}


def azure(each):
    return {"category": "kube-audit", "time": at(0), "properties": {"log": json.dumps(each)}}


def azure_row(each):
    parts = ("objectRef", "responseStatus", "requestObject", "responseObject")
    return {
        **{"AuditId": "a1", "Level": each["level"], "Verb": each["verb"], "RequestUri": each["requestURI"]},
        **{"RequestReceivedTime": each["requestReceivedTimestamp"], "StageReceivedTime": each["stageTimestamp"]},
        **{part[0].upper() + part[1:]: json.dumps(each[part]) if each.get(part) else "None" for part in parts},
    }


def google(each, code=0, **more):
    path = "/".join(filter(None, ["core/v1/namespaces/ns/pods/p", each["objectRef"].get("subresource")]))
    payload = {"methodName": f"io.k8s.core.v1.pods.{each['verb']}", "resourceName": path, "status": {"code": code}}
    payload |= {"request": each["requestObject"], "response": each.get("responseObject")}
    resource = {"type": "k8s_cluster", "labels": {"cluster_name": "east"}}
    return {"insertId": "i", "protoPayload": payload, "resource": resource, "timestamp": each["stageTimestamp"], **more}


OTHER_LINE = {"logStreamName": "authenticator-1", "timestamp": 1, "message": "access granted", "eventId": "4" * 56}
EXPORTS = {
    "aws logs": {"events": [OTHER_LINE, *map(cloudwatch, DRAINED)], "searchedLogStreams": []},
    "a subscription": {"logEvents": [{"id": "1", "timestamp": 1, "message": json.dumps(each)} for each in DRAINED]},
    "logs insights": [{"@timestamp": "2026-01-01 00:00:00.000", "@message": each} for each in reversed(DRAINED)],
    "an event hub": {"records": list(map(azure, DRAINED))},
    "AzureDiagnostics": [{"Category": "kube-audit", "log_s": json.dumps(each)} for each in DRAINED],
    "AKSAudit": list(map(azure_row, DRAINED)),
    "google": list(map(google, reversed(DRAINED))),
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("form", EXPORTS)
def test_a_clouds_export_gives_the_events_of_the_plain_log(form, indent):
    assert events(json.dumps(EXPORTS[form], indent=indent), cluster="c") == events(joined(DRAINED), cluster="c")


def test_google_names_the_cluster_and_marks_dry_runs_and_refusals():
    lines = [google(CREATED), google(evicted(9), code=8), google(evicted(9), labels={"command.gke.io/dryRun": "All"})]
    [event] = events(yaml.safe_dump_all(lines))
    assert (event.record.type, event.record.cluster) == ("PodObserved", "east")
