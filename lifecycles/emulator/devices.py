"""A run's emulators and their recordings. Their events also drive the run's cleanup steps."""

from lifecycles.emulator.cleanups import run_names, step_reached
from lifecycles.emulator.machines import AVD, RECORDING
from lifecycles.engine.model import Entity
from lifecycles.engine.state_machine import Draft, stated
from schemas.keys import entity_id
from schemas.records.emulator import EmulatorRecord
from schemas.times import MILLISECOND, format_time

AVD_STATES = {
    "avd.cloned": "cloned",
    "avd.boot_started": "booting",
    "avd.ready": "ready",
    "avd.boot_failed": "boot_failed",
    "avd.app_installed": None,
    "avd.install_failed": None,
    "avd.stopping": "stopping",
    "avd.stop_failed": "stop_failed",
    "avd.deleted": "deleted",
    "avd.vanished": "vanished",
}
RECORDING_STATES = {
    "recording.starting": "starting",
    "recording.started": "recording",
    "recording.start_failed": "start_failed",
    "recording.stopping": "stopping",
    "recording.stopped": "stopped",
    "recording.stop_failed": "stop_failed",
    "recording.upload_failed": "upload_failed",
    "recording.uploaded": "uploaded",
    "recording.abandoned": "abandoned",
}
_STEP_STATES = {
    "stopping": "running",
    "deleted": "succeeded",
    "uploaded": "succeeded",
    "stop_failed": "retrying",
    "upload_failed": "retrying",
}


def _find(draft: Draft, kind: str, record: EmulatorRecord) -> Entity | None:
    """By the most telling name that the record gives. Serials are reused, so the newest wins."""
    candidates = draft.newest_first(kind, **stated(run_id=record.run_id))
    given = stated(avd=record.avd, name=record.name, video_path=record.video_path, serial=record.serial)
    for name, value in given.items():
        if found := next((each for each in candidates if each.fields.get(name) == value), None):
            return found
        if name == "avd":
            return None
        # One that goes by another such name is another.
        candidates = [each for each in candidates if not each.fields.get(name)]
    return next((each for each in candidates if not each.closed), None)


def _key(record: EmulatorRecord) -> str:
    return record.avd or record.name or record.serial or record.video_path[-200:] or str(record.reported)


def _drive_step(draft: Draft, stream: str, record: EmulatorRecord, action: str, entity: Entity) -> None:
    state = _STEP_STATES.get(entity.state)
    if state and record.run_id:  # Without a run it is the reconciler's try, which its entry counts.
        state = "failed" if state == "retrying" and record.dialect == "runner" else state
        step_reached(draft, stream, record, f"{action}:{entity.fields['serial'] or entity.fields['avd']}", state)


def avd_changed(draft: Draft, stream: str, record: EmulatorRecord) -> Entity | None:
    state, avd = AVD_STATES[record.type], _find(draft, "emulator", record)
    if state is None:
        return avd and draft.note(avd, app_installed=record.type == "avd.app_installed")
    if avd is None:
        fields = {**run_names(record, record.run_id), "avd": _key(record), "host": None, "serial": None, "name": None}
        detail = dict.fromkeys(["ready_at", "boot_ms", "app_installed", "error", "attempts"])
        avd = draft.open(AVD, entity_id(stream, "emulator", f"{record.run_id}/{_key(record)}"), state, fields, detail)
    if not draft.move(AVD, avd, state, record.error_type or record.reason):
        return avd
    facts = stated(error=record.message, attempts=record.attempts or None)
    if state == "ready" and not avd.detail["ready_at"]:
        boot_ms = (record.time - avd.since) // MILLISECOND if avd.state == "booting" else None
        facts |= {"ready_at": format_time(record.time), "boot_ms": boot_ms}
    avd = draft.note(avd, stated(host=record.host, serial=record.serial, name=record.name), **facts)
    _drive_step(draft, stream, record, "stop-emulator", avd)
    return avd


def recording_changed(draft: Draft, stream: str, record: EmulatorRecord) -> Entity:
    state, recording = RECORDING_STATES[record.type], _find(draft, "recording", record)
    if recording is None or (state == "starting" and recording.closed):
        avd = _find(draft, "emulator", record)
        key, serial = (avd.fields["avd"], avd.fields["serial"]) if avd else (_key(record), None)
        fields = {**run_names(record, record.run_id), "avd": key, "serial": serial, "video_path": None}
        local_name = f"{record.run_id}/{key}" + (f"/{record.reported}" if recording else "")
        recording = draft.open(
            RECORDING, entity_id(stream, "recording", local_name), state, fields, {"urls": [], "error": None}
        )
    if not draft.move(RECORDING, recording, state, record.error_type or record.reason):
        return recording
    names = stated(serial=record.serial, video_path=record.video_path)
    recording = draft.note(
        recording, names, **stated(urls=[url[:2048] for url in record.urls[:32]], error=record.message)
    )
    for avd in draft.newest_first("emulator", run_id=recording.fields["run_id"], avd=recording.fields["avd"]):
        if (state, avd.state) in (("recording", "ready"), ("stopped", "recording"), ("uploaded", "recording")):
            draft.move(AVD, avd, "recording" if state == "recording" else "ready")
    _drive_step(draft, stream, record, "stop-recording", recording)
    return recording
