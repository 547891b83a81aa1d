"""Runs on Credimi's runners, from their histories to the API's states and findings."""

import random

import msgspec
import pytest

from ingest.sources.avdctl.translate import translate
from ingest.sources.temporal.translate.history import history_event
from ingest.sources.temporal.translate.workflows import AnyTranslator, translator_for
from lifecycles.emulator.host import KEPT_DEPARTURES
from schemas.events import REPEAT_TOKEN
from schemas.times import SECOND
from tests.support.inputs.events import START, anomalies, emulator_event, entities, fold, pool_event
from tests.support.inputs.histories import run

SERIAL, UDID, VIDEO = "emulator-5580", "0A1B-22", {"video_path": "/videos/w.mp4"}
UPLOAD = "Make an internal HTTP request", "https://runner.example/credimi/pipeline-result"


def set_up(history, runner, device_type="android_emulator", serial=SERIAL):
    setup = "Setup iOS simulator" if "ios" in device_type else "Setup mobile device"
    device = {"serial": serial, "name": f"clone-{runner}"}
    history.activity(setup, {"device_name": runner, "type": device_type}, device, runner=runner)


def clean_up(history, runner, serial=SERIAL, screen="device screen", fails=False):
    history.activity(f"Stop recording {screen}", VIDEO, runner=runner)
    upload = {"url": UPLOAD[1], "body": {**VIDEO, "runner_identifier": runner}}
    history.activity(UPLOAD[0], upload, {"body": {"result_urls": [f"https://files/{runner}"]}}, fails=fails)
    history.activity("Cleanup mobile device", {"serial": serial, "name": f"clone-{runner}"}, fails=fails, runner=runner)


def leaked(*arguments):
    history = run()
    set_up(history, *arguments)
    history.add("workflowExecutionTerminated")
    return history


def listing(second, host, *names, serial=SERIAL):
    rows = [{"serial": serial, "name": name, "booted": True} for name in names]
    return translate({"android": rows, "ios": None}, host, START + second * SECOND)


def states(watcher):
    return {each["host"]: each["state"] for each in watcher.get("emulators").json()["items"]}


def confirmed(watcher):
    return [(each["rule"], each["evidence"].get("confirmed")) for each in watcher.findings()]


def an_ios_run():
    history = run()
    set_up(history, "mac", "ios_simulator", UDID)
    history.activity("Install iOS app on device", {"serial": UDID, "type": "ios_simulator"}, runner="mac")
    history.activity("Start recording iOS device screen", {"serial": UDID}, VIDEO, runner="mac")
    clean_up(history, "mac", UDID, "iOS device screen")
    return history


def a_run_on_two_runners():
    history = run()
    for runner in "ab":
        set_up(history, runner)
    for runner in "ab":
        history.activity("Start recording device screen", {"serial": SERIAL}, VIDEO, runner=runner)
    clean_up(history, "a", fails=True)
    clean_up(history, "b")
    return history


def as_format_1_stored(events):
    """It knew no runner, no iOS activity, and no key of a device after its boot."""
    unknown = ("avd.assigned", "avd.app_installed", "recording.start", "recording.stop")
    is_ios = any(each.get("serial") == UDID for each in events)
    kept = [each for each in events if not each["type"].startswith(unknown if is_ios else unknown[0])]
    return [
        {key: value for key, value in each.items() if key not in ("avd", "attributes")}
        if REPEAT_TOKEN in each.get("attributes", {})
        else each
        for each in kept
    ]


def test_an_ios_simulator_is_installed_on_and_recorded():
    result = fold(*an_ios_run().translated("default"))

    def path(kind):
        [entity] = entities(result, kind)
        return [move.state for each in result for move in each.effects.transitions if move.id == entity.id]

    [avd] = entities(result, "emulator")
    assert not anomalies(result)
    assert (avd.fields["host"], avd.detail["device_type"], avd.detail["app_installed"]) == (
        "mac",
        "ios_simulator",
        True,
    )
    assert path("emulator_run") == ["running", "booting", "running", "recording", "cleanup"]
    assert path("emulator") == ["booting", "ready", "recording", "ready", "stopping", "deleted"]
    assert path("recording") == ["starting", "recording", "stopping", "stopped", "uploaded"]


def test_reading_ios_recordings_renumbers_no_event_that_format_1_stored():
    events = an_ios_run().translated()
    without = an_ios_run()
    for event in without.events:
        scheduled = event.get("activityTaskScheduledEventAttributes", {"activityType": {"name": ""}})
        scheduled["activityType"]["name"] = scheduled["activityType"]["name"].replace("recording iOS", "unknown")
    assert [each for each in without.translated() if each not in events] == []


