"""The activities that act on an emulator or its recording, whether a run or the reconciler starts them."""

from typing import Any

from ingest.json_values import Json
from ingest.sources.temporal.translate.history import items, members, name, text
from ingest.sources.temporal.translate.payloads import argument
from ingest.sources.temporal.translate.translator import Activity, fact

# Each activity's action, and the dialect that it gives away. Format 1 did not know the first four.
ADDED = {
    "Install iOS app on device": ("install", ""),
    "Start recording iOS device screen": ("record", ""),
    "Stop recording iOS device screen": ("stop_recording", ""),
    "Make an HTTP request to a mobile runner": ("upload", ""),
}
_ACTIVITIES = {
    **ADDED,
    "Start emulator": ("boot", "pool"),
    "Setup mobile device": ("boot", "runner"),
    "Setup iOS simulator": ("boot", "runner"),
    "Install APK on device": ("install", ""),
    "Start recording emulator screen": ("record", "pool"),
    "Start recording device screen": ("record", "runner"),
    "Stop recording emulator screen": ("stop_recording", "pool"),
    "Stop recording device screen": ("stop_recording", "runner"),
    "Make an HTTP request": ("upload", "pool"),
    "Make an internal HTTP request": ("upload", "runner"),
    "Stop emulator": ("stop", "pool"),
    "Cleanup mobile device": ("stop", "runner"),
}
# What an action says when it is scheduled, when it completes and when it fails.
EVENTS = {
    "boot": ("avd.boot_started", "avd.ready", "avd.boot_failed"),
    "install": ("", "avd.app_installed", "avd.install_failed"),
    "record": ("recording.starting", "recording.started", "recording.start_failed"),
    "stop_recording": ("recording.stopping", "recording.stopped", "recording.stop_failed"),
    "upload": ("", "recording.uploaded", "recording.upload_failed"),
    "stop": ("avd.stopping", "avd.deleted", "avd.stop_failed"),
}
_UPLOAD_ROUTES = ("/store-pipeline-result", "/credimi/pipeline-result")


def device_names(payload: Any) -> dict[str, str]:
    names = {
        "serial": name(payload, "emulator_serial") or name(payload, "serial"),
        "name": name(payload, "clone_name") or name(payload, "name"),
        "video_path": text(payload, "video_path"),
    }
    return {key: value for key, value in names.items() if value}


def recognise(activity: Activity, attributes: Json, host: str) -> str:
    """Gives a device's activity its action and fields. Returns the dialect, if it shows one."""
    if activity.name not in _ACTIVITIES:
        return ""
    action, dialect = _ACTIVITIES[activity.name]
    payload = members(argument(attributes, "input"), "payload")
    if action == "upload":
        if not (text(payload, "url") or text(payload, "path")).partition("?")[0].rstrip("/").endswith(_UPLOAD_ROUTES):
            return ""
        payload = {"video_path": text(payload, "body", "video_path")}
    fields: Json = {"avd": activity.id} if action == "boot" else device_names(payload)
    is_avds = EVENTS[action][1].startswith("avd.")
    # A phone is neither cloned nor deleted, but its recording still has to be stored.
    if fields and not (is_avds and payload.get("type") == "android_phone"):
        activity.action, activity.fields = action, {**fields, "host": host} if is_avds else fields
        if is_avds and payload.get("type") == "ios_phone":  # which format 1 took for an emulator
            activity.fields["dropped"] = True
    return dialect


def is_runners_setup(activity: Activity) -> bool:
    return _ACTIVITIES.get(activity.name) == ("boot", "runner")


def runner_of(attributes: Json) -> str:
    """The runner that a device's activity is for. Each has a task queue of its own, which only an upload is not on."""
    payload, queue = members(argument(attributes, "input"), "payload"), name(attributes, "taskQueue", "name")
    named = name(payload, "device_name") or name(payload, "body", "runner_identifier")
    return (named or (queue.removesuffix("-TaskQueue") if queue.endswith("-TaskQueue") else "")).strip("/")


def assigned(activity: Activity, attributes: Json) -> list[Json]:
    """What a runner's setup says of its emulator. It is an event apart, so reading a history again can add it."""
    runner, device_type = runner_of(attributes), name(argument(attributes, "input"), "payload", "type")
    known = {"host": runner, "attributes": {"device_type": device_type} if device_type else None}
    return [fact("avd.assigned", avd=activity.id, **known)] if runner or device_type else []


def began(activity: Activity) -> list[Json]:
    event_type = EVENTS[activity.action][0]
    return [fact(event_type, **activity.fields)] if event_type else []


def succeeded(activity: Activity, output: Any) -> Json:
    fields = dict(activity.fields)
    if activity.action in ("boot", "record"):
        fields |= device_names(output)
    elif activity.action == "upload":
        fields["urls"] = [url for url in items(output, "body", "result_urls") if isinstance(url, str) and url]
        if not fields["urls"]:
            return went_wrong(activity, {"message": "the answer has no result_urls", "attempts": activity.attempts})
    return fact(EVENTS[activity.action][1], **fields)


def went_wrong(activity: Activity, failure: Json) -> Json:
    return fact(EVENTS[activity.action][2], **activity.fields, **failure)
