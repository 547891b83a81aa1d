"""The states of each kind, and which may follow which."""

from lifecycles.engine.state_machine import Machine

OUTCOMES = ("completed", "failed", "canceled", "terminated", "timed_out")
_WORKING = ("running", "queued", "booting", "recording")
RUN = Machine(
    "emulator_run",
    {**dict.fromkeys([*_WORKING, "cleanup"], _WORKING), "closed": (*_WORKING, "cleanup")},
    closed=["closed"],
)

BOOTING = ("cloned", "booting")
# Temporal shows cloning and booting as one activity, and stopping and deleting as another, so steps may be skipped.
_LIVE = (*BOOTING, "ready", "recording", "boot_failed", "stopping", "stop_failed")
AVD = Machine(
    "emulator",
    {
        "cloned": (),
        "booting": ("cloned",),
        "ready": ("cloned", "booting", "recording"),
        "recording": ("ready",),
        "boot_failed": ("cloned", "booting"),
        "stopping": _LIVE,
        "stop_failed": _LIVE,
        "deleted": _LIVE,
        "vanished": _LIVE,
    },
    closed=["boot_failed", "deleted", "vanished"],
)

_FAILED = ("stop_failed", "upload_failed")
RECORDING = Machine(
    "recording",
    {
        "starting": (),
        "recording": ("starting",),
        "start_failed": ("starting",),
        "stopping": ("recording", *_FAILED),
        "stopped": ("recording", "stopping"),
        "stop_failed": ("recording", "stopping"),
        "uploaded": ("stopping", "stopped", *_FAILED),
        "upload_failed": ("stopping", "stopped", "stop_failed"),
        "abandoned": ("stopping", "stopped", *_FAILED),
    },
    closed=["start_failed", "uploaded", "abandoned"],
)

_TRYING = ("running", "retrying")
STEP = Machine(
    "cleanup",
    dict.fromkeys([*_TRYING, "succeeded", "dead_lettered", "failed"], _TRYING),
    closed=["succeeded", "dead_lettered", "failed"],
)
LETTER = Machine(
    "cleanup", {"pending": (), "resolved": ["pending"], "abandoned": ["pending"]}, ["resolved", "abandoned"]
)

POOL = Machine("pool", {"open": ("paused", "closed"), "paused": ("open",), "closed": ("open", "paused")}, ["closed"])
_UNSERVED, _ENDED = ("rejected", "timed_out", "canceled"), ("released", "expired", "reclaimed")
LEASE = Machine(
    "lease",
    {
        "queued": (),
        "active": ("queued",),
        **dict.fromkeys(_UNSERVED, ("queued",)),
        **dict.fromkeys(_ENDED, ("active",)),
        **dict.fromkeys(["failed", "lost"], ("queued", "active")),
    },
    closed=[*_UNSERVED, *_ENDED, "failed", "lost"],
)

HOST = Machine("host", {"ok": ("unreadable",), "unreadable": ("ok",)}, closed=[])