def test_two_runners_with_one_serial_and_one_path_are_told_apart():
    result = fold(*a_run_on_two_runners().translated("default"))
    hosts = {each.fields["avd"]: each.fields["host"] for each in entities(result, "emulator")}
    assert not anomalies(result)
    assert [
        {hosts[each.fields["avd"]]: each.state for each in entities(result, kind)} for kind in ("emulator", "recording")
    ] == [{"a": "stop_failed", "b": "deleted"}, {"a": "upload_failed", "b": "uploaded"}]
    assert [each.state for each in entities(result, "cleanup")] == ["failed", "failed", "succeeded", "succeeded"]


def test_two_runners_have_two_recordings_even_if_no_event_says_which_is_meant():
    result = fold(*as_format_1_stored(a_run_on_two_runners().translated()))
    assert not anomalies(result)
    assert sorted(each.state for each in entities(result, "recording")) == ["upload_failed", "uploaded"]


@pytest.mark.parametrize("build", [an_ios_run, a_run_on_two_runners])
def test_a_history_that_format_1_stored_gains_its_hosts_when_read_again(watcher, database, build):
    events = build().translated("default")
    watcher.send(*as_format_1_stored(events))
    assert set(states(watcher)) == {"default"}
    watcher.send(*events)
    assert set(states(watcher)) == {each["host"] for each in events if each["type"] == "avd.assigned"}
    assert database.rows("SELECT count() FROM phaseline.events") == [(len(events),)]
    assert database.rows("SELECT count() FROM phaseline.dead_letters") == [(0,)]


@pytest.mark.parametrize("build", [an_ios_run, a_run_on_two_runners])
def test_the_result_is_the_same_shuffled_repeated_and_in_parts(watcher, build):
    events = build().translated("default")
    expected, mixed = fold(*events), events * 2
    random.Random(1).shuffle(mixed)
    for start in range(0, len(mixed), 15):
        watcher.send(*mixed[start : start + 15])
    for kind, route in [("emulator", "emulators"), ("recording", "recordings"), ("cleanup", "cleanups")]:
        found = {each["id"]: (each["state"], each["detail"]) for each in watcher.get(route).json()["items"]}
        assert found == {each.id: (each.state, each.detail) for each in entities(expected, kind)}


@pytest.mark.parametrize("build", [an_ios_run, a_run_on_two_runners])
def test_a_collector_that_stops_after_each_event_gives_what_an_import_does(build):
    history, collected = build(), []
    events = [history_event(each) for each in history.events]
    translator = translator_for(events[0], "ns", "default")
    for event in events:
        collected += translator.take(event)
        translator = msgspec.json.decode(msgspec.json.encode(translator), type=AnyTranslator)
    assert collected == history.translated("default")


@pytest.mark.parametrize(
    ("activity", "device_type", "place"),
    [("Start recording iOS device screen", "ios_simulator", 0), ("Cleanup mobile device", "ios_phone", 1)],
)
def test_the_close_of_a_run_that_was_cut_short_keeps_the_number_that_format_1_gave_it(activity, device_type, place):
    history = run()
    set_up(history, "mac", device_type, UDID)
    history.schedule(activity, serial=UDID, type=device_type)
    close = int(history.add("workflowExecutionTerminated"))
    *_, last = events = history.translated()
    assert (last["type"], last["sequence"]) == ("run.closed", close * 100_000 + place)
    assert not anomalies(result := fold(*events))
    assert len(entities(result, "emulator")) == (device_type == "ios_simulator")


def test_an_upload_finds_a_phones_recording_that_format_1_stored():
    history = run()
    for runner in "ab":
        set_up(history, runner, "android_phone", runner)
    history.activity("Start recording device screen", {"serial": "a"}, VIDEO, runner="a")
    clean_up(history, "a", "a")
    events = [each for each in history.translated() if each["type"].startswith("recording.")]
    [recording] = entities(fold(*as_format_1_stored(events[:-1]), events[-1]), "recording")
    assert recording.state == "uploaded"


def test_a_stop_that_format_1_stored_is_not_a_simulators():
    history = run()
    devices = [("mac", "ios_simulator", UDID, "iOS device screen"), ("a", "android_emulator", SERIAL, "device screen")]
    for runner, device_type, serial, screen in devices:
        set_up(history, runner, device_type, serial)
        history.activity(f"Start recording {screen}", {"serial": serial}, VIDEO, runner=runner)
    history.schedule("Stop recording device screen", **VIDEO)
    recordings = entities(fold(*history.translated()), "recording")
    assert {each.fields["serial"]: each.state for each in recordings} == {UDID: "recording", SERIAL: "stopping"}


