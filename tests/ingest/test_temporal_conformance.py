"""Real Temporal histories give the final states that their recorder wrote down."""

import json
import random
from collections import defaultdict

import pytest

from ingest.sources.temporal.translate import history_events
from lifecycles.shipped import SHIPPED
from tests.support.inputs.events import admitted, anomalies, entities
from tests.support.inputs.history_forms import FORMS
from tests.support.inputs.scenarios import namespace_of, scenario_events
from tests.support.running.in_process import client_command

# The run's outcome and status, then its leases, its emulator and port, its recordings and its dead letters.
FINAL_STATES = {
    "pool/01-success": ("completed", "completed", ["released"], ("deleted", "5580"), ["uploaded"], []),
    "pool/02-boot-failure": ("failed", "failed", ["released"], ("boot_failed", ""), [], []),
    "pool/04-upload-reconciled": (
        "completed",
        "completed",
        ["released"],
        ("deleted", "5580"),
        ["uploaded"],
        [("resolved", 3)],
    ),
    "pool/05-stop-abandoned": (
        "completed",
        "completed",
        ["released"],
        ("stop_failed", "5580"),
        ["uploaded"],
        [("abandoned", 10)],
    ),
    "pool/06-cancel": ("canceled", "failed", ["released"], ("deleted", "5582"), ["uploaded"], []),
    "pool/08-mobile-worker-killed": (
        "failed",
        "failed",
        ["released"],
        ("stop_failed", "5584"),
        ["stop_failed"],
        [("pending", 3)] * 2,
    ),
    "runner/11-success": ("completed", "cleanup", ["released", "canceled"], ("deleted", "5580"), ["uploaded"], []),
    "runner/12-cancel": ("canceled", "cleanup", ["reclaimed"], ("deleted", "5580"), ["uploaded"], []),
}


def folded(json_events):
    streams = defaultdict(list)
    for event in map(admitted, json_events):
        streams[event.stream].append(event)
    return [each for stream in sorted(streams) for each in SHIPPED.fold_stream(stream, streams[stream])]


@pytest.mark.parametrize("scenario", FINAL_STATES)
def test_final_states(conformance, scenario):
    events = scenario_events(conformance, scenario)
    random.Random(scenario).shuffle(events)
    result = folded(events)
    [run], [avd], leases = (entities(result, kind) for kind in ("emulator_run", "emulator", "lease"))
    letters = [each for each in entities(result, "cleanup") if each.fields["type"] == "dead_letter"]
    assert not anomalies(result)
    assert FINAL_STATES[scenario] == (
        run.fields["outcome"],
        run.detail["status"],
        [lease.state for lease in leases],
        (avd.state, (avd.fields["serial"] or "").removeprefix("emulator-")),
        [each.state for each in entities(result, "recording")],
        [(each.state, each.detail["retry_count"]) for each in letters],
    )
    dialect = scenario.partition("/")[0]
    host = f"{namespace_of(scenario)}/runner-a" if dialect == "runner" else "default"
    assert (run.detail["dialect"], avd.fields["host"]) == (dialect, host)
    holder = [leases[0].fields[f"holder_{name}"] for name in ("namespace", "workflow_id", "run_id")]
    assert holder == [namespace_of(scenario), run.fields["workflow_id"], run.fields["run_id"]]
    assert not any(secret in json.dumps(events) for secret in ("appId", "name: wallet-check", "/apps/wallet.apk"))


def test_a_failed_boot_has_its_attempts(conformance):
    [avd] = entities(folded(scenario_events(conformance, "pool/02-boot-failure")), "emulator")
    assert (avd.reason, avd.detail["attempts"]) == ("CRE301", 5)


def test_without_the_reconciler_the_upload_stays_failed(conformance):
    result = folded(scenario_events(conformance, "pool/04-upload-reconciled", without=["reconciler.json"]))
    assert [each.state for each in entities(result, "recording")] == ["upload_failed"]


def test_a_history_read_while_running_is_the_start_of_the_finished_one(conformance):
    early, whole = (
        history_events(json.loads((conformance / "temporal/pool/06-cancel" / name).read_text()), None, "default")
        for name in ("pipeline.while-running.json", "pipeline.json")
    )
    assert early == whole[: len(early)]
    assert [entities(folded(early), kind)[0].state for kind in ("emulator_run", "emulator")] == ["recording"] * 2


@pytest.mark.parametrize("scenario", FINAL_STATES)
def test_no_event_depends_on_later_history(conformance, scenario):
    for file in (conformance / "temporal" / scenario).glob("*.json"):
        if file.name != "list.json":
            history = json.loads(file.read_text())["events"]
            whole = history_events({"events": history}, namespace_of(scenario), "h")
            for length in range(1, len(history), 3):
                early = history_events({"events": history[:length]}, namespace_of(scenario), "h")
                assert early == whole[: len(early)], (file.name, length)


@pytest.mark.parametrize("scenario", FINAL_STATES)
def test_each_form_of_the_web_ui_gives_the_same_events(conformance, scenario):
    def records(events):
        return [admitted(each).record for each in history_events({"events": events}, "ns", "h")]

    for file in (conformance / "temporal" / scenario).glob("*.json"):
        if file.name != "list.json":
            history = json.loads(file.read_text())["events"]
            for name, form in FORMS.items():
                assert records(form(history)) == records(history), (file.name, name)


def test_files_imported_one_by_one_in_the_worst_order(conformance, launch):
    server, scenario = launch("up", "--data-dir", "data"), "pool/04-upload-reconciled"
    folder = conformance / "temporal" / scenario
    refused = client_command("import", folder / "reconciler.json", "--url", server.url)
    assert refused.returncode == 1 and "--namespace" in refused.stderr
    for path in (folder / "reconciler.json", folder / "pool.json", folder):
        done = client_command("import", path, "--namespace", "org-04", "--url", server.url, "--json")
        assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["ignored"] == 1 + len(json.loads((folder / "list.json").read_text()))
    expected = folded(scenario_events(conformance, scenario))
    for kind, route in [("emulator_run", "emulator-runs"), ("recording", "recordings"), ("cleanup", "cleanups")]:
        states = {each.id: each.state for each in entities(expected, kind)}
        assert {each["id"]: each["state"] for each in server.items(route)} == states
    assert server.differences() == []
