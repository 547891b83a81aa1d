"""A workflow's stream: its runs, and each run's emulators, recordings and cleanups."""

from typing import Any, NotRequired

from lifecycles.emulator import cleanups, devices
from lifecycles.emulator.machines import AVD, LETTER, OUTCOMES, RECORDING, RUN, STEP
from lifecycles.emulator.placement import as_seen_on_host
from lifecycles.engine.model import Effects, Entity, Kind, Lifecycle, ranked
from lifecycles.engine.state_machine import Draft, Entities, Machine, all_entities, rules_of, stated
from schemas.keys import entity_id
from schemas.records.emulator import EmulatorRecord
from schemas.times import MILLISECOND, MINUTE, format_time

KEPT_SETTLED_RUNS = 2
_RANKS = ranked(
    [
        *("run.started", "run.phase_changed", "run.cancel_requested", "run.cleanup_skipped"),
        *list(devices.AVD_STATES)[:7],
        *list(devices.RECORDING_STATES)[:3],
        *("flow.started", "flow.finished", "step.failed"),
        *list(devices.RECORDING_STATES)[3:],
        *list(devices.AVD_STATES)[7:],
        *("cleanup.step", *cleanups.LETTER_STATES, "run.closed"),
    ]
)
_FAILED_STEPS = {
    "avd.boot_failed": "boot",
    "avd.install_failed": "install",
    "avd.stop_failed": "stop-emulator",
    "recording.start_failed": "start-recording",
    "recording.stop_failed": "stop-recording",
    "recording.upload_failed": "upload",
    "step.failed": "step",
}
_RUN_DETAIL: dict[str, Any] = {
    **dict.fromkeys(["dialect", "last_phase", "status", "queue_wait_ms", "boot_ms", "first_failed_step", "error"]),
    **{
        "cancel_requested": None,
        "cleanup_skipped": False,
        "cleanup_skipped_on": [],
        "cleanup_due": [],
        "cleanup": None,
        "flows": {},
        "serials": [],
        "artifacts": [],
    },
}


def _run(draft: Draft, stream: str, record: EmulatorRecord) -> Entity:
    run_id = entity_id(stream, "run", record.run_id)
    if not (run := draft.get(run_id)):
        fields = {**cleanups.run_names(record, record.run_id), "pipeline": None, "outcome": None}
        run = draft.open(RUN, run_id, "running", fields, _RUN_DETAIL)
    if record.pipeline or record.dialect:
        return draft.note(run, stated(pipeline=record.pipeline), **stated(dialect=record.dialect))
    return draft.note(run)


