"""Two simulated replicas behind a load balancer that alternates between them at every request.

chDB can neither create a Replicated database nor write to a replicated table. So each replica is a real engine with
plain tables, and this proxy passes inserts from one to the other as late as ClickHouse's manual allows: only when a
replica is told to catch up. It shows whether Phaseline asks for what it needs, and not how a real cluster answers.
"""

import re
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from itertools import cycle
from urllib.parse import parse_qsl, urlsplit

import httpx

from tests.support.services.clickhouse_front import Handler

_CHANGES = re.compile(r"(CREATE|DROP|RENAME|ALTER|EXCHANGE|TRUNCATE|DELETE|ATTACH|DETACH)\b|INSERT\b.*\bSELECT\b", re.S)
_KEEPER_ENTRY_BYTES = 1 << 20


class Failure(Exception):
    def __init__(self, code, name, message):
        super().__init__(f"Code: {code}. DB::Exception: {message}. ({name})")


@dataclass
class Change:
    options: dict
    body: bytes
    table: str = ""  # into which it inserts, unless it changes definitions or deletes


@dataclass
class Replica:
    http: httpx.Client
    queue: list = field(default_factory=list)
    sessions: set = field(default_factory=set)

    def run(self, options, body):
        answer = self.http.post("/", params=options, content=body)
        return answer.status_code, answer.content

    def apply(self, changes):
        for change in changes:
            status, answer = self.run(change.options, change.body)
            assert status == 200, answer
        self.queue = [each for each in self.queue if not any(each is change for change in changes)]

    def take_inserts(self, table=None):
        self.apply([each for each in self.queue if each.table and table in (None, each.table)])

    def take_definitions(self):
        self.apply([each for each in self.queue if not each.table])


class Cluster:
    """`engine` is that of the database: Replicated, Shared as in ClickHouse Cloud, or Atomic."""

    def __init__(self, replicas, engine):
        self.replicas, self.engine = replicas, engine
        self.is_stopped = False  # No replica can fetch what the other has.
        self.only = None  # the replica that gets every request
        self.active, self.shards = 2, 1  # as the system tables say
        self.without_quorum = []
        self.deletions = []
        self._turns, self._lock = cycle(replicas), threading.Lock()
        self._replicated = set()
        for replica in replicas:
            for statement in (b"DROP DATABASE IF EXISTS phaseline SYNC", b"CREATE DATABASE phaseline"):
                assert replica.run({}, statement)[0] == 200

    def _as_seen(self, body):
        """The statement with the system tables of a cluster."""
        prefix = f"if(has({sorted(self._replicated)}, name), 'Replicated', '')"
        for name, query in {
            "tables": f"SELECT * REPLACE ({prefix} || engine AS engine) FROM system.tables",
            "databases": f"SELECT name, '{self.engine}' AS engine FROM system.databases",
            "clusters": f"SELECT 'phaseline' AS cluster, number % {self.shards} AS shard_num FROM numbers(2)",
            "zookeeper": f"SELECT arrayJoin({self.without_quorum}::Array(String)) AS name,"
            " '/t/quorum/parallel' AS path",
            "replicas": f"SELECT database, name AS table, '/t' AS zookeeper_path, {self.active} AS active_replicas,"
            " 2 AS total_replicas FROM system.tables WHERE endsWith(engine, 'MergeTree')",
        }.items():
            body = re.sub(rf"FROM system\.{name}\b".encode(), f"FROM ({query})".encode(), body)
        return body

    def _catch_up(self, replica, table=None):
        if self.is_stopped and any(each.table and table in (None, each.table) for each in replica.queue):
            raise Failure(159, "TIMEOUT_EXCEEDED", "SYNC REPLICA: command timed out")
        replica.take_inserts(table)

    def _change(self, replica, other, options, body, text):
        if text.startswith("DELETE"):
            self.deletions.append(text)
            if "SELECT" in text or len(body) > _KEEPER_ENTRY_BYTES:
                raise Failure(36, "BAD_ARGUMENTS", "a replicated mutation must be deterministic and small")
        if text.startswith("DETACH") and "PERMANENTLY" not in text:
            raise Failure(80, "INCORRECT_QUERY", "DETACH TABLE is not allowed for Replicated databases")
        if "ENGINE = Replicated" in text:
            self._replicated.add(re.search(r"phaseline\.(\w+)", text)[1])
            body = body.replace(b"ENGINE = Replicated", b"ENGINE = ")
        if renamed := re.match(r"RENAME TABLE phaseline\.(\w+) TO phaseline\.(\w+)", text):
            self._replicated |= {renamed[2]} if renamed[1] in self._replicated else set()
        replica.take_definitions()
        touches_rows = not re.match(r"CREATE|DROP VIEW|.*private_lock", text)
        for each in self.replicas if touches_rows else ():
            each.take_definitions()
            each.take_inserts()
        status, answer = replica.run(options, body)
        if status == 200:
            other.queue.append(Change(options, body))
            if touches_rows or self.engine == "Shared":
                other.take_definitions()
        return status, answer

    def _insert(self, replica, other, options, body, table):
        if self.engine == "Replicated" and options.get("insert_quorum") != "auto":
            raise Failure(36, "BAD_ARGUMENTS", "this insert would be lost with its replica")
        status, answer = replica.run(options, body)
        if status == 200:
            target = "private_history" if table.startswith("private_gate") else table
            options = {name: value.replace(table, target) for name, value in options.items()}
            other.queue.append(Change(options, body.replace(table.encode(), target.encode(), 1), target))
        return status, answer

    def answer(self, options, body):
        with self._lock:
            replica = self.only or next(self._turns)
            [other] = [each for each in self.replicas if each is not replica]
            if session := options.get("session_id"):
                if options.get("session_check") == "1" and session not in replica.sessions:
                    raise Failure(372, "SESSION_NOT_FOUND", f"Session {session} not found")
                replica.sessions.add(session)
            text = options.get("query") or body.decode(errors="replace")
            text = re.sub(r"\A(\s*--.*)*\s*", "", text)
            if text.startswith("SELECT serverUUID()"):  # chDB has none.
                return 200, str(id(replica)).encode()
            if text.startswith("SYSTEM SYNC DATABASE REPLICA"):
                replica.take_definitions()
                return 200, b""
            if synced := re.match(r"SYSTEM SYNC REPLICA phaseline\.(\w+)", text):
                self._catch_up(replica, synced[1])
                return 200, b""
            if _CHANGES.match(text.partition(" FORMAT ")[0]):
                return self._change(replica, other, options, body, text)
            if into := re.match(r"INSERT INTO phaseline\.(\w+)", text):
                return self._insert(replica, other, options, body, into[1])
            reads_rows = "phaseline." in text or options.get("database") == "phaseline"
            if self.engine == "Shared" and options.get("select_sequential_consistency") == "1" and reads_rows:
                self._catch_up(replica)
            return replica.run(options, self._as_seen(body))


class _Balancer(Handler):
    def _answer(self, body):
        try:
            return self.server.cluster.answer(dict(parse_qsl(urlsplit(self.path).query)), body)
        except Failure as failure:
            return 500, str(failure).encode()


@contextmanager
def simulated_cluster(ports, engine="Replicated"):
    """Empties the two fronts on these ports. Gives a Cluster, with the `url` of its load balancer."""
    first, second = (httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=90) for port in ports)
    with closing(first), closing(second), ThreadingHTTPServer(("127.0.0.1", 0), _Balancer) as server:
        server.cluster = cluster = Cluster([Replica(first), Replica(second)], engine)
        cluster.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield cluster
        finally:
            server.shutdown()
