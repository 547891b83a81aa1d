"""`phaseline erase` against running servers."""

import signal

import pytest

from tests.support.inputs.events import at, avro, plugin_event
from tests.support.running.faults import changelog_values, group_members
from tests.support.running.in_process import client_command
from tests.support.running.servers import command, until, until_folded
from tests.support.services.clickhouse_files import files_with
from tests.support.services.infrastructure import clickhouse_server

pytestmark = pytest.mark.system
SECRET = "swordfish"


def leak(node):
    return plugin_event(1, "failed", "r", node=node, reason=SECRET)


def erase(server, node):
    done = client_command("erase", f"plugin.{node}.g.p", "--yes", "--url", server.url)
    assert done.returncode == 0, done.stderr


def assert_left(server, *nodes):
    answers = [server.items(route) for route in ("plugin-runs", "plugins", "findings", "dead-letters")]
    assert SECRET not in repr(answers) and sorted(run["node"] for run in answers[0]) == [*nodes]
    assert server.sql("SELECT node FROM events ORDER BY node") == [(node,) for node in nodes]
    assert server.differences() == []


def test_without_kafka_no_file_in_the_folder_keeps_it(launch, tmp_path):
    server = launch("up", "--data-dir", "data")
    server.post(leak("A"), plugin_event(0, "running", "r", node="B"))
    assert files_with(SECRET, tmp_path / "data")
    erase(server, "A")
    assert_left(server, "B")
    server.stop(signal.SIGKILL)
    assert files_with(SECRET, tmp_path / "data") == []


def test_with_several_workers_and_a_rewind(kafka, launch, tmp_path):
    with clickhouse_server(tmp_path / "server") as url:
        flags, nodes = [*kafka.flags, "--clickhouse", url], "ABC"  # Each worker owns some.
        api = launch("api", *flags)
        workers = [launch("worker", *flags, wait=False) for _ in range(2)]
        until(lambda: group_members(kafka) == 2, "both workers to join")
        kafka.send(*map(leak, nodes), plugin_event(0, "running", "r", node="Z"))
        kafka.send_bytes("plugin", [avro(leak("A"))[:-1], avro({**leak("A"), "time": at(5 * 10**9)})])
        erase(api, nodes[0])  # at once, so these are still on their way
        assert any(SECRET.encode() in value for value in changelog_values(kafka).values())
        for node in nodes[1:]:
            erase(api, node)
        assert_left(api, "Z")
        assert [key for key in changelog_values(kafka) if key.startswith("plugin.")] == ["plugin.Z.g.p"]
        api.post(leak("A"), plugin_event(0, "running", "new", node="A"))
        assert_left(api, "A", "Z")

        assert [server.stop() for server in (*workers, api)] == [0, 0, 0]
        assert command("topics", "rewind", *flags).returncode == 0
        until_folded(server := launch("up", *flags))
        assert_left(server, "A", "Z")
        assert not server.sql(f"SELECT id FROM private_dead_letters WHERE position(content || raw, '{SECRET}') > 0")
        assert server.stop() == 0
