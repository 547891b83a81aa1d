"""Servers with and without tokens, as their clients and a browser meet them."""

import json
import re
import subprocess
import sys

import clickhouse_connect
import httpx
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from playwright.sync_api import expect

from phaseline.process.ports import free_port
from tests.support.inputs.events import core_event
from tests.support.running import listing_routes
from tests.support.running.in_process import client_command
from tests.support.running.servers import PHASELINE, Server, command, environment, until
from tests.support.services.browser import chromium
from tests.support.services.infrastructure import clickhouse_server

READ, WRITE, SQL, OPERATOR, WRONG = (f"hunter2-{each}" for each in ("read", "write", "sql", "operator", "wrong"))
PATIENCE_MS = 60_000
LISTING = [sys.executable, "-P", listing_routes.__file__]
PUBLIC = {"/livez", "/readyz", "/", "/page/{name:path}"}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, sql_port = tmp_path_factory.mktemp("access"), free_port()
    (folder / "read").write_text(f"{READ}\n")
    variables = {"READ_TOKEN_FILE": "read", "WRITE_TOKEN": WRITE, "SQL_TOKEN": SQL, "OPERATOR_TOKEN": OPERATOR}
    variables = {f"PHASELINE_{name}": value for name, value in {**variables, "LOG_FORMAT": "json"}.items()}
    server = Server(folder, "up", "--data-dir", "data", "--sql-port", sql_port, program=LISTING, **variables)
    server.sql_url = f"http://127.0.0.1:{sql_port}"
    try:
        events = [core_event(0, "Admitted", 0, "guarded"), core_event(1, "Ready", 0, "guarded")]
        server.ready().http.post("/api/v1/events/pipeline?wait=true", json=events, headers=bearer(WRITE))
        yield server
    finally:
        server.stop()
    assert "hunter2" not in server.output
    assert all(json.loads(line)["level"] for line in server.output.splitlines())


def walk(server, expected, **options):
    """The paths of all routes, having checked that only the public ones answer."""
    routes = json.loads((server.folder / "routes.json").read_text())
    for method, path in routes:
        status = server.http.request(method, re.sub(r"\{.*?\}", "x", path), **options).status_code
        assert (status == expected) != (path in PUBLIC), (method, path, status)
    return {path for _, path in routes}


def test_every_route_needs_a_token_and_refuses_other_sites(server):
    assert {"/api/v1/events/{topic}", "/private/sql", "/registry/subjects", "/openapi.json"} < walk(server, 401)
    walk(server, 401, headers=bearer(WRONG))
    walk(server, 403, headers={**bearer(WRITE), "origin": "https://other.example", "phaseline-client": "tests"})


@pytest.mark.system
def test_every_route_of_a_worker_needs_a_token(launch, kafka, tmp_path):
    with clickhouse_server(tmp_path / "server") as url:
        worker = launch("worker", *kafka.flags, "--clickhouse", url, program=LISTING, PHASELINE_READ_TOKEN=READ)
        assert walk(worker, 401) - PUBLIC
        worker.stop()


def test_each_token_does_its_own_work(server):
    listed = server.http.get("/api/v1/pipelines", headers=bearer(READ))
    assert [each["engine"] for each in listed.json()["items"]] == ["guarded"]
    assert listed.headers["x-frame-options"] == "DENY"
    for token, status in ((WRITE, 403), (WRONG, 401)):
        refusal = server.http.get("/api/v1/pipelines", headers=bearer(token))
        assert (refusal.status_code, refusal.json()["status"]) == (status, status)
        assert "hunter2" not in f"{refusal.text} {refusal.headers}"


def test_openapi_names_the_token_of_each_operation(server):
    document = server.http.get("/openapi.json", headers=bearer(READ)).json()
    paths = document["paths"]
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert paths["/api/v1/pods"]["get"]["security"] == [{"token": ["read_token"]}, {"token": ["operator_token"]}]
    assert paths["/api/v1/events/{topic}"]["post"]["security"] == [
        {"token": ["write_token"]},
        {"token": ["operator_token"]},
        {"signature": []},
    ]
    assert "security" not in paths["/livez"]["get"]


def test_commands_send_the_token_and_say_why_they_were_refused(server, tmp_path):
    assert client_command("sql", "SELECT 7", "--json", "--url", server.url, PHASELINE_TOKEN=SQL).stdout == '{"7":7}\n'
    for arguments, token, words in (
        (["status"], "", "`read_token`.*set PHASELINE_TOKEN"),
        (["backup", tmp_path / "backup"], READ, "`read_token` and `write_token`; check PHASELINE_TOKEN"),
    ):
        result = client_command(*arguments, "--url", server.url, PHASELINE_TOKEN=token)
        assert result.returncode == 1 and re.fullmatch(f"phaseline: {server.url} refused: .*{words}.*\n", result.stderr)


