"""Stock clients against `--sql-port`, and `phaseline sql` against the same server."""

import csv
import gzip
import io
import json
import os
import pty
import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import clickhouse_connect
import cramjam
import httpx
import pandas as pd
import pyarrow.parquet as pq
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError
from typer.testing import CliRunner

from phaseline.cli import app
from phaseline.process.ports import free_port
from query_api.sql_port.compression import from_blocks, in_blocks
from schemas.errors import UserError, WrongCall
from tests.support.inputs.events import at, core_event, plugin_event
from tests.support.running.servers import Server, until
from tests.support.services.programs import needed, needs

FORMULA, ESCAPES = '=HYPERLINK("x")', "\x1b[2J\x9b31m\x07\r\u202e日本"
RUNS = "SELECT node, reason, return_code, ended_at FROM plugin_runs ORDER BY node"
ONE_NODE = {"additional_table_filters": r"{'plugin_runs': 'node = \'N2\''}"}
ENDLESS = "SELECT sum(cityHash64(number)) FROM system.numbers"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port = free_port()
    limits = {"PHASELINE_SQL_MAX_ROWS": "100000", "PHASELINE_SQL_MAX_SECONDS": "600"}
    running = Server(tmp_path_factory.mktemp("sql"), "up", "--data-dir", "data", "--sql-port", port, **limits)
    try:
        running.ready().sql_port = port
        running.post(
            plugin_event(0, "running", "a", attributes={"k": "v"}),
            plugin_event(1.000000001, "failed", "a", reason=FORMULA, return_code=-9),
            plugin_event(2, "running", "b", "N2", reason=ESCAPES),
        )
        yield running
    finally:
        status = running.stop()
    assert (status, "Traceback" in running.output) == (0, False), running.output


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=f"http://127.0.0.1:{server.sql_port}", timeout=90, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def client(server):
    with clickhouse_connect.get_client(host="127.0.0.1", port=server.sql_port) as connected:
        yield connected


def test_clickhouse_connect_gets_a_data_frame(client):
    frame = client.query_df(RUNS)
    assert frame["reason"].tolist() == [FORMULA, ESCAPES]
    assert frame["return_code"].tolist() == [-9, pd.NA]
    assert pd.Timestamp(frame["ended_at"][0]).value == pd.Timestamp(at(1.000000001)).value
    assert client.query_arrow(RUNS)["node"].to_pylist() == ["N1", "N2"]
    assert client.query("SELECT node FROM events WHERE 0").column_names == ("node",)
    assert client.query("SELECT node FROM events LIMIT 0").column_names == ("node",)
    assert client.command("SELECT count() FROM events") == 3


def test_clickhouse_connect_sends_parameters_and_settings(client):
    query = "SELECT run FROM {view:Identifier} WHERE reason IN {reasons:Array(String)} AND opened >= {t:DateTime64(3)}"
    parameters = {"view": "plugin_runs", "reasons": [ESCAPES, "it's \\"], "t": datetime(2024, 5, 1, tzinfo=UTC)}
    assert client.query_df(query, parameters, settings={"max_execution_time": 30})["run"].tolist() == ["b"]
    parameters["reasons"] = [FORMULA, *map(str, range(2000))]  # So many travel as a form.
    assert client.query_df(query, parameters)["run"].tolist() == ["a"]
    assert client.query("SELECT %(text)s", {"text": "'; --"}).first_row == ("'; --",)
    then = client.query("SELECT state FROM state_at(t = {t:String}) WHERE kind = 'plugin_run'", {"t": at(0.5)})
    assert then.result_rows == [("running",)]


def test_many_blocks_and_nested_types_arrive_compressed_and_whole(client, http):
    query = """SELECT number, toLowCardinality(toString(number % 3)) AS label, map('k', [number]) AS nested,
        (1, 'x')::Tuple(a Int8, b String) AS pair, toDateTime(0, 'Asia/Tokyo') AS zoned FROM numbers(70000)"""
    rows = client.query(query).result_rows
    assert [row[:4] for row in rows] == [(n, str(n % 3), {"k": [n]}, {"a": 1, "b": "x"}) for n in range(70_000)]
    assert rows[-1][4].isoformat() == "1970-01-01T09:00:00+09:00"
    assert http.post("/", content="SELECT * FROM numbers(1000)").headers["content-encoding"] == "gzip"


@pytest.mark.parametrize("compress", [True, False, "lz4", "zstd", "gzip"])
def test_clickhouse_connect_may_choose_a_compression(server, compress):
    with clickhouse_connect.get_client(host="127.0.0.1", port=server.sql_port, compress=compress) as client:
        assert client.query("SELECT * FROM numbers(5000)").result_rows == [(n,) for n in range(5000)]
        assert client.query("SELECT run FROM plugin_runs", settings=ONE_NODE).result_rows == [("b",)]