def _enter(draft: Draft, run: Entity, state: str, reason: str | None = None) -> bool:
    if not draft.move(RUN, run, state, reason):
        return False
    if run.state == "queued" and state != "queued":
        draft.note(run, queue_wait_ms=(run.detail["queue_wait_ms"] or 0) + (draft.time - run.since) // MILLISECOND)
    return True


def _run_changed(draft: Draft, run: Entity, record: EmulatorRecord) -> None:
    if record.type == "run.phase_changed":
        # The status attribute also takes `completed` and `failed`, and says `failed` of a cancellation.
        if record.phase in OUTCOMES:
            draft.note(run, status=record.phase)
        elif record.phase not in RUN.sources or record.phase == "closed":
            draft.effects.anomalies.append(f"unknown_phase: {record.phase}")
        elif _enter(draft, run, record.phase):
            draft.note(run, status=record.phase)
    elif record.type == "run.closed" and record.outcome not in OUTCOMES:
        draft.effects.anomalies.append(f"unknown_outcome: {record.outcome}")
    elif record.type == "run.closed" and not run.closed:
        _enter(draft, run, "closed", record.error_type or record.reason)
        draft.note(
            run,
            {"outcome": record.outcome},
            last_phase=run.state,
            **stated(error=run.detail["error"] or record.message),
        )
        cleanups.end_open_steps(draft, record.run_id)
    elif record.type == "run.closed" and record.outcome != run.fields["outcome"]:
        draft.effects.illegal(f"{run.kind} cannot end as {record.outcome} after it ended as {run.fields['outcome']}")
    elif record.type == "run.started" and run.closed:
        draft.effects.illegal(f"{run.kind} cannot start once it is closed; give each run its own `run_id`")
    elif record.type == "run.started" and record.reason == "reset":
        devices.hand_over(draft, run)
    elif record.type == "run.cancel_requested":
        draft.note(run, cancel_requested=run.detail["cancel_requested"] or format_time(record.time))
    elif record.type == "run.cleanup_skipped":
        runners = {*run.detail.get("cleanup_skipped_on", ()), record.host} - {""}
        draft.note(run, cleanup_skipped=True, cleanup_skipped_on=sorted(runners)[:64])
    elif record.type.startswith("flow.") and (record.step in run.detail["flows"] or len(run.detail["flows"]) < 100):
        state = record.outcome or ("running" if record.type == "flow.started" else "completed")
        draft.note(run, flows={**run.detail["flows"], record.step: state})


def _is_left_out(avd: Entity, skipped_on: list[str]) -> bool:
    """Whether cleanup was skipped only on other runners than this one's. A device's id begins with its runner's."""
    runner = avd.detail.get("runner")
    return bool(runner and skipped_on) and not any(f"{each}/".startswith(f"{runner}/") for each in skipped_on)


def _sum_up(draft: Draft, run: Entity, record: EmulatorRecord) -> None:
    """Bring onto the run what its parts now say."""
    run_id = run.fields["run_id"]
    avds = draft.newest_first("emulator", run_id=run_id)[::-1]
    recordings = draft.newest_first("recording", run_id=run_id)[::-1]
    boots = [avd.detail["boot_ms"] for avd in avds if avd.detail["boot_ms"] is not None]
    run = draft.note(
        run,
        boot_ms=sum(boots) if boots else None,
        serials=[avd.fields["serial"] for avd in avds if avd.fields["serial"]],
        artifacts=[url for recording in recordings for url in recording.detail["urls"]][:64],
        cleanup=cleanups.cleanup_summary(draft, run_id),
        cleanup_due=[avd.fields["avd"] for avd in avds if _is_left_out(avd, run.detail.get("cleanup_skipped_on", []))],
    )
    flow_failed = record.type == "flow.finished" and record.outcome in ("failed", "timed_out")
    if (step := "flow" if flow_failed else _FAILED_STEPS.get(record.type)) and not run.detail["first_failed_step"]:
        draft.note(
            run, **stated(first_failed_step=f"{step}:{record.step}" if record.step else step, error=record.message)
        )


def _is_settled(entity: Entity) -> bool:
    """What was abandoned is closed, and still needs someone's attention."""
    return entity.closed and entity.state != "abandoned"


def _forgettable(draft: Draft) -> list[Entity]:
    runs, settled = draft.newest_first("emulator_run"), []
    if len(runs) <= KEPT_SETTLED_RUNS:
        return []
    for run in runs:
        whole = [each for kind in WORKFLOW.kinds for each in draft.newest_first(kind.name, run_id=run.fields["run_id"])]
        if all(map(_is_settled, whole)):
            settled.append(whole)
    return [each for whole in settled[KEPT_SETTLED_RUNS:] for each in whole]


def _apply(stream: str, before: Entities, record: EmulatorRecord) -> tuple[Entities, Effects]:
    draft, event = Draft(before, record.time), record.type
    if event not in _RANKS:
        draft.effects.unknown_type(event)
        return draft.finish()
    about_run = event.startswith(("run.", "flow.", "step.")) or bool(record.run_id)
    run, part = _run(draft, stream, record) if about_run else None, None
    if event in devices.AVD_STATES:
        part = devices.avd_changed(draft, stream, record)
    elif event in devices.RECORDING_STATES:
        part = devices.recording_changed(draft, stream, record)
    elif event in cleanups.LETTER_STATES:
        part = cleanups.letter_changed(draft, stream, record)
    elif event == "cleanup.step" and record.phase in STEP.sources:
        cleanups.step_reached(draft, stream, record, record.step, record.phase, flag=True)
    elif event == "cleanup.step":
        draft.effects.anomalies.append(f"unknown_phase: {record.phase}")
    elif run:
        _run_changed(draft, run, record)
    # The reconciler knows the workflow and not the run, which the part that it touched knows.
    if run := run or (draft.get(entity_id(stream, "run", part.fields["run_id"])) if part else None):
        _sum_up(draft, run, record)
    return draft.finish(_forgettable(draft) if event == "run.closed" else ())


def _kind(machines: list[Machine], route: str, fields: list[str], **more: Any) -> Kind:
    name, states, more = (
        machines[0].kind,
        [state for each in machines for state in each.sources],
        more | rules_of(*machines),
    )
    routed_by = ["namespace", *(each for each in fields if each in ("pipeline", "host"))]
    return Kind(name, route, states, ["run_id", *fields], listed_from_history=True, routed_by=routed_by, **more)


_RUNS = _kind(
    [RUN], "emulator-runs", ["pipeline", "outcome"], stuck_after={"booting": 60 * MINUTE, "cleanup": 120 * MINUTE}
)
_AVDS = _kind(
    [AVD],
    "emulators",
    ["avd", "host", "serial", "name"],
    stuck_after={"cloned": 15 * MINUTE, "booting": 60 * MINUTE, "stopping": 15 * MINUTE},
    found_by=["name", "serial"],
    shown_as=["workflow_id", "serial"],
    join=as_seen_on_host,
)
_RECORDINGS = _kind(
    [RECORDING],
    "recordings",
    ["avd", "serial", "video_path"],
    shown_as=["workflow_id", "serial"],
    stuck_after={"starting": 40 * MINUTE, "stopping": 40 * MINUTE},
    unsettled_states=["abandoned"],
)
_CLEANUPS = _kind(
    [STEP, LETTER],
    "cleanups",
    ["type", "step", "serial", "record_id"],
    shown_as=["workflow_id", "step"],
    field_types={"record_id": NotRequired[str | None]},  # A step has none.
    unsettled_states=["abandoned"],
)

WORKFLOW = Lifecycle(
    name="workflow",
    names=("namespace", "workflow_id"),
    topic="emulator",
    kinds=[_RUNS, _AVDS, _RECORDINGS, _CLEANUPS],
    initial=Entities(),
    ranks=_RANKS,
    apply=_apply,
    entities=all_entities,
    closed=lambda state: all(map(_is_settled, state.by_id.values())),
    version=2,
    may_be_large=lambda state: len(state.by_id) > 8,  # An entity's texts are clipped to under 1 MiB in all.
)
