"""No record can stop a worker: odd but valid ones go from Avro through the fold and the engine to the API."""

import asyncio
import time
from collections import Counter

import pytest
from fastapi.testclient import TestClient
from msgspec import inspect
from prometheus_client import CollectorRegistry

from lifecycles.catalog import Catalog
from lifecycles.declared.reading import read_declarations
from lifecycles.engine import fold as folding
from lifecycles.findings.config import read_findings
from lifecycles.pipeline.cores import advance
from lifecycles.shipped import shipped_domains
from phaseline.operations.verify import verify
from query_api.app import query_app
from query_api.state.reader import Reader
from schemas.dead_letters import DeadLetter
from schemas.errors import BadRecord
from schemas.records.kubernetes_parts import CONTROLLERS
from schemas.times import SECOND
from schemas.versions import NEWEST
from schemas.wire import framing
from tests.support.inputs import pods
from tests.support.inputs.declarations import STORE
from tests.support.inputs.events import START, anomalies, at, avro, core_event, fold
from tests.support.inputs.mutation import ODD_NUMBERS, ODD_TEXT, rounds
from tests.support.running.in_process import Keeper, plant

CATALOG = Catalog(shipped_domains(declarations=read_declarations([STORE | {"fields": ["a"]}])))
TEXT = [text for text in ODD_TEXT if text != "\ud800"]  # which Avro cannot hold
TIMES = [*[at(0), at(5)] * 9, *(text for text in TEXT if "T" in text and text[0].isdigit())]
STATES = [state for each in CATALOG.lifecycles.values() for kind in each.kinds for state in kind.states]
LIKELY = {
    **dict.fromkeys(["created", "started", "finished", "deletion_requested", "first_seen", "time"], TIMES),
    **dict.fromkeys(["updated", "last_scheduled", "last_succeeded"], TIMES),
    "status": ["True", "False", "Unknown"],
    "phase": [*STATES, "Succeeded"],
    "outcome": STATES,
    "reason": ["Pulling", "Pulled", "OOMKilled", "RuntimeError"],
    "message": [ODD_TEXT[-1], 'Successfully pulled image "i"'],
    "step": ["stop-recording:a", "stop-emulator:a"],
    "type": ["Ready", "DisruptionTarget", "PodScheduled", "Initialized", "Available", "Complete", "Failed"],
    "policy": ['{"core_probe": {"expected_cores": 99999999999999999999}}', '{"ready_if": []}', '{"live_if": [[]]}'],
}
STREAM_NAMES = {
    "pipeline": ["engine", "group", "pipeline"],
    "plugin": ["node", "goal", "plugin"],
    "kubernetes": ["cluster", "uid"],
    "emulator": ["namespace", "workflow_id", "host"],
    "declared": ["store", "till"],
}


def odd_value(name, kind, random):
    match kind:
        case inspect.StrType():
            choices = LIKELY.get(name, "ab") if random.random() < 0.7 or LIKELY.get(name) is TIMES else TEXT
            return random.choice(choices)[: kind.max_length]
        case inspect.IntType():
            return random.choice([number for number in [0, 1, *ODD_NUMBERS] if kind.ge <= number <= kind.le])
        case inspect.BoolType():
            return random.random() < 0.5
        case inspect.LiteralType():
            return random.choice(kind.values)
        case inspect.UnionType():
            return odd_value(name, kind.types[0], random)
        case inspect.ListType():
            return [odd_value(name, kind.item_type, random) for _ in range(random.randrange(4))]
        case inspect.DictType():
            return {random.choice(["id", *TEXT]): random.choice(TEXT) for _ in range(random.choice([1, 40]))}
    share = random.choice([0.1, 0.5, 0.9])
    chosen = [field for field in kind.fields if field.required or random.random() < share]
    return {field.name: odd_value(field.name, field.type, random) for field in chosen}


def about_an_object(event_type, random):
    """The fields of a Kubernetes record that must fit its type."""
    kinds = {"Pod": [""], "Node": ["Node"], "Workload": CONTROLLERS, "Job": ["CronJob"]}
    fitting = next((own for start, own in kinds.items() if event_type.startswith(start)), ["", "Node", "Job"])
    kind = random.choice(fitting)
    names = {"namespace": "a", "name": "a"} if kind else {}
    sight = {"watches": random.choice(["", "workload", "node"]), "seen_by": random.choice(["", "list", "watch"])}
    return {"kind": kind, **sight, **names}


