"""The transitions topic has every transition at least once, and an identity to drop the duplicates by."""

import json
import signal
from hashlib import sha256
from io import BytesIO
from itertools import islice
from random import Random

import fastavro
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from benchmarks.workload import records
from history.writer import Writer
from processors.fold.batch import BatchFold
from processors.fold.share import EVERYTHING
from processors.kafka.transitions_topic import TransitionTopic
from schemas.errors import Unavailable
from schemas.topics import Topics
from schemas.versions import TRANSITIONS
from schemas.wire import framing
from tests.support.inputs.events import START, admitted, core_event, plugin_event
from tests.support.running.faults import SABOTAGED, sabotage
from tests.support.running.in_process import client_command
from tests.support.running.servers import command, until, until_folded

IN_SQL = "SELECT id, toUnixTimestamp64Nano(time), previous, state, reason FROM phaseline.transitions"


def as_in_sql(record):
    return tuple(record[name] for name in ("id", "time", "previous", "state", "reason"))


def latest(sent):
    return {as_in_sql(record) for record in {record["transition_id"]: record for record in sent}.values()}


class Worker:
    def __init__(self, database):
        self.topic = TransitionTopic(Topics("t", 1), TRANSITIONS.id)
        self.batch_fold = BatchFold(database, {}, 0, self.topic.due)
        self.batch_fold.reconcile(EVERYTHING, 0)

    def commit(self, events):
        self.batch_fold.commit(events, [], 0)
        encoded = self.topic.take()
        return [fastavro.schemaless_reader(BytesIO(value[5:]), TRANSITIONS.parsed) for _, _, value in encoded]

    def send(self, *events):
        sent = self.commit([admitted(plugin_event(*each, "r")) for each in events])
        return [record for record in sent if record["kind"] == "plugin_run"]


def test_the_schema_and_the_identity_are_frozen(database):
    assert (TRANSITIONS.id, sha256(TRANSITIONS.text.encode()).hexdigest()[:16]) == (901, "a9e408d30030df82")
    assert Worker(database).send((0, "queued")) == [
        {
            **{"transition_id": "7fafb37cc4adc06d7e41a8bb63d88992", "time": START, "kind": "plugin_run"},
            **{"id": "plugin.N1.g.p.run.r", "fields": {"node": "N1", "goal": "g", "plugin": "p", "run": "r"}},
            **{"previous": None, "state": "queued", "reason": None, "estimated": False, "stream": "plugin.N1.g.p"},
            **{"event_type": "queued", "event_id": admitted(plugin_event(0, "queued", "r")).event_id},
        }
    ]


def test_a_late_event_sends_the_later_transitions_again_with_their_identity(database):
    worker = Worker(database)
    _, failed = worker.send((0, "queued"), (9, "failed"))
    running, corrected = worker.send((5, "running"))
    assert (running["state"], failed["previous"]) == ("running", "queued")
    assert corrected == {**failed, "previous": "running"}


def test_a_repeat_is_sent_once_more_by_a_new_worker_only(database):
    first, events = Worker(database), [(0, "queued"), (5, "running"), (9, "failed")]
    sent = first.send(*events)
    assert first.send(*events) == []
    second = Worker(database)
    assert second.send(events[1]) == sent[1:]
    assert second.send(events[2]) == second.send(events[1]) == []
    assert second.send(events[0]) == sent


def test_an_insert_that_landed_and_then_failed_is_sent_when_it_is_tried_again(database, monkeypatch):
    worker, write = Worker(database), Writer.write
    worker.send((0, "queued"))

    def fail_after_storing(*arguments):
        write(*arguments)
        raise Unavailable("the answer was lost")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Writer, "write", fail_after_storing)
        worker.send((1, "running"))
    assert [record["state"] for record in worker.send((1, "running"))] == ["running"]


def test_whatever_batches_are_lost_to_crashes_all_of_history_is_sent(database):
    random, worker, sent, crashes = Random(3), Worker(database), [], 0
    log = [framing.decode(framing.encode(each), each.topic, 2**62) for each in records(700, 10, deep=0.5)]
    committed = 0
    while committed < len(log):
        batch = list(islice(log, committed, committed + random.randint(1, 140)))
        due = worker.commit(batch)
        if random.random() < 0.4:
            worker.batch_fold.evict(0)
        if random.random() < 0.3:
            worker, crashes = Worker(database), crashes + 1
        else:
            sent, committed = sent + due, committed + len(batch)
    assert crashes > 1
    assert set(map(tuple, database.rows(IN_SQL))) <= latest(sent)


def in_history(server):
    return {(entity, int(time), *rest) for entity, time, *rest in server.sql(IN_SQL)}


def read_topic(kafka, server, partitions):
    """As a consumer would: with Confluent's deserializer and Phaseline's registry."""
    topic, messages = f"{kafka.prefix}.transitions", []
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "reader", "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, number, -2) for number in range(partitions)])
    while partitions:
        message = consumer.poll(30)
        partitions -= bool(message.error())
        messages += [] if message.error() else [message]
    consumer.close()
    with SchemaRegistryClient({"url": f"{server.url}/registry"}) as registry:
        deserialize, context = AvroDeserializer(registry), SerializationContext(topic, MessageField.VALUE)
        assert registry.get_latest_version(f"{topic}-value").schema_id == 901
        sent = [deserialize(message.value(), context) for message in messages]
    assert [record["stream"] for record in sent] == [message.key().decode() for message in messages]
    return sent


@pytest.mark.system
def test_a_worker_that_dies_between_history_and_the_topic_loses_no_transition(kafka, launch):
    [created] = kafka.admin.create_topics([NewTopic(f"{kafka.prefix}.transitions", 3)]).values()
    created.result()
    flags, on = ["up", *kafka.flags, "--data-dir", "data"], {"PHASELINE_PUBLISH_TRANSITIONS": "true"}
    server = launch(*flags, program=SABOTAGED, **on)
    server.post(*(core_event(0, "Admitted", engine=f"e{number}") for number in range(8)))
    server.post(core_event(9, "RuntimeError", engine="e0"))
    before = read_topic(kafka, server, 3)
    assert latest(before) == in_history(server)

    sabotage(server, "die after history")
    kafka.send(core_event(5, "Ready", engine="e0"))  # It is late, so it also corrects the failure.
    assert server.process.wait(60) == -signal.SIGKILL
    server = launch(*flags, **on)
    until(lambda: server.sql("SELECT count() FROM events") == [(10,)], "history")
    until_folded(server)
    stored = in_history(server)
    assert latest(before) != stored <= latest(read_topic(kafka, server, 3))


def test_the_setting_needs_kafka(tmp_path):
    result = command("up", "--port", 0, "--data-dir", tmp_path, PHASELINE_PUBLISH_TRANSITIONS="true")
    assert (result.returncode, "needs --kafka" in result.stderr) == (2, True)


def test_the_command_prints_the_schema():
    assert json.loads(client_command("schemas", "transitions").stdout)["name"] == "Transition"
