"""The alert rules, the dashboard and the analysts' user, on the demo's simulated data."""

import json
import re
import subprocess
import sys
import time
from collections import defaultdict
from hashlib import sha256
from types import SimpleNamespace

import pytest
import yaml

from ingest.simulator.fleet import CYCLE_SECONDS, deliveries
from schemas.times import SECOND, format_time
from tests.support.deployment import DEPLOY, run
from tests.support.inputs.events import START
from tests.support.running import as_analyst
from tests.support.running.metrics import Scrape
from tests.support.running.servers import Server, environment

FIRST = START // SECOND // CYCLE_SECONDS
CYCLES = range(FIRST, FIRST + 6)
# The range leaves out a cycle at each end.
FROM, TO = (f"fromUnixTimestamp64Milli({cycle * CYCLE_SECONDS * 1000})" for cycle in (CYCLES[1], CYCLES[-1]))
MACROS = {  # as Grafana's ClickHouse plugin expands them
    r"\$__fromTime_ms": FROM,
    r"\$__toTime_ms": TO,
    r"\$__timeFilter_ms\((\w+)\)": rf"\1 >= {FROM} AND \1 <= {TO}",
    r"\$__timeInterval\((\w+)\)": r"toStartOfInterval(toDateTime(\1), INTERVAL 60 second)",
}
PANELS = {
    each["title"]: each for each in json.loads((DEPLOY / "grafana/dashboards/phaseline.json").read_text())["panels"]
}
RULE_TESTS = DEPLOY / "prometheus/alerts.test.yaml"
RULES = [
    rule
    for group in yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"]
    for rule in group["rules"]
]
FORBIDDEN = [
    "SELECT count() FROM phaseline.private_history",
    "SELECT raw FROM phaseline.private_dead_letters",
    "SELECT * FROM phaseline.private_shifts",
    "SELECT * FROM file('users.xml', LineAsString)",
    "DROP VIEW events",
    "CREATE TABLE mine (n UInt8) ENGINE = Null",
    "SET readonly = 0",
    "SELECT 1 SETTINGS max_execution_time = 0",
    "SELECT 1 SETTINGS max_memory_usage = 0",
]
AS_THE_DRIVER_ASKS = "SELECT 1 AS one SETTINGS max_execution_time = 64"


def expanded(panel):
    [query] = [target["rawSql"] for target in panel["targets"]]
    for macro, expansion in MACROS.items():
        query = re.sub(macro, expansion, query)
    return query


def counting(view):
    return f"SELECT count() AS n FROM {view}" + ("(t = '2030-01-01')" if view == "state_at" else "")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("demo"), "up", "--data-dir", "data")
    try:
        server.ready()
        by_topic = defaultdict(list)
        for cycle in CYCLES:
            for _, topic, event in deliveries(1, cycle, cycle == FIRST):
                by_topic[topic].append(event)
        for events in by_topic.values():
            server.post(*events)
        silence = {"time": format_time(time.time_ns()), "type": "SilenceSet", "engine": "*", "ttl": 600}
        server.post({**silence, "attributes": {"kind": "pipeline"}})
        views = [name for (name,) in server.sql("SHOW TABLES") if not name.startswith("private_")]
        # Long after the last event, the state at a time is the state now.
        counts = {view: server.sql(counting(view.replace("state_at", "entities")))[0][0] for view in views}
        within = {"from": CYCLES[1] * CYCLE_SECONDS * 1000, "to": CYCLES[-1] * CYCLE_SECONDS * 1000}
        stats = server.items("stats/states", kind="core", **within)
        availability, metrics = server.items("availability", **within), Scrape(server.http.get("/metrics")).shapes()
        return SimpleNamespace(
            folder=server.folder, counts=counts, stats=stats, availability=availability, metrics=metrics
        )
    finally:
        server.stop()


def ask(demo, statements, **variables):
    line, given = [sys.executable, as_analyst.__file__, demo.folder / "data/clickhouse"], json.dumps(statements)
    return subprocess.run(line, input=given, capture_output=True, text=True, env=environment(**variables))


@pytest.fixture(scope="module")
def answers(demo):
    """By statement: the rows that the analyst gets, or the error."""
    statements = [*map(expanded, PANELS.values()), *map(counting, demo.counts), *FORBIDDEN, AS_THE_DRIVER_ASKS]
    done = ask(demo, statements, ANALYST_PASSWORD_SHA256=sha256(b"").hexdigest())
    assert done.returncode == 0, done.stderr
    return dict(zip(statements, json.loads(done.stdout), strict=True))


