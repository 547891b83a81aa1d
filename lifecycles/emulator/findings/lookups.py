"""The closed entities that the emulator rules need: the few that open ones point to."""

from collections.abc import Iterable, Iterator

from lifecycles.emulator.findings.joins import leases_by_emulator, run_id_of, workflow_stream
from lifecycles.emulator.placement import is_device, may_be_on
from lifecycles.emulator.pool import POOLS
from lifecycles.emulator.workflow import WORKFLOW
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from lifecycles.findings.model import Enabled, Lookup
from schemas.times import parse_time


def _values(entities: Iterable[Entity], field: str) -> set[str]:
    return {entity.fields[field] for entity in entities if entity.fields[field]}


def _of_runs(facts: Facts) -> Iterator[Lookup]:
    parts = [each for kind in ("emulator", "recording", "lease") for each in facts.all(kind)]
    streams = {workflow_stream(each) for each in parts if not facts.get(run_id_of(each))}
    yield Lookup(WORKFLOW.name, "emulator_run", {"stream": streams})
    letters = [each for each in facts.open("cleanup") if each.fields["type"] == "dead_letter"]
    yield Lookup(WORKFLOW.name, "emulator", {"stream": set(map(workflow_stream, letters))})
    held = leases_by_emulator(facts)
    bare = [avd for avd in facts.open("emulator") if not held[avd.id]]
    holders = {"holder_run_id": _values(bare, "run_id"), "holder_workflow_id": _values(bare, "workflow_id")}
    yield Lookup(POOLS.name, "lease", holders)


def _of_devices(facts: Facts) -> Iterator[Lookup]:
    avds = facts.open("emulator")
    devices = [
        device
        for host in facts.all("host")
        for device in host.detail["devices"]
        if not any(may_be_on(avd, host, facts) and is_device(avd, device) for avd in avds)
    ]
    yield Lookup(WORKFLOW.name, "emulator", {"name": {each["name"] for each in devices if each["name"]}})
    # Every run uses the same few serials, so only those count that lasted until the device was seen.
    start = min((parse_time(each["first_seen"]) for each in devices), default=0)
    yield Lookup(WORKFLOW.name, "emulator", {"serial": {each["serial"] for each in devices if each["serial"]}}, start)


def lookups(facts: Facts, _: Enabled) -> list[Lookup]:
    return [*_of_runs(facts), *_of_devices(facts)]
