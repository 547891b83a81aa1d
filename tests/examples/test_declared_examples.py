"""The declared examples on one server, and what `status`, `timeline`, `retire` and `silence` make of them."""

import json
import math
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import pytest

from schemas.times import SECOND, parse_time
from tests.support.manual import ROOT
from tests.support.running.in_process import cli
from tests.support.running.servers import Server

pytestmark = pytest.mark.system

EXAMPLES = ROOT / "examples"
SAMPLES = {"order": "orders/orders.csv", "ci_job": "github-actions/deliveries.jsonl", "store": "devices/tills.jsonl"}
LOG_END, TEN_PAST = "2026-01-26T06:00:00Z", "2026-01-05T08:10:00Z"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    declared = [
        (EXAMPLES / each).with_name("phaseline.yaml").read_text().partition("lifecycles:\n")[2]
        for each in SAMPLES.values()
    ]
    (folder / "all.yaml").write_text("".join(["lifecycles:\n", *declared, "  - {name: free, names: [thing]}\n"]))
    running = Server(folder, "up", "--data-dir", "data", "--config", "all.yaml").ready()
    try:
        for name in ("order", "store"):
            assert cli("import", "--lifecycle", name, EXAMPLES / SAMPLES[name], "--url", running.url).status == 0
        for delivery in reversed((EXAMPLES / SAMPLES["ci_job"]).read_text().splitlines()):
            assert running.http.post("/api/v1/events/ci_job?wait=true", json=json.loads(delivery)).json()["accepted"]
        yield running
    finally:
        running.stop()


@pytest.fixture
def shown(server, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        outcome = cli(*arguments, "--url", server.url)
        assert outcome.status == 0, outcome.stderr
        text = outcome.stdout.decode()
        assert "\x1b" not in text and ("--json" in arguments or max(map(len, text.splitlines())) <= 80)
        return " ".join(text.split())

    return run


def test_the_samples_are_what_their_program_writes(tmp_path):
    for sample in SAMPLES.values():
        (tmp_path / sample).parent.mkdir()
    subprocess.run([sys.executable, shutil.copy(EXAMPLES / "simulate.py", tmp_path)], check=True)
    assert [each for each in SAMPLES.values() if (tmp_path / each).read_text() != (EXAMPLES / each).read_text()] == []


def test_no_event_is_flagged(server):
    assert server.sql("SELECT stream, anomalies FROM events WHERE notEmpty(anomalies)") == []


def test_each_job_ends_as_github_said_and_each_state_has_its_own_time(server):
    for line in (EXAMPLES / SAMPLES["ci_job"]).read_text().splitlines():
        if (job := json.loads(line)["workflow_job"])["conclusion"]:
            stays = [
                (each["state"], each["start"][:19] + "Z")
                for each in server.items("intervals", kind="ci_job", job_id=job["id"])
            ]
            ran = [("in_progress", job["started_at"])] if job["runner_name"] else []
            assert stays == [
                ("queued", job["created_at"]),
                *ran,
                (job["conclusion"], max(job["completed_at"], job["created_at"])),
            ]


def test_the_p95_is_that_of_the_file(shown):
    lives, stays = defaultdict(list), defaultdict(list)
    for order, state, time, _ in (row.split(",") for row in (EXAMPLES / SAMPLES["order"]).read_text().splitlines()[1:]):
        lives[order].append((parse_time(time), state))
    for life in lives.values():
        for (start, state), (end, _) in pairwise(life):
            stays[state].append(end - start)
    [table] = json.loads(shown("status", "--kind", "order", "--json"))["kinds"]
    expected = {state: sorted(each)[math.ceil(0.95 * len(each)) - 1] for state, each in stays.items()}
    assert {row["state"]: row["p95_ns"] for row in table["states"] if row["ended"]} == expected
    assert expected["packed"] // SECOND // 60 == 9 * 60 + 30
    assert "packed 2 2 53 4h47m 9h30m 11h52m" in shown("status", "--kind", "order", "--at", LOG_END)


def test_filters_and_the_past_narrow_the_times(shown):
    def left(*flags):
        [table] = json.loads(shown("status", "--kind", "order", "--json", *flags))["kinds"]
        return next(row["ended"] for row in table["states"] if row["state"] == "placed")

    assert 0 < left("--match", "warehouse=north") == 60 - left("--match", "warehouse=south") < 60
    assert left("--at", "2026-01-06T00:00:00Z") == 2


def test_the_overview_says_what_is_stuck_and_what_is_not_ready(shown):
    orders = shown("status", "--at", LOG_END)
    assert "order 1012 is still packed" in orders and "state now stuck paid 2 1 packed 2 2 shipped 3 0" in orders
    assert "ci_job example/shop/9010 is still queued" in orders
    stores = shown("status", "--at", TEN_PAST)
    assert "Not ready (2) store airport: offline for 6m0s, not ready 1 of 4 active tills are online" in stores
    assert "store station: online for 9m59s, not ready the store has stopped sending heartbeats" in stores


def test_one_thing_by_its_name(shown):
    assert "store harbour: offline for 6m40s, ready 3 of 4" in shown("status", "harbour", "--at", TEN_PAST)
    assert "store_till harbour/2: offline (no network)" in shown("status", "harbour", "--at", TEN_PAST)
    assert "workflow=CI, job=deploy, branch=main, runner=runner-0" in shown("status", "example/shop/9004")
    assert "offline, till 2, no network till 2: online -> offline" in shown("timeline", "harbour/2")


def test_any_text_may_be_a_state(server, shown):
    events = [
        {"time": TEN_PAST, "type": state, "thing": number} for number, state in enumerate(["Up\x1b[0m", "x" * 200])
    ]
    assert server.http.post("/api/v1/events/free?wait=true", json=events).json()["accepted"] == 2
    assert "xxx... 1 0 0 - - -" in shown("status", "--kind", "free")
    assert "free 0: Up?[0m" in shown("status", "--state", "Up\x1b[0m")


def test_retiring_and_silencing(server, shown):
    def findings(**filters):
        return [(each["rule"], bool(each["silenced"])) for each in server.items("findings", **filters)]

    assert cli("retire", "station", "--reason", "shut", "--url", server.url).is_refusal("did you mean store.station?")
    assert findings(store="station") == [("silent_source", False)]
    shown("retire", "store.station", "--reason", "shut")
    assert findings(store="station") == []
    shown("retire", "store.station", "--lift")
    assert findings(store="station") == [("silent_source", False)]
    assert "store_till (12 open;" in shown("status")
    shown("retire", "store.airport.till.1", "--reason", "sold")
    assert "store_till (11 open;" in shown("status")
    for flags, tills in ((), 11), (("--match", "store=airport"), 3), (("--match", "store=station"), 4):
        [table] = json.loads(shown("status", "--kind", "store_till", "--json", *flags))["kinds"]
        assert sum(row["now"] or 0 for row in table["states"] if row["state"] != "removed") == tills
    assert findings(kind="store_till", store="airport") == [("stuck", False)]
    cli("silence", "--kind", "ci_job", "--for", "1h", "--reason", "known", "--url", server.url)
    assert findings(kind="ci_job") == [("stuck", True)] and ("stuck", True) not in findings(kind="order")
