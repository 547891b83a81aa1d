"""Which entities the rules need: all that are open, and the few closed ones that those point to."""

from collections.abc import Iterable, Iterator

from lifecycles.emulator.findings.joins import leases_by_emulator, run_id_of, workflow_stream
from lifecycles.emulator.host import host_id, is_device
from lifecycles.emulator.pool import POOLS
from lifecycles.emulator.workflow import WORKFLOW
from lifecycles.engine.model import Entity
from lifecycles.engine.selection import Selection
from lifecycles.findings.evaluation import Enabled
from lifecycles.findings.facts import Facts
from lifecycles.kubernetes.pod import POD
from lifecycles.plugin.findings import last_success
from lifecycles.plugin.lifecycle import PLUGIN
from lifecycles.plugin.links import Lookup, run_key
from schemas.times import parse_time

UNSETTLED_STATES = ("abandoned",)  # closed, and still waiting for someone
OPEN_WHILE_EVICTED = [Selection(PLUGIN, PLUGIN.kind("plugin"))]
_FIRST_FAILURES = 200


def is_current(entity: Entity) -> bool:
    return not entity.closed or entity.state in UNSETTLED_STATES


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
        if not any(host_id(avd) == host.id and is_device(avd, device) for avd in avds)
    ]
    yield Lookup(WORKFLOW.name, "emulator", {"name": {each["name"] for each in devices if each["name"]}})
    # Every run uses the same few serials, so only those count that lasted until the device was seen.
    start = min((parse_time(each["first_seen"]) for each in devices), default=0)
    yield Lookup(WORKFLOW.name, "emulator", {"serial": {each["serial"] for each in devices if each["serial"]}}, start)


def _of_plugins(facts: Facts, enabled: Enabled) -> Iterator[Lookup]:
    runs, pods = ({key for each in facts.open(kind) if (key := run_key(each))} for kind in ("plugin_run", "pod"))
    yield Lookup(POD.name, "pod", {"run": {key[-1] for key in runs - pods}})
    yield Lookup(PLUGIN.name, "plugin_run", {"run": {key[-1] for key in pods - runs}})
    if limits := enabled.get("crash_loop"):
        looping = [each for each in facts.all("plugin") if each.detail["consecutive_failures"] >= limits["failures"]]
        starts = {plugin.id: last_success(plugin) for plugin in looping}
        yield Lookup(PLUGIN.name, "plugin_run", {"stream": starts}, starts, _FIRST_FAILURES)


def lookups(current: Facts, enabled: Enabled) -> list[Lookup]:
    wanted = [*_of_runs(current), *_of_devices(current), *_of_plugins(current, enabled)]
    return [lookup for lookup in wanted if any(lookup.any_of.values())]
