"""The rules of a declared lifecycle, case by case."""

from copy import deepcopy
from functools import reduce
from itertools import permutations

import msgspec
import pytest

from lifecycles.declared.declaration import MAX_ATTRIBUTES, MAX_FIELDS, MAX_MEMBERS
from lifecycles.engine import fold
from schemas.errors import BadRecord
from schemas.wire import framing
from tests.support.inputs.events import START, avro
from tests.support.running.declaring import DECLARED, catalog_of, event, job, read, till

CATALOG = catalog_of(DECLARED)


def folded(*events, catalog=CATALOG):
    own = [read(catalog, each) for each in events]
    return catalog.fold_stream(own[0].stream, own)


def entities(steps, catalog=CATALOG):
    stream = steps[0].event.stream
    return {each.id: each for each in catalog.lifecycle_of(stream).entities(stream, steps[-1].point.state)}


def states(steps):
    return [move.state for step in steps for move in step.effects.transitions]


def anomalies(steps):
    return [text for step in steps for text in step.effects.anomalies]


@pytest.mark.parametrize(
    ("types", "passed", "flagged"),
    [
        ("waiting success", "queued success", []),
        ("failure in_progress", "failure in_progress", []),
        ("QUEUED Success", "queued success", []),
        ("success queued", "success", ["illegal_transition: ci_job cannot go from success to queued"]),
        ("paused queued paused", "queued", ["unknown_type: paused"] * 2),
    ],
)
def test_moves(types, passed, flagged):
    steps = folded(*(job(second, each) for second, each in enumerate(types.split())))
    assert (states(steps), anomalies(steps)) == (passed.split(), flagged)


def test_events_of_one_instant_follow_the_declared_moves():
    steps = folded(job(0, "in_progress"), job(1, "queued"), job(1, "failure"))
    assert (states(steps), anomalies(steps)) == (["in_progress", "failure", "queued"], [])


def test_a_repeat_adds_facts_and_starts_no_stay():
    steps = folded(
        job(0, "queued", fields={"branch": "main", "runner": "a"}, attributes={"x": "1", "y": "1"}, message="first"),
        job(1, "queued", fields={"branch": "", "runner": "b", "other": "c"}, attributes={"y": "2"}, reason="no runner"),
    )
    [entity] = entities(steps).values()
    assert (states(steps), entity.since, entity.reason) == (["queued"], START, "no runner")
    assert entity.fields == {"repo": "acme/shop", "job_id": "1", "branch": "main", "runner": "b"}
    assert entity.detail == {"message": "first", "attributes": {"x": "1", "y": "2"}}


def test_secrets_are_masked_in_all_free_text():
    leak = "https://user:hunter2@example.test/"
    sent = read(CATALOG, job(0, "queued", fields={"runner": leak}, reason=leak, message=leak, attributes={"a": leak}))
    assert b"hunter2" not in sent.to_json()


def test_a_full_stream_forgets_ended_members_and_flags_one_more_that_is_open():
    full = [till(number, "online", str(number)) for number in range(MAX_MEMBERS)]
    steps = folded(*full, till(2000, "online", "refused"), till(2001, "removed", "7"), till(2002, "offline", "new"))
    assert anomalies(steps) == ["too_many_members: one store has at most 1024 that are open"]
    assert [each.id for each in steps[-1].effects.forgotten] == ["store.eu.s.till.7"]
    found = entities(steps)
    assert len(found) == 1 + MAX_MEMBERS and "store.eu.s.till.refused" not in found
    assert found["store.eu.s"].detail == {"members": {"offline": 1, "online": MAX_MEMBERS - 1}}


def test_the_largest_state_that_is_not_measured_is_within_the_limit():
    fields, text = [f"f{number}" for number in range(MAX_FIELDS)], "😀" * 1100
    catalog = catalog_of([{"name": "wide", "names": ["a"], "member": "b", "fields": fields}])
    attributes = {f"{number}{text}": text for number in range(MAX_ATTRIBUTES + 1)}
    facts = {"fields": dict.fromkeys(fields, text), "attributes": attributes, "reason": text, "message": text}
    [step] = folded(event(0, "x", "wide", {"a": "a", "b": "b"}, **facts), catalog=catalog)
    [member], state = step.point.state.members.values(), step.point.state
    assert len(member.attributes) == MAX_ATTRIBUTES
    while not catalog.lifecycles["wide"].may_be_large(state):
        assert len(msgspec.msgpack.encode(state)) <= fold.MAX_STATE_BYTES
        state = msgspec.structs.replace(state, members={**state.members, str(len(state.members)): member})


def changed(lifecycle, path, value):
    plain = deepcopy(DECLARED)
    *above, last = path.split(".")
    holder = next(each for each in plain if each["name"] == lifecycle)
    for key in above:
        holder = holder[key]
    holder[last] = value
    return catalog_of(plain)