@pytest.mark.parametrize(
    ("encoding", "codec"), {"gzip": "gzip", "deflate": "zlib", "br": "brotli", "zstd": "zstd", "lz4": "lz4"}.items()
)
def test_requests_and_answers_take_each_content_encoding(http, encoding, codec):
    query = bytes(getattr(cramjam, codec).compress(b"SELECT repeat('x', 2000)"))
    headers = {
        "content-encoding": encoding,
        "accept-encoding": f"xz, {encoding};q=0.5" + ", gzip; q=0" * (codec != "gzip"),
    }
    with http.stream("POST", "/", content=query, headers=headers) as response:
        assert response.headers["content-encoding"] == encoding
        assert bytes(getattr(cramjam, codec).decompress(b"".join(response.iter_raw()))) == b"x" * 2000 + b"\n"


def test_a_query_and_its_answer_may_be_in_compressed_blocks(http):
    query = in_blocks(b"SELECT repeat('x', 1000) ") + in_blocks(b"FROM numbers(2000)")
    response = http.post("/", content=query, params={"compress": 1, "decompress": 1})
    assert from_blocks(response.content, 1 << 22) == (b"x" * 1000 + b"\n") * 2000


def test_clickhouse_connect_understands_a_refusal(client):
    with pytest.raises(DatabaseError) as refusal:
        client.insert("dead_letters", [["x"]], ["id"])
    assert (refusal.value.code, refusal.value.name) == (164, "READONLY")


def test_curl(server):
    def curl(*arguments, path=""):
        line = [needed("curl"), "-gsS", "--noproxy", "*", *arguments, f"http://127.0.0.1:{server.sql_port}/{path}"]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    assert curl() == curl(path="ping") == "Ok.\n"
    assert curl("-d", "SELECT count(), 1 + 1 FROM events") == "3\t2\n"
    assert curl("-u", "default:", path="?query=SELECT+{n:Int8}&param_n=-1&default_format=JSONEachRow").endswith(
        ":-1}\n"
    )
    assert curl("-d", "FROM events", "-H", "X-ClickHouse-Format: CSV", path="?query=SELECT+min(node)") == '"N1"\n'
    table = curl("-d", "SELECT reason, return_code FROM plugin_runs WHERE run = 'a' FORMAT CSVWithNames")
    assert table == '"reason","return_code"\n"\'=HYPERLINK(""x"")",-9\n'
    assert f"SQL        http://127.0.0.1:{server.sql_port}" in server.output


@pytest.mark.parametrize(
    ("sent", "status", "code", "name"),
    [
        ({"content": "SELEC 1"}, 400, 62, "SYNTAX_ERROR"),
        ({"content": "SELECT * FROM nowhere"}, 404, 60, "UNKNOWN_TABLE"),
        ({"content": "DROP VIEW events"}, 403, 164, "READONLY"),
        ({"content": "SELECT * FROM private_history"}, 403, 497, "ACCESS_DENIED"),
        ({"content": "SELECT * FROM numbers(100001)"}, 500, 396, "TOO_MANY_ROWS_OR_BYTES"),
        ({"content": ENDLESS, "params": {"max_execution_time": 0.05}}, 408, 159, "TIMEOUT_EXCEEDED"),
        ({"content": "SELECT 1 -- " + "x" * 300_000}, 400, 62, "SYNTAX_ERROR"),
        ({"content": b"SELECT '\xff'"}, 400, 36, "BAD_ARGUMENTS"),
        ({"params": {"readonly": 0}}, 403, 164, "READONLY"),
        ({"params": {"profile": "default"}}, 403, 164, "READONLY"),
        ({"params": {"limit": "1, readonly = 0"}}, 400, 27, "CANNOT_PARSE_INPUT_ASSERTION_FAILED"),
        ({"params": {"compress": "lz4"}}, 400, 36, "BAD_ARGUMENTS"),
        ({"params": {"decompress": 1}}, 400, 271, "CANNOT_DECOMPRESS"),
        ({"params": {"decompress": 1}, "content": in_blocks(b"SELECT 1")[:-1]}, 400, 271, "CANNOT_DECOMPRESS"),
        ({"params": {"decompress": 1}, "content": in_blocks(b" " * 200_000) * 2}, 400, 62, "SYNTAX_ERROR"),
        ({"headers": {"content-encoding": "gzip"}}, 400, 271, "CANNOT_DECOMPRESS"),
        (
            {"headers": {"content-encoding": "gzip"}, "content": gzip.compress(b" " * 300_000)},
            400,
            271,
            "CANNOT_DECOMPRESS",
        ),
        ({"headers": {"content-encoding": "compress"}}, 501, 48, "NOT_IMPLEMENTED"),
        ({"params": {"client_protocol_version": "new"}}, 400, 36, "BAD_ARGUMENTS"),
        ({"params": {"default_format": "TSV INTO OUTFILE 'x'"}}, 404, 73, "UNKNOWN_FORMAT"),
        ({"headers": {"x-clickhouse-format": "Protobuf"}}, 404, 73, "UNKNOWN_FORMAT"),
        ({"headers": {"x-clickhouse-database": "system"}}, 404, 81, "UNKNOWN_DATABASE"),
        ({"headers": {"content-type": "multipart/form-data; boundary=b"}}, 400, 36, "BAD_ARGUMENTS"),
        ({"content": None, "files": {"table": b"1\n"}}, 400, 36, "BAD_ARGUMENTS"),
    ],
)
def test_errors_look_as_a_servers_do(http, sent, status, code, name):
    response = http.post("/", **{"content": "SELECT 1", **sent})
    assert (response.status_code, response.headers["x-clickhouse-exception-code"]) == (status, str(code)), response.text
    assert response.text.startswith(f"Code: {code}. DB::Exception: ") and response.text.endswith(f". ({name})\n")
    assert response.text.count("DB::Exception") == 1


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("POST", {"origin": "http://elsewhere.example"}),
        ("POST", {"origin": "null"}),
        ("GET", {"sec-fetch-site": "cross-site"}),
        ("GET", {"user-agent": "Mozilla/5.0"}),
        ("GET", {"host": "elsewhere.example"}),
        ("OPTIONS", {"origin": "http://elsewhere.example", "access-control-request-method": "POST"}),
    ],
)
def test_a_web_page_cannot_use_the_port(http, method, headers):
    response = http.request(method, "/", params={"query": "SELECT 1"}, headers=headers)
    assert response.status_code == (405 if method == "OPTIONS" else 403)
    assert "access-control-allow-origin" not in response.headers


