"""Two workers and two API replicas on three real brokers, and the faults that they must live through."""

import signal
import statistics
from contextlib import ExitStack, closing
from functools import partial
from itertools import count

import httpx

from history.database import Database
from lifecycles.shipped import SHIPPED
from tests.support.running.faults import SABOTAGED, STEPS, changelog_keys, compact_eagerly, sabotage, unreliable
from tests.support.running.servers import Kafka, Server, until
from tests.support.services.infrastructure import clickhouse_server
from tests.support.services.three_brokers import BROKERS, ThreeBrokers

PATIENCE = 180
_GROUP = "phaseline.workers"


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._numbers = folder, count()
        self.check_traffic = lambda: None

    def start(self):
        self.brokers = self.enter_context(ThreeBrokers(self._folder / "kafka")).start(*BROKERS)
        self.kafka = Kafka(self.brokers.address, "phaseline")
        url = self.enter_context(clickhouse_server(self._folder / "clickhouse"))
        self.database = self.enter_context(closing(Database.remote(SHIPPED, url)))
        self.proxy = self.enter_context(unreliable(url))
        self.workers = [self._launch("worker") for _ in range(2)]
        self.replicas = [self._launch("api") for _ in range(2)]
        for server in self.workers + self.replicas:
            server.ready()
        compact_eagerly(self.kafka)
        del self.kafka.admin  # or it would go on dialling brokers that are down
        return self

    def _launch(self, role):
        folder = self._folder / f"{role}-{next(self._numbers)}"
        folder.mkdir()
        flags = [*self.kafka.flags, "--clickhouse", self.proxy.url]
        server = Server(folder, role, *flags, program=SABOTAGED, PHASELINE_EVICT_AFTER="20")
        self.callback(server.stop, signal.SIGKILL)
        return server

    def replace(self, server):
        servers, role = (self.workers, "worker") if server in self.workers else (self.replicas, "api")
        assert "Traceback" not in server.output, server.output
        servers[servers.index(server)] = fresh = self._launch(role)
        return fresh

    def until(self, condition, what, dying=None):
        """No fault may end a process but the one that it is aimed at."""

        def checked():
            for server in self.workers + self.replicas:
                assert server is dying or server.process.poll() is None, f"{server.folder} ended:\n{server.output}"
            self.check_traffic()
            return condition()

        try:
            return until(checked, what, PATIENCE)
        except AssertionError as error:
            error.add_note("\n".join(f"{server.folder.name}: {_health(server)}" for server in self.workers))
            raise

    def until_members(self, members, what):
        self.until(lambda: self.brokers.members(_GROUP) == members, what)

    def until_folded(self, what):
        self.until(self.replicas[0].catches_up(), what)

    def until_in_sync(self):
        """Only a fault of Kafka waits for this, so a broker starts while the next fault strikes."""
        self.until(self.brokers.is_in_sync, "every replica to be in sync")

    def until_whole(self):
        for server in self.workers + self.replicas:
            self.until(lambda server=server: "is ready at" in server.output, f"{server.folder} to start")
        self.until_members(2, "both workers to have partitions")


def _health(worker):
    try:
        return worker.http.get("/readyz", timeout=3).text
    except (httpx.TransportError, RuntimeError) as error:
        return f"no answer ({type(error).__name__})"


def _kill_after(step, cluster, random):
    worker = random.choice(cluster.workers)
    sabotage(worker, f"die after {step}", after_commits=random.randint(1, 3))
    cluster.until(lambda: worker.process.poll() == -signal.SIGKILL, f"a death after {step}", dying=worker)
    cluster.replace(worker)


def _kill(group, cluster, random):
    server = random.choice(getattr(cluster, group))
    server.stop(signal.SIGKILL)
    cluster.replace(server)


def _outlast_session(cluster, worker):
    """The other worker takes over and gets ahead of the paused one, which then wakes as a former owner."""
    cluster.until_members(1, "the paused worker's session to end")
    cluster.until_folded("the other worker to catch up")
    worker.process.send_signal(signal.SIGCONT)


def _pause(cluster, random):
    worker = random.choice(cluster.workers)
    worker.process.send_signal(signal.SIGSTOP)
    _outlast_session(cluster, worker)


