"""Files that the real kubectl, API server and kcat write."""

import json
import random
import subprocess
from collections import defaultdict

import httpx
import pytest
from confluent_kafka.admin import NewTopic

from schemas.events import to_json_object
from tests.ingest.test_import_formats import read
from tests.support.inputs.events import admitted, avro, core_event, entities, fold, plugin_event
from tests.support.inputs.pods import ended, k8s_event, pod_status, running
from tests.support.services.kube import ADMIN_TOKEN, running_kube, write_kubeconfig
from tests.support.services.programs import needed

pytestmark = pytest.mark.system
PODS = "/api/v1/namespaces/default/pods"
POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "RequestResponse"}]}
AT_ONCE = "?gracePeriodSeconds=0"


def live_and_die(kube):
    def create(name, query="", **metadata):
        metadata |= {"name": name, "labels": {"app": name}}
        body = {"metadata": metadata, "spec": {"containers": [{"name": "app0", "image": "app:1"}]}}
        return kube.call("POST", PODS + query, body).json()["metadata"]

    def start(name, status=None, **metadata):
        create(name, **metadata)
        # No such node exists, so a request for logs fails in the API server.
        kube.call("POST", f"{PODS}/{name}/binding", {"metadata": {"name": name}, "target": {"name": "absent"}})
        kube.call("PATCH", f"{PODS}/{name}/status", {"status": status or pod_status("Running", [running(2)])})

    first = create("pending")
    event = k8s_event("", "FailedScheduling", 1, about=first["uid"], metadata={"name": "pending.1"})
    kube.call("POST", "/api/v1/namespaces/default/events", event)
    create("dry", "?dryRun=All")
    with pytest.raises(httpx.HTTPStatusError):
        create("pending")
    for name in ("kept", "terminating", "stopped", "evicted", "swept"):
        start(name)
    for name in ("held", "released"):
        start(name, finalizers=["example.org/hold"])
    start("done", pod_status("Succeeded", [ended(2, 3)]))
    kube.call("DELETE", f"{PODS}/kept{AT_ONCE}", {"dryRun": ["All"], "gracePeriodSeconds": 0})
    kube.call("PATCH", f"{PODS}/kept/status?dryRun=All", {"status": {"phase": "Failed"}})
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "evicted"}}
    kube.call("POST", f"{PODS}/evicted/eviction", eviction)
    for name in ("terminating", "stopped", "done"):
        kube.call("DELETE", f"{PODS}/{name}")
    for name in ("stopped", "evicted", "held", "released"):
        kube.call("DELETE", f"{PODS}/{name}{AT_ONCE}")
    kube.call("PATCH", f"{PODS}/released", {"metadata": {"finalizers": None}})
    kube.call("DELETE", f"{PODS}{AT_ONCE}&labelSelector=app%3Dswept")
    return int(first["resourceVersion"]) - 1


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder with the audit log, a watch, a listing and the dumps of one cluster."""
    folder = tmp_path_factory.mktemp("kube")
    (folder / "policy.json").write_text(json.dumps(POLICY))
    with running_kube(folder, audit_policy_file="policy.json", audit_log_path="audit.log") as kube:
        write_kubeconfig(folder / "config", kube.url, ADMIN_TOKEN, folder / "certs/apiserver.crt")

        def kubectl(*arguments):
            line = [needed("kubectl"), "--kubeconfig=config", "--cache-dir=cache", *arguments]
            return subprocess.run(line, cwd=folder, check=True, capture_output=True).stdout

        version = live_and_die(kube)
        (folder / "watch").write_bytes(
            kubectl("get", "--raw", f"{PODS}?watch=1&timeoutSeconds=1&resourceVersion={version}")
        )
        (folder / "listing").write_bytes(kubectl("get", "pods,events", "-o", "json"))
        for syntax in ("json", "yaml"):
            (folder / f"dump.{syntax}").write_bytes(kubectl("cluster-info", "dump", "-o", syntax))
            kubectl("cluster-info", "dump", "-o", syntax, "--output-directory", syntax)
    return folder


def events_in(*paths):
    return [to_json_object(each) for path in paths for each in read(path.read_bytes()) if each]


@pytest.mark.parametrize("syntax", ["json", "yaml"])
def test_a_dump_gives_the_events_of_a_listing(written, syntax):
    expected = sorted(events_in(written / "listing"), key=str)
    assert len(expected) == 5 and "==== START logs" in (written / f"dump.{syntax}").read_text()
    assert sorted(events_in(written / f"dump.{syntax}"), key=str) == expected
    assert sorted(events_in(*(written / syntax).rglob("*.*")), key=str) == expected


def test_an_audit_log_ends_each_pod_as_a_watch_does_in_any_order(written):
    def ends(events):
        streams = defaultdict(list)
        for event in events:
            streams[admitted(event).stream].append(event)
        pods = [pod for stream in streams.values() for pod in entities(fold(*stream), "pod")]
        return sorted((pod.fields["name"], pod.state, pod.reason) for pod in pods)

    audit, watch = events_in(written / "audit.log"), events_in(written / "watch")
    expected = ends(watch)
    assert len(expected) == 9 and ("evicted", "failed", "EvictionByEvictionAPI") in expected
    for events in (audit, audit * 2, audit + watch):
        assert ends(random.Random(0).sample(events, len(events))) == expected


def test_kcat_prints_avro_and_json_that_can_be_imported(kafka, tmp_path):
    events = [core_event(0, "Ready", message='"é"\r\n\\'), plugin_event(1, "queued"), core_event(2, "Drained")]
    for number, message in enumerate([avro(events[0]), avro(events[1]), json.dumps(events[2]).encode()]):
        (tmp_path / str(number)).write_bytes(message)
    topic = f"{kafka.prefix}.mixed"
    kafka.admin.create_topics([NewTopic(topic, 1)])[topic].result(60)
    kcat = [needed("kcat"), "-b", kafka.address, "-t", topic]
    subprocess.run([*kcat, "-P", "0", "1", "2"], cwd=tmp_path, check=True, timeout=60)
    printed = subprocess.run([*kcat, "-C", "-J", "-e"], check=True, capture_output=True, timeout=60).stdout
    assert read(printed) == read(json.dumps(events))