def test_other_clients_may_use_any_host_name_and_a_page_cannot_use_the_commands_route(server, http):
    assert http.post("/", content="SELECT 1", headers={"host": "phaseline:8123"}).text == "1\n"
    headers = {"phaseline-client": "cli", "origin": "http://elsewhere.example"}
    assert (
        server.http.post("/private/sql", json={"query": "SELECT 1", "format": "CSV"}, headers=headers).status_code
        == 403
    )


def test_heavy_queries_hold_up_neither_probes_nor_intake_and_end_with_their_clients(server, http):
    def is_busy():
        try:
            return not http.post("/", content="SELECT 1", timeout=0.5).is_success
        except httpx.ReadTimeout:
            return True

    request = f"POST / HTTP/1.1\r\nhost: x\r\ncontent-length: {len(ENDLESS)}\r\n\r\n{ENDLESS}".encode()
    # More than there are threads for queries, or for anything else.
    analysts = [socket.create_connection(("127.0.0.1", server.sql_port)) for _ in range(40)]
    for analyst in analysts:
        analyst.sendall(request)
    until(is_busy, "every thread to be taken")
    server.post(core_event(0, "Admitted"), core_event(1, "Ready"))
    assert server.get("pipelines/e/g/p/readyz").status_code == server.http.get("/livez").status_code == 200
    assert len(server.items("plugin-runs")) == 2
    for analyst in analysts:
        analyst.close()
    assert http.post("/", content="SELECT 1").text == "1\n"


