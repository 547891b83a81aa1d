"""Names, secrets and their files, and the format of the log."""

import json
import os
import subprocess
import sys

import pytest
from pydantic import SecretStr

from phaseline.settings.loading import SECRETS, load_settings
from phaseline.settings.model import Settings
from schemas.errors import WrongCall

SECRET = "hunter2"


@pytest.fixture
def load(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("PHASELINE_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)

    def load(config="", suffix="yaml", **variables):
        (tmp_path / f"config.{suffix}").write_text(config)
        with monkeypatch.context() as patch:
            for name, value in {"CONFIG": f"config.{suffix}", **variables}.items():
                patch.setenv(f"PHASELINE_{name}", value)
            return load_settings()

    return load


def test_every_secret_comes_from_a_file_and_is_never_shown(load, tmp_path):
    assert {name for name in Settings.model_fields if name.endswith(("password", "token"))} < set(SECRETS)
    address = f"http://me:{SECRET}@host"
    secrets = dict.fromkeys(SECRETS, address) | {"webhook_secrets": f"job={SECRET}"}
    for name, secret in secrets.items():
        (tmp_path / name).write_text(f"{secret}\r\n")
    by_variables = load(**{f"{name}_file".upper(): name for name in SECRETS})
    by_config = load("".join(f"{name}_file: {name}\n" for name in SECRETS))
    for settings in (by_variables, by_config):
        values = [getattr(settings, name) for name in SECRETS]
        assert [it.get_secret_value() if isinstance(it, SecretStr) else it for it in values] == list(secrets.values())
        assert SECRET not in f"{settings} {settings!r}"


def test_a_secret_and_its_file_rank_alike(load, tmp_path):
    (tmp_path / "tokens").write_text("old\r\nnew\n")
    assert load("read_token: weak", READ_TOKEN_FILE="tokens").read_token.get_secret_value() == "old,new"
    assert load("read_token_file: missing", READ_TOKEN="a, b").read_token.get_secret_value() == "a,b"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"READ_TOKN": SECRET}, r"PHASELINE_READ_TOKN: there is no such setting; did you mean PHASELINE_READ_TOKEN\?"),
        ({"KAFKA_PASWORD_FILE": "x"}, "did you mean PHASELINE_KAFKA_PASSWORD_FILE"),
        ({"PORT_FILE": "x"}, "PHASELINE_PORT_FILE: there is no such setting"),
        ({"XYZZY": "x"}, "PHASELINE_XYZZY: there is no such setting; docs/operators/settings.md"),
        ({"config": "data-dir: x"}, "`data-dir` in config.yaml: there is no such setting; did you mean `data_dir`"),
        ({"TOKEN": SECRET, "TOKEN_FILE": "empty"}, "give PHASELINE_TOKEN or PHASELINE_TOKEN_FILE, not both"),
        ({"TOKEN_FILE": SECRET}, "PHASELINE_TOKEN_FILE: cannot read that file: No such file"),
        ({"READ_TOKEN_FILE": "empty"}, "PHASELINE_READ_TOKEN_FILE: that file is empty"),
        ({"READ_TOKEN_FILE": "binary"}, "PHASELINE_READ_TOKEN_FILE: that is not a file of UTF-8"),
        ({"READ_TOKEN_FILE": "huge"}, "over 64 KiB"),
        ({"config": "token_file: [1]"}, "`token_file` in config.yaml: write the path"),
        ({"READ_TOKEN": f"{SECRET},"}, "PHASELINE_READ_TOKEN: write tokens"),
        ({"config": "read_token: ''"}, "`read_token` in config.yaml: write tokens"),
        ({"TOKEN": f"{SECRET}\n"}, "PHASELINE_TOKEN: write one token"),
        ({"CLICKHOUSE": f"http://me:{SECRET}/x@host"}, "PHASELINE_CLICKHOUSE: .*percent-encode"),
        ({"URL": f"http://me:123#{SECRET}@host"}, "PHASELINE_URL: .*percent-encode"),
        ({"config": f"token: '{SECRET}"}, "not valid.*line 1"),
        ({"config": f"port: 1\ntoken: *{SECRET}"}, "not valid.*line 2"),
        ({"config": f"token: !!int {SECRET}"}, "not valid"),
        ({"config": f"token = {SECRET}", "suffix": "toml"}, "not valid.*line 1"),
        ({"OPEN_ROUTES": "probes,pods"}, "PHASELINE_OPEN_ROUTES, entry 2: .*'probes' or 'metrics'"),
        ({"ALLOWED_HOSTS": "phaseline:8700"}, "PHASELINE_ALLOWED_HOSTS: .*no port"),
        ({"LOG_FORMAT": "xml"}, "PHASELINE_LOG_FORMAT: .*'text' or 'json'"),
    ],
)
def test_a_wrong_setting_is_refused_by_name_and_no_secret_is_quoted(load, tmp_path, given, cause):
    for name, content in {"empty": b"\n", "binary": b"\xff", "huge": b"x" * 70_000}.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(WrongCall, match=cause) as refusal:
        load(**given)
    assert SECRET not in str(refusal.value)


def test_the_variables_of_kubernetes_and_of_the_tests_are_no_settings(load):
    link = "tcp://10.0.0.11:8700"
    of_a_service = {
        **{"SERVICE_HOST": "10.0.0.11", "SERVICE_PORT": "8700", "SERVICE_PORT_HTTP_SQL": "8123", "PORT": link},
        **{"PORT_8700_TCP": link, "PORT_8700_TCP_PROTO": "tcp", "PORT_8700_TCP_PORT": "8700"},
        "PORT_8700_TCP_ADDR": "10.0.0.11",
    }
    variables = {
        f"{each}{name}": of_a_service[name] for each in ("", "API_", "KAFKA_", "SQL_") for name in of_a_service
    }
    settings = load("port: 1", **variables, FUZZ="1", REQUIRE_SERVERS="1", CONFORMANCE_DIR="x", TEST_X="1", UNSET="")
    assert (settings.port, settings.kafka_port, settings.sql_port) == (1, 9092, None)


def test_a_json_log_has_one_object_a_line():
    script = """
import logging, warnings
from phaseline.process.logs import announce, start_logging
start_logging("json")
announce("two\\nlines", "json")
warnings.warn("old")
logging.getLogger("fold").error("failed on %s", '"é\\udcff', exc_info=ValueError("why"))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    greeting, warning, error = map(json.loads, result.stderr.splitlines())
    assert (greeting["level"], greeting["message"], warning["level"]) == ("info", "two\nlines", "warning")
    assert error.pop("time").endswith("Z")
    assert error == {
        "level": "error",
        "logger": "fold",
        "message": 'failed on "é\udcff',
        "exception": "ValueError: why",
    }
