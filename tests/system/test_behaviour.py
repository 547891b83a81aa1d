"""One suite for all three ways to run. Where there is Kafka, events go in as Avro from an outside client."""

import csv
import gzip
import json
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random

import pytest

from schemas.times import SECOND, format_time, parse_time
from tests.support.inputs.events import at, core_event, emulator_event, host_snapshot, plugin_event, pool_event, unique
from tests.support.inputs.pods import as_events, ended, k8s_event, pod, restarted, running
from tests.support.inputs.vectors import as_step, expected_steps
from tests.support.running.in_process import client_command
from tests.support.running.servers import Kafka, Server, command, until_folded
from tests.support.services.infrastructure import clickhouse_server
from tests.support.services.programs import lts_engine

CONFIG = """
policies:
  - group: lenient
    ready_quorum: !Percent 50
    core_probe: {live_if: [Running]}
  - group: wide
    expected_cores: 3
"""


@dataclass
class Deployment:
    api: Server
    kafka: Kafka | None

    def send(self, *events):
        if self.kafka:
            self.kafka.send(*events)
            until_folded(self.api)
        else:
            self.api.post(*events)


@pytest.fixture(
    scope="module",
    params=["embedded", *(pytest.param(way, marks=pytest.mark.system) for way in ("kafka", "worker and api"))],
)
def deployment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    (folder / "config.yaml").write_text(CONFIG)
    kafka = None if request.param == "embedded" else Kafka(request.getfixturevalue("broker"), unique("behaviour"))
    flags = ["--config", "config.yaml", *(kafka.flags if kafka else [])]
    with ExitStack() as cleanup:
        if request.param == "worker and api":
            # The oldest release that is supported. The other ways have the newest.
            flags += ["--clickhouse", cleanup.enter_context(clickhouse_server(folder / "server", lts_engine()))]
            commands = [["worker", *flags], ["api", *flags]]
        else:
            commands = [["up", *flags, "--data-dir", "data"]]
        for arguments in commands:
            server = Server(folder, *arguments)
            cleanup.callback(server.stop)
            server.ready()
        yield Deployment(server, kafka)
        assert "Traceback" not in server.output


@pytest.fixture
def api(deployment):
    return deployment.api


@pytest.fixture
def name():
    """An engine or node that no other test uses."""
    return unique("n")


def started(engine, cores=(0,), **fields):
    return [core_event(n, t, core, engine, **fields) for core in cores for n, t in enumerate(["Admitted", "Ready"])]


def test_readiness_follows_the_cores(deployment, api, name):
    path = f"pipelines/{name}/g/p"
    assert api.get(f"{path}/readyz").status_code == 404
    deployment.send(core_event(0, "Admitted", 0, name), core_event(0, "Admitted", 1, name))
    assert api.get(f"{path}/readyz").status_code == 503
    deployment.send(core_event(1, "Ready", 0, name), core_event(1, "Ready", 1, name))
    assert api.get(f"{path}/readyz").status_code == 200
    deployment.send(core_event(2, "RuntimeError", 1, name, error={"error_kind": "panic", "message": "boom"}))

    response = api.get(f"{path}/readyz")
    verdict = response.json()
    assert (response.status_code, verdict["status"], verdict["freshness"]["stale"]) == (503, "failed", False)
    assert verdict["rule"] == {"phases": ["Running", "Updating"], "quorum": "All", "policy": "default"}
    assert verdict["counts"] == {"matching": 1, "required": 2, "active": 2, "unheard": 0}
    assert [(core["core"], core["detail"]["error"]["message"]) for core in verdict["failing"]] == [(1, "boom")]
    assert api.get(f"{path}/livez").status_code == 200
    assert api.get(f"{path}/readyz", ready_quorum="AtLeast(1)").status_code == 200
    assert api.get(f"{path}/livez", live_if="Running,Updating", live_quorum="Percent(80)").status_code == 503

    pipeline = api.get(path).json()
    assert (pipeline["state"], pipeline["since"], pipeline["live"], pipeline["ready"]) == ("Failed", at(2), True, False)
    assert pipeline["detail"] == {"failed": 1, "running": 1, "top_reason": "RuntimeError"}
    assert [(core["core"], core["state"], core["delete_pending"]) for core in pipeline["cores"]] == [
        (0, "Running", False),
        (1, "Failed", False),
    ]
    where = f"WHERE engine = '{name}' AND kind = 'pipeline'"
    assert api.sql(f"SELECT id, state, reason, since FROM entities {where}") == [
        (pipeline["id"], "Failed", "RuntimeError", at(2))
    ]
    assert api.sql(f"SELECT previous, state FROM transitions {where} ORDER BY position") == [
        (None, "Starting"),
        ("Starting", "RunningDegraded"),
        ("RunningDegraded", "RunningAll"),
        ("RunningAll", "Failed"),
    ]