@pytest.mark.clients
def test_clickhouse_go_gets_what_grafana_asks_for(server, tmp_path):
    needs("go")
    program = tmp_path / "grafana_driver"
    quickly = ["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s"]  # as in test_clients.py, whose cache this shares
    build = ["go", "build", "-C", Path(__file__).parent / "grafana_driver", *quickly, "-o", program]
    subprocess.run(build, check=True, env=os.environ | {"CGO_ENABLED": "0", "GOGC": "800"})

    def ask(compression, *queries):
        line = [program, f"127.0.0.1:{server.sql_port}", compression, *queries]
        done = subprocess.run(line, capture_output=True, text=True)
        return [json.loads(answer) for answer in done.stdout.splitlines()], done.stderr

    expected = {
        "SELECT version() >= '26', timezone()": [[1, "UTC"]],
        "SHOW DATABASES": [["phaseline"]],
        "SHOW TABLES FROM \"phaseline\" LIKE '%letters'": [["dead_letters"]],
        "SELECT name, type, table FROM system.columns WHERE database IN ('phaseline') AND name = 'origin'": [
            ["origin", "String", "dead_letters"]
        ],
        "SELECT name, is_aggregate FROM system.functions WHERE name = 'sum' SETTINGS max_execution_time=10": [
            ["sum", 1]
        ],
        RUNS: [["N1", FORMULA, -9, at(1.000000001)], ["N2", ESCAPES, None, None]],
        "SELECT toStartOfInterval(toDateTime(time), INTERVAL 60 second) AS time, count() FROM phaseline.events"
        " WHERE topic = 'plugin' AND time >= fromUnixTimestamp64Milli(0) GROUP BY time": [["2024-05-01T10:00:00Z", 3]],
        "SELECT attributes, anomalies FROM events WHERE node = {node:String} ORDER BY time LIMIT 1": [[{"k": "v"}, []]],
        'SELECT run FROM "phaseline"."plugin_runs"\nsettings additional_table_filters='
        r"{'phaseline.plugin_runs' : ' node IN (\'N2\', \'it\\\'s\') AND state REGEXP \'^run\' '}": [["b"]],
        "SELECT toLowCardinality(toString(number)) FROM numbers(70000)": [[str(n)] for n in range(70_000)],
    }
    others = 'DESC TABLE "phaseline"."events"', "SELECT node FROM events WHERE 0", "DROP VIEW events"
    for compression in ("gzip", "none", "lz4", "zstd", "deflate", "br"):
        answers, complaint = ask(compression, *expected, *others)
        assert not complaint
        *plain, described, empty, refused = answers
        assert [each["error"] or each["rows"] for each in plain] == list(expected.values())
        assert described["rows"][0][:2] == ["time", "DateTime64(9, 'UTC')"]
        assert (empty["columns"], empty["rows"], refused["code"]) == (["node"], [], 164)


@pytest.fixture
def sql(server):
    def run(*arguments):
        return CliRunner().invoke(app, ["sql", *map(str, arguments), "--url", server.url], catch_exceptions=False)

    return lambda *arguments: run(*arguments).stdout_bytes.decode()


def test_the_command_writes_each_format(sql, tmp_path):
    assert list(csv.reader(io.StringIO(sql(RUNS, "--format", "csv"), newline=""))) == [
        ["node", "reason", "return_code", "ended_at"],
        ["N1", f"'{FORMULA}", "-9", at(1.000000001)],
        ["N2", ESCAPES, "", ""],
    ]
    lines = sql(RUNS, "--json")
    assert lines == sql(RUNS, "--format", "jsonl")
    assert [json.loads(line)["reason"] for line in lines.splitlines()] == [FORMULA, ESCAPES]
    assert sql(RUNS, "--output", tmp_path / "runs.parquet") == ""
    assert pq.read_table(tmp_path / "runs.parquet")["reason"].to_pylist() == [FORMULA, ESCAPES]
    table = sql("SELECT number, repeat('x', if(number = 7, 20000, 1)) FROM numbers(12000)")
    assert (table.count("│\n"), "x" * 20_000 in table) == (12_000, True)


def test_control_characters_do_not_reach_a_terminal(server, sql, monkeypatch):
    with pytest.raises(UserError) as error:
        sql("SELECT toInt8(assumeNotNull(reason)) FROM plugin_runs WHERE run = 'b'")
    shown = [sql(RUNS), sql(RUNS, "--json"), str(error.value)]
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stdout, os.fdopen(screen, "rb", 0) as display, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        with pytest.raises(WrongCall, match="--output"):
            app(["sql", RUNS, "--url", server.url, "--format", "parquet"], standalone_mode=False)
        app(["sql", RUNS, "--url", server.url, "--format", "csv"], standalone_mode=False)
        stdout.flush()
        seen = b""
        while seen.count(b"\n") < 3:
            seen += display.read(4096)
    for text in [*shown, seen.decode().replace("\r\n", "\n")]:
        assert "[2J" in text and text.replace("\n", "").isprintable(), text


def test_the_command_gives_a_whole_result_or_none(sql, tmp_path):
    with pytest.raises(UserError, match="sql_max_rows"):
        sql("SELECT * FROM numbers(100001)", "--output", tmp_path / "numbers.csv")
    assert not list(tmp_path.iterdir())
    for arguments, cause in [
        (["SELECT 1", "--output", tmp_path / "no/such.csv"], "No such file"),
        (["SELECT 1", "--json", "--format", "csv"], "not both"),
        (["SELECT 1 FORMAT TSVRaw"], "use --format"),
        (["SELECT arrayMap(file, [''])"], "not allowed"),
    ]:
        with pytest.raises(UserError, match=cause):
            sql(*arguments)


@pytest.mark.parametrize("role", ["up", "worker", "api"])
def test_the_port_is_refused_beside_a_clickhouse_server(role):
    nobody = f"127.0.0.1:{free_port()}"
    flags = ["--kafka", nobody, "--clickhouse", f"http://{nobody}", "--sql-port", "0"]
    with pytest.raises(WrongCall, match="point your SQL client at that server"):
        app([role, *flags], standalone_mode=False)