@pytest.mark.parametrize(
    ("lifecycle", "path", "value", "matters"),
    [
        ("ci_job", "states.queued.stuck", "1h", False),
        ("ci_job", "states.queued.tone", "warning", False),
        ("ci_job", "states.queued.next", ["cancelled", "in_progress"], False),
        ("ci_job", "read", {"type": "action"}, False),
        ("ci_job", "time_zone", "Europe/Rome", False),
        ("store", "probes.objective", 99, False),
        ("store", "probes.ready_if", ["online"], True),
        ("store", "states.online.tone", "warning", True),
        ("ci_job", "states.queued.on", [], True),
        ("ci_job", "states.success.next", ["queued"], True),
        ("ci_job", "states.failure.end", False, True),
        ("ci_job", "fields", ["branch"], True),
    ],
)
def test_only_what_changes_the_result_changes_the_rules(lifecycle, path, value, matters):
    after = changed(lifecycle, path, value).lifecycles
    assert {name for name, each in CATALOG.lifecycles.items() if after[name].rules != each.rules} == {
        *[lifecycle] * matters
    }


def test_a_stored_state_opens_under_another_declaration():
    steps = folded(till(0, "busy", "1", fields={"model": "m"}), till(1, "removed", "2"))
    catalog = catalog_of([{**DECLARED[1], "fields": ["colour"], "states": ["up", "down"], "probes": None}])
    base, lifecycle = catalog.decode_point("store.eu.s", steps[-1].point.encode()), catalog.lifecycles["store"]
    kept = {each.id: (each.state, each.closed) for each in lifecycle.entities("store.eu.s", base.state)}
    assert (kept["store.eu.s.till.1"], kept["store.eu.s.till.2"]) == (("busy", False), ("removed", True))
    step = fold.advance(lifecycle, base, read(catalog, till(2, "down", "1")))
    assert (states([step]), anomalies([step])) == (["down", "down"], [])
    assert step.effects.entities[0].fields == {"region": "eu", "store": "s", "till": "1", "colour": None}


def test_a_stream_has_its_names_in_the_declared_order_whatever_the_maps_order():
    sent = till(0, "online", "1")
    decoded = framing.decode(avro(sent), "declared", 2**62, None, CATALOG.schemas)
    turned = read(CATALOG, {**sent, "names": dict(reversed(sent["names"].items()))})
    assert (decoded.stream, decoded.event_id) == (turned.stream, turned.event_id) == ("store.eu.s", decoded.digest)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (event(0, "queued", "ci_jobs", {}), "`ci_jobs` is not declared; did you mean `ci_job`?"),
        (event(0, "online", "store", {"region": "eu", "store": "s"}), "`till` is missing or empty"),
        (event(0, "Heartbeat", "store", {"store": "s"}), "`region` is missing or empty"),
        (event(0, "open", "gate", {"region": "eu", "gate": "g"}), "`gate` is not one of the `names` of gate: region"),
    ],
)
def test_a_record_that_names_no_stream_is_refused(sent, cause):
    with pytest.raises(BadRecord) as refusal:
        framing.decode(avro(sent), "declared", 2**62, None, CATALOG.schemas)
    assert cause in refusal.value.cause and refusal.value.masked_content


def test_retired_may_be_a_state():
    assert read(CATALOG, event(0, "Retired", "gate", {"region": "eu"}, attributes={"id": "1.2"})).stream == "gate.eu"


def test_tied_events_follow_the_order_of_the_states_in_any_letter_case():
    catalog = catalog_of([{"name": "note", "names": ["n"], "states": list("abcdef")}])
    steps = folded(*(event(0, each, "note", {"n": "1"}) for each in "FEdCBa"), catalog=catalog)
    assert states(steps) == list("abcdef")


@pytest.mark.parametrize(
    ("copies", "standing"),
    [
        ([{"a": "1"}, {"a": "2", "b": ""}, {"b": "3"}, {}], {"a": "2", "b": "3"}),
        ([{"a": "1", "c": "1"}, {"b": "x" * 3000}, {"d": "1"}], {"b": "x" * 3000}),
        (
            [{f"{a}{b}": "1" for b in range(10, 42)} for a in "abc"],
            {f"{a}{b}": "1" for b in range(10, 42) for a in "ab"},
        ),
    ],
)
def test_copies_of_an_event_join_their_fields_in_any_order(copies, standing):
    events = [read(CATALOG, job(0, "queued", fields=each)) for each in copies]
    assert len({each.event_id for each in events}) == 1
    for order in permutations(each.record for each in events):
        joined = reduce(lambda one, other: one.joined(other), order)
        assert joined.fields == standing and all(joined.joined(each) is joined for each in order)