def test_a_late_event_clears_the_flag_and_repeats_change_nothing(deployment, api, name):
    admitted, ready = started(name)
    flags = f"SELECT type, length(anomalies) FROM events WHERE engine = '{name}' ORDER BY time"
    deployment.send(ready)
    assert api.sql(flags) == [("Ready", 1)]
    deployment.send(ready, admitted, admitted)
    assert api.sql(flags) == [("Admitted", 0), ("Ready", 0)]
    assert [core["state"] for core in api.items("cores", engine=name)] == ["Running"]


def test_policies_apply_by_pattern_and_verdicts_roll_up(deployment, api, name):
    half_up = [*started(name, group="lenient"), core_event(0, "Admitted", 1, name, group="lenient")]
    deleted = [core_event(n, t, 0, name, group="gone") for n, t in enumerate(["DeleteRequested", "Deleted"])]
    deployment.send(*half_up, *deleted, *started(name, group="wide"), *started(name, group="lenient", pipeline="q"))
    codes = {
        group: api.get("readyz", engine=name, group=group).status_code for group in ("lenient", "wide", "gone", "no")
    }
    assert codes == {"lenient": 200, "wide": 503, "gone": 503, "no": 404}
    whole = api.get("readyz", engine=name).json()
    assert (whole["passed"], whole["counts"]["active"]) == (False, 3)
    assert [(each["group"], each["counts"]["unheard"]) for each in whole["failing"]] == [("wide", 2)]
    assert api.get("livez", engine=name).status_code == 200
    assert [each["group"] for each in api.items("pipelines", engine=name, ready="false")] == ["gone", "wide"]


def test_heartbeats_decide_what_silence_means(deployment, api, name):
    def beat(engine, age, **fields):
        return {"time": format_time(time.time_ns() - age * SECOND), "type": "Heartbeat", "engine": engine, **fields}

    beats = {
        "well": beat(f"{name}well", 0, ttl=3600),
        "silent": beat(f"{name}silent", 600, ttl=30),
        "lost": beat(f"{name}lost", 0, ttl=3600, source="collector", reachable=False),
        "unwatched": beat(f"{name}unwatched", 600, ttl=30, source="collector"),
    }
    outranked = beat(f"{name}unwatched", 9000, ttl=30)
    deployment.send(*beats.values(), outranked, *(event for case in beats for event in started(name + case)))

    def outcome(case):
        ready, live = (api.get(f"pipelines/{name}{case}/g/p/{probe}") for probe in ("readyz", "livez"))
        return ready.status_code, ready.json()["status"], ready.json()["freshness"]["stale"], live.status_code

    assert {case: outcome(case) for case in beats} == {
        "well": (200, "ok", False, 200),
        "silent": (503, "failed", False, 200),
        "lost": (503, "failed", False, 200),
        "unwatched": (200, "unknown", True, 200),
    }
    stale = [case for case in beats if api.get("cores", engine=name + case).json()["freshness"]["stale"]]
    assert stale == ["silent", "lost", "unwatched"]


def test_awkward_names_stay_text(deployment, api, name):
    awkward = "a/b.c 'x' \"y\" 100% \\ {z:String} 日本"
    deployment.send(*started(name, pipeline=awkward))
    deployment.send(plugin_event(0, "failed", awkward, name, plugin=awkward))
    assert api.get("readyz", engine=name, group="g", pipeline=awkward).status_code == 200
    assert [core["pipeline"] for core in api.items("cores", pipeline=awkward, engine=name)] == [awkward]
    assert [run["run"] for run in api.items("plugin-runs", plugin=awkward, run=awkward, node=name)] == [awkward]
    assert api.sql(f"SELECT DISTINCT pipeline FROM events WHERE engine = '{name}'") == [(awkward,)]


