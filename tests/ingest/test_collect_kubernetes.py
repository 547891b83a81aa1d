"""`collect kubernetes` against a real API server, under the least RBAC. A mock plays what that server will not do."""

import json
import re
import signal
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.inputs.events import at, unique
from tests.support.inputs.pods import changed, ended, pod, pod_status, running
from tests.support.inputs.workloads import deployment, node
from tests.support.running.servers import PHASELINE, command, until, until_killed
from tests.support.services.kube import COLLECTOR_TOKEN, WORKLOADS, running_kube, write_kubeconfig

pytestmark = pytest.mark.system
ROWS = "SELECT count() FROM events WHERE type NOT IN ('Heartbeat', 'WatchGap')"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with running_kube(tmp_path_factory.mktemp("kube")) as running:
        yield running


@pytest.fixture
def collector(tmp_path):
    """Starts collectors that share a position and a log."""
    (tmp_path / "collector.log").touch()
    with ExitStack() as started:

        def start(*arguments):
            line = [*PHASELINE, "collect", "kubernetes", "--cluster", "lab", "--data-dir", tmp_path / "position"]
            line += ["--kubeconfig", tmp_path / "kubeconfig", *arguments]
            return started.enter_context(until_killed(line, tmp_path / "collector.log"))

        yield start
    output = (tmp_path / "collector.log").read_text()
    assert "Traceback" not in output and "hunter2" not in output, output


