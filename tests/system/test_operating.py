"""Looking after the data of a deployment on Kafka and a ClickHouse server."""

import asyncio
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from unittest.mock import Mock

import httpx
import pytest
from confluent_kafka.admin import NewPartitions

from history.database import Database
from history.schema import lock
from history.schema.migrate import migrate
from lifecycles.shipped import SHIPPED
from phaseline.process.ports import free_port
from phaseline.process.supervisor import Supervisor
from phaseline.runtime import server as serving
from phaseline.settings.loading import load_settings
from query_api.state import follower
from schemas.times import HOUR, SECOND, format_time
from tests.support.inputs.events import core_event
from tests.support.running.faults import changelog_keys, group_members
from tests.support.running.in_process import Keeper, cli, folder_of, plant, shown
from tests.support.running.servers import until, until_folded
from tests.support.services.infrastructure import clickhouse_server, is_listening

pytestmark = pytest.mark.system
TOPICS = ("pipeline", "plugin", "kubernetes", "emulator", "declared", "changelog")
# Each adds a migration that must not run twice, and starts when its input closes.
MIGRATING = """
import sys
from history import database
from history.schema import migrate
from lifecycles.shipped import SHIPPED
migrate.FORMAT_VERSION += 1
migrate._MIGRATIONS[migrate.FORMAT_VERSION] = sys.argv[2]
print(flush=True)
sys.stdin.read()
migrate.migrate(database.Database.remote(SHIPPED, sys.argv[1]))
"""


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with clickhouse_server(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture
def history(clickhouse):
    with closing(Database.remote(SHIPPED, clickhouse)) as database:
        database.command("DROP DATABASE IF EXISTS phaseline SYNC")
        yield database


def wave(second, event_type):
    return [core_event(second, event_type, engine=f"e{number}") for number in range(20)]


def assert_all(api, state, events):
    until_folded(api)
    assert {core["state"] for core in api.items("cores", engine="e0") + api.items("cores", engine="e19")} == {state}
    assert (api.sql("SELECT count() FROM events"), api.differences()) == ([(events,)], [])


def grow(kafka, topics, count):
    for grown in kafka.admin.create_partitions([NewPartitions(f"{kafka.prefix}.{t}", count) for t in topics]).values():
        grown.result()


def test_two_processes_that_start_together_migrate_once(history, clickhouse):
    script = "SELECT sleep(0.5);\nCREATE TABLE phaseline.private_once (n UInt8) ENGINE = Null"
    line = [sys.executable, "-c", MIGRATING, clickhouse, script]
    processes = [subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait(90) for process in processes] == [0, 0]
    assert history.rows("SELECT max(number) = count() FROM phaseline.private_migrations") == [(1,)]
    assert history.rows("SELECT count() FROM phaseline.entities") == [(0,)]


def test_a_living_process_renews_the_lock_and_that_of_a_dead_one_lapses(history, monkeypatch):
    monkeypatch.setattr(lock, "LAPSE_SECONDS", 0.3)
    monkeypatch.setattr(lock, "_RENEW_SECONDS", 0.05)
    history.command("CREATE DATABASE phaseline")
    with lock.tables_locked(history):
        first = lock._lease(history)
        until(lambda: lock._lease(history) != first, "a renewal")
    assert lock._lease(history) is None
    lock._acquire(history, "dead")
    migrate(history)
    assert history.rows("SELECT count() FROM phaseline.events") == [(0,)]


def test_a_replica_does_not_listen_until_it_has_caught_up(kafka, history, clickhouse, monkeypatch):
    migrate(history)
    Keeper(history).commit(*wave(0, "Admitted"), *wave(1, "Ready"))
    port, listened, resident_heads = free_port(), [], follower.resident_heads

    def loading(database):
        listened.append(is_listening(port))
        return resident_heads(database)

    monkeypatch.setattr(follower, "resident_heads", loading)
    monkeypatch.setattr(serving, "gc", Mock())  # A server tunes its process, and this one is the tests'.
    settings = load_settings(kafka=kafka.address, topic_prefix=kafka.prefix, clickhouse=clickhouse, port=port)

    async def first_answer(parts):
        parts.spawn(serving._start(settings, "api", (), parts))
        await asyncio.to_thread(until, partial(is_listening, port), "the replica")
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
            return (await http.get("/api/v1/readyz")).status_code, (await http.get("/readyz")).status_code

    assert (asyncio.run(Supervisor().run(first_answer, catch_signals=False)), listened) == ((200, 200), [False])


def test_two_workers_and_two_replicas_redrive_and_rebuild_and_retention_follows(kafka, history, clickhouse, launch):
    flags = [*kafka.flags, "--clickhouse", clickhouse]
    servers = [launch(role, *flags, wait=False) for role in ("worker", "api", "api")]
    first, api, other = (server.ready() for server in servers)
    api.post(*wave(0, "Admitted"), *wave(1, "Ready"))

    ahead = {**core_event(0, "RuntimeError", engine="ahead"), "time": format_time(time.time_ns() + HOUR + 12 * SECOND)}
    kafka.send(ahead)
    [letter] = until(lambda: api.items("dead-letters"), "the letter")
    assert "over an hour ahead" in letter["cause"]

    plant(history, "'Stopped' AS next_state", "position = 2")
    plant(history, "'junk' AS snapshot", "role = 'head' AND stream = 'pipeline.e7.g.p'")
    assert cli("verify", "--url", api.url).status == 1
    second = launch("worker", *flags)
    until(lambda: group_members(kafka) == 2, "both workers")
    rebuilt = cli("rebuild", "--url", other.url, "--json")
    assert (rebuilt.status, rebuilt.json["rebuilt_streams"]) == (0, 20)
    assert history.rows("SELECT uniqExact(done) FROM phaseline.private_rebuilds WHERE partitions = 8") == [(8,)]
    until(lambda: format_time(time.time_ns() + HOUR) > ahead["time"], "the event's time to come within the hour")
    assert cli("dead-letters", "redrive", letter["id"], "--url", other.url).status == 0
    api.post(*wave(2, "UpdateAdmitted"))
    for replica in (api, other):
        assert_all(replica, "Updating", 61)
    assert (api.items("dead-letters"), first.stop(), second.stop()) == ([], 0, 0)

    # A rebuild that is asked for with no worker running waits for one, here on a changelog that has been lost.
    entities, cores = shown(history, "entities"), api.items("cores")
    number = api._private("rebuild").json()["rebuild"]
    assert api.stop() == other.stop() == 0
    kafka.admin.delete_topics([f"{kafka.prefix}.changelog"])[f"{kafka.prefix}.changelog"].result()
    server = launch("up", *flags, PHASELINE_RETENTION="1d")
    until(lambda: server._private(f"rebuild/{number}").json()["done"], "the rebuild")
    until(lambda: server.sql("SELECT count() FROM events") == [(1,)], "retention")
    assert (shown(history, "entities"), server.items("cores"), server.differences()) == (entities, cores, [])
    assert len({key for key in changelog_keys(kafka)[0] if key.startswith("pipeline.")}) == 21
    kafka.send(core_event(1, "Ready", engine="e0"))
    assert until(lambda: server.items("dead-letters"), "the letter")[0]["cause"].startswith("expired")


def test_the_ways_out_of_an_older_backup_and_of_grown_topics(
    kafka, history, clickhouse, launch, database, tmp_path, monkeypatch
):
    flags, file = [*kafka.flags, "--clickhouse", clickhouse], tmp_path / "file"
    refused_start = partial(cli, "api", *flags, "--port", 0)
    server = launch("up", *flags)
    server.post(*wave(0, "Admitted"))
    kafka.send_bytes("plugin", [b"junk"])
    until_folded(server)
    assert cli("dead-letters", "drop", "--all", "--url", server.url, "--json").json == {"dropped": 1}
    assert cli("backup", file, "--url", server.url).status == 0
    backed_up = shown(history)
    server.post(*wave(1, "Ready"))
    assert cli("topics", "rewind", *flags).is_refusal("still run")

    # From the server to a data folder, and from that back to the server, where Phaseline was left running.
    folder = folder_of(database, tmp_path, monkeypatch)
    assert cli("restore", file, *folder).status == cli("backup", file, "--replace", *folder).status == 0
    assert cli("restore", file, "--replace", "--clickhouse", clickhouse).status == 0
    assert server.process.wait(60) == 1 and "history was restored" in server.output
    assert shown(history) == shown(database) == backed_up
    assert refused_start().is_refusal("phaseline topics rewind")
    assert cli("topics", "repartition", *flags).is_refusal("phaseline topics rewind")
    assert cli("topics", "rewind", *flags).status == 0
    server = launch("up", *flags)
    assert_all(server, "Running", 40)
    assert (server.items("dead-letters"), server.stop()) == ([], 0)

    kafka.send(*wave(2, "UpdateAdmitted"))  # unread, and in the partitions of the old count
    grow(kafka, TOPICS, 11)
    assert refused_start().is_refusal("had 8 partitions and now have 11", "phaseline topics repartition")
    grow(kafka, ["plugin"], 12)
    assert refused_start().is_refusal("equal partition counts", "phaseline topics repartition")
    assert cli("topics", "repartition", "--partitions", 9, *flags).is_refusal("cannot remove")
    assert cli("topics", "repartition", *flags, "--json").json["partitions"] == 12
    server = launch("up", *flags)
    server.post(*wave(3, "UpdateFailed"))
    assert_all(server, "RollingBack", 80)
