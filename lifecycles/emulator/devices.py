"""A run's emulators and their recordings. Their events also drive the run's cleanup steps."""

from msgspec.structs import replace

from lifecycles.emulator.cleanups import run_names, step_reached
from lifecycles.emulator.machines import AVD, RECORDING, RUN
from lifecycles.engine.model import Entity
from lifecycles.engine.state_machine import Draft, stated
from schemas.keys import entity_id
from schemas.records.emulator import DEFAULT_HOST, EmulatorRecord
from schemas.times import MILLISECOND, format_time

AVD_STATES = {
    "avd.cloned": "cloned",
    "avd.boot_started": "booting",
    "avd.assigned": None,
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
# The state that each usually follows. Two runners' recordings may share a serial and a path, and differ only in state.
_USUALLY_AFTER = {
    **dict.fromkeys(["recording", "start_failed"], "starting"),
    "stopping": "recording",
    **dict.fromkeys(["stopped", "stop_failed"], "stopping"),
    **dict.fromkeys(["uploaded", "upload_failed"], "stopped"),
}
_AVD_DETAIL = dict.fromkeys(["ready_at", "boot_ms", "app_installed", "error", "attempts", "runner", "device_type"])


def _matches(draft: Draft, kind: str, record: EmulatorRecord) -> list[Entity]:
    """Those that go by the most telling name that the record gives. Serials are reused, so the newest is first."""
    candidates = draft.newest_first(kind, **stated(run_id=record.run_id))
    given = stated(avd=record.avd, name=record.name, video_path=record.video_path, serial=record.serial)
    for name, value in given.items():
        if (found := [each for each in candidates if each.fields.get(name) == value]) or name == "avd":
            return found
        # One that goes by another such name is another.
        candidates = [each for each in candidates if not each.fields.get(name)]
    is_stop = record.type == "avd.stopping" and bool(record.run_id)
    return [each for each in candidates if not each.closed] or [
        each for each in candidates if is_stop and each.state == "boot_failed"
    ]


def _key(record: EmulatorRecord) -> str:
    return record.avd or record.name or record.serial or record.video_path[-200:] or str(record.reported)


def _drive_step(draft: Draft, stream: str, record: EmulatorRecord, action: str, entity: Entity) -> None:
    state = _STEP_STATES.get(entity.state)
    if state and record.run_id:  # Without a run it is the reconciler's try, which its entry counts.
        state = "failed" if state == "retrying" and record.dialect == "runner" else state
        serial, key = entity.fields["serial"], entity.fields["avd"]
        namesakes = draft.newest_first(entity.kind, run_id=record.run_id, serial=serial)
        is_on_second_runner = record.dialect == "runner" and serial and namesakes[-1].fields["avd"] != key
        suffix = f"/{key}" if is_on_second_runner else ""
        step_reached(draft, stream, record, f"{action}:{serial or key}", state, suffix=suffix)


def hand_over(draft: Draft, run: Entity) -> None:
    """Give a run that a reset began what the run before it left open, since it goes on from that one's history."""
    for former in [each for each in draft.newest_first(RUN.kind) if each.id != run.id][:1]:
        for kind in (AVD.kind, RECORDING.kind):
            for part in draft.newest_first(kind, run_id=former.fields["run_id"]):
                if not part.closed:
                    draft.note(part, {"run_id": run.fields["run_id"]})


def _host(avd: Entity, named: str) -> str:
    """`default` is what a collector says that was told no host, so any other name stands against it."""
    return avd.fields["host"] if named in ("", DEFAULT_HOST) and avd.fields["host"] else named


def _assigned(draft: Draft, avd: Entity, record: EmulatorRecord) -> Entity:
    """The runner is the host, unless the user has named one."""
    host = avd.fields["host"] if avd.fields["host"] not in (None, DEFAULT_HOST) else record.host
    return draft.note(
        avd, stated(host=host), **stated(runner=record.host, device_type=record.attributes.get("device_type"))
    )


def avd_changed(draft: Draft, stream: str, record: EmulatorRecord) -> Entity | None:
    state, avd = AVD_STATES[record.type], next(iter(_matches(draft, AVD.kind, record)), None)
    if record.type == "avd.assigned":
        return avd and _assigned(draft, avd, record)
    if state is None:
        return avd and draft.note(avd, app_installed=record.type == "avd.app_installed")
    own_id = entity_id(stream, "emulator", f"{record.run_id}/{_key(record)}")
    # After a reset, a run may use a key again that an emulator handed over to it has.
    if avd is None or (state == "booting" and record.avd and record.run_id and avd.id != own_id):
        fields = {**run_names(record, record.run_id), "avd": _key(record), "host": None, "serial": None, "name": None}
        avd = draft.open(AVD, own_id, state, fields, _AVD_DETAIL)
    if not draft.move(AVD, avd, state, record.error_type or record.reason):
        return avd
    facts = stated(error=record.message, attempts=record.attempts or None)
    if state == "ready" and not avd.detail["ready_at"]:
        boot_ms = (record.time - avd.since) // MILLISECOND if avd.state == "booting" else None
        facts |= {"ready_at": format_time(record.time), "boot_ms": boot_ms}
    avd = draft.note(avd, stated(host=_host(avd, record.host), serial=record.serial, name=record.name), **facts)
    _drive_step(draft, stream, record, "stop-emulator", avd)
    return avd


def _is_of_simulator(draft: Draft, recording: Entity) -> bool:
    avds = draft.newest_first(AVD.kind, run_id=recording.fields["run_id"], avd=recording.fields["avd"])
    return any(each.detail.get("device_type") == "ios_simulator" for each in avds)


def recording_changed(draft: Draft, stream: str, record: EmulatorRecord) -> Entity:
    state, recordings = RECORDING_STATES[record.type], _matches(draft, RECORDING.kind, record)
    # One that is starting has no path yet, and another runner's may already have this one.
    named = _matches(draft, RECORDING.kind, replace(record, video_path="")) if state == "recording" else recordings
    if not named and _USUALLY_AFTER.get(state) == "stopped":  # Format 1 gave a phone's recording another key.
        named = _matches(draft, RECORDING.kind, replace(record, avd=""))
    usual = [each for each in named if record.run_id and each.state == _USUALLY_AFTER.get(state)]
    if state == "stopping":  # Format 1 did not say which is meant, but it stored no stop of a simulator's.
        usual.sort(key=lambda each: (_is_of_simulator(draft, each), each.opened))
    recording = next(iter(usual or recordings), None)
    avds, taken = _matches(draft, AVD.kind, record), {each.fields["avd"] for each in recordings}
    unrecorded = [each for each in avds if each.state == "ready" and each.fields["avd"] not in taken]
    if recording is None or (state == "starting" and (recording.closed or unrecorded)):
        avd = next(iter(unrecorded or avds), None)
        key, serial = (avd.fields["avd"], avd.fields["serial"]) if avd else (_key(record), None)
        fields = {**run_names(record, record.run_id), "avd": key, "serial": serial, "video_path": None}
        local_name = f"{record.run_id}/{key}" + (f"/{record.reported}" if key in taken else "")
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