class Namespace:
    def __init__(self, kube):
        self.kube, self.name = kube, unique("ns")
        self.path = kube.namespace(self.name)
        self.apps = f"/apis/apps/v1/namespaces/{self.name}"

    def deploy(self, name, **labels):
        made = deployment(spec={"selector": {"matchLabels": {"app": "web"}}})
        metadata = {"name": name, "labels": labels, "annotations": made["metadata"]["annotations"]}
        self.kube.call("POST", f"{self.apps}/deployments", {"metadata": metadata, "spec": made["spec"]})
        self.kube.call("PATCH", f"{self.apps}/deployments/{name}/status", {"status": made["status"]})

    def run(self, name, **labels):
        secrets = {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
        spec = {"nodeName": "node1", "containers": [{"name": "app0", "image": "example/app", **secrets}]}
        metadata = {"name": name, "labels": labels, "annotations": {"note": "hunter2"}}
        uid = self.kube.call("POST", f"{self.path}/pods", {"metadata": metadata, "spec": spec}).json()["metadata"][
            "uid"
        ]
        self.patch(f"pods/{name}/status", status=pod_status("Running", [running(2)]))
        return uid

    def patch(self, path, **body):
        self.kube.call("PATCH", f"{self.path}/{path}", body)

    def delete(self, name):
        self.kube.call("DELETE", f"{self.path}/pods/{name}?gracePeriodSeconds=0")

    def event(self, name, uid, pod_name=None, kind="Pod"):
        about = {"kind": kind, "namespace": self.name, "name": pod_name or name, "uid": uid}
        event = {"metadata": {"name": name}, "involvedObject": about, "reason": "BackOff", "count": 1}
        self.kube.call("POST", f"{self.path}/events", {**event, "lastTimestamp": at(5)})


@pytest.fixture
def space(kube, tmp_path):
    write_kubeconfig(tmp_path / "kubeconfig", kube.url, authority=kube.folder / "certs/apiserver.crt")
    return Namespace(kube)


def until_pods(server, **expected):
    def states():
        return {each["name"]: each["reason"] or each["state"] for each in server.items("pods")}

    try:
        until(lambda: states() == expected, "the pods")
    except AssertionError:
        assert states() == expected


def until_source(server, condition):
    """The one that speaks for pods."""
    return until(lambda: any(map(condition, server.items("sources", subject="lab"))), "the source")


def test_it_survives_a_kill_a_server_restart_and_a_410(kube, space, collector, launch, kafka):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    flags = ["-n", space.name, *kafka.flags]
    uids = {name: space.run(name) for name in "abc"}
    process = collector(*flags)
    until_pods(server, a="running", b="running", c="running")
    space.event("a", uids["a"])
    space.patch("events/a", count=4, lastTimestamp=at(9))
    until(lambda: server.items("pods", name="a")[0]["detail"]["event_counts"] == {"BackOff": 4}, "the Event")
    [(rows,)] = server.sql(ROWS)

    process.kill()
    process.wait()
    space.delete("b")
    process = collector(*flags)
    until_pods(server, a="running", b="Deleted", c="running")
    # The API server marks a pod and then removes it, in one or two changes. Nothing else was added.
    about_b = f"{ROWS} AND name = 'b'"
    assert server.sql(f"{ROWS} AND name != 'b'") == [(rows - 1,)] and server.sql(about_b)[0][0] <= 3

    kube.stop("kube-apiserver")
    until_source(server, lambda source: source["state"] == "unreachable")
    assert server.get("pods").json()["freshness"]["stale"]
    kube.start()
    space.run("d")
    until_pods(server, a="running", b="Deleted", c="running", d="running")
    until(lambda: not server.get("pods").json()["freshness"]["stale"], "freshness")

    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    [(gaps,)] = server.sql("SELECT count() FROM events WHERE type = 'WatchGap' AND message LIKE 'the pod%'")
    space.delete("c")
    space.patch("pods/d/status", status=pod_status("Failed", [ended(2, 9, 137, "OOMKilled")]))
    kube.stop("kube-apiserver")  # A restarted server no longer has the changes before its start.
    kube.start()
    collector(*flags)
    until_pods(server, a="running", b="Deleted", c="Vanished", d="OOMKilled")
    assert server.sql("SELECT count() FROM events WHERE type = 'WatchGap' AND message LIKE 'the pod%'") == [(gaps + 1,)]
    assert server.sql(f"{ROWS} AND name = 'a' AND type = 'PodObserved'") == [(1,)]
    assert server.sql("SELECT count() FROM private_history WHERE toString(tuple(*)) LIKE '%hunter2%'") == [(0,)]
    assert server.differences() == []


def event_watches(kube):
    """How many the API server has ended."""
    line = r'^apiserver_request_total{.*resource="events".*verb="WATCH".*} (\d+)'
    return sum(map(int, re.findall(line, kube.call("GET", "/metrics").text, re.MULTILINE)))


def test_a_quiet_cluster_is_no_gap_but_a_long_absence_is(kube, space, collector, launch, tmp_path):
    server = launch("up", "--data-dir", "data")
    flags = ["-n", space.name, "--url", server.url, "--watch-seconds", "1"]

    def gaps_after_an_event(name):
        space.event(name, space.run(name))
        until(lambda: server.sql(f"{ROWS} AND type = 'Event' AND name = '{name}'") == [(1,)], "the Event")
        return server.sql("SELECT count() FROM events WHERE type = 'WatchGap' AND message LIKE 'the event%'")[0][0]

    process = collector(*flags)
    assert gaps_after_an_event("a") == 0
    watches = event_watches(kube)
    kube.compact()
    until(lambda: event_watches(kube) >= watches + 3, "a watch that expires, and another")
    assert gaps_after_an_event("b") == 0

    for name, away, gaps in (("c", 0, 0), ("d", 3600, 1)):
        process.kill()
        process.wait()
        with closing(sqlite3.connect(next((tmp_path / "position").rglob("*.sqlite")))) as position, position:
            position.execute("UPDATE position SET value = value - ? WHERE key LIKE 'event/%/up_to_date'", [away])
        kube.compact()
        process = collector(*flags)
        assert gaps_after_an_event(name) == gaps


def test_a_selector_scopes_pods_and_events_and_leaving_it_is_no_failure(kube, space, collector, launch, tmp_path):
    server = launch("up", "--data-dir", "data")
    flags = ["-n", space.name, "-l", "team=x", "--url", server.url]
    space.event("other", space.run("other"))
    uids = [space.run(name, team="x") for name in "ab"]
    space.event("a", uids[0])
    process = collector(*flags)
    until_pods(server, a="running", b="running")
    until(lambda: server.sql("SELECT name FROM events WHERE type = 'Event'") == [("a",)], "only the one Event")
    space.event("odd", "", pod_name="no=pod,\\")
    until(lambda: server.sql(f"{ROWS} AND startsWith(name, 'no=pod')") == [(1,)], "an Event that names no possible pod")
    space.patch("pods/a", metadata={"labels": {"team": "y"}})
    until(lambda: server.items("pods", name="a")[0]["closed"], "a to leave")

    process.kill()
    process.wait()
    for name in "cdef":  # They come and go while nothing is watching.
        space.event(name, space.run(name, team="x"))
        space.delete(name)
    process = collector(*flags)
    counted = "SELECT count() FROM pod_runs WHERE reason = 'Deleted' AND event_counts['BackOff'] = 1"
    until(lambda: server.sql(counted) == [(4,)], "their Events")

    # As after a restore of etcd: the saved version is ahead of the server's.
    process.kill()
    process.wait()
    space.patch("pods/b", metadata={"labels": {"team": "y"}})
    with closing(sqlite3.connect(next((tmp_path / "position").rglob("*.sqlite")))) as position, position:
        position.execute("""UPDATE position SET value = '"999999999"' WHERE key LIKE 'pod/%/version'""")
    collector(*flags)
    until(lambda: server.items("pods", name="b")[0]["detail"]["left_scope_at"], "b to leave")
    until_pods(server, a="running", b="running", **dict.fromkeys("cdef", "Deleted"))
    assert server.sql("SELECT max(JSONExtractInt(record, 'epoch')) > 0 FROM events") == [(1,)]


def test_it_waits_for_its_receiver_its_token_and_its_permissions(kube, space, collector, launch, tmp_path):
    authority = kube.folder / "certs/apiserver.crt"
    write_kubeconfig(tmp_path / "kubeconfig", kube.url, "expired", authority)
    server = launch("up", "--data-dir", "data")
    space.run("a")
    collector("-n", space.name, "-n", "forbidden", "--url", server.url)
    until_source(server, lambda source: "401" in (source["detail"]["message"] or ""))
    server.stop()
    write_kubeconfig(tmp_path / "kubeconfig", kube.url, f"{COLLECTOR_TOKEN}\n", authority)
    until(lambda: "publishing: no answer" in (tmp_path / "collector.log").read_text(), "the outage")
    server = launch("up", "--data-dir", "data", port=server.port)
    until_pods(server, a="running")
    until_source(server, lambda source: source["state"] == "unreachable" and "403" in source["detail"]["message"])


def until_states(server, route, **expected):
    def states():
        return {each["name"]: each["state"] for each in server.items(route) if not each["closed"]}

    with suppress(AssertionError):
        until(lambda: states() == expected, route)
    assert states() == expected


def sight(server):
    return {each["subject"]: each["state"] for each in server.items("sources")}


def test_with_the_rights_to_pods_alone_the_rest_is_unknown_until_more_come(kube, space, collector, launch, tmp_path):
    server = launch("up", "--data-dir", "data")
    space.run("a")
    space.deploy("web")
    collector("-n", space.name, "--url", server.url)
    until_pods(server, a="running")
    blind = {"lab": "reachable", "workload/lab": "unreachable", "node/lab": "unreachable"}
    until(lambda: sight(server) == blind, "the refusals")
    stale = {
        route: server.get(route, cluster="lab").json()["freshness"]["stale"] for route in ("pods", "workloads", "nodes")
    }
    assert stale == {"pods": False, "workloads": True, "nodes": True}
    assert not server.get("findings").json()["freshness"]["stale"]
    ttls = {each["subject"]: each["detail"]["ttl"] for each in server.items("sources")}
    assert ttls == {"lab": 60, "workload/lab": 2400, "node/lab": 2400}

    kube.allow(WORKLOADS, space.name)
    until_states(server, "workloads", web="available")
    until(lambda: sight(server) == blind | {"workload/lab": "reachable"}, "the workloads to be in sight")
    [line] = (tmp_path / "collector.log").read_text().splitlines()
    assert f"deployments, statefulsets, daemonsets, jobs, cronjobs in {space.name}; nodes, events about nodes" in line


def test_only_a_change_to_a_workload_or_a_node_is_an_event(collector, launch, tmp_path):
    def rows():
        return server.sql("SELECT name, type, count() FROM events WHERE name != '' GROUP BY ALL ORDER BY ALL")

    def beat(second):
        kube.call("PATCH", "/api/v1/nodes/n1/status", {"status": node(heartbeat=second)["status"]})

    def cordon(is_cordoned):
        kube.call("PATCH", "/api/v1/nodes/n1", {"spec": {"unschedulable": is_cordoned}})
        until(lambda: server.items("nodes", name="n1")[0]["detail"]["unschedulable"] == is_cordoned, "the node")

    server = launch("up", "--data-dir", "data")
    with running_kube(tmp_path) as kube:  # Nodes are in no namespace, so these need a cluster of their own.
        write_kubeconfig(tmp_path / "kubeconfig", kube.url, authority=kube.folder / "certs/apiserver.crt")
        kube.allow(["pods", "events", "nodes", *WORKLOADS])
        space = Namespace(kube)
        for name in ("n1", "n2"):
            kube.call("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": node()["status"]})
        created = time.time()
        for name in ("web", "old", "older"):
            space.deploy(name)
        until(lambda: time.time() > created + 3, "the nodes to be no longer new")
        process = collector("--url", server.url)
        until_states(server, "workloads", web="available", old="available", older="available")
        until_states(server, "nodes", n1="ready", n2="ready")
        listed = int(time.time())
        until(lambda: time.time() > listed + 1, "a second in which an uncordon is no repeat of the list")
        for second in range(1, 20):
            beat(second)
        cordon(True)
        cordon(False)
        expected = [(name, "WorkloadObserved", 1) for name in ("old", "older", "web")]
        expected += [("n1", "NodeObserved", 4), ("n2", "NodeObserved", 2)]
        assert rows() == sorted(expected)
        assert server.sql("SELECT estimated FROM transitions WHERE state = 'cordoned'") == [(True,)]

        process.kill()
        process.wait()
        beat(20)
        kube.call("DELETE", f"{space.apps}/deployments/old")
        process = collector("--url", server.url)
        until_states(server, "workloads", web="available", older="available")
        expected.append(("old", "WorkloadDeleted", 1))
        assert rows() == sorted(expected)

        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        beat(21)
        kube.call("DELETE", f"{space.apps}/deployments/older")
        kube.call("DELETE", "/api/v1/nodes/n2")
        kube.stop("kube-apiserver")  # Afterwards every saved version gets a 410.
        kube.start()
        collector("--url", server.url)
        until_states(server, "workloads", web="available")
        until_states(server, "nodes", n1="ready")
        assert rows() == sorted([*expected, ("older", "WorkloadVanished", 1), ("n2", "NodeVanished", 1)])
    assert server.sql("SELECT count() FROM private_history WHERE toString(tuple(*)) LIKE '%hunter2%'") == [(0,)]
    assert server.differences() == []


