"""A command imports only what it needs."""

import subprocess
import sys

import pytest
from typer.main import get_command

from phaseline.cli import COMMANDS, app
from phaseline.process.ports import free_port
from tests.support.running.servers import environment

FOR_SERVERS = {"aiokafka", "chdb", "clickhouse_connect", "fastapi", "faust", "pandas", "pyarrow", "uvicorn"}
FOR_SOURCES = {"kubernetes_asyncio", "temporalio"}
FOR_CLIENTS = {"asyncio", "avro", "fastavro", "httpx", "ingest", "lifecycles", "msgspec", "pydantic_settings", "yaml"}
_LIST_AT_EXIT = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import phaseline.__main__"


def packages_imported_by(*arguments):
    line = [sys.executable, "-c", _LIST_AT_EXIT, *arguments]
    ended = subprocess.run(line, capture_output=True, text=True, env=environment(), timeout=180)
    packages = {module.partition(".")[0] for module in ended.stdout.splitlines()[-1].split()}
    assert "phaseline" in packages and "Traceback" not in ended.stderr, ended
    return packages


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_version_and_help_import_nothing_that_a_command_needs(flag):
    assert not packages_imported_by(flag) & (FOR_SERVERS | FOR_SOURCES | FOR_CLIENTS)


@pytest.mark.parametrize("arguments", [["status"], ["sql", "SELECT 1"], ["verify"], ["import", __file__]])
def test_a_client_of_a_server_imports_no_part_of_one(arguments):
    imported = packages_imported_by(*arguments, "--url", f"http://127.0.0.1:{free_port()}")
    assert "httpx" in imported and not imported & (FOR_SERVERS | FOR_SOURCES)


def test_the_list_of_commands_says_what_their_own_help_does():
    own = {name: " ".join(each.help.split("\n\n")[0].split()) for name, each in get_command(app).commands.items()}
    assert {name: listed.summary for name, listed in COMMANDS.items()} == own