def test_lists_filter_and_page_over_open_and_closed_entities(deployment, api, name):
    ends = ["completed", "failed"] * 5
    events = [
        plugin_event(100 * n + second, state, f"r{n}", name, plugin=f"p{n % 3}")
        for n, end in enumerate(ends)
        for second, state in ((0, "running"), (50, end))
    ]
    deployment.send(*events, plugin_event(2000, "queued", "open", name, plugin="p0"))

    def runs(**filters):
        return sorted(run["run"] for run in api.items("plugin-runs", node=name, **filters))

    assert runs(state="failed,queued", plugin="p0") == ["open", "r3", "r9"]
    assert runs(**{"from": at(140), "to": at(300)}) == ["r1", "r2"]
    assert runs(**{"from": "-15m"}) == ["open"]
    assert [plugin["state"] for plugin in api.items("plugins", node=name)] == ["queued", "inactive", "inactive"]
    for route, total in (("plugin-runs", 11), ("plugins", 3)):
        pages = [api.get(route, node=name, limit=2).json()]
        while pages[-1]["next"]:
            pages.append(api.get(route, node=name, limit=2, cursor=pages[-1]["next"]).json())
        assert [item for page in pages for item in page["items"]] == api.items(route, node=name)
        assert len(pages) == (total + 1) // 2


def test_pods_by_name_and_in_sql(deployment, api, name):
    pull = k8s_event("e", "Pulled", 2, message='Successfully pulled image "i" in 2s')
    looping = pod(2, "Running", [restarted(running(8, "c2"), 2, ended(6, 7, 137, "OOMKilled", "c1"))])
    vanished = {"time": at(20), "type": "PodVanished", "cluster": name, "uid": "u1"}
    again = pod(9, "Pending", metadata={"uid": "u0", "creationTimestamp": at(50)})
    deployment.send(*as_events(looping, vanished, again, pull, cluster=name))
    moves = f"SELECT previous, state, reason, time, estimated FROM transitions WHERE cluster = '{name}' AND uid = 'u1'"
    assert api.sql(f"{moves} ORDER BY time, position, state")[2:] == [
        ("initializing", "running", None, at(1), True),
        ("running", "failed", "Vanished", at(20), True),
    ]
    deployment.send(*as_events(pod(1, "Running", [running(3)]), pod(3, "Succeeded", [ended(8, 30)]), cluster=name))
    assert api.sql(f"{moves} ORDER BY time")[2:] == [
        ("initializing", "running", None, at(3), False),
        ("running", "completed", None, at(30), False),
    ]
    columns = "state, running_at, ended_at, deleted_at, estimated, restarts, oom_kills, event_counts, image_pull_ns"
    assert api.sql(f"SELECT {columns} FROM pod_runs WHERE cluster = '{name}' ORDER BY scheduled_at") == [
        ("completed", at(3), at(30), at(20), [], 2, 1, {"Pulled": 1}, 2 * SECOND),
        ("scheduled", None, None, None, [], 0, 0, {}, None),
    ]
    newest = api.get(f"pods/{name}/ns/p").json()
    assert (newest["uid"], [other["state"] for other in newest["others"]]) == ("u0", ["completed"])


def test_one_timeline_has_a_plugin_run_and_its_pod(deployment, api, name):
    labels = {
        f"sagecontinuum.org/plugin-{key}": value for key, value in [("goal-id", "g"), ("task", "p"), ("instance", name)]
    }
    metadata = {"labels": labels, "annotations": {"kubernetes.io/config.mirror": "static"}}
    objects = [pod(1, "Running", [running(4)], metadata=metadata), k8s_event("e", "Pulled", 3, about="static")]
    deployment.send(*as_events(*objects, cluster=name))
    deployment.send(
        *(plugin_event(*each, node=name) for each in [(-1, "queued", name), (5, "running", name), (9, "failed", "x")])
    )
    [run], [its_pod] = api.items("plugin-runs", run=name), api.items("pods", run=name)
    for entity in (run, its_pod):
        timeline = api.get("timeline", id=entity["id"]).json()
        assert [each["type"] for each in timeline["items"]] == ["queued", "Event", "PodObserved", "running"]
        assert {each["id"] for each in timeline["entities"]} == {run["id"], its_pod["id"]}
    first = api.get("timeline", id=run["id"], limit=1, **{"from": at(0)}).json()
    [snapshot] = api.items("timeline", id=run["id"], cursor=first["next"], to=at(5))
    assert [move["state"] for move in snapshot["transitions"]] == ["scheduled", "initializing", "running"]


