"""The manifests, on a real API server. It has no controllers and no kubelet, so no pod runs."""

import subprocess
from contextlib import ExitStack

import pytest

from ingest.sources.kubernetes.resources import EVENTS, NODES, PODS, WORKLOADS
from tests.support.deployment import KUSTOMIZATIONS, phaseline_container, pod_specs, run, variables_of
from tests.support.inputs.events import at
from tests.support.running.servers import PHASELINE, environment, until
from tests.support.services.kube import ADMIN_TOKEN, running_kube, write_kubeconfig
from tests.support.services.programs import needed

pytestmark = pytest.mark.system
SPACE = "/api/v1/namespaces/phaseline"
COLLECTOR = "phaseline-collector"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    needed("kubectl")
    with running_kube(tmp_path_factory.mktemp("kube")) as kube:
        for folder in KUSTOMIZATIONS:
            apply(kube, folder)
        yield kube


def kubeconfig(kube, name, token):
    return write_kubeconfig(kube.folder / name, kube.url, token, kube.folder / "certs/apiserver.crt")


def kubectl(kube, *arguments):
    flags = ["--kubeconfig", kubeconfig(kube, "admin", ADMIN_TOKEN), "--cache-dir", kube.folder / "cache"]
    return run("kubectl", *flags, "--namespace", "phaseline", *arguments)


def apply(kube, folder):
    kubectl(kube, "apply", "--validate=strict", "--kustomize", folder)


def test_every_pod_meets_the_restricted_standard(kube):
    def admit(spec):
        kube.call("POST", f"{SPACE}/pods?dryRun=All", {"metadata": {"name": "trial"}, "spec": spec})

    for spec in pod_specs().values():
        admit(spec)
        with pytest.raises(Exception, match="403 Forbidden"):
            admit({**spec, "securityContext": {}})


def test_the_collector_needs_its_role_and_nothing_more(kube, launch, tmp_path):
    # The API's tokens, on a server that needs no Kafka and no ClickHouse.
    tokens = {name: value for name, value in variables_of("phaseline-api", tmp_path).items() if "TOKEN" in name}
    server = launch("up", "--data-dir", "data", **tokens)
    server.http.headers["authorization"] = "Bearer the-read-token"
    kube.call("POST", "/api/v1/namespaces", {"metadata": {"name": "jobs"}})
    pod = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "app", "image": "example/app"}]}}
    uid = kube.call("POST", "/api/v1/namespaces/jobs/pods", pod).json()["metadata"]["uid"]
    kube.call("DELETE", f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{COLLECTOR}")
    token = kubectl(kube, "create", "token", pod_specs()[COLLECTOR]["serviceAccountName"])
    variables = variables_of(COLLECTOR, tmp_path, PHASELINE_URL=server.url)
    variables |= {"KUBECONFIG": str(kubeconfig(kube, "collector", token)), "PHASELINE_DATA_DIR": str(tmp_path / "own")}

    with ExitStack() as started:
        line = [*PHASELINE, *phaseline_container(COLLECTOR)["args"]]
        collector = started.enter_context(subprocess.Popen(line, env=environment(**variables)))
        started.callback(collector.kill)
        until(lambda: "answered 403" in str(server.items("sources")), "the refusal")
        assert server.items("pods") == []

        apply(kube, KUSTOMIZATIONS[0])
        until(lambda: server.items("pods", name="a"), "the list")
        about = {"kind": "Pod", "namespace": "jobs", "name": "a", "uid": uid}
        event = {"metadata": {"name": "a"}, "involvedObject": about, "reason": "BackOff", "lastTimestamp": at(5)}
        kube.call("POST", "/api/v1/namespaces/jobs/events", event)
        until(lambda: server.items("pods")[0]["detail"]["event_counts"] == {"BackOff": 1}, "the Event")
        kube.call("DELETE", "/api/v1/namespaces/jobs/pods/a")
        until(lambda: server.items("pods")[0]["closed"], "the deletion")
        # Repeated lists would have brought all that too, but a refused watch would show here.
        until(lambda: [each["state"] for each in server.items("sources")] == ["reachable"] * 3, "the sources")
        assert server.items("workloads", name=COLLECTOR)

    rules = kube.call("GET", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{COLLECTOR}").json()["rules"]
    watched = [f"{each.name}s" for each in (PODS, EVENTS, NODES, *WORKLOADS)]
    assert [name for rule in rules for name in rule["resources"]] == watched
    assert all(rule["verbs"] == ["list", "watch"] for rule in rules)