@pytest.mark.system
def test_the_analyst_does_not_exist_without_a_password(demo):
    done = ask(demo, [])
    assert done.returncode and "while parsing user 'analyst'" in done.stderr


@pytest.mark.system
def test_the_analyst_reads_every_public_view(demo, answers):
    assert demo.counts["events"] > 1000
    assert {view: answers[counting(view)] for view in demo.counts} == {v: [{"n": n}] for v, n in demo.counts.items()}
    assert answers[AS_THE_DRIVER_ASKS] == [{"one": 1}]


@pytest.mark.parametrize("statement", FORBIDDEN)
@pytest.mark.system
def test_the_analyst_can_do_nothing_else(answers, statement):
    assert re.search("ACCESS_DENIED|READONLY|SETTING_CONSTRAINT_VIOLATION", str(answers[statement]))


@pytest.mark.parametrize("title", PANELS)
def test_a_panel_has_rows(answers, title):
    rows = answers[expanded(PANELS[title])]
    assert rows and isinstance(rows, list), rows
    if PANELS[title]["type"] == "timeseries":
        times = [row["time"] for row in rows]
        assert times == sorted(times) and len(set(times)) > 1
    [source] = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/phaseline.yaml").read_text())["datasources"]
    assert PANELS[title]["datasource"] == {"type": source["type"], "uid": source["uid"]}


def test_the_phases_fill_the_range_from_edge_to_edge(answers):
    lanes = defaultdict(list)
    for row in answers[expanded(PANELS["Pipeline phases"])]:
        lanes[row["entity"]].append(row)
    assert len(lanes) == 8
    for rows in lanes.values():
        assert (rows[0]["time"][11:19], rows[-1]["until"][11:19]) == ("10:01:00", "10:05:00")
        assert [row["until"] for row in rows[:-1]] == [row["time"] for row in rows[1:]]


def in_seconds(rows, key, sums):
    """A panel's row has `time_s` where a route's has `time_ns`."""
    return {
        (row[key], name): row[f"{name}_s"] if f"{name}_s" in row else row[f"{name}_ns"] and row[f"{name}_ns"] / SECOND
        for row in rows
        for name in sums
    }


def test_time_in_state_is_what_the_route_gives(demo, answers):
    shown = [row for row in answers[expanded(PANELS["Time in state"])] if row["kind"] == "core" and row["time_s"]]
    asked, sums = [row for row in demo.stats if row["time_ns"]], ("time", "p50", "p95")
    assert len(asked) > 2
    assert in_seconds(shown, "state", sums) == pytest.approx(in_seconds(asked, "state", sums))
    assert {row["state"]: row["entered"] for row in shown} == {row["state"]: row["entered"] for row in asked}


def test_availability_is_what_the_route_gives(demo, answers):
    rows, sums = answers[expanded(PANELS["Availability"])], ("passed", "failed", "unknown")
    assert len(rows) >= 8
    assert in_seconds(rows, "id", sums) == pytest.approx(in_seconds(demo.availability, "id", sums))
    assert rows[0]["percent"] < rows[-1]["percent"] <= 100


def test_every_alert_fires_in_a_rule_test():
    assert "SUCCESS" in run("promtool", "test", "rules", RULE_TESTS)
    checks = [check for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == {rule["alert"] for rule in RULES}


def verdict_metrics(kind):
    return {f"phaseline_{kind}_{each}" for each in ("live", "ready", "stale")}


def test_the_alerts_use_real_metrics_and_labels(demo):
    series = re.findall(r"series: '(\w+)\{(.*?)\}'", RULE_TESTS.read_text())
    named = set(re.findall(r"phaseline_\w+", " ".join(rule["expr"] for rule in RULES)))
    # These are found by a pattern, which test_deploy_alerting.py tries on a declared lifecycle.
    declared = {"phaseline_gate_silenced", *verdict_metrics("gate"), *verdict_metrics("ci_job")}
    assert {name for name, _ in series} == named | declared | verdict_metrics("workload")
    for name, labels in (each for each in series if each[0] not in declared):
        assert set(re.findall(r"(\w+)=", labels)) - {"instance"} <= demo.metrics[name]
    [grouped] = re.findall(r"by \((rule, .*?)\)", " ".join(rule["expr"] for rule in RULES))
    assert demo.metrics["phaseline_finding_groups"] <= set(grouped.split(", "))