def test_an_emulator_run_its_pool_and_its_host(deployment, api, name):
    def run(second, event_type, **fields):
        return emulator_event(second, event_type, name, name, **fields)

    holder = {"holder_workflow_id": name, "holder_run_id": "r", "namespace": name}
    deployment.send(
        pool_event(0, "pool.started", namespace=name, capacity=2, timeout_ms=60_000),
        pool_event(1, "lease.requested", "a", **holder),
        pool_event(3, "lease.granted", "a", **holder),
        run(3, "run.started", pipeline="check"),
        *(run(4, "avd.boot_started", avd=key, host=name) for key in "12"),
        *(run(9, "avd.ready", avd=key, name=f"clone{key}", serial=f"s{key}") for key in "12"),
        run(10, "flow.finished", step="login", outcome="failed", message="no button"),
        run(11, "run.closed", outcome="terminated"),
        host_snapshot(20, "clone1", host=name),
    )
    [pool], [lease] = api.items("pools", namespace=name), api.items("leases", namespace=name, state="active")
    assert (pool["detail"]["available"], lease["detail"]["overdue"]) == (1, True)
    for state, clone in (("ready", "clone1"), ("vanished", "clone2")):
        assert [each["name"] for each in api.items("emulators", namespace=name, state=state)] == [clone]
    [closed] = api.items("emulator-runs", namespace=name, outcome="terminated")
    assert [each["type"] for each in api.items("timeline", id=closed["id"])][-2:] == ["flow.finished", "run.closed"]
    columns = (
        "pipeline, outcome, ended_at, queue_wait_ms, boot_ms, first_failed_step, error, arraySort(serials), cleanup"
    )
    assert api.sql(f"SELECT {columns} FROM emulator_runs WHERE namespace = '{name}'") == [
        ("check", "terminated", at(11), 2000, 10_000, "flow:login", "no button", ["s1", "s2"], None)
    ]


def test_a_leak_is_a_finding_until_it_is_retired(deployment, api, name):
    deployment.send(
        emulator_event(10, "run.closed", name, outcome="terminated"),
        emulator_event(5, "avd.ready", name, avd="1", name="clone", serial="s", host=name),
        host_snapshot(20, "clone", host=name),
    )
    [avd] = api.items("emulators", namespace=name)
    [finding] = api.items("findings", id=avd["id"])
    assert (finding["rule"], finding["since"], finding["evidence"]["confirmed"]) == (
        "emulator_outlived_run",
        at(10),
        True,
    )

    result = client_command("retire", avd["id"], "--reason", "killed by hand", "--url", api.url)
    assert result.returncode == 0, result.stderr
    assert [len(api.items("findings", id=avd["id"], at=at(second))) for second in (129, 130)] == [0, 1]
    assert api.items("findings", id=avd["id"]) == api.items("findings", id=f"host.{name}") == []
    assert api.items("emulators", namespace=name)[0]["retired"]["reason"] == "killed by hand"
    assert [each["type"] for each in api.items("timeline", id=avd["id"])] == ["avd.ready", "Retired"]


def test_secrets_reach_neither_history_nor_the_api(deployment, api, name):
    deployment.send(
        plugin_event(0, "running", "r", name, args="-s rtsp://user:hunter2@camera/stream --password hunter2")
    )
    [run] = api.items("plugin-runs", node=name)
    assert run["detail"]["args"] == "-s rtsp://user:***@camera/stream --password ***"
    assert api.sql("SELECT count() FROM private_history WHERE toString(tuple(*)) LIKE '%hunter2%'") == [(0,)]


