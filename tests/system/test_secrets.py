"""Secrets, and events that format 1 masked, in running servers."""

import pytest

from tests.released import masked
from tests.support.inputs.events import avro, core_event, topic_of
from tests.support.running.servers import command, until_folded

LEAK = "DB_PASSWORD2=hunter2"
STORED = ("SELECT stream, time, event_id, record FROM events", "SELECT id, content FROM dead_letters")


def test_no_reply_quotes_a_secret(launch):
    server = launch("up", "--data-dir", "data")
    events = [core_event(0, "Ready", message=LEAK), {**core_event(0, "Ready"), LEAK: 1}, {"time": LEAK}]
    query = {"query": f"SELECT ( {LEAK}", "format": "CSV"}
    replies = [
        server.http.post("/api/v1/events/pipeline", json=events, params={"wait": True}),
        server.http.post(f"/api/v1/events/{LEAK}", json=events),
        server.get("pipelines", at=LEAK),
        server.get("pipelines", **{LEAK: 1}),
        server.http.post("/private/sql", json=query, headers={"phaseline-client": "tests"}),
    ]
    assert [reply.text for reply in replies if "hunter2" in reply.text or "***" not in reply.text] == []
    assert server.sql("SELECT message FROM events") == [("DB_PASSWORD2=***",)]


@pytest.mark.system
def test_masked_data_of_format_1_takes_the_same_input_by_http_kafka_and_import(launch, kafka, tmp_path):
    assert command("restore", masked.BACKUP, "--data-dir", tmp_path / "data").returncode == 0
    server = launch("up", "--data-dir", "data", *kafka.flags)
    before = [sorted(server.sql(query)) for query in STORED]
    for topic in {topic_of(event) for event in masked.EVENTS}:
        events = [event for event in masked.EVENTS if topic_of(event) == topic]
        server.post(*events)
        kafka.send_bytes(topic, map(avro, events))
    imported = command("import", *masked.write_files(tmp_path), "--namespace", "ns", "--url", server.url)
    assert imported.returncode == 0, imported.stderr
    until_folded(server)
    assert [sorted(server.sql(query)) for query in STORED] == before and len(before[0]) > 70
    assert server.differences() == []
