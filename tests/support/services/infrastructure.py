"""Real Kafka and ClickHouse: containers where Docker runs, otherwise the local broker and chDB."""

import asyncio
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import docker
from testcontainers.core.container import DockerContainer

from phaseline.kafka.brokers import Brokers
from phaseline.kafka.local.broker import local_broker
from phaseline.kafka.local.jars import KAFKA_VERSION, kafka_classpath
from phaseline.kafka.topics import connected_admin
from phaseline.process.ports import free_port
from phaseline.settings.model import Settings
from schemas.errors import Unavailable
from tests.support.running.servers import until
from tests.support.services import clickhouse_front

CLICKHOUSE_IMAGE = "clickhouse/clickhouse-server:26.11"


@cache
def docker_runs():
    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def broker_jars():
    settings = Settings()
    return kafka_classpath(settings.cache_dir, settings.maven_repository)


@contextmanager
def broker_on_this_machine(folder, port=None, **additions):
    # On a thread, since Playwright may have an event loop running on this one.
    with ThreadPoolExecutor(1) as thread:
        runner, broker = asyncio.Runner(), local_broker(folder, port or free_port(), broker_jars(), **additions)
        try:
            yield thread.submit(runner.run, broker.__aenter__()).result().address
        finally:
            thread.submit(runner.run, broker.__aexit__(None, None, None)).result()
            thread.submit(runner.close).result()


async def _answers(address):
    try:
        async with connected_admin(Brokers.plaintext(address)) as admin:
            return (await admin.describe_cluster())["brokers"]
    except Unavailable:
        return False


@contextmanager
def broker_in_docker():
    port = free_port()
    config = {
        "NODE_ID": "1",
        "PROCESS_ROLES": "broker,controller",
        "LISTENERS": f"PLAINTEXT://:{port},CONTROLLER://:9093",
        "ADVERTISED_LISTENERS": f"PLAINTEXT://127.0.0.1:{port}",
        "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "CONTROLLER_QUORUM_VOTERS": "1@localhost:9093",
        "OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
        "TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
        "TRANSACTION_STATE_LOG_MIN_ISR": "1",
        "GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
    }
    container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}").with_bind_ports(port, port)
    with container.with_envs(**{f"KAFKA_{name}": value for name, value in config.items()}):
        until(lambda: asyncio.run(_answers(f"127.0.0.1:{port}")), "Kafka's container")
        yield f"127.0.0.1:{port}"


@contextmanager
def clickhouse_server(folder, engine=None):
    """Yields the URL of an empty ClickHouse."""
    if docker_runs() and not engine:
        from testcontainers.clickhouse import ClickHouseContainer

        with ClickHouseContainer(CLICKHOUSE_IMAGE, username="test", password="test") as container:
            yield f"http://test:test@{container.get_container_host_ip()}:{container.get_exposed_port(8123)}"
        return
    with running_front(folder, engine=engine) as port:
        yield f"http://127.0.0.1:{port}"


@contextmanager
def running_front(folder, *security, engine=None):
    """Yields the port of the stand-in for a ClickHouse server. `engine` is a folder with another release of chDB."""
    port, variables = free_port(), os.environ | ({"PYTHONPATH": str(engine)} if engine else {})
    line = [sys.executable, clickhouse_front.__file__, folder, str(port), *security]
    with subprocess.Popen(line, env=variables) as front:
        try:
            until(lambda: is_listening(port), "the ClickHouse front")
            yield port
        finally:
            front.kill()
