"""For random declarations and events, any order and any repeats give one result, which is the model's."""

import asyncio
from collections import defaultdict
from itertools import permutations
from random import Random

import pytest

from lifecycles.declared import rules
from lifecycles.declared.reading import read_declaration
from phaseline.operations.verify import verify
from schemas.times import SECOND, parse_time
from tests.lifecycles.declared_model import Model, drawn_declaration, drawn_events
from tests.support.inputs.events import START, at
from tests.support.inputs.mutation import FUZZ
from tests.support.running.declaring import Declaring, catalog_of, read
from tests.support.running.in_process import shown


def as_sent(event):
    return {"time": at(event["second"]), **{name: value for name, value in event.items() if name != "second"}}


def second_of(text):
    return (parse_time(text) - START) // SECOND


def key_of(item):
    return (item["kind"], *(item[name] for name in ("site", "unit", "part") if name in item))


def kinds_of(declaration):
    return [declaration["name"], *[f"{declaration['name']}_part"] * ("member" in declaration)]


def expected_entities(model):
    return {
        key: (
            *each["stays"][-1],
            each["stays"][0][0],
            model.is_end(each["stays"][-1][1]),
            each["reason"],
            each["fields"],
        )
        for key, each in model.entities.items()
    }


def listed_entities(asker, declaration, **parameters):
    return {
        key_of(each): (
            *(second_of(each["since"]), each["state"], second_of(each["opened"]), each["closed"], each["reason"]),
            {name: each[name] for name in ("colour", "size")},
        )
        for kind in kinds_of(declaration)
        for each in asker.items("entities", kind=kind, **parameters)
    }


def deliver(random, asker, events):
    """Shuffled, some of them twice, in batches of any size, and with closed streams leaving memory between."""
    waiting = [as_sent(each) for each in events + random.sample(events, len(events) // 3)]
    random.shuffle(waiting)
    while waiting:
        size = random.choice([1, 10, 100, 300])
        asker.send(*waiting[:size])
        del waiting[:size]
        if random.random() < 0.5:
            asker.evict()


def check(asker, declaration, events, past):
    model, name = Model(declaration, events), declaration["name"]
    assert listed_entities(asker, declaration) == expected_entities(model)
    earlier = Model(declaration, [each for each in events if each["second"] <= past])
    assert listed_entities(asker, declaration, at=at(past)) == expected_entities(earlier)
    stays = defaultdict(list)
    for each in asker.items("intervals", kind=kinds_of(declaration)):
        stays[key_of(each)].append((second_of(each["start"]), each["state"]))
    assert stays == {key: each["stays"] for key, each in model.entities.items()}
    stored = asker.items("events", lifecycle=name)
    flagged = {each.get("sequence", 0): each["anomalies"][0].partition(":")[0] for each in stored if each["anomalies"]}
    assert (len(stored), flagged) == (len(events), model.flagged)
    if "probes" in declaration:
        ready = {key_of(each): each["ready"] for each in asker.items("entities", kind=name)}
        assert ready == {key: model.is_ready(key[1:]) for key in model.entities if key[0] == name}
        then = {key_of(each): each["passed"] for each in asker.items("verdicts", past, past, kind=name, probe="readyz")}
        assert then == {key: earlier.is_ready(key[1:]) for key in earlier.entities if key[0] == name}


@pytest.mark.system
@pytest.mark.parametrize("seed", range(FUZZ))
def test_history_and_the_api_match_the_model(database, monkeypatch, seed):
    random = Random(seed)
    declarations = [drawn_declaration(random, f"kind{number}") for number in range(8)]
    events = [drawn_events(random, each, 70) for each in declarations]
    asker = Declaring(database, monkeypatch, declarations)
    deliver(random, asker, [each for own in events for each in own])
    for declaration, own in zip(declarations, events, strict=True):
        check(asker, declaration, own, past=random.randrange(70))
    assert asyncio.run(verify(database, asker.view)).differences == []


@pytest.mark.system
@pytest.mark.parametrize("seed", range(FUZZ))
def test_ties_and_forgotten_members_give_one_history_too(reused_history, monkeypatch, seed):
    monkeypatch.setattr(rules, "MAX_MEMBERS", 2)
    random, histories = Random(seed), []
    declarations = [drawn_declaration(random, f"kind{number}") for number in range(8)]
    declarations.append(
        {"name": "churn", "names": ["site"], "member": "part", "states": {"new": {}, "old": {"end": True}}}
    )
    events = [each for one in declarations for each in drawn_events(random, one, 40)]
    events = [{**each, "sequence": 0, "second": each["second"] // 8} for each in events]
    for _ in range(2):
        database = reused_history.emptied()
        deliver(random, asker := Declaring(database, monkeypatch, declarations), events)
        histories.append(shown(database))
    assert histories[0] == histories[1]
    assert database.rows("SELECT 1 FROM phaseline.private_history FINAL WHERE role = 'forgotten'")
    assert asyncio.run(verify(database, asker.view)).differences == []


def test_the_fold_matches_the_model_under_many_declarations():
    for seed in range(300 * FUZZ):
        random = Random(seed)
        declaration = drawn_declaration(random, "thing")
        catalog, events = catalog_of([declaration]), drawn_events(random, declaration, 30)
        model, by_stream, stays = Model(declaration, events), defaultdict(list), defaultdict(list)
        for each in events:
            by_stream[(event := read(catalog, as_sent(each))).stream].append(event)
        for folded in (each for stream, own in by_stream.items() for each in catalog.fold_stream(stream, own)):
            keys = {each.id: key_of({"kind": each.kind, **each.fields}) for each in folded.effects.entities}
            for move in folded.effects.transitions:
                stays[keys[move.id]].append(((move.time - START) // SECOND, move.state))
        assert stays == {key: each["stays"] for key, each in model.entities.items()}, seed
        parsed = read_declaration(declaration)
        assert read_declaration(parsed.to_plain()) == parsed


def test_tied_events_are_flagged_as_illegal_only_if_no_order_is_legal():
    outcomes = set()
    for seed in range(200 * FUZZ):
        random = Random(seed)
        declaration = drawn_declaration(random, "thing")
        first, *tied = [{**each, "sequence": 0, "second": 1} for each in drawn_events(random, declaration, 5)]
        events = [{**each, "names": first["names"], "event_id": str(n)} for n, each in enumerate(tied)]
        catalog, first["second"] = catalog_of([declaration]), 0
        orders = (
            [first, *({**each, "sequence": n} for n, each in enumerate(order, 1))] for order in permutations(events)
        )
        is_legal = any("illegal_transition" not in Model(declaration, order).flagged.values() for order in orders)
        own = [read(catalog, as_sent(each)) for each in (first, *events)]
        anomalies = [text for each in catalog.fold_stream(own[0].stream, own) for text in each.effects.anomalies]
        assert is_legal == (not any(text.startswith("illegal") for text in anomalies)), seed
        outcomes.add(is_legal)
    assert outcomes == {True, False}
