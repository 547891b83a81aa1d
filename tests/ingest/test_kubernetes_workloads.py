"""Workloads, nodes and the Events about them, from each form of file."""

import json

import pytest
import yaml

from ingest.files.reading import Rejected
from ingest.sources.kubernetes.translate import events_of, translate
from schemas.events import to_json_object
from tests.ingest.test_import_dumps import archive, logs
from tests.ingest.test_import_formats import joined, read
from tests.support.inputs.events import at, entities, fold
from tests.support.inputs.pods import changed, condition
from tests.support.inputs.workloads import (
    SECRET,
    cron_job,
    daemon_set,
    deployment,
    event_about,
    job,
    node,
    stateful_set,
    template,
)
from tests.support.inputs.wrappers import audited, otlp, to_dict

# The Python client spells these names in its own way, and OTLP has no empty objects.
ODD = template(ports=[{"containerPort": 80, "hostIP": "::"}], livenessProbe={"exec": {"command": [SECRET]}})
ODD["spec"] |= {"hostIPC": True, "nodeSelector": {"disk_type": "ssd"}, "volumes": [{"name": "v", "emptyDir": {}}]}
INFO = "architecture bootID containerRuntimeVersion kernelVersion kubeProxyVersion kubeletVersion machineID"
NODE = node(second=5, unschedulable=True)
NODE["status"]["nodeInfo"] = dict.fromkeys([*INFO.split(), "operatingSystem", "osImage", "systemUUID"], "1")
OBJECTS = [
    deployment(spec={"template": ODD}),
    stateful_set(),
    daemon_set(),
    job(end="Failed", cron_job="backup"),
    cron_job(),
    NODE,
]


def bare(value):
    return {name: inner for name, inner in value.items() if name not in ("kind", "apiVersion")}


def listed(value):
    return {"kind": f"{value['kind']}List", "apiVersion": value["apiVersion"], "metadata": {}, "items": [bare(value)]}


def plural(value):
    return f"{value['kind'].lower()}s"


def in_bundle(value):
    name = "nodes" if value["kind"] == "Node" else f"{plural(value)}/ns"
    return archive(
        {"b/cluster-resources/groups.json": "[]", f"b/cluster-resources/{name}.json": json.dumps([bare(value)])}
    )


FORMS = {
    "yaml": yaml.safe_dump,
    "list": lambda value: json.dumps(listed(value)),
    "no kind": lambda value: json.dumps(bare(value)),
    "watch": lambda value: json.dumps(changed("MODIFIED", value)),
    "dump": lambda value: yaml.safe_dump(listed(value)) + logs("text\n"),
    "bundle": in_bundle,
    "audit": lambda value: json.dumps(audited("update", value, plural(value))),
    "audited list": lambda value: json.dumps(audited("list", listed(value), plural(value))),
    "otlp": lambda value: json.dumps(otlp(changed("ADDED", value))),
    "python": lambda value: json.dumps(to_dict(listed(value), f"V1{value['kind']}List")),
}


def events(text):
    return [each if isinstance(each, Rejected) else to_json_object(each) for each in read(text) if each]


