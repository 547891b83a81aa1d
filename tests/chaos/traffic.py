"""Producers that never stop, and that write what is acknowledged into the ledger."""

import threading
from collections import defaultdict
from itertools import islice
from random import Random

import httpx
import msgspec

from schemas.times import format_time
from schemas.wire import framing
from tests.chaos.producer import PatientProducer

_TRICKLE = 60  # records in each turn while no burst is due
_TURN_SECONDS = 0.4
_BATCH = 1000
_FINISH_SECONDS = 600


def as_json(record):
    return {**msgspec.to_builtins(record), "time": format_time(record.time)}


class Traffic(threading.Thread):
    """Most records go to Kafka with Java's partitioner, some with librdkafka's, and some through an API replica."""

    def __init__(self, records, kafka, ledger, replicas, seed):
        super().__init__(daemon=True)
        self._records, self._kafka, self._ledger, self._replicas = records, kafka, ledger, replicas
        self._random, self._ending = Random(seed), threading.Event()
        self._keyed = PatientProducer(kafka, "keyed", partitioner="murmur2_random")
        self._misplacing = PatientProducer(kafka, "misplacing")
        self.sent = self.due = 0
        self.failures = []

    def burst(self, count):
        self.due = max(self.due, self.sent) + count

    def check(self):
        if self.failures:
            raise AssertionError(f"the traffic stopped: {self.failures[0]}") from self.failures[0]

    def finish(self):
        """Returns once every burst has been sent and acknowledged."""
        self._ending.set()
        self.join(_FINISH_SECONDS)
        self.check()
        assert not self.is_alive(), f"gave up waiting for the traffic to end, at {self.sent:,} of {self.due:,} records"

    def abandon(self):
        self.due = 0
        self._ending.set()

    def _send(self, producer, record):
        value = framing.encode(record)
        producer.produce(record.topic, value, record.stream(), lambda: self._ledger.acknowledged(record, value))

    def _count_unreadable(self):
        self._ledger.unreadable += 1

    def _doubt_unreadable(self):
        self._ledger.unreadable_in_doubt += 1

    def _post(self, topic, records):
        """With no answer it may or may not have been taken, so the records are sent again, to Kafka."""
        url = f"{self._random.choice(self._replicas).url}/api/v1/events/{topic}"
        try:
            accepted = self._http.post(url, json=list(map(as_json, records))).json().get("accepted")
        except httpx.TransportError:
            accepted = None
        for record in records:
            self._ledger.acknowledged(record) if accepted == len(records) else self._send(self._keyed, record)

    def _turn(self, batch):
        way = self._random.choices(["keyed", "misplaced", "http"], [85, 10, 5])[0]
        by_topic = defaultdict(list)
        for record in batch:
            if way == "http":
                by_topic[record.topic].append(record)
            else:
                self._send(self._keyed if way == "keyed" else self._misplacing, record)
        for topic, records in by_topic.items():
            self._post(topic, records)
        if self._random.random() < 0.05:
            value = b"\1" + self._random.randbytes(20)
            self._keyed.produce("plugin", value, None, self._count_unreadable, resent=self._doubt_unreadable)
        self.sent += len(batch)

    def run(self):
        try:
            with httpx.Client(timeout=3, trust_env=False) as self._http:
                while (behind := self.sent < self.due) or not self._ending.wait(_TURN_SECONDS):
                    batch = list(islice(self._records, _BATCH if behind else _TRICKLE))
                    assert batch, "the workload ran out"
                    self._turn(batch)
                    self._keyed.poll(), self._misplacing.poll()
            self._keyed.drain_to(0), self._misplacing.drain_to(0)
        except Exception as error:
            self.failures.append(error)