def test_a_selector_scopes_workloads_and_their_events(kube, space, collector, launch):
    server = launch("up", "--data-dir", "data")
    kube.allow(WORKLOADS, space.name)
    for name, team in (("other", "y"), ("web", "x")):
        space.deploy(name, team=team)
        space.event(name, "u-rs", f"{name}-5d8f7c9b4", kind="ReplicaSet")
    collector("-n", space.name, "-l", "team=x", "--url", server.url)
    until_states(server, "workloads", web="available")
    until(lambda: server.sql("SELECT name FROM events WHERE type = 'Event'") == [("web",)], "only the one Event")
    kube.call("PATCH", f"{space.apps}/deployments/web", {"metadata": {"labels": {"team": "y"}}})
    until(lambda: server.items("workloads")[0]["reason"] == "OutOfScope", "it to leave")


def test_wrong_calls_get_one_line(kube, space, tmp_path):
    flags = ["collect", "kubernetes", "--data-dir", tmp_path, "--url", "http://127.0.0.1:1", "--kubeconfig"]
    (tmp_path / "broken").write_text("users: [{token: hunter2")
    for result, word in (
        (command(*flags, tmp_path / "broken"), "--kubeconfig"),
        (command(*flags, tmp_path / "kubeconfig", "-n", space.name, "-l", "a in b"), "--selector"),
    ):
        assert result.returncode == 1 and word in result.stderr.splitlines()[-1], result.stderr
        assert "Traceback" not in result.stderr and "hunter2" not in result.stderr


