"""Declarations that come, change and go on real Kafka. All events are simulated."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from io import BytesIO
from itertools import count
from threading import Event

import fastavro
import pytest
from confluent_kafka import Consumer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from schemas.times import parse_time
from schemas.versions import TRANSITIONS
from tests.support.inputs.declarations import CHANGED_JOB, JOB, STORE, job_event, job_events, till_event
from tests.support.inputs.events import at, core_event
from tests.support.running.faults import group_members
from tests.support.running.in_process import client_command
from tests.support.running.servers import command, until, until_folded
from tests.support.services.infrastructure import clickhouse_server

pytestmark = pytest.mark.system
JOBS = 20
PARCEL = {"name": "parcel", "names": ["repo", "number"]}
RESULTS = [
    "SELECT * FROM job_entities ORDER BY id",
    "SELECT * FROM transitions WHERE kind = 'job' ORDER BY id, position",
    "SELECT * FROM intervals WHERE kind = 'job' ORDER BY id, start",
    "SELECT stream, position, type, anomalies FROM events WHERE startsWith(stream, 'job.') ORDER BY stream, position",
]
OTHER_ROWS = (
    "SELECT role, stream, time, event_id, nth, version FROM private_history FINAL"
    " WHERE splitByChar('.', stream)[1] IN ('store', 'pipeline') ORDER BY ALL"
)


@pytest.fixture
def config(tmp_path):
    """Gives the flag for a config file with these declarations."""
    numbers = count()

    def written(*declarations, **settings):
        path = tmp_path / f"config-{next(numbers)}.yaml"
        path.write_text(json.dumps({"lifecycles": declarations, **settings}))
        return ["--config", path]

    return written


def states_served(api):
    return {item["id"]: item["state"] for item in api.items("entities", kind="job")}


def test_a_declaration_changes_under_load_while_a_worker_is_killed(kafka, launch, config, tmp_path):
    with clickhouse_server(tmp_path / "server") as clickhouse, ThreadPoolExecutor(1) as pool:
        flags = [*kafka.flags, "--clickhouse", clickhouse]
        old = config(JOB, STORE, partitions=2, findings={"stuck": {"job": {"queued": "1h"}}})
        starting = [launch(role, *flags, *old, wait=False) for role in ("worker", "worker", "api")]
        first, second, api = (each.ready() for each in starting)
        kafka.send(till_event(0, "online"), till_event(1, "offline", "t2"))
        kafka.send(core_event(0, "Admitted"), core_event(1, "Ready"))
        until(lambda: api.sql("SELECT count() FROM events") == [(4,)], "the other lifecycles' events")
        until_folded(api)
        others, sent, enough = api.sql(OTHER_ROWS), [], Event()

        def produce():
            """With no key, and each time with a late event and a repeat. The API must answer throughout."""
            for second in count(0, 2):
                events = job_events([second + 2], JOBS) + job_events([second + 1], 1)
                kafka.send(*events, events[0])
                sent.extend(events)
                states_served(api)
                if enough.wait(0.5):
                    return

        producing = pool.submit(produce)
        try:
            assert first.stop() == 0
            launch("worker", *flags, *config(CHANGED_JOB, STORE, PARCEL))
            kafka.send(*(job_event(0, "packed", number, "parcel") for number in range(8)))
            until(lambda: group_members(kafka) == 2, "both workers")
            until(lambda: api.get("entities", kind="parcel").status_code == 200, "the added lifecycle")
            assert api.get("entities", kind="job", state="failed").status_code != 200  # The old worker holds it back.
            second.stop(signal.SIGKILL)
            until(lambda: api.get("entities", kind="job", state="failed").status_code == 200, "the change")
            launch("worker", *flags, *old)  # as a supervisor would
        finally:
            enough.set()
        producing.result()
        until_folded(api)
        until(lambda: not api.items("refolds"), "the refold")

        imported = launch("up", "--data-dir", "imported", *config(CHANGED_JOB))
        rows = ({"time": each["time"], "type": each["type"], **each["names"], **each["fields"]} for each in sent)
        (tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, rows)))
        done = client_command("import", "--lifecycle", "job", tmp_path / "jobs.jsonl", "--url", imported.url)
        assert done.returncode == 0, done.stderr
        assert api.sql("SELECT count() FROM transitions WHERE state = 'failed'") > [(0,)]
        assert [api.sql(query) for query in RESULTS] == [imported.sql(query) for query in RESULTS]
        assert states_served(api) == states_served(imported)
        assert api.sql(OTHER_ROWS) == others
        assert api.sql("SELECT max(revision) FROM private_declarations") == [(3,)]  # first, added, changed
        assert (len(api.items("entities", kind="parcel")), api.items("dead-letters"), api.differences()) == (8, [], [])


def transitions_sent(kafka, wanted):
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": kafka.prefix, "auto.offset.reset": "earliest"})
    consumer.subscribe([f"{kafka.prefix}.transitions"])
    records = {}

    def has_all():
        for message in consumer.consume(100, 0.2):
            record = fastavro.schemaless_reader(BytesIO(message.value()[5:]), TRANSITIONS.parsed)
            records[record["transition_id"]] = record
        return len(records) >= wanted

    until(has_all, "the transitions")
    consumer.close()
    return list(records.values())


def test_records_of_an_undeclared_lifecycle_wait_as_dead_letters(kafka, launch, config):
    flags = [*kafka.flags, "--data-dir", "data"]
    server = launch("up", *flags, *config(partitions=2))
    schema = (files("schemas") / "avro/declared.v1.avsc").read_text()
    serializer = AvroSerializer(SchemaRegistryClient({"url": f"{server.url}/registry"}), schema)
    context = SerializationContext(f"{kafka.prefix}.declared", MessageField.VALUE)

    def encoded(second, event_type, **names):
        event = job_event(second, event_type, branch="main")
        return serializer(event | {"time": parse_time(event["time"]), "names": names}, context)

    # An invalid record's value under such a name would be masked, and come back as another entity's.
    good = [encoded(second, name, repo="r", token="a7") for second, name in enumerate(["queued", "running"])]
    misnamed = encoded(0, "queued", repo="r", tokens="b")
    kafka.send_bytes("declared", [good[1], misnamed])
    kafka.send_bytes("declared", good[:1], key=b"foreign")
    until_folded(server)
    assert ["`job` is not declared" in each["cause"] for each in server.items("dead-letters")] == [True] * 3
    server.stop()

    server = launch("up", *flags, *config(JOB | {"names": ["repo", "token"]}, publish_transitions=True))
    report = json.loads(client_command("dead-letters", "redrive", "--all", "--json", "--url", server.url).stdout)
    [failed] = report["failed"]
    assert (report["redriven"], "`tokens` is not one of the `names` of job" in failed["cause"]) == (2, True)
    kafka.send_bytes("declared", good, key=b"foreign")  # Repeats are known as such.
    until_folded(server)
    assert server.sql("SELECT token, state, branch FROM job_entities") == [("a7", "running", "main")]
    assert (server.sql("SELECT count() FROM events"), server.differences()) == ([(2,)], [])
    sent = {(each["kind"], each["state"], each["fields"]["token"]) for each in transitions_sent(kafka, 2)}
    assert sent == {("job", "queued", "a7"), ("job", "running", "a7")}
    server.stop()

    server = launch("up", *flags, *config())  # The changelog still has its head.
    paths = server.http.get("/openapi.json").json()["paths"]
    for path in (each for each in paths if "get" in paths[each] and "{" not in each and "changes" not in each):
        answer = server.http.get(path, params={"from": "2001-01-01T00:00:00Z"} if path.endswith("s") else {})
        assert answer.status_code != 500 and server.http.get(path).status_code != 500, path
        assert "job.r" not in answer.text, path
    assert (server.sql("SELECT state FROM entities"), server.differences()) == ([("running",)], [])
    assert "Traceback" not in server.output


def test_intake_heartbeats_rebuild_backup_and_erase_work_together_on_kafka(kafka, launch, config, tmp_path):
    with clickhouse_server(tmp_path / "server") as clickhouse:
        flags = [*kafka.flags, "--clickhouse", clickhouse]
        worker = launch("worker", *flags, *config(JOB, STORE, partitions=2))
        api = launch("api", *flags, *config(JOB, STORE, partitions=2))

        def post(*rows):
            assert api.http.post("/api/v1/events/job?wait=true", json=rows).json()["accepted"] == len(rows)

        def run(*arguments):
            done = command(*arguments)
            assert done.returncode == 0, done.stderr + done.stdout

        rows = [{"time": at(n), "type": "running", "repo": "r", "number": n, "runner": "x"} for n in range(4)]
        post(*rows)
        assert len(api.items("entities", kind="job")) == 4
        heartbeat = {"time": at(1), "type": "Heartbeat", "lifecycle": "store", "names": {"store": "s"}, "ttl": 5}
        kafka.send(till_event(0, "online"), heartbeat, *(job_event(9, "crashed", n) for n in range(4)))  # with no key
        until_folded(api)
        assert api.get("readyz", kind="store", store="s").json()["reason"] == "StoreSilent"
        run("erase", "job.r.0", "--yes", "--url", api.url)

        assert worker.stop() == 0
        launch("worker", *flags, *config(CHANGED_JOB, STORE))
        until(lambda: api.get("entities", kind="job", state="failed").status_code == 200, "the change")
        post(*rows)  # What was erased stays so, though it now has a further field.
        run("rebuild", "--url", api.url)
        until(lambda: not api.items("refolds"), "the refold")
        jobs = "SELECT number, state, runner FROM job_entities ORDER BY number"
        assert api.sql(jobs) == [(number, "failed", "x") for number in "123"]
        assert (api.sql("SELECT count() FROM events"), api.differences()) == ([(8,)], [])

        run("backup", tmp_path / "copy", "--url", api.url)
        run("restore", tmp_path / "copy", "--data-dir", tmp_path / "restored")
        restored = launch("up", "--data-dir", "restored")
        queries = [*RESULTS, "SELECT id, probe, reason, start FROM verdict_intervals ORDER BY ALL"]
        assert [restored.sql(each) for each in queries] == [api.sql(each) for each in queries]
        assert restored.differences() == []
