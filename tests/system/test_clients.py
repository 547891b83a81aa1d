"""Other people's producers, and another registry. `make test-clients` runs these."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Barrier

import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka import Consumer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ingest.publisher import KafkaPublisher
from ingest.schema_registry import UserRegistry
from phaseline.kafka.brokers import Brokers
from phaseline.kafka.topics import durable_producer, ensure_topics
from schemas.topics import Topics
from schemas.wire import framing
from tests.support.inputs.events import START, admitted, avro, core_event, plugin_event
from tests.support.inputs.schemas import TEXTS, changed, field
from tests.support.running.faults import unreliable
from tests.support.running.servers import command, until, until_folded
from tests.support.services.apicurio import QUICK_JAVA, apicurio
from tests.support.services.infrastructure import clickhouse_server
from tests.support.services.programs import needs

pytestmark = pytest.mark.clients
EXAMPLES = Path(__file__).parents[2] / "examples"
KEY = "pipeline.edge.logs.main"


def run(*line, **variables):
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | variables, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def maven(project, *arguments):
    run("mvn", "--quiet", "--batch-mode", "--file", project, *arguments, MAVEN_OPTS=" ".join(QUICK_JAVA))


def starting(source, core):
    """What each example sends."""
    names = {"engine": "edge", "group": "logs", "pipeline": "main", "core": core, "source": source}
    return [{"time": time.time_ns() + n, "type": name, **names} for n, name in enumerate(["Admitted", "Ready"])]


def test_five_clients_write_one_pipeline_at_once(kafka, launch, tmp_path):
    needs("go", "mvn", "javac", "kcat")
    java = shutil.copytree(EXAMPLES / "java", tmp_path / "java", ignore=shutil.ignore_patterns("target"))
    maven(java, "compile")
    quickly = ["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s"]  # A first build compiles the standard library too.
    run("go", "build", "-C", EXAMPLES / "go", *quickly, "-o", tmp_path / "produce", CGO_ENABLED="0", GOGC="800")
    assert command("schemas", "--export", tmp_path).returncode == 0
    schema_file, topic = tmp_path / "pipeline.v1.avsc", f"{kafka.prefix}.pipeline"
    server = launch("up", *kafka.flags, "--data-dir", "data")

    def python(core):
        run(sys.executable, EXAMPLES / "python/produce.py", kafka.address, f"{server.url}/registry", topic, str(core))

    def go(core):
        run(tmp_path / "produce", kafka.address, schema_file, topic, str(core))

    def jvm(core):
        maven(java, "exec:java", f"-Dexec.args={kafka.address} '{schema_file}' {topic} {core}")

    def kcat(core):
        files = [tmp_path / f"{core}-{n}.bin" for n in range(2)]
        for file, event in zip(files, starting("kcat", core), strict=True):
            file.write_bytes(avro(event))
        run("kcat", "-P", "-b", kafka.address, "-t", topic, *files)

    def aiokafka(core):
        async def send():
            async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
                for event in starting("aiokafka", core):
                    await producer.send_and_wait(topic, avro(event), KEY.encode())

        asyncio.run(send())

    clients = {"java": jvm, "python": python, "go": go, "kcat": kcat, "aiokafka": aiokafka}
    together = Barrier(len(clients))

    def keep_writing(number, client):
        """Each starts new cores until the slowest, Java, has started its one. So their writes overlap."""
        together.wait()
        cores = [number]
        client(number)
        while client is not jvm and not writers["java"].done():
            wait([writers["java"]], timeout=2)
            cores.append(cores[-1] + len(clients))
            client(cores[-1])
        return cores

    writers = {}
    with ThreadPoolExecutor(len(clients)) as pool:
        for number, (source, client) in enumerate(clients.items()):
            writers[source] = pool.submit(keep_writing, number, client)
    sources = {core: source for source, writer in writers.items() for core in writer.result()}
    until_folded(server)

    pipeline = server.get("pipelines/edge/logs/main").json()
    assert (pipeline["state"], server.get("pipelines/edge/logs/main/readyz").status_code) == ("RunningAll", 200)
    assert {core["core"]: core["state"] for core in pipeline["cores"]} == dict.fromkeys(sources, "Running")
    stored = server.sql("SELECT core, source, type FROM events ORDER BY core, time")
    assert stored == [(core, sources[core], name) for core in sorted(sources) for name in ("Admitted", "Ready")]
    assert server.items("dead-letters") == server.differences() == []


@pytest.fixture(scope="module")
def registry_url(tmp_path_factory):
    needs("java")
    with apicurio(tmp_path_factory.mktemp("apicurio")) as url:
        yield url


@pytest.fixture
def registry(registry_url):
    with SchemaRegistryClient({"url": registry_url}) as client:
        yield client


def test_a_worker_reads_by_the_users_registry_and_waits_out_its_outage(kafka, launch, registry_url, registry, tmp_path):
    def serialized(text, second, event_type, **fields):
        event = core_event(0, event_type, time=START + second * 10**9, **fields)
        return AvroSerializer(registry, text)(
            event, SerializationContext(f"{kafka.prefix}.pipeline", MessageField.VALUE)
        )

    with clickhouse_server(tmp_path / "server") as clickhouse, unreliable(registry_url) as proxy:
        flags = [*kafka.flags, "--clickhouse", clickhouse, "--schema-registry", proxy.url.replace("//", "//u:hunter2@")]
        worker, api = launch("worker", *flags), launch("api", *flags)
        elsewhere = (Topics("", 8).partition("pipeline.e.g.p") + 1) % 8
        values = [
            serialized(TEXTS["pipeline.v1"], 0, "Admitted"),
            serialized(changed("pipeline.v1", field("core", "string")), 1, "Ready", core="zero"),
            avro(core_event(1, "Ready")),  # 101 means nothing to this registry
            b"\0" + b"\xf0" * 16 + avro(core_event(1, "Ready"))[5:],
        ]
        kafka.send_bytes("pipeline", values, partition=elsewhere)
        api.post(core_event(2, "Ready"))
        until_folded(api)
        assert [core["state"] for core in api.items("cores")] == ["Running"]
        api.post(plugin_event(0, "queued"))
        assert registry.get_versions(f"{kafka.prefix}.plugin-value") == [1]
        causes = [cause for [cause] in api.sql("SELECT cause FROM dead_letters ORDER BY origin")]
        expected = ["incompatible with pipeline.v1: its `core`", "id 101: it does not exist", "16-byte id"]
        assert all(part in cause for part, cause in zip(expected, causes, strict=True)), causes

        proxy.mode = "down"
        newer = changed("pipeline.v1", field("region", "string", default=""))
        kafka.send_bytes("pipeline", [serialized(newer, 3, "ShutdownRequested", region="eu")], partition=elsewhere)
        until(lambda: "waiting for the schema registry" in worker.http.get("/readyz").text, "the worker to say so")
        kafka.send_bytes("pipeline", [serialized(newer, 4, "Drained")])
        until(lambda: proxy.faults >= 3, "retries")
        assert [worker.http.get(probe).status_code for probe in ("/livez", "/readyz")] == [200, 503]
        proxy.mode = None
        until_folded(api)

        assert worker.http.get("/readyz").status_code == 200
        assert [core["state"] for core in api.items("cores")] == ["Stopped"]
        assert api.sql("SELECT attributes['extra.region'] FROM events WHERE engine = 'e' ORDER BY time") == [
            ("",),
            ("",),
            ("eu",),
            ("",),
        ]
        assert (len(api.items("dead-letters")), api.differences()) == (len(expected), [])
        assert "hunter2" not in worker.output + api.output
        with pytest.raises(SchemaRegistryError, match="Give your client that registry's address"):
            SchemaRegistryClient({"url": f"{api.url}/registry"}).get_schema(101)

        proxy.mode = "down"
        kafka.send(core_event(5, "Ready"))
        until(lambda: worker.http.get("/readyz").status_code == 503, "the next outage")
        assert worker.stop() == 0


def test_what_phaseline_writes_is_readable_through_the_users_registry(kafka, registry_url, registry):
    topics = Topics(kafka.prefix, 1)
    kafka_topics = [topics.source("pipeline"), topics.source("plugin")]
    theirs = registry.register_schema(f"{kafka_topics[1]}-value", Schema(changed("plugin.v2", field("site", "string"))))
    events = [core_event(0, "Ready"), plugin_event(0, "queued")]

    async def publish():
        await ensure_topics(Brokers.plaintext(kafka.address), topics)
        async with durable_producer(Brokers.plaintext(kafka.address)) as producer:
            for _ in range(2):  # The second finds what the first registered.
                publisher = KafkaPublisher(producer, topics, registry=UserRegistry(registry_url, topics))
                await publisher.send([admitted(event) for event in events], wait=False)
            await KafkaPublisher(producer, topics).send([admitted(events[0])], wait=False)

    asyncio.run(publish())
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": kafka.prefix, "auto.offset.reset": "earliest"})
    consumer.subscribe(kafka_topics)
    messages = consumer.consume(5, timeout=60)
    consumer.close()
    [fixed] = [message for message in messages if message.headers()]
    assert (fixed.headers(), framing.id_in(fixed.value())) == ([framing.FIXED_IDS], 101)
    read = AvroDeserializer(registry)
    types = [
        read(m.value(), SerializationContext(m.topic(), MessageField.VALUE))["type"] for m in messages if m is not fixed
    ]
    assert sorted(types) == ["Ready", "Ready", "queued", "queued"]
    assert registry.get_versions(f"{kafka_topics[0]}-value") == [1]
    assert registry.get_versions(f"{kafka_topics[1]}-phaseline.PluginEvent") == [1]
    assert registry.get_latest_version(f"{kafka_topics[1]}-value").schema_id == theirs