@pytest.mark.parametrize(
    ("policy", "blamed"),
    [
        ({"skip_runner_cleanup": True, "skip_runner_cleanup_ids": ["org/a"]}, ["org/ab"]),
        ({"skip_device_cleanup": True, "skip_device_cleanup_ids": ["org/ab/pixel"]}, ["org/a"]),
        ({"skip_runner_cleanup": True}, []),
    ],
)
def test_a_skipped_cleanup_excuses_only_the_runners_that_it_names(watcher, policy, blamed):
    history = run()
    for runner in ("org/a", "org/ab"):
        set_up(history, runner)
        history.activity("Start recording device screen", {"serial": SERIAL}, VIDEO, runner=runner)
    history.signal("pipeline-cancellation-policy", **policy)
    history.add("workflowExecutionTerminated")
    watcher.send(*history.translated("default"))
    findings = watcher.findings()
    assert sorted(each["rule"] for each in findings) == ["emulator_outlived_run", "recording_not_uploaded"] * len(
        blamed
    )
    assert all(any(f"(clone-{runner})" in each["message"] for each in findings) for runner in blamed)


def test_a_host_that_the_user_names_stands():
    [avd] = entities(fold(*leaked("a").translated("mine")), "emulator")
    assert (avd.fields["host"], avd.detail["runner"]) == ("mine", "a")


def test_a_cleanup_after_a_failed_boot_is_that_emulators():
    history = run()
    history.activity("Setup mobile device", {"device_name": "a"}, fails=True)
    history.activity("Cleanup mobile device", {"serial": SERIAL})
    assert [each.state for each in entities(fold(*history.translated()), "emulator")] == ["deleted"]


def test_a_snapshot_speaks_only_for_its_own_runner(watcher):
    history = run()
    for runner in "ab":
        set_up(history, runner)
    watcher.send(*history.translated("default"), listing(60, "a"), listing(60, "default"))
    assert states(watcher) == {"a": "vanished", "b": "ready"}


def test_snapshots_that_name_no_host_speak_for_an_emulator_that_they_have_listed(watcher):
    watcher.send(*leaked("a").translated("default"), listing(60, "default", "clone-a"))
    assert confirmed(watcher) == [("emulator_outlived_run", True)]
    watcher.send(listing(70, "default"))
    assert (states(watcher), confirmed(watcher)) == ({"a": "vanished"}, [])
    watcher.send(listing(80, "default", *map(str, range(KEPT_DEPARTURES))), listing(90, "default"))
    assert states(watcher) == {"a": "vanished"}


@pytest.mark.parametrize("is_typed", [True, False])
def test_a_redroid_does_not_vanish_from_a_list_that_never_has_it(watcher, is_typed):
    events = leaked("a", "redroid", "box" if is_typed else "10.0.0.2:5555").translated("a")
    watcher.send(*(events if is_typed else as_format_1_stored(events)), listing(60, "a"))
    assert (states(watcher), confirmed(watcher)) == ({"a": "ready"}, [("emulator_outlived_run", False)])


def test_a_list_of_one_platform_says_nothing_of_the_other(watcher):
    def only(second, *rows):
        return translate({"android": list(rows)}, "mac", START + second * SECOND)

    watcher.send(*leaked("mac", "ios_simulator", UDID).translated("default"), only(60))
    assert (states(watcher), confirmed(watcher)) == ({"mac": "ready"}, [("emulator_outlived_run", False)])
    watcher.send(only(70, {"udid": UDID, "name": "clone-mac", "booted": True}), only(80))
    assert (states(watcher), confirmed(watcher)) == ({"mac": "ready"}, [("emulator_outlived_run", True)])
    watcher.send(listing(90, "mac"))
    assert states(watcher) == {"mac": "vanished"}


def test_a_leader_that_waits_for_another_runner_has_not_stalled(watcher):
    def other(second, event_type, **fields):
        return emulator_event(second, event_type, workflow_id="other", run_id="", dialect="runner", **fields)

    watcher.send(pool_event(0, "pool.started", capacity=1, dialect="runner"), pool_event(2, "lease.requested", "t"))
    assert watcher.rules(100) == ["queue_stalled"]
    busy = [other(0, "pool.started", capacity=1), other(1, "lease.granted", lease="busy")]
    watcher.send(*busy, other(2, "lease.requested", lease="t"))
    assert (watcher.rules(100), watcher.rules(700)) == ([], ["queue_stalled"] * 2)