def odd_messages(topic, random):
    """Of a few streams, so that they meet."""
    kind, names = inspect.type_info(NEWEST[topic].record_type), STREAM_NAMES[topic]
    types = [
        name for each in CATALOG.lifecycles.values() if each.topic == topic for name in each.ranks or ["host.snapshot"]
    ]
    stream = {name: random.choice([*TEXT[1:], *"ab" * 9])[:256] for name in names}
    for _ in range(60):
        fields = {**odd_value("", kind, random), **stream}
        fields["time"] = random.choice([946_684_800 * SECOND, *(START + step * SECOND // 2 for step in range(20))])
        fields["type"] = random.choice(types if random.random() < 0.9 else ["Heartbeat", "WatchGap", "Retired", "\0"])
        fields |= about_an_object(fields["type"], random) if topic == "kubernetes" else {}
        if topic == "declared":
            own = {"store": fields.pop("store"), "till": random.choice([fields.pop("till"), *"ab"])}
            fields |= {"lifecycle": "store", "names": own, "fields": {"a": random.choice(TEXT)}}
        elif fields["type"] == "Retired" and random.random() < 0.5:
            fields |= {names[1]: "", "attributes": {"id": random.choice(["pw=a.b", "pod.a", "a." + "é" * 9999])}}
        yield avro(fields, f"{topic}.v{NEWEST[topic].version}")


def commit(node, topic, messages):
    events, letters = [], []
    for message in messages:
        try:
            events.append(framing.decode(message, topic, time.time_ns(), schemas=CATALOG.schemas))
        except BadRecord as bad:
            letters.append(DeadLetter(str(hash(message)), START, topic, "", bad.cause, bad.masked_content))
    node.view.apply(node.batch_fold.commit(events, letters, 0))
    node.refold()
    return Counter(events=len(events), letters=len(letters))


def check_answers(database, node):
    assert asyncio.run(verify(database, node.view)).differences == []
    app = query_app(
        Reader(node.view, database), read_findings(database.catalog, None), asyncio.Event(), CollectorRegistry()
    )
    with TestClient(app) as client:

        def get(path, **parameters):
            answer = client.get(f"/api/v1/{path}", params=parameters)
            assert answer.status_code == 200 or (path == "readyz" and "detail" not in answer.json()), answer.text
            return answer.json()

        database.rows("SELECT * FROM phaseline.rollouts")
        get("findings"), get("findings", at=at(9)), get("dead-letters")
        for kind in (kind for lifecycle in database.catalog.lifecycles.values() for kind in lifecycle.kinds):
            for item in get("entities", kind=kind.name)["items"][:2]:
                get("timeline", id=item["id"])
                if kind.name == "pipeline":
                    get("readyz", **{name: item[name] for name in STREAM_NAMES["pipeline"]})


@pytest.mark.parametrize("topic", NEWEST)
@pytest.mark.system
def test_odd_records_are_folded_refolded_and_shown(database, topic):
    database = database.with_catalog(CATALOG)
    node, counts = Keeper(database), Counter()
    batches = [list(odd_messages(topic, random)) for random in rounds(6)]
    for part in range(3):
        counts += commit(node, topic, [message for batch in batches for message in batch[part::3]])
        node = Keeper(database)  # After a restart, what is late is refolded from history.
    assert counts["events"] > counts["letters"]
    check_answers(database, node)


def test_a_rule_that_raises_is_flagged_and_moves_nothing(database, monkeypatch, rules_may_raise):
    def faulty(instance, core, record, effects):
        return {}[object()] if record.message == "poison" else advance(instance, core, record, effects)

    monkeypatch.setattr("lifecycles.pipeline.cores.advance", faulty)
    poison = core_event(2, "RuntimeError", message="poison")
    with pytest.raises(KeyError):  # as in every other test
        fold(poison)

    monkeypatch.setattr(folding, "RULE_FAULTS", rules_may_raise)
    Keeper(database).commit(core_event(0, "Admitted"), poison)
    node = Keeper(database)
    node.commit(core_event(1, "Ready"), core_event(3, "UpdateAdmitted"))
    assert database.rows("SELECT type, anomalies FROM phaseline.events WHERE notEmpty(anomalies)") == [
        ("RuntimeError", [f"rule_error: KeyError in {__name__}.faulty"])
    ]
    assert database.rows("SELECT state FROM phaseline.entities WHERE kind = 'core'") == [("Updating",)]
    check_answers(database, node)

    # What an earlier release stored names a function that has since moved. The kind of error must still agree.
    for stored, differing in (("KeyError in lifecycles.table.move", 0), ("TypeError in lifecycles.table.move", 1)):
        plant(database, f"['rule_error: {stored}'] AS anomalies", "notEmpty(anomalies)")
        assert asyncio.run(verify(database, node.view)).different_streams == differing


def test_a_state_cannot_outgrow_the_changelog():
    error = dict.fromkeys(["error_kind", "message", "source", "node", "node_kind"], "😀" * 1024)
    cores = [core_event(0, "Admitted", core) for core in range(400)]
    *_, before, refused, after = fold(*cores, core_event(1, "RuntimeError", None, error=error), core_event(2, "Ready"))
    assert anomalies([refused]) == ["state_too_large: a stream's state holds at most 8 MiB"]
    assert refused.point.state == before.point.state
    assert after.effects.transitions[0].state == "Running"


def test_a_pod_keeps_a_bounded_part_of_its_containers_labels_and_pulls():
    def snapshot(version):
        names = [f"{version}-{number}" for number in range(1000)]
        parts = {"containers": [{"name": name} for name in names], "labels": dict.fromkeys(names, "")}
        return {"time": at(0), "type": "PodObserved", "sequence": version, "cluster": "c", "uid": "u1", **parts}

    def pull(number, duration):
        return pods.k8s_event(f"e{number}", "Pulled", number, message=f'Successfully pulled image "i" in {duration}')

    pulls = [pull(number, duration) for number, duration in enumerate(["999999999h", "2000000h"] * 20)]
    detail = pods.the_pod(snapshot(1), snapshot(2), *pulls).detail
    assert (len(detail["containers"]), len(detail["labels"])) == (256, 256)
    assert {each["total_ns"] for each in detail["image_pulls"]} == {None, 2_000_000 * 3600 * SECOND}


@pytest.mark.parametrize(
    "fields",
    [core_event(0, "Ready", reason="pw=a " * 51), core_event(0, "Retired", group="", attributes={"id": "pw=a.b"})],
)
def test_a_record_that_masking_would_make_unreadable_is_a_dead_letter(fields):
    with pytest.raises(BadRecord, match="once its secrets are masked") as refused:
        framing.decode(avro(fields), "pipeline", START)
    assert "pw=***" in refused.value.masked_content
