"""`phaseline import --lifecycle` and a signed webhook, from the command line to an answer."""

import hmac
import json

import pytest

from tests.support.running.in_process import client_command
from tests.support.running.servers import command

CONFIG = """
lifecycles:
  - name: purchase
    names: [order_id]
    states: {placed: {next: [paid]}, paid: {end: true}}
    read: {type: Activity}
    time_zone: Europe/Paris
"""
LOG = "Order ID;Activity;Time\n1;paid;31.01.2026 13:00\n2;placed;31.01.2026 13:00\n1;placed;31.01.2026 12:00\n"


@pytest.mark.system
def test_a_folder_and_then_its_server_take_a_log_once(tmp_path, launch):
    (config := tmp_path / "phaseline.yaml").write_text(CONFIG)
    (log := tmp_path / "log.csv").write_text(LOG)
    place = ("--data-dir", tmp_path / "data", "--config", config)
    first = command("import", "--lifecycle", "purchase", "-", *place, stdin=LOG + "2;lost;31.01.2026 14:00\n")
    assert (first.returncode, first.stdout) == (0, "4 accepted, 0 ignored, 0 rejected\n"), first.stderr
    assert "'lost' (1)" in first.stderr

    tokens = {"PHASELINE_WRITE_TOKEN": "writer", "PHASELINE_OPERATOR_TOKEN": "operator"}
    server = launch("up", *place, PHASELINE_WEBHOOK_SECRETS="purchase=hunter2", **tokens)
    again, mistyped = (
        client_command("import", "--lifecycle", name, log, "--url", server.url, PHASELINE_TOKEN="writer")
        for name in ("purchase", "purchases")
    )
    assert again.stdout == "3 accepted, 0 ignored, 0 rejected\n", again.stderr
    assert "did you mean the lifecycle `purchase`?" in mistyped.stderr

    records = [{"order_id": number, "Activity": "paid", "time": "2026-01-31T12:00:00Z"} for number in (1, 3)]
    body = json.dumps(records).encode()
    signed = {"x-hub-signature-256": "sha256=" + hmac.new(b"hunter2", body, "sha256").hexdigest()}
    assert server.http.post("/api/v1/events/purchase?wait=true", content=body, headers=signed).json()["accepted"] == 2

    server.http.headers["authorization"] = "Bearer operator"
    states = server.sql("SELECT id, state FROM phaseline.entities WHERE kind = 'purchase' ORDER BY id")
    assert states == [("purchase.1", "paid"), ("purchase.2", "placed"), ("purchase.3", "paid")]
    assert [int(count) for (count,) in server.sql("SELECT count() FROM phaseline.events")] == [5]
    assert "hunter2" not in server.output + server.http.get("/openapi.json").text


@pytest.mark.system
def test_a_log_imported_again_fills_a_new_field_and_a_server_needs_no_config(tmp_path, launch):
    (log := tmp_path / "log.csv").write_text(LOG.replace("Time\n", "Time;Shop\n").replace(":00\n", ":00;north\n"))
    for more in ("", "    fields: [shop]\n"):
        (config := tmp_path / "phaseline.yaml").write_text(CONFIG + more)
        done = command("import", "--lifecycle", "purchase", log, "--data-dir", tmp_path / "data", "--config", config)
        assert done.returncode == 0, done.stderr
    server = launch("up", "--data-dir", "data")
    assert [each["shop"] for each in server.items("entities", kind="purchase")] == ["north", "north"]
    assert (len(server.items("events")), server.items("dead-letters"), server.differences()) == (3, [], [])
