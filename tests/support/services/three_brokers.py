"""A Kafka cluster on this machine. Its controller is a node of its own, so any number of brokers can be down."""

import asyncio
import os
import signal
import subprocess
from contextlib import ExitStack, suppress

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.admin import DescribeGroupsRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest

from phaseline.kafka.local.broker import java_command, node_command
from phaseline.process.ports import free_port
from tests.support.running.servers import until
from tests.support.services.infrastructure import broker_jars

BROKERS = (1, 2, 3)
_CONTROLLER = 9
_CLUSTER_ID = "phaselineTestClusterAA"
_EXIT_SECONDS = 60
_PROPERTIES = """\
process.roles={role}
node.id={node}
listeners={listener}://127.0.0.1:{port}
controller.quorum.voters={controller}
controller.listener.names=CONTROLLER
log.dirs=data
auto.create.topics.enable=false
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.backoff.ms=2000
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
# A dead broker is noticed in 3 s instead of 9, and leaders go back to a restarted one in 5 s instead of 300.
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=3000
leader.imbalance.check.interval.seconds=5
replica.fetch.backoff.ms=200
"""


class ThreeBrokers(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._java, self._processes = folder, java_command(broker_jars(), heap="256m"), {}
        self.ports = {node: free_port() for node in (*BROKERS, _CONTROLLER)}
        self.address = ",".join(f"127.0.0.1:{self.ports[node]}" for node in BROKERS)
        self.callback(lambda: self.kill(*self._processes))

    def _prepare(self, node):
        folder, role = self._folder / f"node-{node}", "controller" if node == _CONTROLLER else "broker"
        (folder / "data").mkdir(parents=True)
        properties = _PROPERTIES.format(
            role=role,
            node=node,
            listener="CONTROLLER" if node == _CONTROLLER else "PLAINTEXT",
            port=self.ports[node],
            controller=f"{_CONTROLLER}@127.0.0.1:{self.ports[_CONTROLLER]}",
        )
        (folder / "server.properties").write_text(properties)
        if node == _CONTROLLER:
            line = ["kafka.tools.StorageTool", "format", f"--cluster-id={_CLUSTER_ID}", "--config=server.properties"]
            subprocess.run([*self._java, *line], cwd=folder, check=True, capture_output=True, timeout=120)
        else:  # All that the tool would write, without the seconds that Java takes to start.
            (folder / "data" / "meta.properties").write_text(f"version=1\ncluster.id={_CLUSTER_ID}\nnode.id={node}\n")

    def launch(self, *nodes):
        """Does not wait for them. The controller starts with the first."""
        for node in nodes if self._processes else (_CONTROLLER, *nodes):
            if not (folder := self._folder / f"node-{node}").exists():
                self._prepare(node)
            with (folder / "node.log").open("ab") as log:
                self._processes[node] = subprocess.Popen(
                    node_command(self._java),
                    cwd=folder,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    def start(self, *nodes):
        self.launch(*nodes)
        for node in nodes:
            until(lambda node=node: self._is_serving(node), f"broker {node} to start", 180)
        return self

    def signal(self, node, number):
        with suppress(ProcessLookupError):
            os.killpg(self._processes[node].pid, number)

    def _end(self, nodes, number):
        ending = {node: self._processes[node] for node in nodes}
        for node in ending:
            self.signal(node, number)
        for node, process in ending.items():
            process.wait(_EXIT_SECONDS)
            process.stdin.close()
            del self._processes[node]

    def stop(self, *nodes):
        """As for maintenance: they hand their partitions over first."""
        self._end(nodes, signal.SIGTERM)

    def kill(self, *nodes):
        self._end(nodes, signal.SIGKILL)

    def ask(self, node, request):
        """One broker's answer, on a new connection, or None. A client might ask a broker that is paused."""
        for each, process in self._processes.items():
            assert process.poll() is None, f"Kafka's node {each} ended; its log is in {self._folder}"
        with suppress(KafkaError, OSError):
            return ask_broker(self.ports[node], request).to_object()

    def _is_serving(self, node):
        answer = self.ask(node, MetadataRequest([]))
        return answer and node in {broker["node_id"] for broker in answer["brokers"]}

    def partitions(self, node):
        """Each partition's `leader`, `replicas` and `isr` as one broker has them, by topic and number."""
        topics = (self.ask(node, MetadataRequest(None)) or {"topics": []})["topics"]
        return {(topic["topic"], each["partition"]): each for topic in topics for each in topic["partitions"]}

    def coordinator(self, group):
        """The broker that coordinates a group, or None."""
        answers = (self.ask(node, FindCoordinatorRequest(group, 0)) for node in BROKERS)
        return next((each["coordinator_id"] for each in answers if each and not each["error_code"]), None)

    def members(self, group):
        """How many a group has, or None during a rebalance or an outage."""
        if (node := self.coordinator(group)) and (answer := self.ask(node, DescribeGroupsRequest([group]))):
            [described] = answer["groups"]
            return len(described["members"]) if described["state"] == "Stable" else None
        return None

    def is_in_sync(self):
        views = [self.partitions(node).values() for node in BROKERS]
        return all(view and all(set(each["isr"]) == set(each["replicas"]) for each in view) for view in views)


def ask_broker(port, request):
    async def ask():
        connection = await create_conn("127.0.0.1", port, request_timeout_ms=3000)
        try:
            return await connection.send(request)
        finally:
            await connection.close()

    return asyncio.run(ask())
