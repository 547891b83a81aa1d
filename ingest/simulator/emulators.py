"""The simulated fleet's emulator pool: three slots, runs that queue for them, and things that go wrong."""

from collections.abc import Iterator
from random import Random
from typing import Any

Story = Iterator[tuple[float, str, dict[str, Any]]]  # seconds into the cycle, type, fields

NAMESPACE, HOST = "sim-lab", "sim-host"
_POOL = {"workflow_id": "avd-pool-manager"}
_SLOTS, _RUNS, _RUN_SECONDS = 3, 4, 22
_LEAK_CYCLES = 8  # how long a leaked emulator lasts before someone removes it


def _device(cycle: int, number: int) -> dict[str, Any]:
    port = 5580 + 2 * ((cycle * _RUNS + number) % 100)
    return {"serial": f"emulator-{port}", "name": f"sim-clone-{cycle % 10_000}-{number}"}


def _fate(seed: int, cycle: int, number: int) -> str:
    return Random(f"{seed} {cycle} {number}").choices(["pass", "flow fails", "boot fails", "leak"], [80, 12, 5, 3])[0]


def _granted_at(number: int) -> float:
    return 1 + number if number < _SLOTS else _RUN_SECONDS + 3


def _on_the_emulator(fate: str, device: dict[str, Any], record_id: str) -> Story:
    """Seconds count from the grant."""
    video = {"video_path": f"/videos/{device['name']}.mp4", "serial": device["serial"]}
    yield 0.2, "avd.cloned", {"avd": "1", "host": HOST, "name": device["name"]}
    yield 1, "avd.boot_started", {"avd": "1"}
    if fate == "boot fails":
        yield (
            9,
            "avd.boot_failed",
            {"avd": "1", "error_type": "BootTimeout", "message": "simulated: no boot", "attempts": 5},
        )
        return
    yield 6, "avd.ready", {"avd": "1", **device}
    yield 7, "avd.app_installed", device
    yield 7.5, "recording.starting", video
    yield 8, "recording.started", video
    yield 8.1, "run.phase_changed", {"phase": "recording"}
    yield 8.5, "flow.started", {"step": "open-wallet"}
    yield 17, "flow.finished", {"step": "open-wallet", "outcome": "failed" if fate == "flow fails" else "completed"}
    yield 17.5, "run.phase_changed", {"phase": "cleanup"}
    yield 18, "recording.stopping", video
    yield 18.5, "recording.stopped", video
    yield 19, "recording.uploaded", {**video, "urls": [f"https://files.example{video['video_path']}"]}
    yield 20, "avd.stopping", device
    if fate != "leak":
        yield 21, "avd.deleted", device
        return
    yield 21, "avd.stop_failed", {**device, "error_type": "StopTimeout", "message": "simulated: adb hangs"}
    yield (
        21.5,
        "cleanup.dead_lettered",
        {"step": f"stop-emulator:{device['serial']}", "record_id": record_id, "retry_count": 3},
    )
    yield _LEAK_CYCLES * 60 + 20, "avd.deleted", {**device, "run_id": ""}
    yield _LEAK_CYCLES * 60 + 21, "cleanup.resolved", {"record_id": record_id, "run_id": ""}


def _run(seed: int, cycle: int, number: int) -> Story:
    run = {"workflow_id": f"sim-check-{cycle}-{number}", "run_id": f"run-{cycle}-{number}"}
    lease = {**_POOL, "lease": run["run_id"], "holder_workflow_id": run["workflow_id"], "holder_run_id": run["run_id"]}
    fate, asked, granted = _fate(seed, cycle, number), 0.5 + number, _granted_at(number)
    yield asked - 0.2, "run.started", {**run, "pipeline": "sim-wallet-check"}
    yield asked, "run.phase_changed", {**run, "phase": "queued"}
    yield asked, "lease.requested", lease
    yield granted, "lease.granted", lease
    yield granted + 0.1, "run.phase_changed", {**run, "phase": "booting"}
    for at, event_type, fields in _on_the_emulator(fate, _device(cycle, number), run["run_id"]):
        yield granted + at, event_type, {**run, **fields}
    yield granted + _RUN_SECONDS, "lease.ended", lease
    yield granted + _RUN_SECONDS + 0.1, "run.closed", {**run, "outcome": "failed" if "fails" in fate else "completed"}


def pool_story(seed: int, cycle: int) -> Story:
    yield 0, "pool.configured", {**_POOL, "capacity": _SLOTS, "max_queue": 50, "timeout_ms": 900_000}
    for number in range(_RUNS):
        yield from _run(seed, cycle, number)


def host_story(seed: int, cycle: int) -> Story:
    lives = [
        (_device(past, number), _fate(seed, past, number), _granted_at(number) - 60 * (cycle - past))
        for past in range(cycle - _LEAK_CYCLES, cycle + 1)
        for number in range(_RUNS)
    ]
    for at in range(0, 60, 10):
        devices = [
            {**device, "booted": True}
            for device, fate, granted in lives
            if fate != "boot fails" and 5 <= at - granted < 20.5 + (_LEAK_CYCLES * 60 - 1 if fate == "leak" else 0)
        ]
        yield at, "host.snapshot", {"devices": devices, "ttl": 45}