@pytest.fixture
def mock_server(tmp_path):
    """Answers each pod watch with the next of `watches`, and after those sends headers and nothing more."""
    pods, watches, watched, done = [], [], [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            self.send_response(200)
            self.end_headers()
            if "watch" not in parse_qs(url.query):
                items = pods if url.path.endswith("pods") else []
                self.wfile.write(json.dumps({"metadata": {"resourceVersion": "5"}, "items": items}).encode())
            elif url.path.endswith("pods"):
                watched.append(url.query)
                self.wfile.write(watches.pop(0)()) if watches else done.wait()
            else:
                done.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_kubeconfig(tmp_path / "kubeconfig", f"http://127.0.0.1:{server.server_port}")
        yield pods, watches, watched
        done.set()
        server.shutdown()


@pytest.mark.parametrize("recorded", [False, True])
def test_a_410_inside_a_watch_and_then_silence(request, mock_server, collector, launch, recorded):
    pods, watches, watched = mock_server
    expired = json.dumps(changed("ERROR", {"kind": "Status", "code": 410, "reason": "Expired"})).encode() + b"\n"
    if recorded:
        expired = (request.getfixturevalue("conformance") / "kubernetes/recorded/410-watch.jsonl").read_bytes()

    def expire():
        pods.append(pod(7, "Running", [running(2)]))
        return expired

    watches.append(expire)
    server = launch("up", "--data-dir", "data")
    collector("--url", server.url, "--watch-seconds", "1")
    until_pods(server, p="running")
    until_source(
        server, lambda source: source["detail"]["gaps"] == 1 and "silent" in (source["detail"]["message"] or "")
    )
    until(lambda: len(watched) > 2, "a new connection")
    assert server.get("pods").json()["freshness"]["stale"]
