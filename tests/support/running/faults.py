"""Ways to break what Phaseline runs on."""

import socket
import socketserver
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from confluent_kafka import Consumer, ConsumerGroupState, KafkaException, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ConfigSource

from phaseline.process.ports import free_port
from tests.support.services.infrastructure import broker_on_this_machine

SABOTAGED = [sys.executable, "-P", Path(__file__).with_name("sabotaged.py")]
STEPS = ("fold", "history", "publish", "checkpoint", "acknowledge")
_ANSWER_SECONDS = 90


def sabotage(server, fault, after_commits=0):
    """For a server started with `program=SABOTAGED`. The file goes once a fault that happens once has happened."""
    orders = server.folder / f"sabotage-{server.process.pid}"
    orders.write_text(f"{fault} {after_commits}")
    return orders


class _Relay(socketserver.BaseRequestHandler):
    def _answers(self, upstream):
        proxy = self.server
        with suppress(OSError):
            while data := upstream.recv(1 << 16):
                if self.is_insert and proxy.mode == "fails after storing":
                    proxy.faults += 1
                    break
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)

    def handle(self):
        proxy, self.is_insert = self.server, False
        with suppress(OSError), socket.create_connection(proxy.upstream) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._answers, args=[upstream], daemon=True).start()
            while data := self.request.recv(1 << 16):
                if data.startswith(b"POST "):
                    self.is_insert = False
                is_new_insert = not self.is_insert and b"INSERT" in data[:2048]
                self.is_insert |= is_new_insert
                if proxy.mode == "down":
                    proxy.faults += 1
                    break
                if (mode := proxy.mode) == "hangs" or (is_new_insert and mode == "slow"):
                    proxy.faults += 1
                    while proxy.mode == mode:
                        time.sleep(0.05)
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)


@contextmanager
def unreliable(url):
    """A proxy. Its `mode` is "down", "hangs", "slow", "fails after storing" or None; `faults` counts the hits."""
    parts = urlsplit(url)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as proxy:
        proxy.daemon_threads, proxy.upstream, proxy.mode, proxy.faults = True, (parts.hostname, parts.port), None, 0
        proxy.url = url.replace(f"{parts.hostname}:{parts.port}", f"127.0.0.1:{proxy.server_address[1]}")
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.mode = None
            proxy.shutdown()


class RestartableBroker(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._port = folder, free_port()
        self.address = f"127.0.0.1:{self._port}"

    def start(self):
        self.enter_context(broker_on_this_machine(self._folder, self._port))
        return self


def configure_changelog(kafka, config):
    entries = [ConfigEntry(k, str(v), incremental_operation=AlterConfigOpType.SET) for k, v in config.items()]
    resource = ConfigResource("topic", f"{kafka.prefix}.changelog", incremental_configs=entries)
    kafka.admin.incremental_alter_configs([resource])[resource].result(_ANSWER_SECONDS)


def compact_eagerly(kafka):
    configure_changelog(kafka, {"segment.ms": 1000, "min.cleanable.dirty.ratio": 0.01, "delete.retention.ms": 100})


def delete_records(kafka, topic):
    """As retention does."""
    partitions = [TopicPartition(f"{kafka.prefix}.{topic}", number, -1) for number in range(8)]
    for deleted in kafka.admin.delete_records(partitions).values():
        deleted.result(_ANSWER_SECONDS)


def group_members(kafka):
    """How many workers there are, or None during a rebalance or an outage."""
    try:
        [described] = kafka.admin.describe_consumer_groups([f"{kafka.prefix}.workers"], request_timeout=5).values()
        group = described.result()
    except KafkaException:
        del kafka.admin  # so that the next try has a new connection
        return None
    return len(group.members) if group.state == ConsumerGroupState.STABLE else None


@contextmanager
def _consumer(kafka, **config):
    group = {"group.id": f"{kafka.prefix}.workers", "enable.auto.commit": False, "log_level": 0}
    consumer = Consumer({"bootstrap.servers": kafka.address, **group, **config})
    try:
        yield consumer
    finally:
        consumer.close()


def committed(kafka, topic):
    with _consumer(kafka) as consumer:
        partitions = consumer.committed([TopicPartition(f"{kafka.prefix}.{topic}", n) for n in range(8)], timeout=30)
    return sum(max(0, partition.offset) for partition in partitions)


def _changelog(kafka):
    records, ends = [], {}
    with _consumer(kafka, **{"enable.partition.eof": True}) as consumer:
        consumer.assign([TopicPartition(f"{kafka.prefix}.changelog", n, -2) for n in range(8)])
        while len(ends) < 8:
            message = consumer.poll(_ANSWER_SECONDS)
            assert message is not None, f"gave up reading the changelog, with {len(ends)} partitions read to the end"
            if message.error():
                ends[message.partition()] = message.offset()
            else:
                records.append((message.key().decode(), message.value()))
    return records, sum(ends.values())


def changelog_keys(kafka):
    """The keys of the records that are left, and how many offsets there have been."""
    records, offsets = _changelog(kafka)
    return [key for key, _ in records], offsets


def changelog_values(kafka):
    """What compaction will leave."""
    return {key: value for key, value in dict(_changelog(kafka)[0]).items() if value is not None}


def topic_settings(kafka, name):
    """Those that the topic has of its own."""
    [described] = kafka.admin.describe_configs([ConfigResource("topic", name)]).values()
    entries = described.result(_ANSWER_SECONDS).values()
    return {each.name: each.value for each in entries if each.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value}
