"""Two lifecycles with verdicts that only the tests have: stores with tills, and gates, each its own sole member."""

import json
from typing import ClassVar

from lifecycles.catalog import Domain
from lifecycles.engine.model import Kind, Lifecycle, ranked
from lifecycles.engine.state_machine import Draft, Entities, Machine, all_entities
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.policy import Policy, Terms
from lifecycles.verdicts.verdict import Census, Member
from schemas.keys import entity_id
from schemas.records.base import Record, RequiredName
from schemas.versions import NEWEST, EventSchema

STATES = ("online", "busy", "offline", "removed")


class StoreRecord(Record, kw_only=True):
    topic: ClassVar[str] = "store"

    region: RequiredName
    store: str = ""
    till: str = ""

    def stream_names(self):
        return (self.region, self.store)

    def content(self):
        return (Record.content(self), self.region, self.store, self.till)


class GateRecord(Record, kw_only=True):
    topic: ClassVar[str] = "gate"

    gate: RequiredName

    def stream_names(self):
        return (self.gate,)

    def content(self):
        return (Record.content(self), self.gate)


def entered(draft, kind, key, state, fields):
    machine = Machine(kind, dict.fromkeys(STATES, STATES), closed=["removed"])
    draft.move(machine, draft.get(key) or draft.open(machine, key, state, fields, {}), state)


def apply_to_store(stream, before, record):
    draft, names = Draft(before, record.time), {"region": record.region, "store": record.store}
    entered(draft, "store", stream, "online", names)
    entered(draft, "till", entity_id(stream, "till", record.till), record.type, {**names, "till": record.till})
    return draft.finish()


def apply_to_gate(stream, before, record):
    draft = Draft(before, record.time)
    entered(draft, "gate", stream, record.type, {"gate": record.gate})
    return draft.finish()


class ByMembers(Judge):
    def has_subject(self, state):
        return bool(state.by_id)

    def subject(self, stream, state, policy):
        return state.by_id[stream]

    def census(self, stream, state, policy):
        own = [each for each in state.by_id.values() if each.kind == self.terms.member]
        return Census(state.by_id[stream].since, [Member(each.id, each.state, each.since, each.closed) for each in own])


def domain(number, record_type, terms, kinds, apply, **probes):
    name, own = terms.kind, [each for each in record_type.__struct_fields__ if each not in Record.__struct_fields__]
    shared = [each for each in json.loads(NEWEST["plugin"].text)["fields"] if each["name"] in Record.__struct_fields__]
    fields = [*shared, *({"name": each, "type": "string"} for each in own)]
    schema = EventSchema(number, name, 1, json.dumps({"type": "record", "name": name, "fields": fields}), record_type)
    lifecycle = Lifecycle(
        name, terms.names, name, kinds, Entities(), ranked(STATES), apply, all_entities, closed=lambda _: False
    )
    policy = Policy(terms, live_if=STATES[:3], ready_if=STATES[:2]).overridden(probes)
    return Domain(schema, [lifecycle], {name: ByMembers(policy)})


STORES = domain(
    601,
    StoreRecord,
    Terms("store", ("region", "store"), "till", STATES),
    [Kind("store", "stores", STATES), Kind("till", "tills", STATES, fields=["till"])],
    apply_to_store,
    ready_quorum="Percent(50)",
    objective=90,
)
GATES = domain(
    701, GateRecord, Terms("gate", ("gate",), "gate", STATES), [Kind("gate", "gates", STATES)], apply_to_gate
)
