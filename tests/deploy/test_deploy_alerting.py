"""A real Prometheus and Alertmanager, with the shipped rules, between Phaseline and a webhook."""

import json
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
import yaml

from phaseline.process.ports import free_port
from schemas.times import format_time
from tests.support.deployment import DEPLOY
from tests.support.inputs.events import core_event, plugin_event
from tests.support.running.in_process import client_command
from tests.support.running.polling import Handler, serving
from tests.support.running.servers import until, until_killed
from tests.support.services.programs import needed

pytestmark = pytest.mark.system

NOT_READY = {"alertname": "PipelineNotReady", "severity": "warning", "engine": "e.1", "group": "g", "pipeline": "p"}
LOOPING = {"alertname": "FindingsStand", "severity": "warning", "rule": "crash_loop", "node": "N 1", "plugin": "p"}
GATE = {"name": "gate", "names": ["site"], "states": ["open", "shut"], "probes": {"ready_if": ["open"]}}
SHUT = {
    "alertname": "DeclaredNotReady",
    "severity": "warning",
    "kind": "gate",
    "site": "a b",
    "namespace": "monitoring",
}


class Webhook(Handler):
    def do_POST(self):
        self.server.stand_in.alerts += json.loads(self.rfile.read(int(self.headers["content-length"])))["alerts"]
        self.answer(200)


def written(file, content):
    file.write_text(yaml.safe_dump(content))
    return file


def rules_that_do_not_wait():
    """The rules' own tests cover the minutes for which each must hold."""
    rules = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())
    for group in rules["groups"]:
        for rule in group["rules"]:
            del rule["for"]
    return rules


def alertmanager(folder, address, webhook):
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook}]}]}
    return [
        needed("prometheus-alertmanager", "alertmanager"),
        f"--config.file={written(folder / 'alertmanager.yaml', config)}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]


def prometheus(folder, server, alerts_to):
    # Service discovery often gives a target a label that is also one of Phaseline's names.
    target = {"targets": [f"127.0.0.1:{server.port}"], "labels": {"namespace": "monitoring"}}
    config = {
        "global": {
            "scrape_interval": "1s",
            "evaluation_interval": "1s",
            "external_labels": {"phaseline_url": server.url},
        },
        "rule_files": [str(written(folder / "rules.yaml", rules_that_do_not_wait()))],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alerts_to]}]}]},
        "scrape_configs": [{"job_name": "phaseline", "honor_labels": True, "static_configs": [target]}],
    }
    return [
        needed("prometheus"),
        f"--config.file={written(folder / 'prometheus.yaml', config)}",
        f"--storage.tsdb.path={folder / 'prometheus'}",
        f"--web.listen-address=127.0.0.1:{free_port()}",
        "--rules.alert.resend-delay=1s",
    ]


@pytest.fixture
def watched(launch, tmp_path):
    config = written(tmp_path / "declared.yaml", {"lifecycles": [GATE]})
    server, address = launch("up", "--data-dir", "data", "--config", config), f"127.0.0.1:{free_port()}"
    with ExitStack() as running:
        hook = running.enter_context(serving(Webhook, SimpleNamespace(alerts=[])))
        running.enter_context(until_killed(alertmanager(tmp_path, address, hook.url), tmp_path / "alertmanager.log"))
        running.enter_context(until_killed(prometheus(tmp_path, server, address), tmp_path / "prometheus.log"))
        yield server, hook.alerts


def test_a_failure_reaches_a_webhook_until_it_is_silenced_or_mended(watched):
    server, alerts = watched

    def send(make, *types, **names):
        server.post(*(make(0, each, **names, time=format_time(time.time_ns())) for each in types))

    def latest(labels):
        wanted = {**labels, "phaseline_url": server.url}
        return next((each for each in reversed(alerts) if each["labels"] == wanted), {})

    def move_gate(state):
        server.post_to("gate", {"time": format_time(time.time_ns()), "type": state, "site": "a b"})

    def wait_for(*statuses):
        until(
            lambda: tuple(latest(each).get("status") for each in (NOT_READY, LOOPING, SHUT)) == statuses, statuses, 60
        )

    def silence(*arguments):
        done = client_command("silence", *arguments, "--url", server.url)
        assert done.returncode == 0, done.stderr

    send(core_event, "Admitted", "Ready", "RuntimeError", engine="e.1")
    for run in "abc":
        send(plugin_event, "failed", run=run, node="N 1")
    move_gate("shut")
    wait_for("firing", "firing", "firing")
    [pipeline], [finding] = server.items("pipelines"), server.items("findings")
    link = f"{server.url}/#/entity?id={pipeline['id']}"
    assert latest(NOT_READY)["annotations"] == {"summary": "e.1/g/p is not ready", "link": link}
    assert latest(LOOPING)["annotations"]["summary"] == "crash_loop: 1 found, node N 1, plugin p"
    page, _, query = latest(LOOPING)["annotations"]["link"].partition("?")
    assert page == f"{server.url}/#/findings"
    assert [each["key"] for each in server.items("findings", **dict(parse_qsl(query)))] == [finding["key"]]
    [gate] = server.items("entities", **dict(parse_qsl(latest(SHUT)["annotations"]["link"].partition("?")[2])))
    assert gate["site"] == "a b"

    silence("--engine", "e.1", "--for", "1h", "--reason", "known")
    wait_for("resolved", "firing", "firing")
    silence(finding["id"], gate["id"], "--for", "1h", "--reason", "known")
    wait_for("resolved", "resolved", "resolved")
    silence("--lift", *(each["id"] for each in server.items("silences")))
    wait_for("firing", "firing", "firing")

    send(core_event, "Admitted", "Ready", engine="e.1", generation=1)
    send(plugin_event, "complete", run="d", node="N 1")
    move_gate("open")
    wait_for("resolved", "resolved", "resolved")