def test_intake_takes_every_json_shape_and_places_each_rejection(api, name):
    def post(body, **headers):
        return api.http.post("/api/v1/events/pipeline?wait=true", content=body, headers=headers).json()

    one, two, three, four = (
        json.dumps(core_event(0, "Admitted", core, name), indent=core or None) for core in range(4)
    )
    assert post(two) == {"accepted": 1, "rejected": []}
    assert post(gzip.compress(four.encode()), **{"content-encoding": "gzip"})["accepted"] == 1
    assert [each["index"] for each in post(f"[7, {three}, {{}}]")["rejected"]] == [0, 2]
    answer = post(f"{one}\r\n{{cut\r\n\r\n{one}\r\n")
    assert (answer["accepted"], [each["index"] for each in answer["rejected"]]) == (2, [1])
    assert [core["core"] for core in api.items("cores", engine=name)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("POST", "events/pipeline", "", 400, "empty"),
        ("POST", "events/pipeline", "[{", 400, "not valid JSON"),
        ("POST", "events/pipeline", "[" * 100_000, 400, "nested deeper"),
        ("GET", "timeline?id=plugin.a", None, 404, "no entity"),
        ("GET", "pods/c/ns/none", None, 404, "no pod"),
        ("POST", "events/pods", "{}", 404, "the topics are"),
        ("GET", "cores?state=Up", None, 400, "Running"),
        ("GET", "cores?engin=e", None, 400, "unknown parameter `engin`"),
        ("GET", "cores?limit=10001", None, 400, "limit"),
        ("GET", "plugin-runs?cursor=%FF", None, 400, "cursor"),
        ("GET", "plugin-runs?from=yesterday", None, 400, "`from`"),
        ("GET", "pipelines/no/such/one", None, 404, "no pipeline"),
        ("GET", "readyz?engine=none&ready_quorum=Percent(101)", None, 400, "ready_quorum"),
        ("GET", "nothing", None, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_get_problem_documents(api, method, path, body, status, detail):
    response = api.http.request(method, f"/api/v1/{path}", content=body)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert detail in response.json()["detail"]


def test_private_routes_refuse_a_request_that_a_web_page_could_send(api):
    assert api.http.post("/private/sql", json={"query": "SELECT 1", "format": "JSONEachRow"}).status_code == 403


def test_the_engines_sequences_match_shuffled_and_repeated(deployment, api, name, vectors):
    rows, random = vectors("sequences.jsonl"), Random(1)
    events = [
        core_event(second, event, 0, name, pipeline=str(row["id"]))
        for row in rows
        for second, event in enumerate(row["events"])
    ]
    arrivals = events + random.choices(events, k=len(events) // 2)
    random.shuffle(arrivals)
    for part in range(4):
        deployment.send(*arrivals[part::4])

    cores = {core["pipeline"]: core for core in api.items("cores", engine=name)}
    flagged = set(api.sql(f"SELECT pipeline, position FROM events WHERE engine = '{name}' AND notEmpty(anomalies)"))
    moves = set(api.sql(f"SELECT pipeline, position, state FROM transitions WHERE engine = '{name}' AND kind = 'core'"))
    for row in rows:
        pipeline, steps = str(row["id"]), expected_steps(row)
        core = cores[pipeline]
        assert (
            as_step(core["state"], core["reason"], core["delete_pending"], core["detail"]["conditions"])
            == steps[-1][1:]
        )
        for position, (outcome, phase, *_) in enumerate(steps, start=1):
            assert ((pipeline, position) in flagged) == (outcome == "invalid")
            assert ((pipeline, position, phase.partition("(")[0]) in moves) == (
                outcome == "transition" or position == 1
            )
    assert api.sql(f"SELECT count() FROM events WHERE engine = '{name}'") == [(len(events),)]


def test_real_waggle_records(api, conformance):
    files, expected = sorted((conformance / "waggle/rebuilt").iterdir()), conformance / "waggle/expected"
    for order in (files, files[::-1]):
        result = client_command("import", *order, "--url", api.url)
        assert (result.returncode, result.stdout) == (0, "135 accepted, 0 ignored, 0 rejected\n"), result.stderr

    known = json.loads((expected / "w023_one_run_2024-03-27.phases.json").read_text())
    [run] = api.items("plugin-runs", node="W023")
    assert (run["run"], run["state"]) == (known["run"], "completed")
    assert all(run["detail"][fact] == known[fact] for fact in ("phase_ns", "device", "kubernetes_events"))
    assert [(run["state"], run["detail"]["interrupted"]) for run in api.items("plugin-runs", node="W039")] == [
        ("failed", True)
    ] * 7
    assert Counter(run["state"] for run in api.items("plugin-runs", node="W044")) == {"completed": 36}

    # Upstream calls a run unknown while it has no end. We do so once a newer one has started.
    with (expected / "job_era_2022-11.upstream_runs.csv").open() as table:
        upstream = {(parse_time(row["timestamp"]), row["end_state"]) for row in csv.DictReader(table)}
    in_2022 = api.items("plugin-runs", to="2023-01-01T00:00:00Z")
    ours = [run for run in in_2022 if run["opened"].startswith("2022-11")]
    assert {(parse_time(run["opened"]), run["state"] if run["closed"] else "unknown") for run in ours} == upstream


def test_verify_passes_on_all_of_the_above(deployment, api, name):
    deployment.send(*started(name))
    assert api.http.get("/readyz").text == api.http.get("/livez").text == "ok"
    result = command("verify", "--url", api.url)
    assert (result.returncode, result.stdout.endswith(" 0 streams differ\n")) == (0, True), result.stdout
