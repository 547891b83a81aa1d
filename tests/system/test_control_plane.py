"""Workloads and nodes under Kubernetes' real controllers and scheduler, judged beside `kubectl rollout status`.

Each story has a namespace of its own. They run side by side on one control plane, and a test waits for each.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from schemas.events import to_json_object
from schemas.times import MINUTE, format_time
from tests.ingest.test_import_formats import read
from tests.support.inputs.events import entities, fold
from tests.support.inputs.workloads import SECRET, template
from tests.support.running.servers import PHASELINE, Server, command, until, until_killed
from tests.support.services.control_plane import kubectl, running_control_plane
from tests.support.services.kube import WORKLOADS, write_kubeconfig

pytestmark = pytest.mark.system
NODES = {"a": "steady", "b": "steady", "old": "drained", "new": "drained", "lost": "lost"}  # with their pools
AUDITED = [{"group": "", "resources": ["nodes", "nodes/*"]}, {"group": "apps"}, {"group": "batch"}]
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "RequestResponse", "resources": AUDITED}],
}
# These hold for a moment in any rollout, and their grace is longer than this test. Here they have none.
PASSING = ("pod_not_ready", "workload_degraded", "node_not_ready")
KUBECTL_SAYS = {
    "available": ("successfully rolled out", "roll out complete", "rolling update complete"),
    "stopped": ("successfully rolled out",),
    "progressing": ("Waiting for",),
    "degraded": ("Waiting for",),
    "stalled": ("exceeded its progress deadline",),
}


def until_equal(look, expected):
    with suppress(AssertionError):
        until(lambda: look() == expected, "it")
    assert look() == expected


class Story:
    """One workload, named like its namespace."""

    def __init__(self, lab, name):
        self.kube, self.kubelets, self.server, self.name = lab.kube, lab.kubelets, lab.server, name
        self.kube.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.raised = set()  # every rule that has been seen to hold

    def pods(self, image="app:1", pool="steady", **spec):
        made = template(image)
        return made | {"spec": made["spec"] | {"nodeSelector": {"pool": pool}, **spec}}

    def create(self, kind, **spec):
        group = "batch" if kind.endswith("Job") else "apps"
        if group == "apps":
            spec = {"selector": {"matchLabels": {"app": "web"}}, "template": self.pods(), **spec}
        collection = f"/apis/{group}/v1/namespaces/{self.name}/{kind.lower()}s"
        self.kind, self.path = kind, f"{collection}/{self.name}"
        self.kube.call("POST", collection, {"metadata": {"name": self.name}, "spec": spec})

    def change(self, **spec):
        self.kube.call("PATCH", self.path, {"spec": spec})

    def kubectl(self, *arguments):
        done = kubectl(self.kube, "--namespace", self.name, *arguments)
        return done.stdout + done.stderr

    def findings(self):
        found = self.server.items("findings", namespace=self.name)
        self.raised |= {each["rule"] for each in found}
        return found

    def has_lines(self, *rules):
        until_equal(lambda: [each["rule"] for each in self.findings() if not each["caused_by"]], list(rules))

    def raised_nothing(self):
        until_equal(self.findings, [])
        assert self.raised <= set(PASSING)

    def shows(self, state, **detail):
        def look():
            self.findings()
            found = self.server.items("workloads", namespace=self.name, controller=self.kind)
            return [(each["state"], {name: each["detail"][name] for name in detail}) for each in found]

        until_equal(look, [(state, detail)])

    def agrees(self, state, **detail):
        self.shows(state, **detail)
        said = self.kubectl("rollout", "status", f"{self.kind}/{self.name}", "--watch=false")
        assert any(words in said for words in KUBECTL_SAYS[state]), said

    def is_ready(self):
        return self.server.get("readyz", kind="workload", cluster="lab", namespace=self.name, name=self.name).is_success

    def node_is(self, name, state):
        until_equal(lambda: [each["state"] for each in self.server.items("nodes", name=name)], [state])


def good_rollout(story):
    story.create("Deployment", replicas=3)
    story.agrees("available", available=3, revision="1")
    story.change(template=story.pods("app:2"))
    story.agrees("available", available=3, updated=3, revision="2", images={"main": "app:2"})
    assert story.is_ready()
    story.raised_nothing()


def bad_image(story):
    story.create("Deployment", replicas=2)
    story.agrees("available", available=2)
    story.change(template=story.pods("missing"))
    story.agrees("progressing", available=2, updated=1, revision="2")
    story.change(progressDeadlineSeconds=1)
    story.agrees("stalled", images={"main": "missing"})
    assert story.is_ready(), "its old pods still serve"
    story.has_lines("rollout_stalled")
    assert "rolled back" in story.kubectl("rollout", "undo", f"deployment/{story.name}")
    story.agrees("available", available=2, revision="3", images={"main": "app:1"})
    story.has_lines()


def scale_to_zero(story):
    story.create("Deployment", replicas=2)
    story.agrees("available", available=2)
    story.change(replicas=0)
    story.agrees("stopped", desired=0, revision="1")
    story.raised_nothing()


def partition(story):
    story.create("StatefulSet", replicas=3, serviceName="db")
    story.agrees("available", available=3)
    story.change(template=story.pods("app:2"), updateStrategy={"rollingUpdate": {"partition": 2}})
    story.agrees("available", available=3, updated=1, images={"main": "app:2"})
    story.change(updateStrategy={"rollingUpdate": {"partition": 0}})
    story.agrees("available", available=3, updated=3)
    story.raised_nothing()


def daemon_set(story):
    story.create("DaemonSet")
    story.agrees("available", desired=2, available=2)
    story.change(template=story.pods("missing"))
    story.agrees("progressing", available=1, updated=1)
    assert not story.is_ready()
    story.change(template=story.pods("app:2"))
    story.agrees("available", available=2, updated=2, revision="3")


def cron_job(story):
    began = time.time_ns()

    def run(minutes_ago, image):
        """The controller makes up at once for a time that it has missed, so nothing waits for a whole minute."""
        job = {"backoffLimit": 0, "template": story.pods(image, restartPolicy="Never")}
        minute = (began // MINUTE - minutes_ago) % 60
        return {"schedule": f"{minute} * * * *", "timeZone": "UTC", "jobTemplate": {"spec": job}}

    story.create("CronJob", suspend=True, **run(3, "exit:1"))
    story.shows("paused")
    long_ago = format_time(began - 10 * MINUTE)
    story.kube.call("PATCH", f"{story.path}/status", {"status": {"lastScheduleTime": long_ago}})
    story.change(suspend=False)
    story.shows("available", consecutive_failures=1, last_success=None)
    story.has_lines("job_failed")
    story.change(suspend=True, **run(2, "exit:0"))
    story.change(suspend=False)  # A change of schedule alone would only set a timer.
    story.shows("available", consecutive_failures=0, active=0)
    story.has_lines()
    jobs = story.server.items("workloads", namespace=story.name, controller="Job")
    assert sorted((each["state"], each["reason"]) for each in jobs) == [
        ("completed", None),
        ("failed", "BackoffLimitExceeded"),
    ]
    assert {each["workload"] for each in story.server.items("pods", namespace=story.name)} == {f"CronJob/{story.name}"}


def good_job(story):
    story.create("Job", completions=2, template=story.pods("exit:0", restartPolicy="Never"))
    story.shows("completed", succeeded=2)
    story.raised_nothing()


def drain(story):
    story.kubectl("cordon", "new")
    story.create("Deployment", replicas=2, template=story.pods(pool="drained"))
    story.agrees("available", available=2)
    story.kubectl("uncordon", "new")
    assert "node/old drained" in story.kubectl("drain", "old")
    story.node_is("old", "cordoned")
    until_equal(
        lambda: [each["node"] for each in story.server.items("pods", namespace=story.name, state="running")],
        ["new"] * 2,
    )
    story.agrees("available", available=2)
    story.raised_nothing()


def lost_node(story):
    story.create("Deployment", replicas=40, template=story.pods(pool="lost"))
    story.agrees("available", available=40)
    story.kubelets.lose("lost")
    story.node_is("lost", "unreachable")
    story.agrees("degraded", available=0)
    assert not story.is_ready()
    until_equal(lambda: len(story.findings()), 41)  # Each pod, and the Deployment
    [node] = story.server.items("nodes", name="lost")
    assert {(each["caused_by"]["rule"], each["caused_by"]["id"]) for each in story.findings()} == {
        ("node_not_ready", node["id"])
    }
    lines = command("status", "--url", story.server.url).stdout.splitlines()
    assert len([each for each in lines if "lost" in each]) == 1, lines
    story.kubelets.regain("lost")
    story.node_is("lost", "ready")
    story.agrees("available", available=40)
    story.has_lines()


STORIES = [lost_node, good_rollout, bad_image, scale_to_zero, partition, daemon_set, cron_job, good_job, drain]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plane")
    (folder / "policy.json").write_text(json.dumps(POLICY))
    (folder / "phaseline.yaml").write_text(json.dumps({"findings": dict.fromkeys(PASSING, "0s")}))
    server = Server(folder, "up", "--data-dir", "data", "--config", "phaseline.yaml")
    try:
        with running_control_plane(folder, audit_policy_file="policy.json", audit_log_path="audit.log") as (
            kube,
            kubelets,
        ):
            kube.allow(["pods", "events", "nodes", *WORKLOADS])
            config = write_kubeconfig(folder / "kubeconfig", kube.url, authority=folder / "certs/apiserver.crt")
            line = [*PHASELINE, "collect", "kubernetes", "--cluster", "lab", "--kubeconfig", config]
            line += ["--url", server.ready().url, "--data-dir", folder / "position"]
            for name, pool in NODES.items():
                kubelets.join(name, pool=pool)
            lab = SimpleNamespace(kube=kube, kubelets=kubelets, server=server)
            with until_killed(line, folder / "collector.log"), ThreadPoolExecutor(len(STORIES)) as threads:
                until(lambda: [each["state"] for each in server.items("sources")] == ["reachable"] * 3, "the collector")
                lab.told = {each: threads.submit(each, Story(lab, each.__name__.replace("_", "-"))) for each in STORIES}
                yield lab
    finally:
        server.stop()


@pytest.fixture
def ended(lab):
    for story in lab.told.values():
        story.exception()
    return lab


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)
def test_the_states_follow_the_controllers(lab, story):
    lab.told[story].result()


def test_each_change_of_template_is_a_rollout_and_scaling_is_none(ended):
    assert dict(ended.server.sql("SELECT namespace, arraySort(groupArray(outcome)) FROM rollouts GROUP BY 1")) == {
        "good-rollout": ["completed"],
        "bad-image": ["completed", "rolled_back"],
        "partition": ["completed"],
        "daemon-set": ["completed", "superseded"],
    }


def test_a_replica_sets_events_are_its_deployments(ended):
    [web] = ended.server.items("workloads", namespace="good-rollout")
    assert web["detail"]["event_counts"].keys() >= {"ScalingReplicaSet", "SuccessfulCreate", "SuccessfulDelete"}


def test_nothing_is_refused_or_leaked(ended):
    assert (ended.kube.folder / "collector.log").read_text() == ""
    assert ended.server.sql("SELECT count() FROM events WHERE notEmpty(anomalies)") == [(0,)]
    assert ended.server.sql(f"SELECT count() FROM private_history WHERE toString(tuple(*)) LIKE '%{SECRET}%'") == [(0,)]
    assert ended.server.differences() == []


def test_a_listing_and_the_audit_log_give_the_collectors_states(ended):
    def imported(text):
        streams = {}
        for event in filter(None, read(text, cluster="lab")):
            streams.setdefault(event.stream, []).append(to_json_object(event))
        folds = [fold(*events) for events in streams.values()]
        return {each.id: each.state for kind in ("workload", "node") for it in folds for each in entities(it, kind)}

    expected = {each["id"]: each["state"] for route in ("workloads", "nodes") for each in ended.server.items(route)}
    assert len(expected) == len(STORIES) + 2 + len(NODES)  # The CronJob has two Jobs.
    for syntax in ("json", "yaml"):
        assert (
            imported(kubectl(ended.kube, "get", ",".join(["nodes", *WORKLOADS]), "-A", "-o", syntax).stdout) == expected
        )
    assert imported((ended.kube.folder / "audit.log").read_bytes().rpartition(b"\n")[0]) == expected
