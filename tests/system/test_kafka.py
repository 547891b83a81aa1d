"""What only happens with a broker in between."""

import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count, product

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from schemas.topics import Topics
from tests.support.inputs.events import START, avro, core_event, plugin_event
from tests.support.running.servers import command, until, until_folded
from tests.support.services.infrastructure import clickhouse_server


@pytest.mark.system
def test_bad_messages_become_dead_letters_and_good_ones_land(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    secret = "--password hunter2"
    good = [avro(plugin_event(n, "completed", f"r{n}", args=secret)) for n in range(10)]
    bad = {
        "not Confluent framing": b"garbage",
        "value is null": None,
        "0 bytes": b"",
        "cannot hold": b"\0\0",
        "truncated Avro": good[0][:-9],
        "trailing bytes": good[0] + b"\0",
        "unknown schema id 999": b"\0\0\0\x03\xe7" + good[0][5:],
        "`plugin` is missing": avro(plugin_event(0, "queued", args=secret, plugin="")),
        "milliseconds": avro(plugin_event(0, "queued", args=secret, time=START // 10**6)),
    }
    kafka.send_bytes(
        "plugin", [good[0], *(v for pair in zip(bad.values(), good[1:], strict=True) for v in pair)], partition=3
    )
    until_folded(server)

    assert len(server.items("plugin-runs", state="completed")) == 10
    letters = {letter["origin"]: letter for letter in server.items("dead-letters")}
    assert len(letters) == len(bad)
    for number, cause in enumerate(bad):
        assert cause in letters[f"{kafka.prefix}.plugin partition 3 offset {2 * number + 1}"]["cause"]
    assert "hunter2" not in repr(letters) + repr(server.sql("SELECT * FROM dead_letters"))
    decodable = "SELECT JSONExtractString(content, 'args'), raw FROM private_dead_letters WHERE content != ''"
    assert server.sql(decodable) == [("--password ***", "")] * 2
    assert server.sql("SELECT raw FROM private_dead_letters WHERE cause LIKE 'not Confluent%'") == [("garbage",)]
    first = server.get("dead-letters", limit=5).json()
    assert first["items"] + server.items("dead-letters", cursor=first["next"]) == list(letters.values())


@pytest.mark.system
def test_schema_versions_interleave_in_one_partition(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    events = [plugin_event(n, "completed", f"r{n}", pod_uid=f"u{n}") for n in range(4)]
    messages = [avro(event, f"plugin.v{n % 2 + 1}") for n, event in enumerate(events)]
    kafka.send_bytes("plugin", messages, key="plugin.N1.g.p", partition=Topics("", 8).partition("plugin.N1.g.p"))
    until_folded(server)
    assert server.sql("SELECT schema_version FROM events ORDER BY time") == [(1,), (2,), (1,), (2,)]
    assert [run["detail"]["pod_uid"] for run in server.items("plugin-runs")] == [None, "u1", None, "u3"]


@pytest.mark.system
def test_any_codec_partitioner_and_key_reach_one_stream(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    ways = [("consistent_random", "pipeline.e.g.p"), ("murmur2_random", "pipeline.e.g.p"), ("fnv1a", b"\xff")]
    cores = list(enumerate(product(codecs, [*ways, ("random", None)])))
    for core, (codec, (partitioner, key)) in cores:
        config = {"compression.type": codec, "partitioner": partitioner, "enable.idempotence": False}
        producer = kafka.producer(**config)
        for second, event_type in ((1, "Ready"), (0, "Admitted")):
            # librdkafka sends a batch as it is unless compression makes it smaller.
            value = avro(core_event(second, event_type, core, message="padding " * 100))
            producer.produce(f"{kafka.prefix}.pipeline", value, key, headers={"trace": b"\xff", "empty": None})
        assert producer.flush(60) == 0
    guid = {"__value_schema_id": b"\1" + b"g" * 16}
    kafka.send_bytes("pipeline", [avro(core_event(2, "Drained"))[5:]], headers=guid)
    until_folded(server)
    assert [core["state"] for core in server.items("cores")] == ["Running"] * len(cores)
    assert server.sql("SELECT count() FROM events") == [(2 * len(cores),)]
    [letter] = server.items("dead-letters")
    assert "GUID in the header `__value_schema_id`" in letter["cause"]


@pytest.mark.system
def test_only_committed_transactions_count_and_their_markers_are_no_lag(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    producer = kafka.producer(**{"transactional.id": kafka.prefix, "compression.type": "zstd"})
    producer.init_transactions(60)
    for second, (event, commit) in enumerate([("Admitted", True), ("Ready", True), ("RuntimeError", False)]):
        producer.begin_transaction()
        producer.produce(f"{kafka.prefix}.pipeline", avro(core_event(second, event)), partition=0)
        producer.flush(60)
        (producer.commit_transaction if commit else producer.abort_transaction)(60)
    until_folded(server)
    assert server.sql("SELECT type FROM events ORDER BY time") == [("Admitted",), ("Ready",)]


@pytest.mark.system
def test_a_clean_stop_commits_every_offset(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data")
    server.post(*(core_event(n, "Admitted") for n in range(50)))
    assert server.stop() == 0
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": f"{kafka.prefix}.workers"})
    home = TopicPartition(f"{kafka.prefix}.pipeline", Topics("", 8).partition("pipeline.e.g.p"))
    assert consumer.committed([home], timeout=30)[0].offset == 50
    consumer.close()


@pytest.mark.system
def test_an_embedded_folder_opens_on_kafka_and_back(kafka, launch):
    types = ["Admitted", "Ready", "ShutdownRequested", "Drained"]
    for second, (event, state) in enumerate(zip(types, ["Starting", "Running", "Draining", "Stopped"], strict=True)):
        server = launch("up", *(kafka.flags if second % 2 else []), "--data-dir", "data")
        server.post(core_event(second, event))
        assert [core["state"] for core in server.items("cores")] == [state]
        assert server.differences() == []
        assert server.stop() == 0
    result = command("up", *kafka.flags, "--port", 0, "--data-dir", server.folder / "other")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and "use the history that these topics were folded into" in result.stderr


@pytest.mark.system
def test_evicted_streams_are_still_served_and_can_come_back(kafka, launch):
    server = launch("up", *kafka.flags, "--data-dir", "data", PHASELINE_EVICT_AFTER="0")
    server.post(core_event(0, "DeleteRequested"), core_event(1, "Deleted"))
    until(lambda: server.sql("SELECT 1 FROM private_history WHERE version % 2 = 1"), "the eviction")
    server.stop()
    server = launch("up", *kafka.flags, "--data-dir", "data")
    assert [pipeline["state"] for pipeline in server.items("pipelines")] == ["Deleted"]
    assert server.get("pipelines/e/g/p/readyz").status_code == server.get("readyz", engine="e").status_code == 503
    server.post(core_event(2, "Admitted", 1))
    assert [core["state"] for core in server.items("cores")] == ["Deleted", "Starting"]
    assert server.differences() == []


@pytest.mark.system
def test_workers_share_partitions_and_the_api_says_when_none_is_left(kafka, launch, tmp_path):
    with clickhouse_server(tmp_path / "server") as clickhouse:
        flags = [*kafka.flags, "--clickhouse", clickhouse]
        first, api = launch("worker", *flags), launch("api", *flags, PHASELINE_STALE_AFTER="3")

        def step(second, event_type, state):
            api.post(*(core_event(second, event_type, engine=f"e{n}") for n in range(40)))
            assert [core["state"] for core in api.items("cores")] == [state] * 40

        step(0, "Admitted", "Starting")
        second = launch("worker", *flags)
        step(1, "Ready", "Running")
        assert first.stop() == 0
        step(2, "UpdateAdmitted", "Updating")
        assert api.differences() == []

        with ThreadPoolExecutor() as pool:  # A replica that starts under traffic misses some checkpoints.
            starting, seconds = pool.submit(launch, "api", *flags), count(10)
            while not starting.done():
                second_now = next(seconds) / 1000
                api.post(core_event(second_now, "Admitted", engine=f"busy{second_now}"))
        until_folded(starting.result())
        assert starting.result().items("cores") == api.items("cores")

        second.stop(signal.SIGKILL)
        api.post(core_event(3, "RuntimeError", engine="e0"), wait=False)
        until(lambda: api.get("readyz", engine="e0").json()["freshness"]["stale"], "the API to go stale")
        response = api.get("pipelines/e0/g/p/readyz")
        assert (response.status_code, response.json()["status"], response.json()["freshness"]["lag"]) == (
            200,
            "unknown",
            1,
        )


def test_unequal_partition_counts_are_refused(kafka, tmp_path):
    admin = AdminClient({"bootstrap.servers": kafka.address})
    for created in admin.create_topics(
        [NewTopic(f"{kafka.prefix}.plugin", 2), NewTopic(f"{kafka.prefix}.pipeline", 3)]
    ).values():
        created.result()
    result = command("up", *kafka.flags, "--port", 0, "--data-dir", tmp_path)
    assert result.returncode == 1 and "equal partition counts" in result.stderr
