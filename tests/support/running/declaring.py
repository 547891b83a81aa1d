"""The fold, history and the API in this process, for some declared lifecycles."""

import time

import yaml

from lifecycles.catalog import Catalog
from lifecycles.declared.reading import read_declarations
from lifecycles.shipped import shipped_domains
from schemas.events import from_json_object
from tests.support.inputs.events import at
from tests.support.running.verdict_asker import Asker

DECLARED = yaml.safe_load("""
- name: ci_job
  names: [repo, job_id]
  fields: [branch, runner]
  states:
    queued: {next: [in_progress, cancelled], stuck: 15m, "on": [waiting]}
    in_progress: {next: [success, failure, cancelled], stuck: 2h}
    success: {end: true, tone: good}
    failure: {end: true, tone: bad, next: [queued]}
    cancelled: {end: true}
- name: store
  names: [region, store]
  member: till
  fields: [model]
  states: {online: {}, busy: {tone: busy}, offline: {tone: bad, stuck: 1m}, removed: {end: true}}
  probes: {ready_if: [online, busy], ready_quorum: Percent(50), objective: 90}
- name: gate
  names: [region]
  states: [open, "it's \\"shut\\", <b>", Retired]
  probes: {ready_if: [open]}
- name: note
  names: [note_id]
""")

RACK = {"name": "rack", "names": ["hall", "row", "rack"], "member": "fan", "states": ["offline", "online"]}
JUDGED = [*DECLARED, RACK | {"probes": {"ready_if": ["online"]}}]


def catalog_of(plain):
    return Catalog(shipped_domains(declarations=read_declarations(plain)))


def event(second, event_type, lifecycle, names, **more):
    return {"time": at(second), "type": event_type, "lifecycle": lifecycle, "names": names, **more}


def job(second, event_type, job_id="1", **more):
    return event(second, event_type, "ci_job", {"job_id": job_id, "repo": "acme/shop"}, **more)


def till(second, event_type, name, store="s", **more):
    return event(second, event_type, "store", {"till": name, "store": store, "region": "eu"}, **more)


def of_every_judged_kind():
    """For JUDGED: members that fail and are retired, and sources that fall silent."""
    fans = [{"hall": "h", "row": "1", "rack": "a", "fan": fan} for fan in "12"]
    retired = ["store.eu.s.till.2", "gate.eu", "rack.h.1.a.fan.2"]
    return [
        *(till(0, "offline", name) for name in "23"),
        *(till(0, "online", "1"), event(0, "open", "gate", {"region": "eu"})),
        *(event(0, "online", "rack", fans[0]), event(0, "offline", "rack", fans[1])),
        *(event(10, "Retired", each.partition(".")[0], {}, attributes={"id": each}) for each in retired),
        event(1, "Heartbeat", "store", {"region": "eu"}, ttl=20),
        event(1, "Heartbeat", "rack", {"hall": "*"}, ttl=30),
    ]


def read(catalog, fields):
    return from_json_object(fields, "declared", time.time_ns(), catalog.schemas)


class Declaring(Asker):
    def __init__(self, database, monkeypatch, plain=DECLARED):
        monkeypatch.setattr(database, "catalog", catalog_of(plain))
        super().__init__(database)
        self.database = database

    def read(self, event):
        return read(self.view.catalog, event)
