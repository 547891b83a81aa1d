"""How a run, its emulators and its leases find one another across streams."""

from collections import defaultdict

from lifecycles.emulator.workflow import WORKFLOW
from lifecycles.engine.model import Entity
from lifecycles.findings.facts import Facts
from schemas.keys import entity_id, stream_key


def workflow_stream(entity: Entity) -> str:
    """Of a run or one of its parts, or of a lease's holder."""
    prefix = "holder_" if entity.kind == "lease" else ""
    return stream_key(WORKFLOW.name, *(entity.fields[prefix + name] or "" for name in WORKFLOW.names))


def run_id_of(entity: Entity) -> str:
    run_id = entity.fields["holder_run_id" if entity.kind == "lease" else "run_id"]
    return entity_id(workflow_stream(entity), "run", run_id or "")


def run_of(facts: Facts, entity: Entity) -> Entity | None:
    if entity.kind != "lease" or entity.fields["holder_run_id"]:
        return facts.get(run_id_of(entity))
    # A lease that names only a workflow belongs to its newest run, unless that was over before the lease began.
    runs = [run for run in facts.all("emulator_run") if workflow_stream(run) == workflow_stream(entity)]
    current = [run for run in runs if not run.closed or run.since >= entity.opened]
    return max(current, key=lambda run: (not run.closed, run.opened), default=None)


def is_held_for(lease: Entity, avd: Entity) -> bool:
    workflow_id, run_id = lease.fields["holder_workflow_id"], lease.fields["holder_run_id"]
    if run_id:
        return bool(run_id == avd.fields["run_id"]) and (not workflow_id or run_id_of(lease) == run_id_of(avd))
    return workflow_stream(lease) == workflow_stream(avd) and lease.opened <= avd.opened


def leases_by_emulator(facts: Facts) -> dict[str, list[Entity]]:
    """For each live emulator, the leases that its run holds, or if there are none, those that it has held."""
    by_holder = defaultdict(list)
    for lease in facts.all("lease"):
        if lease.detail["granted"]:
            by_holder[lease.fields["holder_run_id"] or workflow_stream(lease)].append(lease)
    found = {}
    for avd in facts.open("emulator"):
        candidates = [*by_holder[avd.fields["run_id"]], *by_holder[workflow_stream(avd)]]
        leases = [lease for lease in candidates if is_held_for(lease, avd)]
        found[avd.id] = [lease for lease in leases if not lease.closed] or leases
    return found


def leaks_on_purpose(run: Entity | None, part: Entity) -> bool:
    """Whether the run was told to skip the cleanup of this emulator or recording."""
    return bool(run and run.detail["cleanup_skipped"] and part.fields["avd"] not in run.detail.get("cleanup_due", ()))


def emulator_name(avd: Entity) -> str:
    serial, name = avd.fields["serial"], avd.fields["name"]
    return f"{serial} ({name})" if serial and name else serial or name or f"emulator {avd.fields['avd']}"


def workflow_name(entity: Entity) -> str:
    return f"{entity.fields['namespace']}/{entity.fields['workflow_id']}"
