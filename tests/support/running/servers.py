"""Run Phaseline as a user does: as a process, reached over HTTP and Kafka."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import httpx
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from phaseline.process.ports import free_port
from schemas.times import format_time
from tests.support.inputs.events import avro, topic_of

PHASELINE = [sys.executable, "-m", "phaseline"]
_KEPT_VARIABLES = ("PHASELINE_CACHE_DIR", "PHASELINE_MAVEN_REPOSITORY")


def environment(**variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith("PHASELINE_")}
    return {**own, **{name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}, **variables}


def until(condition, what, seconds=90):
    """A condition that is costly to ask is asked less often, which leaves the CPU to what it waits for."""
    deadline = (asked := time.monotonic()) + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(min(0.5, max(0.05, 2 * (time.monotonic() - asked))))
        asked = time.monotonic()
    return result


def command(*arguments, stdin=None, **variables):
    line = [*PHASELINE, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, input=stdin, env=environment(**variables), timeout=180)


def start(line, log, folder=".", **variables):
    """A process in a session of its own, which adds all its output to `log`."""
    env = environment(**variables)
    with log.open("ab") as output:
        return subprocess.Popen(line, stdout=output, stderr=output, cwd=folder, env=env, start_new_session=True)


@contextmanager
def until_killed(line, log):
    process = start(line, log)
    try:
        yield process
    finally:
        process.kill()
        process.wait(90)


class Server:
    def __init__(self, folder, *arguments, program=PHASELINE, port=None, **variables):
        self.port = port = port or free_port()
        self.folder = folder
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=90, trust_env=False, verify=False)  # no TLS here
        self._log = folder / f"server-{port}.log"
        self._log.write_bytes(b"")
        self.process = start([*program, *map(str, arguments), "--port", str(port)], self._log, folder, **variables)

    @property
    def output(self):
        return self._log.read_text()

    def ready(self):
        until(lambda: "is ready at" in self.output or self.process.poll() is not None, "the server to start", 180)
        assert "is ready at" in self.output, self.output
        return self

    def stop(self, how=signal.SIGTERM):
        """Signals the process group, as a terminal does on Ctrl-C."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, how)
        self.http.close()
        try:
            return self.process.wait(90)
        finally:
            self.process.kill()

    def get(self, path, **parameters):
        return self.http.get(f"/api/v1/{path}", params=parameters)

    def items(self, path, **parameters):
        response = self.get(path, **parameters)
        assert response.status_code == 200, response.text
        return response.json()["items"]

    def post(self, *events, wait=True):
        self.post_to(topic_of(events[0]), *events, wait=wait)

    def post_to(self, name, *events, wait=True):
        """`name` is a topic's, or a declared lifecycle's."""
        response = self.http.post(f"/api/v1/events/{name}", params={"wait": wait}, json=events)
        assert response.json() == {"accepted": len(events), "rejected": []}

    def _private(self, route, body=None):
        response = self.http.post(f"/private/{route}", json=body, headers={"phaseline-client": "tests"})
        assert response.status_code == 200, response.text
        return response

    def sql(self, query):
        text = self._private("sql", {"query": query, "format": "JSONEachRow"}).text
        return [tuple(json.loads(line).values()) for line in text.split("\n") if line]

    def catches_up(self):
        """A condition: the API has all that Kafka has acknowledged by now, forwarded records included."""
        now = format_time(time.time_ns())
        return lambda: self.get("refolds").json()["freshness"]["as_of"] > now

    def differences(self):
        return self._private("verify").json()["differences"]


@dataclass
class Kafka:
    """One deployment's topics, written to with librdkafka, whose partitioner is not Phaseline's."""

    address: str
    prefix: str

    @property
    def flags(self):
        return ["--kafka", self.address, "--topic-prefix", self.prefix]

    def producer(self, **config):
        return Producer({"bootstrap.servers": self.address, "enable.idempotence": True, **config})

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def send_bytes(self, topic, values, **options):
        failures = []
        producer = self.producer(**{"message.max.bytes": 2 << 20})
        for value in values:
            producer.produce(f"{self.prefix}.{topic}", value, on_delivery=lambda e, _: failures.append(e), **options)
        assert producer.flush(60) == 0
        assert not any(failures)

    def send(self, *events):
        self.send_bytes(topic_of(events[0]), map(avro, events))


def until_folded(server):
    until(server.catches_up(), "the workers to catch up")