def states(text, kind):
    return [(each.state, each.reason) for each in entities(fold(*events(text)), kind)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("value", OBJECTS, ids=plural)
def test_every_form_gives_the_same_events_and_no_secret(value, form):
    expected = events(json.dumps(value))
    assert [each["kind"] for each in expected] == [value["kind"], *(["CronJob"] if value["kind"] == "Job" else [])]
    assert events(FORMS[form](value)) == expected
    assert SECRET not in str(expected)


def test_a_templates_digests_tell_a_new_image_from_any_other_change():
    def digests(**container):
        status = translate(deployment(spec={"template": template(**container)}), "c")["workload_status"]
        return status["template"], status["template_without_images"]

    first, image, env = digests(), digests(image="app:2"), digests(env=[{"name": "KEY", "value": "other"}])
    assert image[0] != first[0] and image[1] == first[1]
    assert env[0] != first[0] and env[1] != first[1]


@pytest.mark.parametrize(
    "message",
    [
        f'Pod "a" is invalid: spec.containers[0].env[0].value: Invalid value: "{SECRET}": too long',
        f'Pod "a" is invalid: spec: Forbidden: pod updates may not change fields other than some\n- Value: "{SECRET}"',
    ],
)
def test_a_refusal_that_quotes_the_template_is_cut_short(message):
    refused = deployment(conditions=[{**condition("ReplicaFailure", 1), "message": message}])
    for value in (refused, event_about("StatefulSet", "db", "FailedUpdate", 1, message)):
        text = str(events(json.dumps(value)))
        assert "is invalid" in text and SECRET not in text


@pytest.mark.parametrize(
    ("value", "state"),
    [
        ({**deployment(conditions=None), "apiVersion": "extensions/v1beta1"}, "available"),
        ({**deployment(), "spec": {}, "status": {"observedGeneration": 1}}, "progressing"),
        ({**deployment(), "spec": None, "status": None}, "progressing"),
        (
            {**daemon_set(spec={"updateStrategy": None}, updatedNumberScheduled=0), "apiVersion": "extensions/v1beta1"},
            "available",
        ),
        (daemon_set(spec={"updateStrategy": None}, updatedNumberScheduled=0), "progressing"),
        (
            {
                **stateful_set(updatedReplicas=None, availableReplicas=None, currentReplicas=3),
                "apiVersion": "apps/v1beta2",
            },
            "available",
        ),
        ({**cron_job(spec={"suspend": True}), "apiVersion": "batch/v1beta1"}, "paused"),
        ({**job(), "status": {}}, "pending"),
    ],
)
def test_old_versions_and_sparse_objects(value, state):
    assert states(json.dumps(value), "workload") == [(state, None)]


def test_other_kinds_with_the_same_name_or_shape_are_ignored():
    replica_set = {**deployment(), "kind": "ReplicaSet", "spec": {"replicas": 1, "template": template()}}
    foreign = {**job(), "apiVersion": "batch.volcano.sh/v1alpha1"}
    in_audit = audited("get", bare(node()), objectRef={"resource": "nodes", "apiGroup": "longhorn.io"})
    about = event_about("Job", "a", "Started", 1, apiVersion=foreign["apiVersion"])
    assert read(joined([replica_set, bare(replica_set), foreign, in_audit, about])) == [None] * 5


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (deployment(desired="three"), "workload_status.desired"),
        (job(conditions=[{"type": None, "status": "True"}]), "missing required field `type`"),
        (deployment(conditions=["Available"]), "not shaped like a Kubernetes Deployment"),
        ({**node(), "spec": {"taints": [{"timeAdded": "soon"}]}}, "timeAdded"),
    ],
)
def test_a_bad_object_is_rejected_with_its_cause(value, words):
    [rejected, _] = read(joined([value, node()]))
    assert words in rejected.cause and rejected.position == "line 1"


@pytest.mark.parametrize(
    ("name", "owner", "expected"),
    [
        ("my-web-5d8f7c9b4", None, ["my-web"]),
        ("web-1564180365", None, ["web"]),
        ("web-canary", None, []),
        ("anything", "Deployment", ["owner"]),
        ("web-5d8f7c9b4", "Rollout", []),
    ],
)
def test_a_replica_sets_event_is_its_deployments(name, owner, expected):
    owners = [{"kind": owner, "name": "owner"}] if owner else None
    found = events_of(event_about("ReplicaSet", name, "FailedCreate", 1, ownerReferences=owners), "c")
    assert [(each["kind"], each["name"], each["uid"]) for each in found] == [("Deployment", it, "") for it in expected]


@pytest.mark.parametrize("value", OBJECTS, ids=plural)
def test_a_manifest_is_ignored(value):
    names = {"name": "web", "creationTimestamp": None}
    manifests = [{**value, "metadata": each, "status": {}} for each in (names, {**names, "uid": "u"})]
    assert read(joined([*manifests, changed("DELETED", manifests[0])])) == [None] * 3


def test_a_nodes_heartbeat_is_the_same_event():
    first, later, changed_one = read(joined([node(1), node(2, heartbeat=600), node(3, 700, ready="False")]))
    assert first.event_id == later.event_id != changed_one.event_id


def requested(verb, value, request, second, answer=None, **reference):
    names = {
        "resource": plural(value),
        "namespace": value["metadata"].get("namespace"),
        "name": value["metadata"]["name"],
    }
    return audited(verb, answer, objectRef=names | reference, requestObject=request, stageTimestamp=at(second))


def test_an_audit_log_without_answers_still_shows_statuses():
    lost, back = node(1, 5, ready="Unknown"), {"status": {"conditions": [condition("Ready", 8)]}}
    entries = [requested("update", lost, lost, 5, subresource="status")]
    assert states(joined(entries), "node") == [("unreachable", "NodeStatusUnknown")]
    entries.append(requested("patch", lost, back, 8, subresource="status"))
    assert states(joined(entries), "node") == [("ready", None)]
    assert read(joined(entries[1:])) == []


def test_a_deletion_in_an_audit_log_ends_a_workload_of_this_file_or_of_another():
    web = deployment()
    gone = requested("delete", web, None, 9, {"kind": "Status", "metadata": {}, "details": {"uid": "u-web"}})
    assert states(joined([requested("create", web, None, 1, web), gone]), "workload") == [("deleted", None)]
    assert states(joined([web, gone]), "workload") == [("deleted", None)]


def test_googles_audit_entries_name_a_node_without_a_namespace():
    def entry(path, value):
        payload = {"resourceName": path, "methodName": "io.k8s.core.v1.nodes.update", "response": bare(value)}
        return {"insertId": "1", "timestamp": at(1), "protoPayload": payload}

    entries = [entry("core/v1/nodes/n1/status", node()), entry("apps/v1/namespaces/ns/deployments/web", deployment())]
    assert events(joined(entries)) == events(joined([node(), deployment()]))