def _pause_after(step, cluster, random):
    worker = random.choice(cluster.workers)
    orders = sabotage(worker, f"pause after {step}", after_commits=1)
    cluster.until(lambda: not orders.exists(), f"a pause after {step}")
    _outlast_session(cluster, worker)


def _rebalance(cluster, random):
    worker = random.choice(cluster.workers)
    assert worker.stop() == 0, worker.output
    cluster.replace(worker)


def _a_leader(cluster, random):
    """A broker that leads some of our partitions. Every other time or so, it also coordinates the workers' group."""
    cluster.until_in_sync()
    if random.random() < 0.5:
        return cluster.until(lambda: cluster.brokers.coordinator(_GROUP), "the group's coordinator")
    partitions = cluster.until(lambda: cluster.brokers.partitions(BROKERS[0]), "the partitions' leaders")
    return statistics.mode(each["leader"] for each in partitions.values())


def _lose_leader(how, cluster, random):
    node = _a_leader(cluster, random)
    how(cluster.brokers, node)
    cluster.until_folded(f"the workers to catch up without broker {node}")
    cluster.brokers.launch(node)


def _hang_leader(cluster, random):
    """Its connections stay open and silent, as when a host vanishes."""
    node = _a_leader(cluster, random)
    cluster.brokers.signal(node, signal.SIGSTOP)
    cluster.until_folded(f"the workers to catch up while broker {node} hangs")
    cluster.brokers.signal(node, signal.SIGCONT)


def _leave_no_leader(cluster, random):
    """One broker falls behind, and is then the only one that is up. Kafka will not let it lead."""
    cluster.until_in_sync()
    brokers, (behind, *others) = cluster.brokers, random.sample(BROKERS, 3)
    brokers.signal(behind, signal.SIGSTOP)

    def has_left():
        partitions = brokers.partitions(others[0]).values()
        return partitions and not any(behind in each["isr"] for each in partitions)

    cluster.until(has_left, f"broker {behind} to fall out of sync")
    for node in others:
        brokers.signal(node, signal.SIGSTOP)
    cluster.until(lambda: "waiting for Kafka" in _health(cluster.workers[0]), "a worker to miss Kafka")
    brokers.signal(behind, signal.SIGCONT)
    for worker in cluster.workers:
        cluster.until(lambda worker=worker: "no leader for" in _health(worker), "a worker to say what it waits for")
        assert worker.http.get("/livez").status_code == 200
    for node in others:
        brokers.signal(node, signal.SIGCONT)
    cluster.until(lambda: {_health(worker) for worker in cluster.workers} == {"ok"}, "the workers to be ready again")


def _restart_all_brokers(cluster, random):
    cluster.until_in_sync()
    cluster.brokers.stop(*BROKERS)
    cluster.brokers.start(*BROKERS)


def _break_clickhouse(mode, cluster, random):
    proxy, enough = cluster.proxy, cluster.proxy.faults + (2 if mode == "slow" else 4)
    proxy.mode = mode
    cluster.until(lambda: proxy.faults >= enough, f"ClickHouse to be {mode}")
    for replica in cluster.replicas:
        assert replica.get("pipelines", limit=1).status_code == 200
    proxy.mode = None


def _restart_on_compacted_changelog(cluster, random):
    def is_compacted():
        keys, offsets = changelog_keys(cluster.kafka)
        return len(keys) < offsets

    cluster.until(is_compacted, "compaction")
    for group in ("workers", "replicas"):
        _kill(group, cluster, random)


FAULTS = {
    **{f"kill -9 after {step}": partial(_kill_after, step) for step in STEPS},
    "kill -9 of a worker": partial(_kill, "workers"),
    "kill -9 of a replica": partial(_kill, "replicas"),
    "pause beyond the session": _pause,
    **{f"pause after {step}": partial(_pause_after, step) for step in ("fold", "history")},
    "rebalance under backlog": _rebalance,
    "kill -9 of a leader": partial(_lose_leader, ThreeBrokers.kill),
    "restart of a leader": partial(_lose_leader, ThreeBrokers.stop),
    "hung leader": _hang_leader,
    "no leader": _leave_no_leader,
    "restart of all brokers": _restart_all_brokers,
    **{f"ClickHouse {mode}": partial(_break_clickhouse, mode) for mode in ("down", "slow", "fails after storing")},
    "restart on a compacted changelog": _restart_on_compacted_changelog,
}
