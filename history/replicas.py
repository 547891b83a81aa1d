"""What a database with several replicas needs, so that it behaves as one server does.

A replica may be behind, and a load balancer may send each request to another one. In ClickHouse Cloud, one setting
makes a replica catch up before it reads. In a Replicated database, that setting would allow only one insert at a time.
So each statement there opens an HTTP session, tells the replica that has it to catch up, and runs only in that session.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import Error

from schemas.errors import Unavailable

T = TypeVar("T")

_TRIES = 64  # to reach the replica that has the session
_ELSEWHERE = ("SESSION_NOT_FOUND", "SESSION_IS_LOCKED")  # Both come before the statement has begun.
_PROBES = 8  # of which server answers
_READS = re.compile(r"(?!\s*CREATE\b).*?\bSELECT\b", re.DOTALL | re.IGNORECASE)
_MUTATES = re.compile(r"\s*(DELETE|ALTER TABLE \S+ (DELETE|UPDATE|APPLY))\b")
_NAMED = re.compile(r"\bphaseline\.(\w+)")
_TABLE = re.compile(r"ENGINE = (\w*MergeTree\b.*)\bSETTINGS ", re.DOTALL)
_FSYNC = re.compile(r",\s*\w*fsync\w* = 1")


class Topology(Enum):
    SINGLE = auto()
    REPLICATED = auto()  # the database engine of that name
    CLOUD = auto()


# A dropped gate must be gone from every replica that is up, and the inserts through it must have ended.
_EVERYWHERE = {"distributed_ddl_output_mode": "none_only_active", "database_replicated_enforce_synchronous_settings": 1}
_SETTINGS: dict[Topology, dict[str, Any]] = {
    Topology.SINGLE: {},
    Topology.REPLICATED: {
        **_EVERYWHERE,
        "insert_quorum": "auto",  # a majority
        "insert_quorum_parallel": 1,
        "insert_quorum_timeout": 30_000,
        "receive_timeout": 10,  # for a replica to catch up
        # A replica that Keeper has given up is not waited for, so nothing begun before that may land afterwards.
        # Keeper waits for 30 seconds by default.
        "insert_keeper_max_retries": 0,
        "session_timeout": 10,
        "lightweight_deletes_sync": 2,
    },
    Topology.CLOUD: {**_EVERYWHERE, "select_sequential_consistency": 1, "lightweight_deletes_sync": 1, "alter_sync": 1},
}


def topology_of(client: Client) -> Topology | None:
    """None while that depends on a database that does not exist yet."""
    if (cloud_mode := client.server_settings.get("cloud_mode")) and cloud_mode.value == "1":
        return Topology.CLOUD
    for (engine,) in client.query("SELECT engine FROM system.databases WHERE name = 'phaseline'").result_rows:
        return {"Shared": Topology.CLOUD, "Replicated": Topology.REPLICATED}.get(engine, Topology.SINGLE)
    return None


def count_servers(client: Client) -> int:
    """How many answer at the client's address, at least. Some load balancers choose only once for a connection."""
    ask = partial(client.raw_query, "SELECT serverUUID()", transport_settings={"Connection": "close"})
    return len({ask() for _ in range(_PROBES)})


def fitted(statement: str, topology: Topology) -> str:
    """A statement for one server, with the engine and the settings that a table needs in this topology."""
    if topology is Topology.SINGLE:
        return statement
    # The same rows are rightly written again after a deletion, and must not be taken for a retried insert.
    settings = r"\1SETTINGS replicated_deduplication_window = 0, "
    if topology is Topology.REPLICATED:
        return _TABLE.sub(f"ENGINE = Replicated{settings}", statement)
    return _FSYNC.sub("", _TABLE.sub(f"ENGINE = {settings}", statement))  # Cloud picks the engine, and has no disks.


def in_session(request: Callable[[], T]) -> T:
    """Repeat a request until it reaches the replica that has its client's session, if there is one."""
    for _ in range(_TRIES - 1):
        try:
            return request()
        except Error as error:
            if error.name not in _ELSEWHERE:
                raise
    return request()


def catch_up(client: Client, topology: Topology, sql: str) -> None:
    """Let this statement, if the client runs it next and `in_session`, see all that has been stored until now."""
    for name, value in _SETTINGS[topology].items():
        client.set_client_setting(name, value)
    if topology is not Topology.REPLICATED:
        return
    client.set_client_setting("session_id", uuid4().hex)
    client.set_client_setting("session_check", 0)
    client.command("SYSTEM SYNC DATABASE REPLICA phaseline")
    client.set_client_setting("session_check", 1)
    if _MUTATES.match(sql):  # It would be queued and then fail, and so would each retry.
        down = "SELECT 1 FROM system.replicas WHERE database = 'phaseline' AND active_replicas < total_replicas"
        if in_session(partial(client.query, down)).result_rows:
            raise Unavailable("a replica of ClickHouse is down, and deletions wait until all are up")
    elif _READS.match(sql) and (named := set(_NAMED.findall(sql))):
        listed = in_session(partial(client.query, "SELECT table FROM system.replicas WHERE database = 'phaseline'"))
        tables = {table for (table,) in listed.result_rows}
        # Any other name is a view's, and a restore's copies are behind no view.
        behind_views = {each for each in tables if "_staged_" not in each} if named - tables else set()
        for table in sorted(named & tables | behind_views):
            in_session(partial(client.command, f"SYSTEM SYNC REPLICA phaseline.{table} LIGHTWEIGHT"))
