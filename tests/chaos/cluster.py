"""Two workers and two API replicas on a real broker, and the faults that they must live through."""

import signal
from contextlib import ExitStack, closing
from functools import partial
from itertools import count

from history.database import Database
from lifecycles.shipped import SHIPPED
from tests.support.running.faults import (
    SABOTAGED,
    STEPS,
    RestartableBroker,
    changelog_keys,
    compact_eagerly,
    group_members,
    sabotage,
    unreliable,
)
from tests.support.running.servers import Kafka, Server, until
from tests.support.services.infrastructure import clickhouse_server

PATIENCE = 300


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._numbers = folder, count()

    def start(self):
        self.broker = self.enter_context(RestartableBroker(self._folder / "broker")).start()
        self.kafka = Kafka(self.broker.address, "phaseline")
        url = self.enter_context(clickhouse_server(self._folder / "clickhouse"))
        self.database = self.enter_context(closing(Database.remote(SHIPPED, url)))
        self.proxy = self.enter_context(unreliable(url))
        self.workers = [self._launch("worker") for _ in range(2)]
        self.replicas = [self._launch("api") for _ in range(2)]
        for server in self.workers + self.replicas:
            server.ready()
        compact_eagerly(self.kafka)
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
            return condition()

        return until(checked, what, PATIENCE)

    def until_whole(self):
        for server in self.workers + self.replicas:
            self.until(lambda server=server: "is ready at" in server.output, f"{server.folder} to start")
        self.until(lambda: group_members(self.kafka) == 2, "both workers to have partitions")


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
    cluster.until(lambda: group_members(cluster.kafka) == 1, "the paused worker's session to end")
    cluster.until(cluster.replicas[0].catches_up(), "the other worker to catch up")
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


def _restart_broker(cluster, random):
    cluster.broker.close()
    cluster.broker.start()
    cluster.kafka = Kafka(cluster.broker.address, cluster.kafka.prefix)  # Its admin client can stay stuck after that.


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
    "broker restart": _restart_broker,
    **{f"ClickHouse {mode}": partial(_break_clickhouse, mode) for mode in ("down", "slow", "fails after storing")},
    "restart on a compacted changelog": _restart_on_compacted_changelog,
}