@pytest.mark.parametrize("line", ["rebuild", "dead-letters drop", "dead-letters redrive"])
def test_only_an_operator_changes_what_is_stored(server, line):
    def run(token, choice):
        return client_command(*line.split(), *choice * (" " in line), "--url", server.url, PHASELINE_TOKEN=token)

    refused = run(WRITE, ["an-id"])
    assert refused.returncode == 1 and "`operator_token`" in refused.stderr
    assert run(OPERATOR, ["--all"]).returncode == 0


def test_a_collector_sends_the_token(server, tmp_path):
    line = [*PHASELINE, "collect", "avdctl", "--command", "sh -c 'echo []'", "--url", server.url]
    with subprocess.Popen([*line, "--data-dir", tmp_path], env=environment(PHASELINE_TOKEN=WRITE)) as collector:
        try:
            until(lambda: server.http.get("/api/v1/hosts", headers=bearer(READ)).json()["items"], "a snapshot")
        finally:
            collector.terminate()


def test_the_sql_token_alone_reads_no_raw_bytes(server):
    query = {"query": "SELECT raw FROM private_dead_letters", "format": "JSONEachRow"}
    answer = server.http.post("/private/sql", json=query, headers={**bearer(SQL), "phaseline-client": "tests"})
    assert "is not allowed" in answer.json()["detail"]


def test_a_stock_registry_client_signs_in(server):
    def subjects(token):
        config = {"url": f"{server.url}/registry", "basic.auth.user.info": f"producer:{token}"}
        return SchemaRegistryClient(config).get_subjects()

    assert "phaseline.plugin-value" in subjects(WRITE)
    with pytest.raises(SchemaRegistryError, match="does not know this token"):
        subjects(WRONG)


@pytest.mark.parametrize("token", [SQL, READ, WRONG, ""])
def test_the_sql_port_takes_its_token_as_a_password(server, token):
    with httpx.Client(base_url=server.sql_url, trust_env=False, verify=False, timeout=90) as http:
        for way in (
            {"headers": {"authorization": f"Bearer {token}".strip()}},
            {"auth": ("default", token)},
            {"headers": {"x-clickhouse-key": token}},
            {"params": {"password": token}},
        ):
            answer = http.post("/", content="SELECT 7", **way)
            if token == SQL:
                assert answer.text == "7\n"
            else:
                assert (answer.status_code, answer.headers["x-clickhouse-exception-code"]) == (403, "516")
                assert "hunter2" not in answer.text
        assert http.get("/ping").status_code == 200


def test_a_stock_clickhouse_client_signs_in(server):
    client = clickhouse_connect.get_client(dsn=server.sql_url, password=SQL)
    assert client.query("SELECT engine FROM entities WHERE kind = 'pipeline'").result_rows == [("guarded",)]


def test_an_open_address_is_refused_before_anything_starts(tmp_path):
    result = command("up", "--host", "0.0.0.0", "--port", 0, "--data-dir", tmp_path / "data")
    assert result.returncode == 2 and "--allow-unauthenticated" in result.stderr
    assert not (tmp_path / "data").exists()


@pytest.fixture(scope="module")
def page():
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield page


@pytest.mark.system
def test_the_page_signs_in_and_out(server, page):
    addresses, faults = [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("pageerror", faults.append)
    page.goto(f"{server.url}/#/list?kind=pipeline")
    for token, words in ((WRONG, "does not know this token"), (WRITE, "read_token"), (f" {READ} ", "guarded")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("main")).to_contain_text(words, timeout=PATIENCE_MS)
    expect(page.locator(".connection")).to_contain_text("Live", timeout=PATIENCE_MS)
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_title("Sign in · Phaseline", timeout=PATIENCE_MS)
    assert page.evaluate("sessionStorage.length") == 0
    assert not faults and "hunter2" not in str(addresses)


@pytest.mark.system
def test_another_sites_page_can_neither_post_nor_frame(server, page):
    page.goto(f"http://localhost:{server.port}/livez")  # To a browser, this is another site than 127.0.0.1.
    page.set_content(f"<iframe src={server.url}/readyz></iframe>")
    assert page.frames[1].url.startswith("chrome-error:")
    form = f"<form method=post enctype=text/plain action={server.url}/api/v1/events/pipeline><button>Send</button>"
    page.set_content(form)
    with page.expect_response("**/events/pipeline") as answer:
        page.get_by_role("button").click()
    assert answer.value.status == 403  # and not 401, so a server without tokens would refuse it too
