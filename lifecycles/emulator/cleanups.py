"""A run's cleanup steps, and the `failed_cleanups` entries that are left when a step gives up."""

from typing import Any

from lifecycles.emulator.machines import LETTER, RECORDING, STEP
from lifecycles.engine.model import Entity
from lifecycles.engine.state_machine import Draft, stated
from schemas.keys import entity_id
from schemas.records.emulator import EmulatorRecord
from schemas.times import format_time

LETTER_STATES = {
    "cleanup.dead_lettered": "pending",
    "cleanup.retried": "pending",
    "cleanup.resolved": "resolved",
    "cleanup.abandoned": "abandoned",
}
# The worst state among a run's steps and entries stands for its cleanup.
_WORST_FIRST = ("abandoned", "failed", "pending", "retrying", "running", "resolved", "succeeded")


def run_names(record: EmulatorRecord, run_id: str) -> dict[str, Any]:
    return {"namespace": record.namespace, "workflow_id": record.workflow_id, "run_id": run_id}


def _fields(record: EmulatorRecord, entry_type: str, step: str) -> dict[str, Any]:
    serial = step.partition(":")[2] or record.serial
    return {**run_names(record, record.run_id), "type": entry_type, "step": step, "serial": serial or None}


def step_reached(
    draft: Draft, stream: str, record: EmulatorRecord, name: str, state: str, flag: bool = False, suffix: str = ""
) -> None:
    """Move a step. With `flag`, a move of one that has ended is flagged. `suffix` tells apart steps of one name."""
    step_id = entity_id(stream, "cleanup", f"{record.run_id}/{name}{suffix}")
    step = draft.get(step_id)
    if step and step.closed and not flag:
        return
    tries = (step.detail["tries"] if step else 0) + (state == "running" and (not step or step.state != "running"))
    step = step or draft.open(STEP, step_id, state, _fields(record, "step", name), {"tries": 0, "error": None})
    if draft.move(STEP, step, state, record.error_type):
        draft.note(step, tries=max(1, tries), **stated(error=record.message))


def end_open_steps(draft: Draft, run_id: str) -> None:
    for step in draft.newest_first("cleanup", run_id=run_id, type="step"):
        if not step.closed:
            draft.move(STEP, step, "failed", "the run closed")


def letter_changed(draft: Draft, stream: str, record: EmulatorRecord) -> Entity:
    state, letter_id = LETTER_STATES[record.type], entity_id(stream, "failed-cleanup", record.record_id or record.step)
    if record.type == "cleanup.dead_lettered" and record.step:
        step_reached(draft, stream, record, record.step, "dead_lettered")
    fields = {**_fields(record, "dead_letter", record.step), "record_id": record.record_id}
    letter = draft.get(letter_id) or draft.open(LETTER, letter_id, state, fields, {"retry_count": None, "error": None})
    if draft.move(LETTER, letter, state):
        facts = stated(retry_count=record.retry_count, error=record.message)
        letter = draft.note(letter, touched=format_time(record.time), **facts)
    if letter.state == "abandoned" and letter.fields["step"].startswith("stop-recording"):
        for recording in draft.newest_first(
            "recording", run_id=letter.fields["run_id"], serial=letter.fields["serial"]
        ):
            if recording.state in RECORDING.sources["abandoned"]:
                draft.move(RECORDING, recording, "abandoned")
    return letter


def cleanup_summary(draft: Draft, run_id: str) -> str | None:
    states = {each.state for each in draft.newest_first("cleanup", run_id=run_id)}
    return next((state for state in _WORST_FIRST if state in states), "failed" if states else None)
